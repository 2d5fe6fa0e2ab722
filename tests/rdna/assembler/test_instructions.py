"""Every mnemonic that the assembler takes gets the bytes that llvm-mc gives it."""

import re

import pytest

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.encoder import Instruction, encoder_for
from asmgen_targets.rdna.assembler.opcodes import mnemonics
from asmgen_targets.rdna.assembler.operands import constant, register
from asmgen_targets.rdna.assembler.syntax import parse_instruction
from asmgen_targets.rdna.binary import decode
from asmgen_targets.rdna.chips import CHIPS
from tests.rdna.assembler.oracle import llvm_encodings
from tests.rdna.assembler.variants import dpp_lines, pair_lines, single_lines

# Why we may refuse what llvm-mc takes: the chip would not do what the text says, or the modifier
# or operand means nothing there.
STRICTER = re.compile(
    "needs 64 bits|would lose its sign|16-bit integer|no other float|not exactly a bfloat16"
    "|cannot take neg or abs|needs the suffix _e64|has no abs|has no modifier|only the two factors"
    "|must be a whole number|outside the counters|does not fit in 16 bits|offset of (a|this)"
    "|base must be an SGPR|barrier is named"
    "|in place of (src_scc|null) |in place of \\S*v[0-9]\\S* it needs an SGPR or an inline"
    "|in place of [-0-9]\\S* it needs an SGPR, 64"
    "|reaches only v0 to v127|in place of 65535 it needs a VGPR or an inline"
)


def encode(chip, line):
    try:
        return encoder_for(CHIPS[chip]).encode(parse_instruction(line))
    except CompileError as error:
        return str(error)


def compare(chip, lines):
    """Returns the lines that both take."""
    agreed, faults = [], []
    for line, expected in zip(lines, llvm_encodings(chip, lines), strict=True):
        ours = encode(chip, line)
        if isinstance(ours, bytes) and ours == expected:
            agreed.append(line)
        elif isinstance(ours, bytes) or (isinstance(expected, bytes) and not STRICTER.search(ours)):
            faults.append(f"{line}: we give {ours!r}, and llvm-mc {expected!r}")
    assert not faults, "\n".join(faults[:20])
    return agreed


@pytest.mark.parametrize("chip", CHIPS)
def test_every_mnemonic(chip):
    plain, _ = single_lines(CHIPS[chip], variants=0)
    assert compare(chip, plain) == plain
    assert len(plain) > 1400


@pytest.mark.parametrize("chip", ["gfx1151", "gfx1201"])
def test_other_operands_and_modifiers(chip):
    _, varied = single_lines(CHIPS[chip], variants=16)
    assert len(compare(chip, varied)) > len(varied) // 4


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_dual_issue(chip):
    agreed = " ".join(compare(chip, pair_lines(CHIPS[chip], variants=12)))
    duals = {name for name in mnemonics(CHIPS[chip]) if name.startswith("v_dual")}
    assert set(re.findall(r"v_dual\w+", agreed)) == duals


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1151", "gfx1201"])
def test_dpp_encodes_and_decodes(chip):
    codes = [encode(chip, line) for line in compare(chip, dpp_lines(CHIPS[chip]))]
    assert len(codes) > 600
    printed = [str(*decode(code, CHIPS[chip].generation)) for code in codes]
    assert llvm_encodings(chip, printed) == codes


SPELLINGS = """\
s_delay_alu instid0(VALU_DEP_4) | instskip(SKIP_4) | instid1(SALU_CYCLE_3)
s_delay_alu instid0(TRANS32_DEP_1)
s_delay_alu instskip(NEXT)|instid1(FMA_ACCUM_CYCLE_1)
s_waitcnt_depctr depctr_va_vdst(0)
s_waitcnt_depctr depctr_sa_sdst(0) & depctr_va_vcc(0) depctr_vm_vsrc(3)
s_waitcnt_depctr depctr_va_sdst(1), depctr_va_ssrc(0) depctr_hold_cnt(0)
s_waitcnt_depctr 0xfff
s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
s_sendmsg sendmsg(MSG_INTERRUPT)
s_getreg_b32 s1, hwreg(HW_REG_HW_ID1)
s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s3
s_setreg_imm32_b32 hwreg(1, 0, 4), 3
s_mov_b32 s[3], 010
s_mov_b32\ts[3:3],0b101
s_mov_b32 s0, 1.e2
s_getpc_b64 s[0:1]
v_fma_f32 v0, -|v1|, neg(abs(s2)), 0x1234 clamp div:2
v_fma_f32 v0, 0x1234, s2, 0x1234
v_fma_f32 v0, s2, s2, s3
v_pk_fma_f16 v0, v1, s2, 1.0 op_sel:[1, 0, 1] op_sel_hi:[0, 1, 0] neg_lo:[0,1,0] clamp
v_add_f16 v200, v1, v2
v_cmp_lt_f32 vcc_lo, v1, v2
v_cmp_lt_f32 s1, v1, v2
v_cndmask_b32 v0, v1, v2, vcc_lo
v_add_co_ci_u32 v0, vcc_lo, 0, v2, vcc_lo
ds_append v1 offset:4
ds_load_2addr_b32 v[0:1], v2 offset1:255
scratch_store_b128 off, v[0:3], off offset:16"""
RDNA3_SPELLINGS = """\
s_waitcnt vmcnt(0)
s_waitcnt vmcnt(63) & lgkmcnt(1)
s_waitcnt lgkmcnt(62) expcnt(2) vmcnt(17)
s_waitcnt_vscnt null, 0x3f"""
RDNA4_SPELLINGS = """\
s_wait_alu depctr_va_sdst(0)
s_wait_loadcnt_dscnt 0x3f01
s_barrier_signal m0
v_cvt_f32_fp8 v1, v2 byte_sel:1
v_cvt_f32_bf8 v1, s2 byte_sel:2
v_cvt_pk_f32_fp8_e64 v[1:2], v200 op_sel:[1,0]
v_cvt_pk_bf8_f32 v1, -v2, |s3| op_sel:[0,0,1]
global_inv scope:SCOPE_SE
global_wb scope:SCOPE_SYS
global_atomic_add_u32 v0, v1, v2, s[0:1] offset:8 th:TH_ATOMIC_NT_RETURN scope:SCOPE_DEV
v_dual_mov_b32 v0, v4 :: v_dual_mov_b32 v1, v4"""


@pytest.mark.parametrize(
    ("chip", "own"), [("gfx1100", RDNA3_SPELLINGS), ("gfx1201", RDNA4_SPELLINGS)], ids=["3", "4"]
)
def test_named_immediates_and_other_spellings(chip, own):
    lines = f"{SPELLINGS}\n{own}".splitlines()
    assert compare(chip, lines) == lines


def test_an_instruction_needs_no_text():
    operands = [register("v", 0, 2), register("s", 4, 2), constant(1.5)]
    code = encoder_for(CHIPS["gfx1100"]).encode(Instruction("v_add_f64", operands, {"clamp": None}))
    assert [code] == llvm_encodings("gfx1100", ["v_add_f64 v[0:1], s[4:5], 1.5 clamp"])
