"""The printed form holds all that the passes know, and can be read back."""

import pytest
from tinygrad import Device

from asmgen.compiler.ir import F16, F32, F64, I32, I64, Kernel
from asmgen.compiler.ir.parser import parse
from asmgen.compiler.passes.dead_code import remove_dead_code
from asmgen.compiler.pipeline import SHARED_PASSES
from asmgen.errors import CompileError
from asmgen.frontend.lowering import lower
from asmgen_targets.rdna.codegen.expansion import primitives
from tests.decode_workloads import DECODE_WORKLOADS
from tests.examples.kernels import workload_kernels
from tests.other_workloads import OTHER_WORKLOADS
from tests.vendors import linearized
from tests.workloads import WORKLOADS

ALL_WORKLOADS = WORKLOADS | DECODE_WORKLOADS | OTHER_WORKLOADS
QUICK = ("softmax", "gemm_half", "conv3x3", "matvec_q4", "decode_attention", "threefry")
RDNA_OPS = (*primitives.NAMES, primitives.PICK_BITS)


def text_through_the_parser(language, uops):
    """The assembly, if every shared pass hands its result on as text."""
    kernel, passes = lower(uops), language.passes()
    selection = [each.name for each in passes].index("select instructions")
    assert {each.name for each in SHARED_PASSES} <= {each.name for each in passes[:selection]}
    for at, each in enumerate(passes):
        # A target's own instructions are not read back, and PTX's copies come before selection.
        if at <= selection and "cp.async" not in (text := str(kernel)):
            kernel = parse(text, RDNA_OPS)
            assert str(kernel) == text
        each.run(kernel, language)
    return language.print(kernel)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in ALL_WORKLOADS],
)
def test_a_workload_comes_back_after_every_shared_pass(name):
    renderer = Device.default.renderer
    for ast in workload_kernels(ALL_WORKLOADS[name]):
        uops = linearized(ast, renderer)
        assert text_through_the_parser(renderer.language(), uops) == renderer.render(uops)


@pytest.mark.parametrize(
    ("type_", "bits"),
    [
        *((F32, bits) for bits in (0x80000000, 1, 0x7F800000, 0xFFC00001, 0x7F800001, 0x5F000000)),
        *((F16, bits) for bits in (0x3555, 0xFC00, 0x7E01)),
        (F64, 0x3FB999999999999A),
        (I32, -(2**31)),
        (I64, 2**63 - 1),
    ],
)
def test_a_constant_keeps_its_bits(type_, bits):
    constant = Kernel("other").constant_from_bits(type_, bits)
    (read,) = parse(f"%1: {type_} = move {constant}").instructions[0].inputs
    assert (read.type, read.value) == (type_, bits)


def test_details_and_headers_that_no_workload_has():
    text = """kernel odd most (8, 2, 1) grid_axes 3
  scalar n i32 s8
  private scratch size 12 align 16
  %1: i32 = block_size [z]
  %2: i32 = to_minifloat 1.5 [e4m3fnuz]
  %3, %4: i32 = load 0 [scratch b32] in -3..3, 0..999"""
    assert str(parse(text)) == text
    assert parse("kernel free").block is None


def test_a_loop_whose_counter_has_died_is_read_back():
    kernel = parse("loop [l] counter %1\n%1: i32 = phi 0, 1\nbarrier\nend_loop false [l]")
    remove_dead_code(kernel)
    assert list(parse(str(kernel)).lines()) == ["loop [l]", "  barrier", "end_loop false [l]"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%1: i32 = plus 1, 2", "'plus' is unknown"),
        ("%1: i32 = neg %7", "'%7' is unknown"),
        ("%1: i8 = neg 1", "'i8' is unknown"),
        ("%1: i64 = base [data]", "'data' is unknown"),
        ("%1: i32 = neg one", "cannot read"),
        ("%1 = neg 1", "cannot read"),
    ],
)
def test_a_mistake_names_its_line(line, message):
    with pytest.raises(CompileError, match=f"line 3: {message}"):
        parse(f"kernel test\n  # A comment.\n  {line}")
