"""Every form of every atomic is one that the vendors' assemblers take."""

from itertools import product

import pytest
from tinygrad.helpers import Target

from asmgen.bridge import registry
from asmgen.compiler.ir import BOOL, F32, F64, I32, I64, Access, Axis, Buffer, Kernel, Space, ops
from asmgen.compiler.ir.construction import KernelBuilder
from asmgen.compiler.ir.parser import parse
from asmgen.compiler.ir.verifier import verify
from asmgen.errors import CompileError, VerificationError
from tests.compiler.listings import PROLOGUE
from tests.vendors import assert_vendor_agrees


def text_of(forms, chip):
    builder = KernelBuilder(kernel := Kernel("atomics", block=(32, 1, 1)))
    buffers = {space: Buffer(f"{space.value}0", space, 4096, 8) for space in Space}
    bases = {space: builder.declare(buffers[space]) for space in (Space.GLOBAL, Space.SHARED)}
    thread = builder.emit(ops.THREAD_INDEX, I32, detail=Axis.X)
    thread.low, thread.high = 0, 31
    some = builder.emit(ops.LESS, BOOL, thread, kernel.constant(I32, 7))
    for (op, type_), space, is_read, predicate in product(forms, bases, (0, 1), (None, some)):
        address = builder.address(bases[space], builder.compute(ops.ADD, thread, 3), 8)
        access = Access(buffers[space], type_.bits)
        values = [*builder.load(address, access, type_)]
        values += [kernel.constant(type_, 77)] * (op is ops.COMPARE_EXCHANGE)
        old = builder.atomic(op, address, access, *values, predicate=predicate)
        if is_read:
            builder.store(address, access, old)
    builder.finish()
    name = "PTX" if chip.startswith("sm_") else "RDNA"
    language = registry.load_backend(name).make_renderer(Target(name, arch=chip)).language()
    return language.print(language.run(kernel))


@pytest.mark.parametrize("chip", ["sm_75", "gfx1100", "gfx1201"])
def test_the_vendor_takes_every_form(chip):
    forms = [*product(ops.ATOMICS, (I32, I64)), *product(ops.FLOAT_ATOMICS, [F32])]
    assert_vendor_agrees(text_of([*forms, (ops.EXCHANGE, F64)], chip), chip)


def test_only_nvidia_adds_doubles():
    assert_vendor_agrees(text_of([(ops.ATOMIC_ADD, F64)], "sm_89"), "sm_89")
    with pytest.raises(CompileError, match="gfx1100 has no atomic addition of 64-bit floats"):
        text_of([(ops.ATOMIC_ADD, F64)], "gfx1100")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%1: i32 = atomic_add %90 [data b32]", "wrong number"),
        ("%1: i32 = compare_exchange %90, 1 [data b32]", "wrong number"),
        ("%1: i32 = atomic_add %91, 1 [table b32]", "memory that may change"),
        ("%1: i32 = atomic_add %90, 1 [data b16]", "cannot take 16 bits"),
        ("%1: f32 = atomic_max %90, 1.0 [data b32]", "of type f32"),
    ],
)
def test_the_verifier_refuses(line, cause):
    with pytest.raises(VerificationError, match=cause):
        verify(parse(PROLOGUE + line))
