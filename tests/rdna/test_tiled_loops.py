"""The main loops of tiled products, by counts of their instructions."""

import re

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, dtypes

from asmgen.compiler.ir import Buffer, Kernel, Space
from asmgen.tools.profile.session import Session
from asmgen_targets.rdna.chips import CHIPS
from asmgen_targets.rdna.codegen.occupancy import occupancy_steps
from tests.vendors import compiled_sources, linearized

pytestmark = pytest.mark.usefixtures("no_compiled_kernels")
CARDS = pytest.mark.parametrize("card", ["rx7900xtx", "rx9070xt"])
WAITS_AND_HINTS = ("s_wait", "s_delay_alu", "s_clause")
WAIT_FOR_MEMORY = r"vmcnt|s_wait_loadcnt"


def main_loop(text):
    """The instructions of the longest loop."""
    loops = re.findall(r"(?s)(\.L\w+):[^\n]*\n(.*s_cbranch\w+ +\1)\n", text)
    body = max((body for _, body in loops), key=len)
    return [line.partition(";")[0].strip() for line in body.splitlines()]


def large_product(card, dtype):
    """The profile of a product of two matrices of 2048 by 2048, and its main loop."""
    session, texts = Session(runs_kernels=False), []

    def program():
        (Tensor.empty(2048, 2048, dtype=dtype) @ Tensor.empty(2048, 2048, dtype=dtype)).realize()
        texts.extend(compiled_sources())

    session.run(program, gpu=card)
    return session.profile().kernels[0], main_loop(max(texts, key=len))


def places(pattern, loop):
    return [place for place, line in enumerate(loop) if re.search(pattern, line)]


def assert_well_fed(kernel, loop, arithmetic):
    assert not kernel.spills and kernel.bank_conflicts == 0
    work, loads = places(arithmetic, loop), places("global_load", loop)
    assert loads and all(re.search(r"s\[\d+:\d+\]", loop[place]) for place in loads)
    assert {loop[place].split()[0] for place in places("ds_load", loop)} == {"ds_load_b128"}
    # The next tile travels during all of the work on this one.
    assert max(loads) < min(work) and max(work) < min(places(WAIT_FOR_MEMORY, loop))
    # So do fragments: most waits for them leave later ones in flight.
    counts = re.findall(r"(?:lgkmcnt\(|dscnt +)(\d+)", "\n".join(loop[: max(work)]))
    assert counts.count("0") < len(counts) / 4


@CARDS
def test_a_product_of_floats_is_nearly_all_dual_multiply_adds(card):
    kernel, loop = large_product(card, dtypes.float32)
    assert_well_fed(kernel, loop, "fma")
    text = "\n".join(loop)
    assert text.count("v_dual_fmac_f32") >= 0.9 * text.count("fma")
    # A pair counts once here.
    instructions = [line for line in loop if not line.startswith(WAITS_AND_HINTS)]
    assert len(places("v_dual_fmac_f32.*v_dual_fmac_f32", loop)) >= 0.75 * len(instructions)


@CARDS
def test_a_product_of_halves_feeds_wmma_without_copies(card):
    kernel, loop = large_product(card, dtypes.float16)
    assert_well_fed(kernel, loop, "v_wmma")
    assert not places(r"mov_b32\w* +v\d+, v\d|v_lshrrev", loop)
    # No product waits for the one before it.
    sums = [loop[place].split()[1] for place in places("v_wmma", loop)]
    assert all(map(str.__ne__, sums, sums[1:]))


def test_a_tile_of_integer_sums_stays_in_its_registers():
    """These products wrap to 8 bits, so no one instruction multiplies and adds."""
    with Context(DEV="SIM+RDNA::gfx1201"):
        left, right = (Tensor.empty(2048, 2048, dtype=dtypes.int8) for _ in range(2))
        call, *_ = left.matmul(right, dtype=dtypes.int32).schedule_linear().src
        renderer = Device.default.renderer
        text = renderer.render(linearized(call.src[0], renderer))
    assert len(places("v_mul_lo", main_loop(text))) >= 128 and "scratch_" not in text


def test_unpacking_a_factor_does_not_hold_up_the_products():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 128, 128), np.int8)
    with Context(DEV="SIM+RDNA::gfx1100"):
        product = (Tensor(a).realize().float() @ Tensor(b).realize().float()).numpy()
        loop = main_loop(max(compiled_sources(), key=len))
    np.testing.assert_array_equal(product, a.astype(np.int32) @ b)
    assert max(places("fma", loop)) < min(places(WAIT_FOR_MEMORY, loop))


@pytest.mark.parametrize(
    ("threads", "shared_bytes", "steps"),
    [
        (128, 0, [96, 120, 144, 192, 240, 256]),
        (512, 0, [96, 192]),
        (128, 20 << 10, [240, 256]),  # Three blocks have six waves on each SIMD.
    ],
)
def test_a_step_of_the_occupancy_is_a_whole_block_that_lds_has_room_for(
    threads, shared_bytes, steps
):
    tile = Buffer("tile", Space.SHARED, shared_bytes, 16)
    kernel = Kernel("test", buffers=[tile], block=(threads, 1, 1))
    assert occupancy_steps(kernel, CHIPS["gfx1100"]) == steps
