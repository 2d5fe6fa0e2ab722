"""Each rule: a right kernel passes, and the same kernel broken in that way is caught.

In a kernel's text `<right|wrong>` marks the difference, and `;` separates lines. Where llvm-mc
refuses the wrong instruction, it is given as words.
"""

import re

import pytest

from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import MAX_REPORTS_PER_CHECK, Rule, check
from tests.rdna.checker.kernels import build

RDNA3, RDNA35, RDNA4 = "gfx1100", "gfx1150", "gfx1201"
SCRATCH = {"enable_private_segment": 1, "private_segment_fixed_size": 16}
# Sets v0 to v31, s0 to s7 and SCC.
PROLOGUE = "; ".join(
    [f"v_mov_b32 v{number}, 0" for number in range(1, 32)]
    + [f"s_mov_b32 s{number}, 0" for number in range(2, 8)]
    + ["s_cmp_eq_u32 s2, 0"]
)


def load(register):
    return f"global_load_b32 v{register}, v0, s[0:1]"


def use(register):
    return f"v_mov_b32 v31, v{register}"


def repeat(count, line):
    return "; ".join([line] * count)


def kernel(text, chip, **options):
    return build(f"{PROLOGUE}; {text}; s_endpgm".replace(";", "\n"), chip, **options)


def rules(data):
    return {report.rule for report in check(data)}


WMMA3 = "v_wmma_f32_16x16x16_f16 v[{}], v[{}], v[8:15], v[{}]"
WMMA4 = "v_wmma_f32_16x16x16_f16 v[{}], v[{}], v[8:11], v[{}]"
BARRIER4 = "s_barrier_signal -1; s_barrier_wait -1"
RELEASE = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
RCP = "v_rcp_f32 v1, v0"

