"""What people and compilers write around instructions gets the bytes that llvm-mc gives it."""

import random
import re

import pytest

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler import assemble
from asmgen_targets.rdna.chips import CHIPS
from tests.rdna import llvm
from tests.rdna.assembler.kernels import FIRST_BODY_LINE, text_around
from tests.rdna.assembler.oracle import assert_same_as_llvm, llvm_encodings, sections_of
from tests.rdna.assembler.test_instructions import compare, encode
from tests.rdna.simulator import test_tiles
from tests.toolchain import run_llvm

SPELLINGS = r"""
# A line for the C preprocessor.
.set tile, 4
.equ row, 16 * tile
count = 3
.set later, early + 1
early = 6
ds_load_b64 v[tile:tile+1], v2 offset: 8
ds_load_b64 v[ 2 * tile : 2 * tile + 1 ], v2 offset : row * 2 + later
ds_load_2addr_b32 [v4, v5], v2, offset0:1, offset1:(row)
V_MOV_B32 v0 v1
v_mov_b32 v[count], -count
count = count + 1
v_mov_b32 v[count], -count
v_fma_f32 v0, -|v[tile]|, - s[count], |count| clamp
v_add_f32_e64 v0, neg(count), v1
v_add_f32 v0, .5, v1
v_add_f32 v0, -1.5e+3, v1
s_mov_b32 s0, 'a'
s_mov_b32 s0, max(row, 7, tile) | 0x100
s_mov_b32 s0, scc
s_load_b32 s0, s[0:1]
s_load_b32 s0, s[0:1], row + 4
global_load_b32 v0, v1, s[0:1] offset:-row
v_pk_fma_f16 v0, v1, v2, v3 op_sel:[1] op_sel_hi:[0, count - 3]
v_mov_b32 v0, v1 quad_perm:[count - 1, 0, 1, 2] row_mask: 0xf
ds_swizzle_b32 v0, v1 offset:swizzle(QUAD_PERM, 2, 1, 3, 3)
ds_swizzle_b32 v0, v1 offset:swizzle(BITMASK_PERM, "01pi1")
ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST, 8, tile + 1)
ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16)
ds_swizzle_b32 v0, v1 offset:swizzle(REVERSE, 4)
1: 2: s_cbranch_scc0 1f
s_branch 1b
1 : s_branch 1b
s_branch 2b
.if .amdgcn.gfx_generation_number == 11
  s_waitcnt vmcnt(count - 1) & lgkmcnt_sat(100)
  global_load_b32 v0, v1, s[0:1] noglc slc
.endif
.byte 1, 2
.short -3
.balign 16
.quad 0x123456789
.zero 4
.space 4, 7
.fill 2, 2, 0x1234
.p2align 5, 0
.ident "a ; b // c /* d"
.section .debug_str,"MS",@progbits,1
.Lname: .asciz "x"
.long .Lname
.text
"""
MACROS = r"""
.macro clear first, count=2
  .irp n, 0, 1, 2
    .if \n < \count
      v_mov_b32 v[\first+\n], 0
    .elseif \n == 2 && \first > 4
      .ifdef nothing
        .error "no"
      .else
        s_nop \n
      .endif
    .else
      s_nop 7
    .endif
  .endr
.endm
clear 4
here: clear 2 + 4 1
clear count=3, first=(1 + 1)
.macro apply name:req, rest:vararg
  v_\name\()_f32 \rest
  .ifc \name, add
    .exitm
  .endif
  .Lagain\@: s_cbranch_scc1 .Lagain\@
.endmacro
apply add v0, v1, v2
apply mul, v[0], 2.0, v2
apply fma v0, v1, v2, v3
.purgem apply
.macro outer name, extra
  .macro \name
    .ifnb \extra
      \extra
    .endif
  .endm
.endm
outer inner, "s_mov_b32 s0, 1"
inner
i = 0
.rept 3
  .rept i
    v_mov_b32 v[i], i
  .endr
  .set i, i + 1
.endr
.irpc digit, 135
  s_mov_b32 s\digit, \digit
.endr
.ifndef here
  s_trap 1
.endif
.ifge i - 3
  s_nop 3
.endif
"""


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
@pytest.mark.parametrize("body", [SPELLINGS, MACROS], ids=["spellings", "macros"])
def test_hand_written_text(chip, body):
    text = text_around(body, chip)
    text = text.replace("next_free_vgpr 8", "next_free_vgpr .amdgcn.next_free_vgpr")
    assert_same_as_llvm(text.replace("kernarg_size 24", "kernarg_size 8 * (1 + 2)"))


def test_random_expressions():
    choose = random.Random(0)
    signs = ["+", "-", "*", "|", "&", "^", "!", "==", "!=", "<>", "<", "<=", ">", ">=", "&&", "||"]

    def expression(depth):
        if depth == 0:
            return choose.choice(["0", "1", "7", "010", "0b11", "0xfffffffff", "-5", "~2", "!3"])
        left, right, small = expression(depth - 1), expression(depth - 1), choose.randrange(1, 9)
        by_constant = f"{left} {choose.choice(['/', '%', '<<', '>>'])} {small}"
        binary = f"{left} {choose.choice(signs)} {right}"
        return choose.choice([binary, binary, f"({binary})", f"-({binary})", by_constant])

    assert_same_as_llvm(text_around("\n".join(f".quad {expression(3)}" for _ in range(500))))


