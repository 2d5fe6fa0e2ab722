"""The decoder against LLVM's disassembler, and against the pseudocode of AMD's manuals."""

import importlib
import random
import re

import numpy as np
import pytest

from asmgen.errors import CompileError
from asmgen_targets.rdna.binary import Encoding, Kind, decode, read_code_object
from asmgen_targets.rdna.binary.implicit import implicit_operands
from asmgen_targets.rdna.binary.operand import EXEC_LO, SCC
from asmgen_targets.rdna.binary.tables import formats
from tests.rdna import llvm
from tests.rdna.checker.kernels import build
from tests.workloads import WORKLOADS

S_NOP = bytes.fromhex("000080bf")


def decoded(text, chip="gfx1100"):
    return read_code_object(build(text, chip, padding=0)).instructions()


def uses_high_half(instruction):
    """LLVM 19 cannot print most of these, so they have a test of their own."""
    is_mix = instruction.mnemonic.startswith("v_fma_mix")
    return not is_mix and any(each.high for each in instruction.reads + instruction.writes)


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
@pytest.mark.slow
def test_llvms_kernels_read_as_in_its_disassembler(chip):
    compared, respelled = 0, set()
    for name in WORKLOADS:
        for data in llvm.workload_code_objects(name, chip):
            listing = llvm.disassemble(data)
            for instruction in read_code_object(data).instructions():
                if not uses_high_half(instruction):
                    compared += 1
                    if str(instruction) != listing[instruction.address]:
                        assert instruction.encoding in (Encoding.SOPP, Encoding.SMEM)
                        respelled.add((str(instruction), listing[instruction.address]))
    assert compared > 10_000
    # Where we print a number and LLVM a name, both must assemble alike.
    ours, theirs = ("\n".join(lines) for lines in zip(*respelled, strict=True))
    assert llvm.assemble(ours, chip) == llvm.assemble(theirs, chip)


def test_halves_of_registers_read_as_llvm_wrote_them():
    (ast,) = llvm.workload_kernels("silu_gate_half")
    program = llvm.program(ast, "gfx1100")
    text = llvm.assembly(program.src[-2].arg, "gfx1100")
    expected = re.findall(r"^\t(v_\w+_e32 .*\.h.*)", text.replace(".l", ""), re.MULTILINE)
    printed = map(str, read_code_object(program.src[-1].arg).instructions())
    assert expected
    assert [line for line in printed if ".h" in line] == expected


def sample(layout, number, choose):
    """An instruction with this opcode and random registers, followed by a literal."""
    operands, bits = layout.opcodes[number].operands, layout.match
    for name, (low, mask) in layout.fields.items():
        value = 0
        if name in ("op", "opy"):
            value = number
        elif name == "opx":
            value = choose.randrange(12)
        elif name == "opsel_hi" or name == "opsel_hi2":
            value = mask
        elif mask == 511 and (name in operands or layout.encoding is Encoding.VOPD):
            value = choose.choice([256 + choose.randrange(100), 4 * choose.randrange(20), 255, 193])
        elif name in operands or layout.encoding is Encoding.VOPD:
            value = choose.randrange(0, min(mask, 80), 4)
        elif name.startswith("offset"):
            value = choose.randrange(1, 200)
        bits |= value << low
    return (bits | 0x1234 << 8 * layout.size).to_bytes(layout.size + 4, "little")


@pytest.mark.parametrize(("chip", "generation"), [("gfx1150", 3), ("gfx1201", 4)])
def test_every_opcode_reads_as_in_llvms_disassembler(chip, generation):
    choose, slot, samples = random.Random(0), 24, []
    for layout in formats(generation):
        for number in [*layout.opcodes] * 4:
            code = sample(layout, number, choose)
            for size in (layout.size, layout.size + 4):
                try:
                    samples.append((decode(code[:size], generation)[0], code[:size]))
                    break
                except CompileError:
                    continue
    code = b"".join((each + 6 * S_NOP)[:slot] for _, each in samples)
    listing = llvm.disassemble(llvm.assemble(".byte " + ",".join(map(str, code)), chip))

    def plain(text):
        text = text.replace(".l", "").replace(" offset:0x0", "")
        return re.sub(r"0x[0-9a-f]+", lambda number: str(int(number[0], 16)), text)

    mnemonics = set()
    for index, (instruction, _) in enumerate(samples):
        expected = listing[index * slot]
        # LLVM refuses some random operands, and has names for some immediates.
        if not re.search(r"\.long|[Ii]nvalid|\(|UC_VERSION", expected):
            assert plain(str(instruction)) == plain(expected)
            mnemonics.add(instruction.mnemonic)
    assert len(mnemonics) > 900


@pytest.mark.parametrize(
    ("chip", "line"),
    [
        ("gfx1100", "v_fma_f32 v1, -v2, |s3|, -|v4| clamp mul:2"),
        ("gfx1100", "v_add_f32_e64 v1, neg(1.0), v2 div:2"),
        ("gfx1100", "v_fma_f16 v1, v2, v3, v4 op_sel:[1,0,1,1]"),
        ("gfx1100", "v_pk_fma_f16 v1, v2, v3, v4 op_sel:[1,0,0] op_sel_hi:[0,1,1] neg_hi:[0,1,0]"),
        ("gfx1100", "v_fma_mixhi_f16 v1, -v2, |v3|, v4 op_sel:[1,0,0] op_sel_hi:[1,1,0]"),
        ("gfx1100", "v_dual_fmamk_f32 v2, v1, 0x40490fdb, v3 :: v_dual_mov_b32 v5, 0x40490fdb"),
        ("gfx1100", "global_atomic_cmpswap_b32 v1, v[2:3], v[4:5], off offset:-4096 glc"),
        ("gfx1100", "scratch_store_b64 v1, v[2:3], s4 offset:-8"),
        ("gfx1100", "s_load_b64 s[2:3], s[4:5], s6 offset:-0x10"),
        ("gfx1100", "s_waitcnt vmcnt(33) lgkmcnt(2)"),
        ("gfx1201", "global_load_b32 v1, v2, s[4:5] offset:-8388608 th:TH_LOAD_NT scope:SCOPE_DEV"),
    ],
)
def test_modifiers_print_as_written(chip, line):
    assert [str(each) for each in decoded(line, chip)] == [line]