CASES = {
    Rule.USE_BEFORE_WAIT: [
        (RDNA3, f"{load(1)}; {load(2)}; s_waitcnt vmcnt(<1|2>); {use(1)}"),
        (RDNA3, f"{load(1)}; {load(2)}; s_waitcnt vmcnt(1); <{use(1)}|{use(2)}>"),
        (RDNA4, f"{load(1)}; {load(2)}; s_wait_loadcnt <1|2>; {use(1)}"),
        (RDNA4, f"{load(1)}; s_wait_<loadcnt|storecnt>_dscnt 0; {use(1)}"),
        (RDNA4, f"{load(1)}; global_<inv|wb>; s_wait_loadcnt 1; {use(1)}"),
        # A store is counted apart from loads.
        (RDNA3, f"{load(1)}; global_store_b32 v0, v0, s[0:1]; s_waitcnt vmcnt(<0|1>); {use(1)}"),
        (RDNA3, f"global_atomic_add_u32 v1, v0, v0, s[0:1] glc; <s_waitcnt vmcnt(0)|>; {use(1)}"),
        (RDNA3, f"global_load_b128 v[1:4], v0, s[0:1]; <{use(5)}|{use(4)}>"),
        (RDNA3, f"{load(1)}; <s_waitcnt vmcnt(0)|>; v_fmac_f32 v1, v2, v3"),
        (RDNA3, f"{load(1)}; {repeat(62, load(2))}; <{load(2)}|>; {use(1)}"),
        (RDNA3, f"ds_load_b32 v1, v0; ds_store_b32 v0, v0; s_waitcnt lgkmcnt(<1|2>); {use(1)}"),
        (RDNA4, f"ds_load_b32 v1, v0; s_wait_<dscnt|kmcnt> 0; {use(1)}"),
        # Scalar loads finish in any order, and before or after LDS operations.
        (
            RDNA3,
            "s_load_b32 s2, s[0:1]; s_load_b32 s3, s[0:1]; s_waitcnt lgkmcnt(<0|1>);"
            "s_mov_b32 s4, s2",
        ),
        (RDNA3, f"ds_load_b32 v1, v0; s_load_b32 s2, s[0:1]; s_waitcnt lgkmcnt(<0|1>); {use(1)}"),
        (RDNA4, "s_load_b32 vcc_lo, s[0:1]; <s_wait_kmcnt 0|>; s_cbranch_vccz .Lend; .Lend:"),
        # The second load is on one path only.
        (
            RDNA3,
            f"{load(1)}; s_cbranch_scc1 .Ljoin; {load(2)};.Ljoin: s_waitcnt vmcnt(<0|1>); {use(1)}",
        ),
        # The load is for the next time round.
        (RDNA3, f".Lloop: <s_waitcnt vmcnt(0)|>; {use(1)}; {load(1)}; s_cbranch_scc1 .Lloop"),
        (
            RDNA4,
            f".Lloop: s_wait_loadcnt <1|2>; {use(1)}; s_wait_loadcnt 0; {load(1)}; {load(2)};"
            "s_cbranch_scc1 .Lloop",
        ),
    ],
    Rule.OVERWRITE_BEFORE_WAIT: [
        (RDNA3, f"{load(1)}; <s_waitcnt vmcnt(0)|>; v_mov_b32 v1, 0"),
        (RDNA3, f"{load(1)}; <{load(1)}|ds_load_b32 v1, v0>"),
        (RDNA4, f"{load(1)}; <s_wait_loadcnt 0|>; {load(1)}"),
        (RDNA4, f"ds_load_b32 v1, v0; <ds_load_b32 v1, v0|{load(1)}>"),
        (RDNA3, "s_load_b32 s2, s[0:1]; <s_waitcnt lgkmcnt(0)|>; s_load_b32 s2, s[0:1], 4"),
        (RDNA3, "global_load_d16_hi_b16 v1, v0, s[0:1]; v_add_f16 v<2|1>, v0, v0"),
    ],
    Rule.WAIT_COUNT: [(RDNA4, "s_wait_loadcnt <63|64>"), (RDNA4, "s_wait_kmcnt <31|32>")],
    Rule.BARRIER_BEFORE_WAIT: [
        (RDNA3, "ds_store_b32 v0, v0; s_waitcnt <lgkmcnt|vmcnt>(0); s_barrier"),
        (RDNA4, f"ds_load_b32 v1, v0; s_wait_dscnt <0|1>; {BARRIER4}"),
        (
            RDNA3,
            ".Lloop: s_barrier; ds_store_b32 v0, v0; <s_waitcnt lgkmcnt(0)|>;s_cbranch_scc1 .Lloop",
        ),
    ],
    Rule.BARRIER_PAIR: [
        (RDNA4, "s_barrier_signal -1; <s_barrier_wait -1|>"),
        (RDNA4, "<s_barrier_signal -1|>; s_barrier_wait -1"),
    ],
    Rule.EARLY_RELEASE: [
        (RDNA3, f"<s_nop 0|>; {RELEASE}"),
        (RDNA3, f"s_nop 0; {RELEASE}; <|{use(1)}>"),
        (RDNA3, f"scratch_store_b32 off, v0, off; <s_waitcnt_vscnt null, 0|>; s_nop 0; {RELEASE}"),
    ],
    Rule.TRANS_USE: [
        (RDNA3, f"{RCP}; s_waitcnt_depctr <0xfff|0x1fff>; {use(1)}"),
        (RDNA3, f"{RCP}; {repeat(5, use(2))}; <{use(2)}|s_nop 7>; {use(1)}"),
        (RDNA3, f"{RCP}; v_exp_f32 v2, v0; <v_log_f32 v3, v0|{use(0)}>; {use(1)}"),
        (RDNA3, f"{RCP}; <ds_store_b32 v0, v0|s_load_b32 s2, s[0:1]>; {use(1)}"),
        (RDNA3, f"v_sqrt_f64 v[1:2], v[4:5]; <{use(3)}|{use(2)}>"),
        (RDNA3, "v_rcp_iflag_f32 v1, v0; v_fmac_f32 v<2|1>, v0, v0"),
        (RDNA3, f".Lloop: <s_waitcnt_depctr 0xfff|>; {use(1)}; {RCP}; s_cbranch_scc1 .Lloop"),
    ],
    Rule.SGPR_REUSE: [
        # The manual's example.
        (RDNA4, "v_mov_b32 v0, s1; s_mov_b32 s0, 0x42; <s_wait_alu 0xfffe|>; s_mov_b32 s2, s0"),
        (RDNA4, "v_mov_b32 v0, s<1|2>; s_mov_b32 s3, 0; v_mov_b32 v0, s3"),
        (
            RDNA4,
            "v_mov_b32 v0, s2; v_readfirstlane_b32 s3, v0; s_wait_alu <0xf1ff|0xfffc>;"
            "v_mov_b32 v0, s3",
        ),
        (
            RDNA4,
            "v_cmp_eq_u32 vcc_lo, v0, v1; v_cndmask_b32 v1, v0, v1; v_cmp_eq_u32 vcc_lo, v0, v1;"
            "s_wait_alu <0xfffd|0xf1fe>; v_cndmask_b32 v1, v0, v1",
        ),
        (
            RDNA4,
            "s_mov_b32 vcc_lo, 0; v_cndmask_b32 v1, v0, v1; s_mov_b32 vcc_lo, 1;"
            "<s_wait_alu 0xfffe|>; s_cbranch_vccz .Lend; .Lend:",
        ),
        (
            RDNA4,
            f"v_mov_b32 v0, s2; s_mov_b32 s2, 0; <s_load_b32 s4, s[0:1]|{load(1)}>;"
            "s_mov_b32 s5, s2",
        ),
        # Only the second time round has a VALU read the pair.
        (
            RDNA4,
            ".Lloop: s_add_co_i32 s2, s2, 1; <s_wait_alu 0xfffe|>; v_mov_b32 v1, s2;"
            "s_cbranch_scc1 .Lloop",
        ),
    ],
    Rule.WMMA_CHAIN: [
        (
            RDNA3,
            f"{WMMA3.format('16:23', '0:7', '16:23')}; <v_nop|s_nop 0>;"
            + WMMA3.format("24:31", "16:23", "24:31"),
        ),
        (
            RDNA4,
            f"{WMMA4.format('16:23', '0:3', '16:23')};"
            + WMMA4.format("32:39", "<0:3|20:23>", "16:23"),
        ),
    ],
    Rule.WMMA_OVERLAP: [
        (RDNA3, WMMA3.format("<32:39|1:8>", "0:7", "16:23")),
        (RDNA4, WMMA4.format("<16:23|17:24>", "0:3", "16:23")),
    ],
    Rule.MAD_OVERLAP: [
        # v_mad_u64_u32 v[4:5], null, v0, v1, v[4:5]
        (RDNA3, "<v_mad_u64_u32 v[2:3], null, v0, v1, v[4:5]|.long 0xd6fe7c04, 0x04120300>"),
    ],
    Rule.CMPX_PERMLANE: [
        (chip, "v_cmpx_eq_u32 v0, v1; <v_nop|s_nop 0>; v_permlanex16_b32 v1, v2, s2, s3")
        for chip in (RDNA3, RDNA4)
    ],
    Rule.SCRATCH_SWIZZLE: [(RDNA3, "scratch_load_b32 v1, v0, <off|s2>")],
    Rule.UNSET_REGISTER: [
        (RDNA3, f"<{use(31)}|{use(32)}>"),
        (RDNA3, "s_mov_b32 s2, s<15|14>"),
        (RDNA4, "s_mov_b32 s2, <ttmp9|s15>"),
        (RDNA4, "s_mov_b32 s2, ttmp<9|7>"),
        (RDNA3, "<v_cmp_eq_u32 vcc_lo, v0, v1|>; v_div_fmas_f32 v1, v0, v0, v0"),
        (RDNA3, "v_fmac_f32 v<31|32>, v0, v0"),
        (RDNA3, f"<v_writelane_b32 v32, s2, 0|>; {use(0)}; v_readlane_b32 s2, v32, 0"),
        # With no lane active, to skip a write matters for an SGPR but not for a VGPR.
        (RDNA3, f"s_cbranch_<execz|scc1> .Ljoin; v_mov_b32 v32, 0; .Ljoin: {use(32)}"),
        (RDNA3, "s_cbranch_execz .Ljoin; s_mov_b32 s8, 0; .Ljoin: s_mov_b32 s2, s<7|8>"),
        (RDNA3, f".Lloop: <|{use(32)}>; v_mov_b32 v32, 0; s_cbranch_execnz .Lloop"),
    ],
    Rule.REGISTER_RANGE: [
        (RDNA3, "v_mov_b32 v<47|48>, 0"),
        (RDNA4, "global_load_b128 v[<44:47|45:48>], v0, s[0:1]"),
        (RDNA3, "s_mov_b32 <s2|ttmp2>, 0"),
        # s_load_b128 s[104:107], s[0:1]
        (RDNA3, "<s_load_b128 s[100:103], s[0:1]|.long 0xf4081a00, 0xf8000000>"),
    ],
    Rule.SGPR_ALIGNMENT: [
        # s_mov_b64 s[3:4], 0 and s_load_b128 s[6:9], s[0:1]
        (RDNA3, "<s_mov_b64 s[2:3], 0|.long 0xbe830180>"),
        (RDNA3, "<s_load_b128 s[4:7], s[0:1]|.long 0xf4080180, 0xf8000000>"),
    ],
    Rule.SCALAR_LIMIT: [
        # v_fma_f32 v1, s2, s3, s4, and the same with a literal for s4
        (RDNA3, "<v_fma_f32 v1, s2, s3, s2|.long 0xd6130001, 0x00100602>"),
        (RDNA3, "<v_fma_f32 v1, s2, s3, 1.0|.long 0xd6130001, 0x03fc0602, 1234>"),
        # v_lshlrev_b64 v[1:2], s2, s[4:5]
        (RDNA3, "<v_lshlrev_b64 v[1:2], v0, s[4:5]|.long 0xd73c0001, 0x00000802>"),
        # v_div_fmas_f32 v1, s2, s3, v0
        (
            RDNA3,
            "s_mov_b32 vcc_lo, 0; <v_div_fmas_f32 v1, s2, v0, v0|.long 0xd6370001, 0x04000602>",
        ),
    ],
    Rule.OPERAND_KIND: [
        # v_readlane_b32 s2, v1, v0 and v_cndmask_b32 v1, v0, v0, v0
        (RDNA3, "<v_readlane_b32 s2, v1, s3|.long 0xd7600002, 0x00020101>"),
        (RDNA3, "<v_cndmask_b32 v1, v0, v0, s2|.long 0xd5010001, 0x04020100>"),
    ],
    Rule.DPP: [
        # With s2 for v2, and v_mul_lo_u32 and v_ceil_f64 with row_shl:1
        (RDNA3, "<v_add_f32 v0, v1, v2 row_shl:1|.long 0xd5030000, 0x000004fa, 0xff010101>"),
        (RDNA4, "<v_add_f32 v0, v1, s2 row_shl:1|.long 0xd72c0000, 0x000204fa, 0xff010101>"),
        (RDNA4, "<v_ceil_f32 v0, v2 row_shl:1|.long 0x7e0030fa, 0xff010102>"),
    ],
    Rule.SCALAR_OFFSET: [
        (RDNA3, "s_load_b32 s2, s[0:1], <s3 offset:|>-4"),
        (RDNA4, "s_load_<u16|b32> s2, s[0:1], 2"),
    ],
    Rule.VOPD_BANKS: [
        # With v4 for v1
        (RDNA3, "<v_dual_mov_b32 v2, v0 :: v_dual_mov_b32 v3, v1|.long 0xca100100, 0x02020104>"),
        # With v1 for v0, the same register twice
        (RDNA3, "<v_dual_mov_b32 v2, v0 :: v_dual_mov_b32 v3, v1|.long 0xca100101, 0x02020101>"),
        # With v4 for v5
        (
            RDNA4,
            "<v_dual_fmac_f32 v2, v0, v0 :: v_dual_fmamk_f32 v3, v1, 0x1234, v5"
            "|.long 0xc8040100, 0x02020901, 0x1234>",
        ),
    ],
    Rule.VOPD_PARITY: [
        (chip, "v_dual_add_f32 v2, v0, v4 :: v_dual_mul_f32 v3, v1, v<7|6>")
        for chip in (RDNA3, RDNA35)
    ],
    Rule.VOPD_OVERWRITE: [(RDNA4, "v_dual_add_f32 v<4|2>, v3, v0 :: v_dual_mul_f32 v3, v2, v1")],
    Rule.SCRATCH_SIZE: [(RDNA4, "scratch_load_b64 v[1:2], off, off offset:<8|12>")],
    Rule.BRANCH_TARGET: [
        (RDNA3, "s_cbranch_scc1 <2|1>; v_mov_b32 v1, 1234"),
        (RDNA3, "s_cbranch_scc1 <0|1>"),
        (RDNA3, "s_cbranch_scc1 <0|-1000>"),
    ],
    Rule.CLAUSE: [
        (RDNA3, f"s_clause 1; {load(1)}; <{load(2)}|global_store_b32 v0, v0, s[0:1]>"),
        (RDNA4, f"s_clause 2; {load(1)}; <s_nop 0|s_wait_loadcnt 0>; {load(2)}"),
        (RDNA3, f"s_clause <31|32>; {repeat(33, load(1))}"),
        (RDNA3, f"s_cbranch_scc1 <0|3>; s_clause 1; {load(1)}; {load(2)}"),
    ],
    Rule.UNCHECKED: [
        (RDNA3, "<global_load_b32 v1, v[2:3], off|flat_load_b32 v1, v[2:3]>"),
        (
            RDNA3,
            "s_getpc_b64 s[2:3]; s_add_u32 s2, s2, <12|s4>; s_addc_u32 s3, s3, 0;"
            "s_setpc_b64 s[2:3]",
        ),
    ],
}

