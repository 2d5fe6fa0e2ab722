"""Lines of assembly for every mnemonic: one plain line, and others with a part or two changed."""

import random

from asmgen_targets.rdna.assembler.opcodes import find_opcodes, mnemonics
from asmgen_targets.rdna.assembler.operands import VGPR

INTEGERS = "0 1 -1 -16 -17 64 65 255 0x3c00 0x3f80 0x3118 0x8000 0xffff 0xfff0 -32768 0x10000"
WIDE_INTEGERS = "0x3f800000 0x3e22f983 0x3c003c00 0xfffffff0 0x12345678 -100000 0x3ff0000000000000"
FLOATS = "0.0 -0.0 0.5 -1.0 4.0 0.15915494 0.15915494309189532 1.5 -3.25 0.1 1e10 1e-40"
CONSTANTS = f"{INTEGERS} {WIDE_INTEGERS} 0x100000000 {FLOATS}".split()
NAMED = ["vcc_lo", "vcc_hi", "vcc", "exec_lo", "exec", "m0", "null", "src_scc"]
OFFSETS = [0, 1, 4, -4, 255, 256, 4095, 4096, -4096, -4097, 65535, 65536]
OFFSETS += [2**20 - 4, 2**20, -(2**20), 2**23 - 4, 2**23, -(2**23), -(2**23) - 4]
HINTS = [f"TH_{kind}_{hint}" for kind in ("LOAD", "STORE") for hint in ("NT", "HT", "NT_HT")]
HINTS += ["TH_LOAD_LU", "TH_STORE_RT_WB", "TH_LOAD_RT_NT", "TH_STORE_NT_RT", "TH_ATOMIC_NT"]
CACHE_POLICIES = ["glc", "slc", "dlc", "glc slc dlc", *(f"th:{hint}" for hint in HINTS)]
CACHE_POLICIES += [f"scope:SCOPE_{scope}" for scope in ("CU", "SE", "DEV", "SYS")]
CACHE_POLICIES += ["th:TH_LOAD_LU scope:SCOPE_SYS", "th:TH_STORE_NT scope:SCOPE_DEV"]


def registers(prefix, first, dwords):
    return f"{prefix}{first}" if dwords == 1 else f"{prefix}[{first}:{first + dwords - 1}]"


def forms(chip):
    """Each way to spell a mnemonic, with the opcode whose operands it takes."""
    # LLVM 19 has these only with names for halves. See test_language.py.
    for name in (each for each in mnemonics(chip) if each not in ("v_mov_b16", "v_swap_b16")):
        opcodes = find_opcodes(chip, name)
        yield name, opcodes[-1]
        if len(opcodes) > 1 and name.startswith("v_"):
            yield f"{name}_e32", opcodes[0]
            yield f"{name}_e64", opcodes[1]


def plain_operands(opcode):
    """Operands that are right, each with its width in dwords."""
    name, slots = opcode.name, opcode.slots
    order = ["vdst", "vdsty", "sdst", "sdata", "sbase", "addr", "data", "data0", "data1"]
    order += ["src0", "src1", "src2", "saddr"]
    absent = {"vdst"} if "cmpx" in name or ("atomic" in name and "csub" not in name) else set()
    operands = []
    for index, field in enumerate(each for each in order if each in slots.keys() - absent):
        dwords = 1 if field == "addr" else slots[field].dwords
        prefix = "v" if slots[field].kinds & VGPR else "s"
        operands.append((registers(prefix, 16 * index + 4, dwords), dwords))
    if "sendmsg_rtn" in name:
        operands[-1] = ("sendmsg(MSG_RTN_GET_REALTIME)", 1)
    if name.startswith("s_barrier_signal"):
        operands = [("-1", 1)]
    if name.startswith("s_waitcnt_") and operands:
        operands = [("null", 1)]
    if "simm16" in slots or "soffset" in slots:
        operands.insert(0 if "setreg" in name else 9, ("4", 1))
    if "imm32" in name or "fmaak" in name or "fmamk" in name:
        operands.insert(2 if "fmamk" in name else 9, ("0x1234", 1))
    if opcode.format in ("VOP2", "VOPC"):
        if "_co_ci_" in name or name.startswith("v_cmp_"):
            operands.insert(opcode.format == "VOP2", ("vcc_lo", 1))
        if "_co_ci_" in name or "cndmask" in name:
            operands.append(("vcc_lo", 1))
    return operands


def other_operand(rng, dwords):
    match rng.randrange(8):
        case 0 | 1:
            return rng.choice(CONSTANTS)
        case 2:
            return rng.choice(NAMED)
        case 3:
            return registers("v", rng.choice([0, 1, 127, 128, 256 - dwords, 255]), dwords)
        case 4 | 5:
            prefix = rng.choice(["s", "s", "s", "ttmp"])
            return registers(prefix, rng.choice([0, 0, 1, 2, 8, 8, 104, 105]), dwords)
        case 6:
            inner = rng.choice([registers("v", 8, dwords), registers("s", 8, dwords), "2.0"])
            return rng.choice(["-{}", "|{}|", "-|{}|", "neg({})", "abs({})"]).format(inner)
    return registers(rng.choice("vs"), 8, rng.choice([1, 2, 3, 4]))


