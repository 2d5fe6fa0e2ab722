"""DPP and `v_permlane`, in kernels that LLVM compiles from its own intrinsics."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import check
from asmgen_targets.rdna.simulator import load_kernel
from tests.rdna import llvm
from tests.rdna.simulator.harness import RDNA3, RDNA4, per_thread
from tests.simulator.harness import launch

on_both = pytest.mark.parametrize("chip", [RDNA3, RDNA4])

THREADS = 64
PLACES = np.arange(THREADS)
ROWS = PLACES.reshape(-1, 16)
OLD, DATA = np.random.default_rng(0).integers(1, 1000, (2, THREADS), np.int32)
IS_ON = OLD % 4 != 0
NOWHERE = -1
# By the code of a control, the thread that each thread reads.
SOURCES = {
    0b00_01_11_11: PLACES.reshape(-1, 4)[:, [3, 3, 1, 0]],
    0x103: np.pad(ROWS[:, 3:], [(0, 0), (0, 3)], constant_values=NOWHERE),
    0x115: np.pad(ROWS[:, :-5], [(0, 0), (5, 0)], constant_values=NOWHERE),
    0x126: np.roll(ROWS, 6, axis=1),
    0x140: ROWS[:, ::-1],
    0x141: PLACES.reshape(-1, 8)[:, ::-1],
    0x159: ROWS[:, [9] * 16],
    0x16B: PLACES ^ 11,
}


def run(chip, bodies):
    """The `%result` of each body in the lanes that are on, and the kernel's instructions."""
    steps = "".join(
        f"""{body}
  %to = getelementptr i32, ptr addrspace(1) %first, i32 {THREADS * row}
  store i32 %result, ptr addrspace(1) %to
""".replace("%result", f"%result{row}").replace("%t", f"%t{row}")
        for row, body in enumerate(bodies, 2)
    )
    binary = llvm.renderer(chip).compiler.compile(f"""
define amdgpu_kernel void @test(ptr addrspace(1) %rows) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %first = getelementptr i32, ptr addrspace(1) %rows, i32 %lane
  %second = getelementptr i32, ptr addrspace(1) %first, i32 {THREADS}
  %old = load volatile i32, ptr addrspace(1) %first
  %data = load volatile i32, ptr addrspace(1) %second
  %low = and i32 %old, 3
  %is_on = icmp ne i32 %low, 0
  br i1 %is_on, label %on, label %end
on:
  {steps}
  br label %end
end:
  ret void
}}""")
    rows = np.stack([OLD, DATA, *[np.zeros_like(OLD)] * len(bodies)])
    assert not [report for report in check(binary) if report.rule in ("dpp", "operand-kind")]
    (results,) = launch(load_kernel(binary), [rows], 1, THREADS)
    return results[2:, IS_ON], read_code_object(binary).instructions()


def fetched(sources, old, bound_ctrl, fetch_inactive=False):
    sources = sources.ravel()
    is_valid = (sources != NOWHERE) & (IS_ON[sources] | fetch_inactive)
    return np.where(is_valid, DATA[sources], 0 if bound_ctrl else old)


def dpp(old, control, row_mask, bank_mask, bound_ctrl):
    arguments = f"i32 {control}, i32 {row_mask}, i32 {bank_mask}, i1 {bound_ctrl}"
    return f"call i32 @llvm.amdgcn.update.dpp.i32(i32 {old}, i32 %data, {arguments})"