# The options of `build` that break a kernel.
SETTINGS = [
    (Rule.DESCRIPTOR, RDNA3, "", {"memory_ordered": 0}),
    (Rule.USER_SGPRS, RDNA3, "", {"user_sgpr_count": 14}),
    (Rule.USER_SGPRS, RDNA4, "", {"user_sgpr_count": 17}),
    (Rule.SCRATCH_SIZE, RDNA3, "scratch_load_b32 v1, v0, off", {"enable_private_segment": 0}),
    (Rule.SCRATCH_SIZE, RDNA4, "scratch_load_b32 v1, v0, off", {"private_segment_fixed_size": 0}),
    (Rule.LDS_SIZE, RDNA3, "ds_store_b32 v0, v0", {"group_segment_fixed_size": 0}),
    (Rule.LDS_SIZE, RDNA3, "", {"group_segment_fixed_size": 65540}),
    (Rule.ENTRY_ALIGNMENT, RDNA3, "", {"before": ".fill 128"}),
    (Rule.PADDING, RDNA3, "", {"padding": 63}),
    (
        Rule.UNSET_REGISTER,
        RDNA3,
        use(0) + "; s_mov_b32 s2, s0",
        {"user_sgpr_kernarg_segment_ptr": 0},
    ),
]


def variant(text, side):
    return re.sub(r"<([^|]*)\|([^>]*)>", rf"\{side}", text)


