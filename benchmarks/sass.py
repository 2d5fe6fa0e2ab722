"""NVIDIA's machine code, through ptxas and nvdisasm."""

import operator
import re
from collections import Counter
from typing import Any

from asmgen_targets.ptx.chips import find_chip
from asmgen_targets.ptx.vendor import NVIDIATools, toolkit
from benchmarks.code import Disassembly, Run
from benchmarks.executed import (
    MASK,
    Row,
    State,
    attempt,
    compare,
    follow,
    read,
    signed,
    upper_product,
)

_GLOBAL_ACCESSES = ("LDG", "STG", "LD", "ST", "ATOMG", "RED", "REDG")
_FLOAT_ARITHMETIC = ("FFMA", "FADD", "FMUL")


def assemble(binary: bytes, chip: str) -> bytes:
    return NVIDIATools(chip).assemble(binary)


def disassemble(cubin: bytes, chip: str) -> Disassembly:
    text = toolkit.nvdisasm(cubin)
    rows = parse(text)
    while rows[-1].op == "NOP":
        rows.pop()
    registers = max(int(number) + 1 for number in re.findall(r"\bR(\d+)", text))
    spills = any(row.op.startswith("STL") for row in rows)
    return Disassembly(rows, registers, NVIDIATools(chip).occupancy(registers).warps, spills)


def run(rows: list[Row], chip: str, variables: dict[int, int]) -> Run:
    # Where the arguments start in constant bank 0.
    capability = find_chip(chip).capability
    start = 0x160 if capability < 90 else 0x210 if capability < 100 else 0x380
    known = {f"c[0x0][{start + offset:#x}]": value for offset, value in variables.items()}
    times = Counter(follow(rows, step, **known))
    accesses = {at: n for at, n in times.items() if rows[at].op.split(".")[0] in _GLOBAL_ACCESSES}
    return Run(
        times=times,
        instructions=sum(count for at, count in times.items() if rows[at].op != "NOP"),
        accesses=sum(accesses.values()),
        thread_bytes=sum(_bytes_accessed(rows[at].op) * count for at, count in accesses.items()),
    )


def _bytes_accessed(op: str) -> int:
    found = re.search(r"\.[USF]?(8|16|64|128|256)\b", op)
    return int(found[1]) // 8 if found else 4


def parse(text: str) -> list[Row]:
    labels, rows = {}, []
    for line in text.splitlines():
        if found := re.match(r"(\.L_\w+):", line):
            labels[found[1]] = len(rows)
        elif found := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(?:@(\S+) )?([\w.]+)(.*?);", line):
            operands = found[3].replace(".reuse", "").replace(",", " ").split()
            rows.append(Row(found[2], operands, found[1]))
    for at, row in enumerate(rows):
        # ptxas leaves a long loop by a CALL to a local label, which is only a jump.
        if row.op.startswith("BRA") or (row.op.startswith("CALL") and row.args[-1][:5] == "`(.L_"):
            rows[at] = row._replace(op="BRA", target=labels[row.args[-1].strip("`()")])
    return rows


def step(state: State, row: Row) -> None:
    if row.op in _FLOAT_ARITHMETIC:  # Most of what runs, so it is not looked at further.
        state[row.args[0]] = None
        return
    name, *modifiers = row.op.removeprefix("U").split(".")
    if not row.args or not re.fullmatch(r"U?[RP]\d+", output := row.args[0]):
        return
    result = _result(state, row, name, modifiers)
    if name == "CS2R" or "64" in modifiers or "WIDE" in modifiers:
        upper = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), output)
        state[upper] = 0 if name == "CS2R" else None
    state[output] = result


def _look_up(a: int, b: int, c: int, table: int) -> int:
    rows = (4 * (a >> bit & 1) + 2 * (b >> bit & 1) + (c >> bit & 1) for bit in range(32))
    return sum((table >> row & 1) << bit for bit, row in enumerate(rows))


def _result(state: State, row: Row, name: str, modifiers: list[str]) -> Any:
    names = [each for each in row.args[1:] if re.fullmatch(r"!?U?P(T|\d)", each)]
    flags = [read(state, each) for each in names]
    x = [read(state, each) for each in row.args[1:] if each not in names]
    if name == "SHF" and "R" in modifiers and "HI" in modifiers:
        return attempt(lambda n, a: (signed(a) if "S32" in modifiers else a & MASK) >> n, *x[1:])
    if name == "IMAD" and modifiers[:1] == ["HI"]:
        return attempt(upper_product, *x[:2], "U32" in modifiers) if row.args[-1] == "RZ" else None
    if "X" in modifiers or "HI" in modifiers:
        return None
    match name:
        case "LOP3" if "P" not in row.args[0]:
            return attempt(_look_up, *x)
        case "MOV" | "R2UR" | "S2R" | "S2UR" | "CS2R" | "LDC":
            return x[0]
        case "HFMA2" if row.args[1:4] == ["-RZ", "RZ", "0"]:
            # ptxas loads a small integer as a denormal half.
            half = float(row.args[4])
            return round(half * 2**24) if abs(half) < 2**-13 else None
        case "IADD3" | "IADD" | "VIADD":
            return attempt(lambda *terms: sum(terms), *x)
        case "IMAD":
            return x[2] if row.args[1] == "RZ" else attempt(lambda a, b, c: a * b + c, *x)
        case "SEL":
            return attempt(lambda flag: x[0] if flag else x[1], flags[0])
        case "LEA":
            return attempt(lambda a, b, n: (a << n) + b, *x)
        case "SHF" if "L" in modifiers:
            return attempt(operator.lshift, *x[:2])
        case "ISETP":
            test = flags[-1]
            if "EX" not in modifiers:
                test = attempt(compare, modifiers[0].lower(), *x, "U32" in modifiers)
            return attempt(operator.or_ if "OR" in modifiers else operator.and_, test, flags[1])
        case "PLOP3":
            return attempt(lambda a, b, c: bool(x[0] >> (4 * a + 2 * b + c) & 1), *flags[1:4])
    return None
