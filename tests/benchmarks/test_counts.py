"""Instructions, accesses and round trips are counted rightly on listings made by hand."""

import pytest

from benchmarks import rdna, sass
from benchmarks.executed import UncountedError
from tests.rdna.llvm import assemble

SASS_LOOP = """
        /*0000*/       MOV R0, RZ ;
.L_x_0:
        /*0010*/       LDG.E.128 R4, [R2.64] ;
        /*0020*/       LDG.E.U16.CONSTANT R8, [R2.64+0x10] ;
        /*0030*/       LDS.64 R10, [R0] ;
        /*0040*/       IADD3 R0, R0, 0x3, RZ ;
        /*0050*/       ISETP.NE.AND P0, PT, R0, 0xf, PT ;
        /*0060*/   @P0 BRA `(.L_x_0) ;
        /*0070*/       NOP ;
        /*0080*/       STG.E [R2.64], R4 ;
        /*0090*/       EXIT ;
"""


def run_sass(text, chip="sm_89", variables=None):
    return sass.run(sass.parse(text), chip, variables or {})


def run_rdna(text, chip="gfx1100", variables=None):
    """Instructions are set apart by semicolons. They go through LLVM, as real code does."""
    binary = assemble(text.replace(";", "\n") + "\ns_endpgm\n", chip)
    return rdna.run(rdna.read_rows(binary, chip), chip, variables or {})


def loop(body, bound="28"):
    return (
        f"s_mov_b32 s20, 0; top: ;{body}; s_add_i32 s20, s20, 4; s_cmp_lt_i32 s20, {bound}; "
        "s_cbranch_scc1 top"
    )


def test_a_sass_loop_counts_once_for_each_trip():
    run = run_sass(SASS_LOOP)
    assert run.instructions == 1 + 5 * 6 + 2
    assert (run.accesses, run.thread_bytes) == (5 * 2 + 1, 5 * (16 + 2) + 4)


def test_waits_and_hints_are_free_and_a_pair_is_one_instruction():
    body = "s_clause 1; s_delay_alu 1; v_dual_mul_f32 v1, v2, v3 :: v_dual_mov_b32 v4, v5; s_nop 0"
    assert run_rdna(loop(body)).instructions == 1 + 7 * 4 + 1


def test_both_halves_of_a_pair_read_before_either_writes():
    swap = "v_mov_b32 v1, 8; v_mov_b32 v2, 20; v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v2, v1"
    run = run_rdna(f"{swap}; v_readfirstlane_b32 s21, v2; {loop('', 's21')}")
    assert run.instructions == 5 + 2 * 3 + 1


def test_an_unknown_bound_is_never_guessed():
    with pytest.raises(UncountedError):
        run_sass(SASS_LOOP.replace("0xf", "R9"))
    with pytest.raises(UncountedError):
        run_rdna(loop("", "s30"))


def test_guarded_code_that_stands_after_the_loops_end_runs():
    text = """s_mov_b32 s20, 0; s_branch guard
        latch: ; s_add_i32 s20, s20, 1; s_cmp_lt_i32 s20, 3; s_cbranch_scc0 done
        guard: ; s_cbranch_vccnz latch; global_load_b32 v1, v[2:3], off; s_branch latch; done:"""
    assert run_rdna(text).accesses == 3


@pytest.mark.parametrize(("chip", "place"), [("sm_89", "0x170"), ("sm_90", "0x220")])
def test_a_symbolic_bound_comes_from_the_arguments_in_sass(chip, place):
    assert run_sass(SASS_LOOP.replace("0xf", f"c[0x0][{place}]"), chip, {16: 6}).accesses == 5


def test_a_symbolic_bound_comes_from_the_arguments_on_rdna():
    text = f"s_load_b128 s[4:7], s[0:1], 0x8; {loop('', 's6')}"
    assert run_rdna(text, variables={16: 12}).instructions == 2 + 3 * 3 + 1


