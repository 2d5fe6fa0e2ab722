"""The simulator runs LLVM's machine code, so it does not merely read RDNA as we write it."""

import numpy as np
import pytest

from asmgen.errors import CompileError
from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import check
from asmgen_targets.rdna.simulator import load_kernel
from tests.rdna import llvm
from tests.rdna.simulator.harness import RDNA3, RDNA4
from tests.simulator.exact import FORMATS
from tests.simulator.harness import check_workload, combinations, launch, other_compiler
from tests.workloads import WORKLOADS

pytestmark = pytest.mark.parametrize("chip", [RDNA3, RDNA4])


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.slow
def test_workload(chip, name):
    with other_compiler(f"SIM+RDNA::{chip}", "RDNA:7", llvm.renderer(chip)) as binaries:
        check_workload(name, "RDNA:7")
    assert binaries
    for binary in binaries:
        assert read_code_object(binary).chip.name == chip
        assert b"asmgen" not in binary


def test_a_hidden_argument_is_refused_by_name(chip):
    binary = llvm.renderer(chip).compiler.compile("""
define amdgpu_kernel void @test(ptr addrspace(1) %out) {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %at = getelementptr i8, ptr addrspace(4) %hidden, i32 12
  %size = load i16, ptr addrspace(4) %at
  store i16 %size, ptr addrspace(1) %out
  ret void
}""")
    assert [report.rule for report in check(binary)] == ["hidden-arguments"]
    with pytest.raises(CompileError, match="it reads hidden_group_size_x"):
        launch(load_kernel(binary), [np.zeros(1, np.int16)])


def through_llvm(chip, kind, expression, a, b):
    """`expression` of `%a` and `%b`, for each element."""
    text = f"""
define amdgpu_kernel void @test(ptr addrspace(1) %left, ptr addrspace(1) %right) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %block = call i32 @llvm.amdgcn.workgroup.id.x()
  %index = add i32 %block, %lane
  %first = getelementptr {kind}, ptr addrspace(1) %left, i32 %index
  %second = getelementptr {kind}, ptr addrspace(1) %right, i32 %index
  %a = load {kind}, ptr addrspace(1) %first
  %b = load {kind}, ptr addrspace(1) %second
  %result = {expression}
  store {kind} %result, ptr addrspace(1) %first
  ret void
}}"""
    kernel = load_kernel(llvm.renderer(chip).compiler.compile(text))
    return launch(kernel, [a, b], len(a))[0]


@pytest.mark.parametrize(("kind", "name"), [("half", "f16"), ("float", "f32"), ("double", "f64")])
def test_division_and_roots_are_exact(chip, kind, name):
    """LLVM builds them from the approximations, and from `v_div_scale` and its companions."""
    form, dtype = FORMATS[name], f"f{FORMATS[name].bits // 8}"
    anywhere = np.random.default_rng(0).integers(0, form.infinity, 150, f"u{form.bits // 8}")
    numbers = np.concatenate([form.edges(), form.samples(30), anywhere]).view(dtype)
    a, b = combinations(numbers, numbers)
    with np.errstate(all="ignore"):
        quotients, roots = a / b, np.sqrt(a)
    divided = through_llvm(chip, kind, f"fdiv {kind} %a, %b", a, b)
    # A double can be one off: see "What it does not model" in docs/simulator.md.
    if name == "f64":
        is_hard = (abs(quotients) < 2.0**-1022) | (~b.view(np.uint64) % 2**52 == 0)
        np.testing.assert_allclose(divided[is_hard], quotients[is_hard], 2**-52, 2.0**-1074)
        divided, quotients = divided[~is_hard], quotients[~is_hard]
    np.testing.assert_array_equal(divided, quotients)
    root = f"call {kind} @llvm.sqrt.{name}({kind} %a)"
    np.testing.assert_array_equal(through_llvm(chip, kind, root, a, b), roots)


@pytest.mark.parametrize("bits", [32, 64])
def test_integer_division(chip, bits):
    """For 64 bits, LLVM branches lane by lane to a short form where it can."""
    random = np.random.default_rng(0)
    numbers = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), 60, f"i{bits // 8}")
    numbers >>= random.integers(0, bits, 60, numbers.dtype)
    a, b = combinations(numbers, numbers[numbers != 0])
    remainders = through_llvm(chip, f"i{bits}", f"srem i{bits} %a, %b", a, b)
    np.testing.assert_array_equal(remainders, np.fmod(a, b))
