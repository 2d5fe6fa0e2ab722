"""What is illegal is refused, with its line and the rule."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler import assemble, program
from tests.rdna.assembler.kernels import FIRST_BODY_LINE, add_scalar, text_around

BOTH = [
    ("v_fma_f32 v0, s0, s1, s2", "reads 3 scalar values"),
    ("v_fma_f32 v0, s0, s1, 0x1234", "reads 3 scalar values"),
    ("v_div_fmas_f32 v0, s0, s1, v1", "reads 3 scalar values"),
    ("v_lshlrev_b64 v[0:1], s0, s[2:3]", "may read 1"),
    ("v_add_f32_e64 v0, 0x1234, 0x1235", "two literals"),
    ("s_add_u32 s0, 100, 101", "two literals"),
    ("v_mul_f64 v[0:1], 0.1, v[2:3]", "a double's high 32"),
    ("s_mov_b64 s[0:1], -100", "lose its sign"),
    ("v_mov_b32 v0, 0x100000000", "does not fit in 32 bits"),
    ("s_mov_b64 s[1:2], 0", "multiple of 2"),
    ("s_load_b128 s[2:5], s[0:1], 0", "multiple of 4"),
    ("s_mov_b32 s106, 0", "within s0 to s105"),
    ("global_load_b64 v[255:256], v0, s[0:1]", "within v0 to v255"),
    ("v_add_f16_e32 v200, v0, v1", "only v0 to v127"),
    ("v_add_f32_e32 v0, v1, s2", "in place of s2 it needs a VGPR"),
    ("v_add_nc_u32_e64 v0, -v1, v2", "cannot take neg or abs"),
    ("v_cmp_eq_u32_e32 s0, v1, v2", "needs vcc_lo"),
    ("v_cmp_eq_u32_e64 s[0:1], v1, v2", "32 bits wide"),
    ("ds_load_b32 v0, v1 offset:65536", "from 0 to 65535"),
    ("ds_load_2addr_b32 v[0:1], v2 offset1:256", "from 0 to 255"),
    ("ds_load_b32 v0, v1 offset:4 offset:8", "given twice"),
    ("s_load_b32 s0, s[0:1], -4", "negative only beside an SGPR"),
    ("s_load_b32 s0, s[0:1], 2", "multiple of 4"),
    ("v_dual_mov_b32 v0, s0 :: v_dual_mov_b32 v2, s0", "an even VGPR"),
    ("v_dual_and_b32 v0, s0, v1 :: v_dual_mov_b32 v3, s0", "only be the second"),
    ("v_dual_mov_b32 v0, 100 :: v_dual_mov_b32 v1, 101", "two literals"),
    ("v_dual_mov_b32 v0, s0", "half of a pair"),
    ("v_mov_b32 v0, s0 :: v_mov_b32 v1, s0", "joins two v_dual"),
    ("v_add_f32 v0, v1", "takes 3 operands"),
    ("v_ad_f32 v0, v1, v2", "did you mean v_add_f32?"),
    ("s_mov_b32 s0, 1 +", "a whole number at its end"),
    ("s_mov_b32 s0, 1 / (2 - 2)", "divides by zero"),
    ("s_mov_b32 s0,, 1", "a comma too many"),
    ("s_mov_b32 s0, " + "(" * 99, "nest at most 64"),
    ("s_mov_b32 s0, width", "no earlier line sets a symbol of that name"),
    ("v_mov_b32 v[first], 0", "first is no symbol"),
    ("ds_load_b32 v0, v1 offset:row", "row is no symbol"),
    ("s_add_u32 s0, s0, example+4", "only a branch can use a label"),
    ("s_add_u32 s0, s0, table@rel32@lo+4", "no relocations such as table@rel32@lo"),
    ("s_mov_b64 s[0:1], src_shared_base", "no src_shared_base"),
    ("flat_load_b32 v0, v[0:1]", "not take flat_load_b32"),
    ("buffer_load_b32 v0, v1, s[0:3], 0 offen", "not take buffer_load_b32"),
    ("v_add_f32 v0, v1.h, v2", "v1.h cannot be a half"),
    ("v_mov_b32 v0, v1 dpp8:[0,1,2,3]", "a list of 8 lanes"),
    ("ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,3)", "a power of two"),
    ("s_branch 1f", "no label 1 "),
    (".if 1", "no .endif"),
    (".macro open", "no .endm"),
    (".endr", "nothing for .endr to end"),
    (".altmacro", "no directive .altmacro"),
    ('.error "too wide"', "too wide"),
    ("s_branch .Lnowhere", "no label .Lnowhere"),
    ("example:", "defined twice"),
    (".include 1", "no directive .include"),
    (".fill 0xffffffff, 4, 0", "the count must be"),
    ("s_nop " + "0" * 2000, "at most 1000 characters"),
]
RDNA3 = [
    ("global_load_b32 v0, v1, s[0:1] offset:4096", "from -4096 to 4095"),
    ("scratch_load_b32 v0, off, s0 offset:-4097", "from -4096 to 4095"),
    ("s_load_b32 s0, s[0:1], 0x100000", "to 1048575"),
    ("s_waitcnt vmcnt(64)", "from 0 to 63"),
    ("s_add_f32 s0, s1, s2", "no s_add_f32 for gfx1100"),
]
RDNA4 = [
    ("global_load_b32 v0, v1, s[0:1] offset:0x800000", "from -8388608 to 8388607"),
    ("s_wait_loadcnt 64", "from 0 to 63"),
    ("s_wait_kmcnt 32", "from 0 to 31"),
    ("s_waitcnt vmcnt(0)", "no s_waitcnt for gfx1201"),
    ("v_dual_add_f32 v0, v2, v4 :: v_dual_add_f32 v1, v3, v8", "src1 of a pair must be in differ"),
]


def error_of(text):
    with pytest.raises(CompileError) as error:
        assemble(text)
    return str(error.value)


@pytest.mark.parametrize(
    ("chip", "cases"), [("gfx1100", BOTH + RDNA3), ("gfx1201", BOTH + RDNA4)], ids=["3", "4"]
)
def test_illegal_lines(chip, cases):
    for line, rule in cases:
        message = error_of(text_around(f"s_nop 0\n  {line} ; why not\ns_endpgm", chip))
        assert message.startswith(f"line {FIRST_BODY_LINE + 1}: ")
        assert rule in message
        assert line[:100] in message


@pytest.mark.parametrize(
    "body",
    ["s_branch .Lfar\n.fill 32768, 4, 0\n.Lfar:", ".Lfar:\n.fill 32768, 4, 0\ns_branch .Lfar"],
)
def test_a_branch_one_word_too_far(body):
    assert re.match(r"line \d+: .Lfar is (32768|-32769) words away", error_of(text_around(body)))


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ('gfx1100"', 'gfx1030"', "one of gfx1100, gfx1101"),
        (".amdgcn_target", "; ", "must first name a chip"),
        ("\nexample:", "\ns_nop 0\nexample:", "multiple of 256"),
        (".rodata", ".rodata\ns_endpgm", "belong in .text"),
        ("size32 1", "size32 0", "only for wave32"),
        ("next_free_vgpr 8", "next_free_vgpr 257", "from 0 to 256"),
        (".amdhsa_next_free_vgpr 8", "", "needs .amdhsa_next_free_vgpr"),
        ("group_segment_fixed_size 0", "group_segment_fixed_size 65537", "from 0 to 65536"),
        ("user_sgpr_count 15", "user_sgpr_count 1", "less than the 2"),
        ("kernarg_size", "kernarg_length", "has no .amdhsa_kernarg_length"),
        (".end_amdgpu_metadata", "", "ends before .end_amdgpu_metadata"),
        ("    .vgpr_count: 8", "", "needs .vgpr_count"),
        ("    .vgpr_count", "     .vgpr_count", "not YAML"),
        ("[1, 2]", "[" * 20, "16 levels"),
        ("[1, 2]", "[&one 1, *one]", "no aliases"),
        (".vgpr_count", ".sgpr_count", "'.sgpr_count' is not a key, or is given twice"),
        ("example.kd", "other.kd", "must be example.kd"),
        ("[4, 16]", "[4, big]", "a list of numbers"),
    ],
)
def test_faults_around_the_instructions(old, new, rule):
    message = error_of(add_scalar("gfx1100").replace(old, new))
    assert re.match(r"line \d+: ", message)
    assert rule in message


def test_limits_of_size():
    assert "goes past" in error_of(" " * (program.MAX_TEXT_CHARACTERS + 1))
    fill = f".fill {program.MAX_CODE_BYTES // 4}, 4, 0\n"
    assert error_of(text_around(fill * 1000)).startswith(f"line {FIRST_BODY_LINE + 1}: the code")


TEXT = add_scalar("gfx1201")
SCRAPS = st.sampled_from(
    [*",:;-|[](){}\"' \n\t.\0é²", "::", ": ", "- ", "9" * 5000, "1e999", "abs(", ":[", "null", ""]
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.integers(0, 12), SCRAPS), max_size=3))
def test_damaged_text_gives_a_result_or_a_line(edits):
    text = TEXT
    for start, length, scrap in edits:
        text = text[:start] + scrap + text[start + length :]
    try:
        assert assemble(text).startswith(b"\x7fELF")
    except CompileError as error:
        assert 1 <= int(re.match(r"line (\d+): ", str(error))[1]) <= text.count("\n") + 1
