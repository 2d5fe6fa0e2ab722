"""The vendors' code and figures, checked against what their own tools report."""

import functools
import re
import subprocess

import pytest
from tinygrad import Context, Tensor
from tinygrad.codegen import to_program

from asmgen.bridge.registry import load_backend
from asmgen.bridge.replay import compile_with_vendor
from asmgen.bridge.vendor import MissingToolError
from asmgen.errors import CompileError
from asmgen_targets.ptx.runtime import library
from benchmarks.compare import our_renderer
from tests.rdna import llvm


def tools_for(chip):
    return load_backend("PTX" if chip.startswith("sm_") else "RDNA").vendor_tools(chip)


@functools.cache
def row_sums():
    with Context(DEV="NULL"):
        return llvm.kernels(Tensor.empty(4096, 1031, dtype="half").sum(1))[0]


@pytest.mark.parametrize("chip", ["sm_75", "sm_120"])
def test_nvrtc_has_the_registers_that_ptxas_reports(chip, tmp_path):
    tools = tools_for(chip)
    kernel = compile_with_vendor(tools, row_sums())
    code = tools.inspect(kernel.binary)
    (tmp_path / "k.ptx").write_bytes(kernel.binary)
    command = [library.find("bin/ptxas"), "-v", f"-arch={chip}", "k.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "cuda_fp16.h" in kernel.text
    assert f"Used {code.registers} registers" in log
    assert "0 bytes spill stores" in log and not code.spills
    assert code.listing.endswith("EXIT\n")
    assert code.instructions == len(re.findall(r"^ +(?!NOP)\S", code.listing, re.M))


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_llvm_has_the_instructions_of_its_own_listing(chip):
    tools = tools_for(chip)
    kernel = compile_with_vendor(tools, row_sums())
    code = tools.inspect(kernel.binary)
    text = llvm.assembly(kernel.text, chip)
    mnemonics = re.findall(r"^\t((?:s|v|ds|global)_\w+)", text, re.M)
    work = [each for each in mnemonics if not re.search("wait|delay|clause|nop|send|fetch", each)]
    registers = int(re.search(r"\.amdhsa_next_free_vgpr (\d+)", text)[1])
    assert code.instructions == len(work)
    assert registers <= code.registers < registers + 8
    targets = set(re.findall(r"branch\w* (\S+)", code.listing))
    assert targets and targets == set(re.findall(r"^(\S+):", code.listing, re.M))


@pytest.mark.parametrize(("chip", "store"), [("sm_89", "STG"), ("gfx1100", "global_store")])
def test_a_program_of_ours_is_inspected_and_given_to_the_vendor(chip, store):
    tools, program = tools_for(chip), to_program(row_sums(), our_renderer(chip))
    code = tools.inspect(program.src[-1].arg)
    assert store in code.listing
    assert tools.registers(program.src[-1].arg) == code.registers
    assert store in tools.inspect(compile_with_vendor(tools, program).binary).listing


def tiled_product(chip, dtype, size=72):
    with Context(DEV="NULL"):
        a, b = (Tensor.empty(size, size, dtype=dtype) for _ in range(2))
        (ast,) = llvm.kernels(a.int() @ b.int() if dtype == "int8" else a @ b)
    return to_program(ast, our_renderer(chip))


@pytest.mark.parametrize(
    ("chip", "dtype", "multiply"),
    [
        ("sm_89", "half", "HMMA"),
        ("gfx1201", "half", "v_wmma"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("sm_89", "float", "FFMA"),
                ("sm_89", "bfloat16", "HMMA"),
                ("gfx1100", "float", "fma"),
                ("gfx1100", "bfloat16", "v_wmma"),
                ("gfx1100", "int8", "v_wmma"),
            ]
        ),
    ],
)
def test_the_vendor_compiles_our_tiles(chip, dtype, multiply):
    tools = tools_for(chip)
    listing = tools.inspect(compile_with_vendor(tools, tiled_product(chip, dtype)).binary).listing
    assert multiply in listing and re.search("LDS|ds_load", listing)


def test_tiles_that_tinygrad_cannot_spell_are_refused_with_the_reason():
    with pytest.raises(CompileError, match="as CUDA C: it uses tensor cores for int8"):
        compile_with_vendor(tools_for("sm_89"), tiled_product("sm_89", "int8"))


@pytest.mark.slow
def test_tiles_beyond_static_shared_memory_are_refused_with_the_reason():
    with pytest.raises(CompileError, match="bytes of shared memory, and may declare 49,152"):
        compile_with_vendor(tools_for("sm_90"), tiled_product("sm_90", "half", 4096))


def test_a_function_that_llvm_lacks_is_an_error_and_does_not_end_the_process():
    source = """define amdgpu_kernel void @k(ptr %p, double %x) {
        %y = call double @llvm.exp2.double(double %x)
        store double %y, ptr %p
        ret void
    }"""
    with pytest.raises(CompileError, match="exp2"):
        tools_for("gfx1100").renderer().compiler.compile(source)


@pytest.mark.parametrize("chip", ["sm_89", "gfx1100"])
def test_refused_source_gives_the_compilers_message(chip):
    with pytest.raises(CompileError, match=r"(?s)refused.*nonsense"):
        tools_for(chip).renderer().compiler.compile("nonsense here")


# NVIDIA: 65,536 registers a multiprocessor. AMD: 192 KiB of them a SIMD, or 128 KiB on gfx1102.
@pytest.mark.parametrize(
    ("chip", "registers", "warps", "most"),
    [
        ("sm_75", 16, 32, 32),
        ("sm_89", 40, 48, 48),
        ("sm_89", 41, 40, 48),
        ("sm_90", 32, 64, 64),
        ("sm_90", 255, 8, 64),
        ("gfx1100", 96, 16, 16),
        ("gfx1100", 97, 12, 16),
        ("gfx1102", 256, 4, 16),
    ],
)
def test_occupancy(chip, registers, warps, most):
    occupancy = tools_for(chip).occupancy(registers)
    assert (occupancy.warps, occupancy.most_warps) == (warps, most)


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    wheels = library.find_in_wheels("bin").parent
    monkeypatch.setattr(library, "_wheel_folders", lambda pattern: [])
    monkeypatch.setattr(library, "_USUAL_TOOLKITS", ())
    monkeypatch.setattr(library, "_SYSTEM_FOLDERS", ())
    for variable in ("PATH", "CUDA_PATH", "CUDA_HOME", "NVRTC_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    return wheels


def test_a_missing_tool_says_what_to_install(no_tools):
    with pytest.raises(MissingToolError, match="NVRTC is not installed: pip install"):
        compile_with_vendor(tools_for("sm_89"), row_sums())
    with pytest.raises(MissingToolError, match="ptxas is not installed: pip install"):
        tools_for("sm_89").inspect(b".version 7.8")


def test_a_toolkit_serves_in_place_of_the_wheels(no_tools, monkeypatch, tmp_path):
    for name, original in [("bin", "bin"), ("lib64", "lib"), ("include", "include")]:
        (tmp_path / name).symlink_to(no_tools / original)
    tools = tools_for("sm_89")
    assert "STG" in tools.inspect(compile_with_vendor(tools, row_sums()).binary).listing