@pytest.mark.parametrize(
    ("rule", "chip", "text"),
    [
        pytest.param(rule, chip, text, id=f"{rule}-{number}")
        for rule, cases in CASES.items()
        for number, (chip, text) in enumerate(cases)
    ],
)
def test_broken_code_is_caught(rule, chip, text):
    assert [str(report) for report in check(kernel(variant(text, 1), chip, **SCRATCH))] == []
    assert rules(kernel(variant(text, 2), chip, **SCRATCH)) == {rule}


@pytest.mark.parametrize(("rule", "chip", "text", "options"), SETTINGS)
def test_wrong_settings_are_caught(rule, chip, text, options):
    assert rules(kernel(text, chip, **SCRATCH)) == set()
    assert rules(kernel(text, chip, **SCRATCH | options)) == {rule}


@pytest.mark.parametrize(
    ("rule", "byte", "bits"),
    [
        (Rule.DESCRIPTOR, 57, 0x04),  # Waves of 64.
        (Rule.DESCRIPTOR, 48, 0x20),  # 304 VGPRs.
        (Rule.DESCRIPTOR, 53, 0x18),  # A fourth axis.
        (Rule.DESCRIPTOR, 54, 0x01),  # LDS_SIZE.
        (Rule.DESCRIPTOR, 56, 0x20),  # flat_scratch_init.
        (Rule.USER_SGPRS, 52, 0x1C),  # One user SGPR, for a pointer.
    ],
)
def test_wrong_descriptor_bits_are_caught(rule, byte, bits):
    good = kernel("", RDNA4)
    code_object = read_code_object(good)
    # The last 16 bytes hold the registers' settings, and no relocation touches them.
    tail = code_object.image[code_object.descriptor_address + 48 :][:16]
    broken = bytearray(good)
    broken[good.index(tail) - 48 + byte] ^= bits
    assert rules(good) == set()
    assert rules(bytes(broken)) == {rule}


