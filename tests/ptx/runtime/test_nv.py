"""`DEV=NV:ASMGEN` through tinygrad's real loader and queue, with NVIDIA's tools as the judges."""

import re
import struct
from dataclasses import replace

import pytest
from tinygrad import Context, Tensor, dtypes
from tinygrad.codegen import to_program
from tinygrad.runtime.ops_nv import NVComputeQueue
from tinygrad.runtime.support.elf import elf_loader
from tinygrad.uop.ops import UOp

from asmgen.errors import CompileError, LimitError
from tests import toolchain
from tests.examples.kernels import EXAMPLES, kernels
from tests.ptx.runtime.test_shared_memory import reversing_text
from tests.stand_in.nv import COMPUTE_CLASSES, NVWithoutCard, assert_loaded_whole

STORE_SPECIAL_REGISTER = """\
.version 8.7
.target sm_86
.address_size 64
.visible .entry store(.param .u64 place)
{{
    .reg .b32 %value;
    .reg .b64 %address;
    ld.param.u64 %address, [place];
    mov.u32 %value, {register};
    st.global.u32 [%address], %value;
    ret;
}}
"""


@pytest.fixture(params=COMPUTE_CLASSES)
def device(request):
    with Context(DEV="NV:ASMGEN"):
        yield NVWithoutCard(request.param)


def compile_for(device, compute):
    with Context(DEV="NULL"):
        (call,) = compute(Tensor.empty(256), Tensor.empty(256)).schedule_linear().src
    return to_program(call.src[0], device.renderer).to_elf()


def constant_bank(program, grid, block, **values):
    """The bytes of bank 0, as a launch or a graph leaves them."""
    memory = program.dev.allocator.alloc(program.kernargs_alloc_size)
    arguments = program.fill_kernargs((memory,), kernargs=memory)
    NVComputeQueue().exec(program, arguments, grid, block)._apply_var_vals(values)
    return memory.meta.tobytes()


def constants_read(program):
    offsets = re.findall(r"c\[0x0\]\[(\w+)\]", toolchain.nvdisasm(program.lib))
    return {int(offset.replace("RZ", "0"), 16) for offset in offsets}


@pytest.mark.parametrize(
    "compute",
    [
        lambda a, b: a / b,
        lambda a, b: a.sqrt() + b.sigmoid(),
        lambda a, b: a.double().sqrt() / b.double(),
        lambda a, b: a.cast(dtypes.int64) // b.cast(dtypes.int64),
    ],
    ids=["division", "root", "float64", "int64"],
)
def test_a_kernel_with_slow_paths_loads(device, compute):
    program = device.runtime(compile_for(device, compute))
    assert_loaded_whole(program)
    # Each slow path is called through a table, which must point at its code on the card.
    base, image = program.lib_gpu.va_addr, program.lib_gpu.meta.tobytes()
    address, size = program.constbufs[4]
    functions = [
        section.content
        for section in elf_loader(program.lib)[1]
        if section.name.startswith(".text.__cuda")
    ]
    entries = struct.unpack_from(f"<{size // 8}Q", image, address - base)
    assert len(entries) == len(functions) > 0
    for code in functions:
        assert any(image.startswith(code, entry - base) for entry in entries)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_every_kernel_of_an_example_loads(example):
    device, asts = NVWithoutCard("sm_89"), kernels(example)
    assert asts
    with Context(DEV="NV:ASMGEN"):
        for ast in asts:
            assert_loaded_whole(device.runtime(to_program(ast, device.renderer).to_elf()))


def test_a_kernel_finds_its_launch_sizes_where_its_machine_code_looks(device):
    sample = compile_for(device, Tensor.add)

    def load(register):
        cubin = device.renderer.compiler.compile(STORE_SPECIAL_REGISTER.format(register=register))
        return device.runtime(replace(sample, name="store", lib=cubin))

    usual = constants_read(load("%tid.x"))
    grid, block = (UOp.variable("rows", 1, 99), 11, 13), (2, 3, 5)
    for vector, sizes in [("%nctaid", (7, 11, 13)), ("%ntid", block)]:
        for axis, size in zip("xyz", sizes, strict=True):
            program = load(f"{vector}.{axis}")
            (offset,) = constants_read(program) - usual
            bank = constant_bank(program, grid, block, rows=7)
            assert struct.unpack_from("<I", bank, offset) == (size,)


def test_nolocals_reads_the_block_that_is_launched(device):
    usual = constants_read(device.runtime(compile_for(device, Tensor.add)))
    with Context(NOLOCALS=1):
        program = device.runtime(compile_for(device, Tensor.add))
    (offset,) = constants_read(program) - usual
    assert struct.unpack_from("<I", constant_bank(program, (4, 1, 1), (16, 1, 1)), offset) == (16,)


def test_a_block_gets_its_dynamic_shared_memory(device):
    sample, compiler = compile_for(device, Tensor.add), device.renderer.compiler
    size = device.renderer.chip_facts.shared_bytes - 16  # The kernel has a static array too.
    cubin = compiler.compile(reversing_text(size))
    program = device.runtime(replace(sample, name="reverse", lib=cubin))
    is_blackwell = device.arch == "sm_120"
    field, unit = (
        ("shared_memory_size_shifted7", 128) if is_blackwell else ("shared_memory_size", 1)
    )
    # The chip puts 1 KiB of its own ahead of a block's.
    assert 1024 + 16 + size <= program.qmd.read(field) * unit <= 100 << 10
    with pytest.raises(LimitError, match=r"reverse needs \d+ bytes .* allows 101376"):
        compiler.compile(reversing_text(99 << 10))
    with pytest.raises(CompileError, match="does not set %dynamic_smem_size"):
        compiler.compile(reversing_text(size).replace("%tid.x", "%dynamic_smem_size"))