OLD_NAMES = """\
s_load_dwordx8 s[8:15], s[0:1], 0
global_load_dword v0, v1, s[0:1]
global_load_dword_addtid v0, s[0:1]
global_load_sshort v0, v1, s[0:1]
global_load_short_d16_hi v0, v1, s[0:1]
scratch_store_byte_d16_hi off, v0, s0
global_store_dwordx3 v0, v[1:3], s[0:1]
global_atomic_smin_x2 v0, v[1:2], s[0:1]
global_atomic_umax v0, v1, s[0:1]
global_atomic_fmax v0, v1, s[0:1]
global_atomic_sub v0, v1, s[0:1]
global_atomic_swap v0, v1, s[0:1]
global_atomic_cmpswap v0, v[1:2], s[0:1]
global_atomic_xor v0, v1, s[0:1]
ds_read_u16_d16_hi v0, v1
ds_write2st64_b32 v0, v1, v2 offset1:1
ds_wrxchg2_rtn_b32 v[0:1], v2, v3, v4
ds_max_rtn_f32 v0, v1, v2
s_andn2_b32 s0, s1, s2
s_orn1_saveexec_b32 s0, s1
s_ff1_i32_b32 s0, s1
s_flbit_i32 s0, s1
s_flbit_i32_b64 s0, s[2:3]
s_addc_u32 s0, s1, s2
s_addk_i32 s0, 1
v_add_u32_e32 v0, v1, v2
v_subrev_u32 v0, v1, v2
v_sub_i16 v0, v1, v2
v_mad_u64_u32 v[0:1], null, v2, v3, v[4:5]
v_max_f32 v0, v1, v2
v_cvt_pkrtz_f16_f32 v0, v1, v2
v_cvt_flr_i32_f32 v0, v1
v_cvt_rpi_i32_f32 v0, v1
v_mul_legacy_f32 v0, v1, v2
v_ffbh_u32 v0, v1
v_ffbh_i32 v0, v1
v_ffbl_b32 v0, v1""".splitlines()


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_older_chips_names(chip):
    assert compare(chip, OLD_NAMES) == OLD_NAMES


HALVES = """
define amdgpu_kernel void @test(ptr addrspace(1) %data) {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr <4 x half>, ptr addrspace(1) %data, i32 %lane
  %a = load volatile <4 x half>, ptr addrspace(1) %at
  %b = load volatile <4 x half>, ptr addrspace(1) %at
  %root = call <4 x half> @llvm.sqrt.v4f16(<4 x half> %a)
  %ratio = fdiv <4 x half> %root, %b
  %negative = fneg <4 x half> %b
  %floor = call <4 x half> @llvm.floor.v4f16(<4 x half> %negative)
  %less = fcmp olt <4 x half> %ratio, %floor
  %least = select <4 x i1> %less, <4 x half> %ratio, <4 x half> %a
  %mixed = shufflevector <4 x half> %least, <4 x half> %b, <4 x i32> <i32 1, i32 0, i32 7, i32 2>
  store <4 x half> %mixed, ptr addrspace(1) %at
  ret void
}"""


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_compilers_listings(chip):
    """LLVM 19's, with all its directives, and llvmlite's later one, which names halves."""
    for source in (HALVES, test_tiles.source(chip, "f16")):
        listing = llvm.assembly(source, chip)
        ours, theirs = map(
            sections_of, (assemble(listing), llvm.renderer(chip).compiler.compile(source))
        )
        assert ours[".text"] == theirs[".text"]
        assert ours[".rodata"][24:] == theirs[".rodata"][24:]
    assert chip != "gfx1100" or re.search(r"_e64 .*v\d+\.h", llvm.assembly(HALVES, chip))
    options = ("-mtriple=amdgcn-amd-amdhsa", f"-mcpu={chip}")
    assert_same_as_llvm(run_llvm("llc", *options, stdin=HALVES.encode()).stdout.decode())


def test_halves_of_registers():
    lines = [
        "v_mov_b16_e32 v1.h, v2.l",
        "v_mov_b16_e64 v200.l, v2.h",
        "v_add_f16_e32 v1.l, v2.h, v3.h",
        "v_add_f16_dpp v1.h, v2.h, v3.l row_shl:1",
    ]
    expected = llvm_encodings("gfx1100", lines, "-mattr=+real-true16")
    assert [encode("gfx1100", line) for line in lines] == expected


def test_a_text_may_leave_its_chip_to_the_device():
    text = text_around("s_endpgm", "gfx1201")
    assert assemble(text.replace(".amdgcn_target", ";"), CHIPS["gfx1201"]) == assemble(text)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (
            ".macro m x\nv_mov_b32 v\\x, 0\n.endm\nm 300",
            1,
            "(?s)v300.*in the macro m, from line 12",
        ),
        (".macro m\nm\n.endm\nm", 1, "nest at most 20"),
        (".macro m x\nm \\x\\x\\x\\x\\x\\x\n.endm\nm a", 1, "arguments has at most"),
        (".rept 1 << 40\n.endr", 0, "expand to at most"),
        (".macro m x:req\n.endm\nm", 2, "needs its argument x"),
        (".macro m x\n.endm\nm 1, 2", 2, "1 arguments at most"),
        (".set a, b\n.set b, a\ns_nop a", 2, "nest at most 64"),
    ],
)
def test_errors_in_expansions(body, line, message):
    with pytest.raises(CompileError, match=message) as caught:
        assemble(text_around(body))
    assert str(caught.value).startswith(f"line {FIRST_BODY_LINE + line}: ")