@pytest.mark.parametrize("padding", [0, 64])
def test_falling_off_the_end_is_caught(padding):
    assert Rule.MISSING_END not in rules(build("s_endpgm", RDNA3, padding=padding))
    assert Rule.MISSING_END in rules(build("s_nop 0", RDNA3, padding=padding))


def test_every_rule_has_a_case():
    others = Rule.MISSING_END, Rule.HIDDEN_ARGUMENTS  # The last is in the simulator's test_llvm.py.
    assert {*CASES, *(rule for rule, *_ in SETTINGS), *others} == set(Rule)


@pytest.mark.parametrize(
    ("chip", "text"),
    [
        (RDNA35, f"{RCP}; {use(1)}"),
        (RDNA4, f"{RCP}; {use(1)}"),
        (RDNA3, "v_mov_b32 v0, s1; s_mov_b32 s0, 0x42; s_mov_b32 s2, s0"),
        (RDNA35, "v_mad_u64_u32 v[4:5], null, v0, v1, v[4:5]"),
        (RDNA4, "scratch_load_b32 v1, v0, s2"),
        (RDNA4, "v_dual_add_f32 v2, v0, v4 :: v_dual_mul_f32 v3, v1, v6"),
        (RDNA3, "v_dual_add_f32 v2, v3, v0 :: v_dual_mul_f32 v3, v2, v1"),
    ],
)
def test_a_chip_without_the_fault_passes(chip, text):
    assert rules(kernel(text, chip, **SCRATCH)) == set()


def test_a_report_shows_both_instructions():
    # The load that is nearer has been waited for.
    lines = [load(1), "s_cbranch_execz .Ljoin", f"{load(1)} offset:4", "s_waitcnt vmcnt(0)"]
    (report,) = check(build("\n".join([*lines, f".Ljoin: {use(1)}", "s_endpgm"]), RDNA3))
    assert str(report).splitlines() == [
        "use-before-wait at 0x18: v1 is read while a load may still write it; "
        "wait for vmcnt <= 0 first",
        "  after 0x0000  global_load_b32 v1, v0, s[0:1]",
        "  here  0x0018  v_mov_b32_e32 v31, v1",
    ]


def test_a_kernel_that_is_wrong_all_over_gets_a_limited_number_of_reports():
    reports = check(kernel(f"{load(1)}; {repeat(3 * MAX_REPORTS_PER_CHECK, use(1))}", RDNA3))
    assert len(reports) == MAX_REPORTS_PER_CHECK