def other_modifier(rng, opcode):
    def bits(count):
        return f"[{','.join(rng.choices('01', k=count))}]"

    count = len(opcode.sources)
    if opcode.format == "VOP3P":
        lists = ["op_sel", "op_sel_hi", "neg_lo", "neg_hi"]
        return rng.choice(["clamp", *(f"{name}:{bits(count)}" for name in lists)])
    if opcode.name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        return f"byte_sel:{rng.randrange(5)}"
    if opcode.format.startswith("VOP"):
        op_sel = f"op_sel:{bits(2 if 'permlane' in opcode.name else count + 1)}"
        return rng.choice(["clamp", "mul:2", "mul:4", "div:2", "clamp mul:2", op_sel, op_sel])
    if "2addr" in opcode.name:
        return f"offset0:{rng.choice(OFFSETS[:6])} offset1:{rng.choice(OFFSETS[:6])}"
    offset = f"offset:{rng.choice(OFFSETS)}"
    return rng.choice(
        [offset, rng.choice(CACHE_POLICIES), f"offset:8 {rng.choice(CACHE_POLICIES)}"]
    )


def line(mnemonic, opcode, rng=None):
    """The plain line, or with `rng` one that may well be wrong."""
    operands = plain_operands(opcode)
    texts, modifier = [text for text, _ in operands], "glc" if "csub" in mnemonic else ""
    if rng is not None:
        changes = rng.choice([0, 1, 1, 1, 2, 3])
        if "atomic" in mnemonic and not modifier and rng.random() < 0.4:
            result = opcode.slots["data"].dwords // (2 if "cmpswap" in mnemonic else 1)
            operands.insert(0, ("", result))
            texts.insert(0, registers("v", 100, result))
            modifier = "glc" if opcode.generation == 3 else "th:TH_ATOMIC_RETURN"
        elif not changes and not opcode.format.startswith(("SOP", "VOPD")):
            modifier = other_modifier(rng, opcode)
        if "addr" in opcode.slots and "saddr" in opcode.slots and rng.random() < 0.3:
            texts[-1] = "off"
            address = len(texts) - 2 - ("data" in opcode.slots)
            texts[address] = "v[2:3]" if "global" in mnemonic else rng.choice(["v2", "off"])
        if opcode.format == "SMEM" and texts and rng.random() < 0.6:
            texts[-1] = rng.choice(["s9", str(rng.choice(OFFSETS))])
        for index in rng.sample(range(len(texts)), min(changes, len(texts))):
            texts[index] = other_operand(rng, operands[index][1])
    return f"{mnemonic} {', '.join(texts)} {modifier}".strip()


def single_lines(chip, variants, seed=0):
    """The plain lines of all but the VOPD mnemonics, and that many variants of each."""
    rng = random.Random(seed)
    singles = [(name, opcode) for name, opcode in forms(chip) if opcode.format != "VOPD"]
    varied = {line(*form, rng) for form in singles for _ in range(variants)}
    return [line(*form) for form in singles], sorted(varied)


def dpp_lines(chip, seed=0):
    """Each vector mnemonic with DPP: its plain line, and one that may well be wrong."""
    rng = random.Random(seed)
    controls = ["row_mirror", "row_half_mirror", "quad_perm:[1,0,3,2]", "quad_perm:[3,3,0,1]"]
    controls += [f"row_{name}:{{}}" for name in ("shl", "shr", "ror", "share", "xmask")]
    controls += ["dpp8:[7,6,5,4,3,2,1,0]", "dpp8:[1,1,0,7,2,2,5,{}]"] * 2
    options = ["row_mask:0x2", "bank_mask:5", "bound_ctrl:1", "fi:1"]
    lines = []
    for name, opcode in forms(chip):
        if opcode.format.startswith("VOP") and opcode.format != "VOPD":
            mnemonic = name.replace("_e32", "_dpp").replace("_e64", "_e64_dpp")
            for varied in (None, rng):
                control = rng.choice(controls).format(rng.randrange(17))
                chosen = [each for each in options if rng.random() < 0.4]
                lines.append(" ".join([line(mnemonic, opcode, varied), control, *chosen]))
    return lines


def pair_lines(chip, variants, seed=0):
    """Every pair of VOPD mnemonics, on few enough registers that their banks often collide."""
    rng = random.Random(seed)
    halves = [(name, opcode) for name, opcode in forms(chip) if opcode.format == "VOPD"]

    def half(name, opcode, parity):
        texts = [
            text if text.startswith("0x") else f"v{rng.choice([*range(8), 254, 255])}"
            for text, _ in plain_operands(opcode)
        ]
        texts[0] = f"v{2 * rng.choice([0, 1, 20, 127]) + parity}"
        if rng.random() < 0.5:
            texts[1] = rng.choice(["s1", "s2", "vcc_lo", "0x1234", "1.0", "7", "2.5", "-v1"])
        return f"{name} {', '.join(texts)}"

    return [
        f"{half(*x, parity)} :: {half(*y, parity if rng.random() < 0.1 else 1 - parity)}"
        for x in halves
        for y in halves
        for parity in rng.choices([0, 1], k=variants)
    ]