def bits_of(value, dtype):
    return int.from_bytes(np.array(value, dtype).tobytes(), "little")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("v_mov_b32 v0, -16", bits_of(-16, "<i4")),
        ("v_add_f16 v0, -0.5, v1", bits_of(-0.5, "<f2")),
        ("v_add_f32 v0, 0.15915494, v1", bits_of(0.5 / np.pi, "<f4")),
        ("v_add_f64 v[0:1], 4.0, v[2:3]", bits_of(4, "<f8")),
        ("v_add_f64 v[0:1], 3.0, v[2:3]", bits_of(3, "<f8")),
        ("v_pk_add_f16 v0, 1.0, v1", bits_of([1, 0], "<f2")),
        ("s_mov_b64 s[0:1], -1", bits_of(-1, "<i8")),
        ("s_mov_b64 s[0:1], 0x80000000", 0x80000000),
        ("v_cmp_lt_i64 vcc_lo, -100, v[0:1]", bits_of(-100, "<i8")),
    ],
)
def test_constants_have_the_bits_of_their_type(line, value):
    assert decoded(line)[0].sources[0].value == value


@pytest.mark.parametrize(
    ("line", "reads", "writes"),
    [
        ("v_fmac_f32 v1, v2, v3", "v2 v3 v1 exec_lo", "v1"),
        ("v_cmpx_lt_u32 s1, v2", "s1 v2 exec_lo", "exec_lo"),
        ("v_add_co_ci_u32 v1, vcc_lo, v2, v3, vcc_lo", "v2 v3 vcc_lo exec_lo", "v1 vcc_lo"),
        ("v_div_fmas_f32 v1, v2, v3, v4", "v2 v3 v4 vcc_lo exec_lo", "v1"),
        ("v_writelane_b32 v1, s2, 3", "s2", "v1"),
        ("s_and_saveexec_b32 s1, vcc_lo", "vcc_lo exec_lo", "s1 src_scc exec_lo"),
        ("s_cmpk_eq_u32 s1, 7", "s1", "src_scc"),
        ("s_addk_i32 s1, 7", "s1", "s1 src_scc"),
        ("s_cbranch_vccz 0", "vcc_lo", ""),
        ("global_atomic_add_u32 v1, v2, s[4:5]", "v1 v2 s[4:5] exec_lo", ""),
    ],
)
def test_reads_and_writes(line, reads, writes):
    def registers(operands):
        return " ".join(str(each) for each in operands if each.registers or each.kind is Kind.SCC)

    (instruction,) = decoded(line)
    assert (registers(instruction.reads), registers(instruction.writes)) == (reads, writes)


@pytest.mark.parametrize("generation", [3, 4])
def test_scc_and_exec_are_written_where_the_manual_says(generation):
    manual = importlib.import_module(f"tinygrad.runtime.autogen.amd.rdna{generation}.str_pcode")
    scalar = {op.name.lower(): code for op, code in manual.PCODE.items() if op.name[:2] == "S_"}
    assert len(scalar) > 200
    for mnemonic, code in scalar.items():
        code = re.sub(r"//.*", "", code)
        reads, writes, _ = implicit_operands(mnemonic)
        assert (SCC in writes) == bool(re.search(r"SCC = ", code)), mnemonic
        assert (SCC in reads) == bool(re.match(r"((?!SCC).)*SCC(?! = )", code, re.DOTALL)), mnemonic
        writes_exec = any(each.index == EXEC_LO for each in writes)
        assert writes_exec == bool(re.search(r"EXEC\S* = ", code)), mnemonic


def test_branch_targets():
    first, _, forward, backward, far, *_, jump, last = decoded("""
        .Lfirst: s_nop 0
        v_mov_b32 v0, 1234
        s_cbranch_scc1 .Llast
        s_branch .Lfirst
        s_getpc_b64 s[2:3]
        .Lhere: s_add_u32 s2, s2, (.Lfirst - .Lhere) & 0xffffffff
        s_addc_u32 s3, s3, -1
        s_setpc_b64 s[2:3]
        .Llast: s_setpc_b64 s[2:3]
    """)
    assert (forward.target, backward.target) == (last.address, first.address)
    assert (far.target, jump.target, last.target) == (None, first.address, None)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("ffffffff", "no encoding"),
        ("00000000", "VOP2 has no opcode 0"),
        ("ff02007e", "ends in the middle"),
        ("0000", "at 0x104"),
        ("fa02007e 014201ff", "control 0x142 is reserved"),
        ("fa02007e", "ends in the middle"),
        ("d102007e", "operand code 209"),
    ],
)
def test_bad_bytes_are_refused(code, reason):
    with pytest.raises(CompileError, match=reason):
        decode(S_NOP + bytes.fromhex(code), 3, 0x100)


@pytest.mark.parametrize("generation", [3, 4])
def test_random_bytes_decode_or_are_refused(generation):
    choose, outcomes = random.Random(1), set()
    for _ in range(10_000):
        try:
            outcomes.add(bool(str(decode(choose.randbytes(8) + 2 * S_NOP, generation)[0])))
        except CompileError:
            outcomes.add(False)
    assert outcomes == {True, False}
