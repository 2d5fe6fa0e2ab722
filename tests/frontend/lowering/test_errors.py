"""A kernel that cannot be compiled gets an error that names the UOp and the kernel."""

import contextlib

import numpy as np
import pytest
from tinygrad import Device, dtypes
from tinygrad.dtype import AddrSpace
from tinygrad.uop.ops import Ops, UOp

from asmgen.errors import CompileError, ConfigurationError, LimitError
from asmgen.frontend.lowering import lower
from asmgen.settings import Settings
from tests.programs import Program, alu, cast, const


def custom(program):
    program.output(UOp(Ops.CUSTOM, dtypes.int32, (program.thread,), "clock({0})"))


def power(program):
    program.output(alu(Ops.POW, program.input(np.float32([2])), 0.5))


def mixed_types(program):
    program.output(UOp(Ops.ADD, dtypes.int32, (program.thread, const(1.0, dtypes.float32))))


def mixed_narrow_types(program):
    small = cast(program.thread, dtypes.bfloat16)
    program.add(UOp(Ops.MUL, dtypes.bfloat16, (small, cast(program.thread, dtypes.fp8e5m2))))


def missing_input(program):
    program.add(UOp(Ops.MUL, dtypes.int32, (program.thread,)))


def float_for_integers(program):
    program.store(program.buffer(np.int32([0])), 0, cast(program.thread, dtypes.bfloat16))


def second_thread_index(program):
    program.add(UOp(Ops.SPECIAL, src=(const(2),), arg="lidx0"))


def tensor_core(factors, count):
    def write(program):
        a, b, c = (
            UOp(Ops.STACK, src=(cast(program.thread, dtype),) * size)
            for dtype, size in ((factors, count), (factors, 4), (dtypes.float32, 4))
        )
        argument = ((8, 16, 16), dtypes.float16, "", 32, None)
        program.add(UOp(Ops.WMMA, dtypes.float32, (a, b, c), argument))

    return write


def unknown_type(program):
    program.add(cast(program.thread, dtypes.weakfloat))


def past_an_array(program):
    program.store(program.array(2, dtypes.int32), 2, 0)


def outside_its_loop(program):
    with program.loop(3) as i:
        doubled = program.add(alu(Ops.MUL, i, 2))
    program.listed.add(doubled)
    program.output(doubled)


def outside_its_if(program):
    with program.when(alu(Ops.CMPLT, program.thread, 1)):
        value = program.input(np.int32([1]))
    program.listed.add(value)
    program.output(value)


def address_outside_its_loop(program):
    data = program.buffer(np.int32([1, 2, 3]))
    with program.loop(3) as i:
        address = program.add(UOp(Ops.INDEX, src=(data, i)))
    program.listed.add(address)
    program.add(UOp(Ops.LOAD, src=(address,)))


def too_deep(program):
    with contextlib.ExitStack() as loops:
        for _ in range(65):
            loops.enter_context(program.loop(2))


def endless(program):
    program.open_loop = program.loop(3)
    program.open_loop.__enter__()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (custom, r"Ops.CUSTOM.* of kernel broken: this kind of UOp is not supported"),
        (power, r"Ops.POW.* of kernel broken: it is not supported on f32"),
        (mixed_types, r"Ops.ADD.* of kernel broken: it mixes the types i32 and f32"),
        (mixed_narrow_types, r"Ops.MUL.*: it mixes the types bf16 and e5m2"),
        (missing_input, r"Ops.MUL.*: it has 1 inputs, and takes 2"),
        (float_for_integers, r"Ops.STORE.*: it gives bf16 where the buffer holds i32"),
        (second_thread_index, r"Ops.SPECIAL.*: the kernel has lidx0 already"),
        (tensor_core(dtypes.float32, 8), r"Ops.WMMA.*: its factors have the type f32"),
        (tensor_core(dtypes.float16, 6), r"Ops.WMMA.*: 6 and 4 factors in each thread"),
        (address_outside_its_loop, r"Ops.LOAD.*: it uses a Ops.INDEX outside the Ops.RANGE"),
        (too_deep, r"Ops.RANGE.*: loops and conditionals nest more than 64 deep"),
        (unknown_type, r"Ops.CAST.* of kernel broken: the type .* is not supported"),
        (past_an_array, r"Ops.STORE.* of kernel broken: element 2 is outside"),
        (outside_its_loop, r"Ops.STORE.*: it uses a Ops.MUL outside the Ops.RANGE that holds it"),
        (outside_its_if, r"Ops.STORE.*: it uses a Ops.LOAD outside the Ops.IF that holds it"),
        (endless, r"Ops.RANGE.* of kernel broken: it is never ended"),
    ],
)
def test_malformed_kernel(write, message):
    program = Program(name="broken")
    write(program)
    with pytest.raises(CompileError, match=message):
        lower(program.uops)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("region", [Program.when, Program.loop])
def test_barrier_that_some_threads_miss(region):
    def write(index_of):
        program = Program(64, 4, name="stuck")
        index = index_of(program)
        with region(program, alu(Ops.CMPLT, index, 2) if region is Program.when else index):
            program.barrier()
        return program

    write(lambda program: program.block).compile()
    with pytest.raises(CompileError, match=r"Ops.BARRIER\) of kernel stuck: not all threads"):
        write(lambda program: program.thread).compile()


@pytest.mark.usefixtures("each_target")
def test_too_many_uops_are_refused_before_any_is_read():
    *_, sink = Program(name="vast").uops
    with pytest.raises(CompileError, match="kernel vast has 1000001 UOps; the limit is 1000000"):
        Device.default.renderer.render([None] * 1_000_000 + [sink])


@pytest.mark.usefixtures("each_target")
def test_too_much_shared_memory():
    program = Program(name="greedy")
    program.store(program.array(60000, dtypes.int32, AddrSpace.LOCAL), 0, 1)
    with pytest.raises(LimitError, match="kernel greedy needs 240000 bytes of shared memory"):
        program.compile()


@pytest.mark.usefixtures("each_target")
def test_too_many_threads():
    with pytest.raises(LimitError, match=r"crowded: its block \(2048, 1, 1\)"):
        Program(2048, name="crowded").compile()


@pytest.mark.parametrize("text", ["yes", "-1", "3.5", "²"])
def test_setting_that_is_not_a_number(monkeypatch, text):
    monkeypatch.setenv("ASMGEN_MAX_REGISTERS", text)
    with pytest.raises(ConfigurationError, match="ASMGEN_MAX_REGISTERS must be a whole number"):
        Settings.from_environment()