@on_both
def test_each_control_with_masks_and_lanes_that_are_off(chip):
    cases = list(itertools.product(SOURCES, [(15, 15), (2, 0b1011)], (0, 1)))
    bodies = [f"%result = {dpp('%old', code, *masks, bound)}" for code, masks, bound in cases]
    for result, (code, (rows, banks), bound) in zip(run(chip, bodies)[0], cases, strict=True):
        is_enabled = (rows >> PLACES // 16 % 2) & (banks >> PLACES // 4 % 4) & 1
        expected = np.where(is_enabled, fetched(SOURCES[code], OLD, bound), OLD)
        assert_array_equal(result, expected[IS_ON], f"{code:#x} {rows} {banks} {bound}")


@on_both
def test_dpp_that_llvm_folds_into_arithmetic(chip):
    floats = "%ta = bitcast i32 %t to float\n%tb = sitofp i32 %old to float\n"
    bodies = [
        f"%t = {dpp(0, 0x115, 15, 15, 0)}\n%result = add i32 %t, %old",
        f"%t = {dpp(0, 0x103, 15, 15, 1)}\n%result = sub i32 %old, %t",
        f"%t = {dpp(0, 0x16B, 15, 15, 1)}\n%ta = xor i32 %t, %old\n%result = add i32 %ta, %data",
        f"%t = {dpp(0, 0x140, 15, 15, 1)}\n{floats}%tc = fneg float %ta\n"
        "%td = fmul float %tc, %tb\n%result = bitcast float %td to i32",
    ]
    results, instructions = run(chip, bodies)
    a, b, c, d = (fetched(SOURCES[code], 0, True) for code in (0x115, 0x103, 0x16B, 0x140))
    product = (-d.view(np.float32) * OLD.astype(np.float32)).view(np.int32)
    assert_array_equal(results, np.stack([a + OLD, OLD - b, (c ^ OLD) + DATA, product])[:, IS_ON])
    assert sum(each.mnemonic != "v_mov_b32" for each in instructions if each.dpp) >= 3


@on_both
def test_permutations_within_and_across_rows(chip):
    picks = np.random.default_rng(1).integers(0, 16, 16)
    low, high = (picks.reshape(2, 8) << 4 * np.arange(8)).sum(1)
    cases = list(itertools.product(("", "x"), (0, 1), (0, 1)))
    bodies = [
        f"%result = call i32 @llvm.amdgcn.permlane{x}16.i32"
        f"(i32 %old, i32 %data, i32 {low}, i32 {high}, i1 {fetch}, i1 {bound})"
        for x, fetch, bound in cases
    ]
    for result, (x, fetch, bound) in zip(run(chip, bodies)[0], cases, strict=True):
        sources = (ROWS[[1, 0, 3, 2]] if x else ROWS)[:, picks]
        assert_array_equal(result, fetched(sources, OLD, bound, bool(fetch))[IS_ON])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v_mov_b32 v1, v0 row_xmask:1 fi:1", [1, 0, 3, 2]),
        ("v_mov_b32 v1, v0 row_xmask:1", [0, 0, 3, 2]),
        (
            "v_cmp_ne_u32 vcc_lo, v0, v0 row_xmask:1; v_mov_b32 v1, vcc_lo",
            [0b1100, 0, 0b1100, 0b1100],
        ),
    ],
)
@on_both
def test_what_llvm_has_no_intrinsic_for(chip, body, expected):
    """Lane 1 is off."""
    body = f"s_mov_b32 exec_lo, 0b1101; {body}; s_mov_b32 exec_lo, 15"
    assert per_thread(body, block=4, chip=chip) == expected


@on_both
def test_dpp8_swizzles_and_scattering(chip):
    picks, lanes = np.array([7, 2, 2, 0, 5, 1, 6, 3]), PLACES.reshape(-1, 32)
    selector = (picks << 3 * np.arange(8)).sum()

    swizzles = {
        0x80B1: PLACES ^ 1,
        0x401F: PLACES ^ 16,
        0x1C1F: PLACES.reshape(-1, 8)[:, ::-1],
        0x0078: PLACES.reshape(-1, 8)[:, [3] * 8],
        0xC020: np.roll(lanes, -1, axis=1),
        0xC420: np.roll(lanes, 1, axis=1),
        0xE000: PLACES.reshape(2, 2, 2, 2, 2, 2).transpose(0, 5, 4, 3, 2, 1),
    }
    bodies = [
        f"%result = call i32 @llvm.amdgcn.mov.dpp8.i32(i32 %data, i32 {selector})",
        *(f"%result = call i32 @llvm.amdgcn.ds.swizzle(i32 %data, i32 {x})" for x in swizzles),
        "%t = shl i32 %old, 2\n%result = call i32 @llvm.amdgcn.ds.permute(i32 %t, i32 %data)",
    ]
    sources = [PLACES.reshape(-1, 8)[:, picks], *swizzles.values()]
    scattered = np.zeros_like(DATA)
    for thread in PLACES[IS_ON]:
        scattered[thread // 32 * 32 + OLD[thread] % 32] = DATA[thread]
    expected = np.stack([*(fetched(each, 0, True) for each in sources), scattered])
    assert_array_equal(run(chip, bodies)[0], expected[:, IS_ON])


@on_both
def test_dot_products_of_nibbles_and_bfloats(chip):
    body = """s_mov_b32 s12, 0xf2; v_dot8_i32_iu4 v1, s12, 0xe3, v0 neg_lo:[1,0,0]"""
    assert per_thread(body, block=2, chip=chip) == [2 * 3 - 14, 2 * 3 - 14 + 1]
    body = "s_mov_b32 s12, 0x40004040; v_dot2_f32_bf16 v1, s12, s12, 1.0; v_cvt_i32_f32 v1, v1"
    assert per_thread(body, block=1, chip=chip) == [2 * 2 + 3 * 3 + 1]


@pytest.mark.parametrize(("name", "row"), [("permlane16", 0), ("permlanex16", 16)])
def test_permutations_by_each_lanes_own_choice(name, row):
    body = f"v_mul_u32_u24 v2, 3, v0; v_{name}_var_b32 v1, v0, v2"
    assert per_thread(body, chip=RDNA4) == [(lane & 16 ^ row) + 3 * lane % 16 for lane in range(32)]