@pytest.mark.parametrize(("first", "trips"), [(5, 7), (-1, 0)])
def test_a_carry_decides_whether_a_loop_is_entered(first, trips):
    guard = f"s_mov_b32 s4, {first}; v_add_co_u32 v5, s4, s4, 1; s_and_b32 vcc_lo, exec_lo, s4"
    body = loop("global_load_b32 v1, v[2:3], off")
    assert run_rdna(f"{guard}; s_cbranch_vccnz done; {body}; done:").accesses == trips


def test_global_accesses_leave_out_arguments_lds_and_scratch():
    body = """global_load_b96 v[4:6], v0, s[4:5]; global_load_d16_hi_u8 v7, v0, s[4:5]
        s_load_b64 s[8:9], s[6:7], 0x0; ds_load_b32 v8, v0; scratch_load_b32 v9, off, off"""
    run = run_rdna(f"s_load_b128 s[4:7], s[0:1], 0; {loop(body)}; global_store_b16 v0, v4, s[4:5]")
    assert (run.accesses, run.thread_bytes, run.warp_bytes) == (7 * 3 + 1, 7 * 13 + 2, 7 * 8)


LOAD, STORE = "global_load_b32 v1, v[2:3], off", "global_store_b32 v[2:3], v1, off"
SCALAR, LDS = "s_load_b32 s4, s[0:1], 0", "ds_load_b32 v1, v0"
ALL, ALL_BUT_ONE = "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)"


@pytest.mark.parametrize(
    ("chip", "text", "round_trips", "load_waits"),
    [
        ("gfx1100", f"{LOAD}; {ALL}; {LOAD}; {ALL}", 2, 2),
        ("gfx1100", f"{LOAD}; {LOAD}; {ALL}; {ALL}", 1, 1),
        ("gfx1100", f"{LOAD}; {LOAD}; {ALL_BUT_ONE}; {ALL}", 1, 2),
        ("gfx1100", f"{LOAD}; {ALL_BUT_ONE}", 0, 0),
        ("gfx1100", f"{LOAD}; {LOAD}; {ALL_BUT_ONE}; {LOAD}; {ALL_BUT_ONE}; {ALL}", 2, 3),
        ("gfx1100", f"{STORE}; s_waitcnt_vscnt null, 0; {LDS}; s_waitcnt lgkmcnt(0)", 0, 0),
        ("gfx1100", f"{SCALAR}; s_waitcnt lgkmcnt(0); {LOAD}; {ALL}", 2, 2),
        ("gfx1100", f"{SCALAR}; {LOAD}; s_waitcnt vmcnt(0) lgkmcnt(0)", 1, 1),
        ("gfx1100", f"{SCALAR}; {SCALAR}; s_waitcnt lgkmcnt(1)", 0, 0),
        ("gfx1100", f"scratch_load_b32 v1, off, off; {ALL}", 1, 1),
        ("gfx1100", loop(f"{LOAD}; {ALL}"), 7, 7),
        # Loading a trip ahead halves the round trips.
        ("gfx1100", f"{LOAD}; " + loop(f"{LOAD}; {ALL_BUT_ONE}"), 4, 7),
        ("gfx1201", f"{LOAD}; {LOAD}; s_wait_loadcnt 1; s_wait_loadcnt 0", 1, 2),
        ("gfx1201", f"{LOAD}; s_wait_loadcnt_dscnt 0x100; {LOAD}; s_wait_loadcnt_dscnt 0x1", 1, 1),
        ("gfx1201", f"{SCALAR}; s_wait_dscnt 0; {SCALAR}; s_wait_kmcnt 0; s_wait_alu 0xfffe", 1, 1),
    ],
)
def test_round_trips(chip, text, round_trips, load_waits):
    run = run_rdna(text, chip)
    assert (run.round_trips, run.load_waits) == (round_trips, load_waits)
