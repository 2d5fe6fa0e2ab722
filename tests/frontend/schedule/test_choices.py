"""The layouts that the formulas choose at full size, and the kernels that they leave alone."""

from pathlib import Path

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, Variable
from tinygrad.codegen import to_program
from tinygrad.codegen.opt import Opt, OptOps
from tinygrad.engine.realize import compile_linear
from tinygrad.uop.ops import KernelInfo

from asmgen.bridge.edit import warn_of_unused_files
from asmgen.errors import ConfigurationError
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.nest import extent, read_nest, simplified
from asmgen.frontend.schedule.planning import plan

CHIP = ChipFacts(multiprocessors=128, shared_bytes=48 * 1024)
empty = Tensor.empty


def layout_of(result):
    (call,) = result.linear_with_vars()[0].src
    return plan(read_nest(simplified(call.src[0])), CHIP)


def programs(result):
    return [call.src[0] for call in compile_linear(result.schedule_linear()).src]


@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("half", 8), ("bfloat16", 8)])
def test_lanes_read_16_bytes_along_a_matrix_in_either_layout(dtype, width):
    x = empty(1, 2048, dtype=dtype)
    by_rows = layout_of(x @ empty(8192, 2048, dtype=dtype).T)
    (terms,) = by_rows.terms.values()
    assert (terms.tile_size, by_rows.across) == (width, 1) and by_rows.depth >= 8
    by_columns = layout_of(x @ empty(2048, 8192, dtype=dtype))
    assert by_columns.columns.tile_size == width and by_columns.across >= 8
    assert min(by_rows.most_blocks, by_columns.most_blocks) >= CHIP.multiprocessors


def test_prime_and_symbolic_lengths_get_whole_warps():
    length = Variable("length", 1, 5000).bind(7)
    for result in (empty(50021) + 1, empty(5000)[:length] + 1, empty(509, 1021).sum(1)):
        assert layout_of(result).threads == CHIP.usual_block


def test_both_sums_of_a_gated_layer_are_shared_out():
    x, gate, up = empty(1, 512), empty(1536, 512), empty(1536, 512)
    layout = layout_of((x @ gate.T).relu() * (x @ up.T))
    assert [layout.team(each).size for each in layout.terms] == [layout.depth] * 2
    assert layout.depth > 1


def test_a_norm_keeps_its_rows_whole():
    layout = layout_of(empty(2048, 768).layernorm())
    assert [*map(extent, layout.sweep.axes), len(layout.terms)] == [768, 2]


def test_a_row_that_one_block_would_be_slow_on_is_not_joined():
    x = empty(1, 1 << 22)
    assert len((x - x.max()).schedule_linear().src) > 1


def test_products_of_matrices_are_left_to_tiles():
    assert layout_of(empty(64, 64) @ empty(64, 64)) is None


@pytest.mark.parametrize("setting", ["NOOPT", "NOLOCALS", "BEAM"])
def test_nothing_is_joined_under_tinygrads_own_settings(setting):
    with Context(**{setting: 1}):
        assert len(empty(8, 64).softmax().schedule_linear().src) == 3


def test_the_users_options_are_applied():
    options = (Opt(OptOps.UPCAST, 0, 2),)
    (call,) = (empty(64) + 1).schedule_linear().src
    kernel = call.src[0].replace(arg=KernelInfo(opts_to_apply=options))
    program = to_program(kernel, Device.default.renderer)
    assert program.src[0].arg.applied_opts == options


def test_the_variable_switches_schedules_in_one_process(monkeypatch):
    def names():
        return [each.arg.function_name for each in programs(empty(8, 64).softmax())]

    ours = names()
    programs(empty(8, 64).max(1))  # tinygrad's cache now has our schedule for the first of three.
    monkeypatch.setenv("ASMGEN_SCHEDULE", "tinygrad")
    theirs = programs(empty(8, 64).softmax())
    assert len(theirs) == 3 and all(each.src[0].arg.applied_opts for each in theirs)
    monkeypatch.delenv("ASMGEN_SCHEDULE")
    assert names() == ours and len(ours) == 1
    monkeypatch.setenv("ASMGEN_SCHEDULE", "mine")
    with pytest.raises(ConfigurationError, match="must be asmgen or tinygrad, not 'mine'"):
        names()


@pytest.mark.parametrize("device", ["SIM+PTX::sm_89", "SIM+RDNA::gfx1100"])
def test_an_edit_that_version_0_1_saved_keeps_its_kernel_apart(device, monkeypatch):
    """The edit adds where it subtracted, in a kernel that the maximum would now be joined to."""
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(Path(__file__).with_name("saved")))
    x = np.arange(48, dtype=np.float32).reshape(3, 16)
    with Context(DEV=device):
        tensor = Tensor(x)
        result = (tensor - tensor.max(1, keepdim=True)).numpy()
    np.testing.assert_array_equal(result, x + x.max(1, keepdims=True))
    warn_of_unused_files()
