"""AMD's machine code, through llvm-objdump."""

import functools
import operator
import re
import struct
import subprocess
from collections import Counter
from collections.abc import Callable
from typing import Any

from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.vendor import NO_WORK, AMDTools
from benchmarks.code import Disassembly, Run
from benchmarks.executed import (
    MASK,
    POINTER,
    Row,
    State,
    attempt,
    compare,
    follow,
    read,
    signed,
    upper_product,
)
from benchmarks.round_trips import count_waits

_GUARDS = {
    "scc1": "scc",
    "scc0": "!scc",
    "vccnz": "vcc_lo",
    "vccz": "!vcc_lo",
    "execnz": "exec_lo",
    "execz": "!exec_lo",
}
# The first pattern that matches the start of a mnemonic gives its meaning.
_MEANINGS: dict[str, Callable[..., int]] = {
    r"[sv]_(dual_)?movk?_[bi](32|64)|v_readfirstlane": lambda a: a,
    r"[sv]_(dual_)?addk?_(co_|nc_)?[iu](32|64)": operator.add,
    r"[sv]_sub_(co_|nc_)?[iu](32|64)": operator.sub,
    r"s_mul_i32|v_mul_lo_u32|v_mul_(u32_u|i32_i)24|s_mulk_i32": operator.mul,
    r"s_lshl_b": operator.lshift,
    r"s_and_b32|v_(dual_)?and_b32": operator.and_,
    r"[sv]_or_b32": operator.or_,
    r"[sv]_xor_b32": operator.xor,
    r"s_and_not1_b32": lambda a, b: a & ~b,
    r"v_cndmask_b32_e": lambda a, b, mask: b if mask else a,
    r"v_(dual_)?lshlrev_b(32|64)": lambda n, a: a << (n & 63),
    r"v_lshrrev_b32": lambda n, a: (a & MASK) >> (n & 31),
    r"v_ashrrev_i32": lambda n, a: signed(a) >> (n & 31),
    r"s_lshr_b32": lambda a, n: (a & MASK) >> (n & 31),
    r"s_ashr_i32": lambda a, n: signed(a) >> (n & 31),
    r"v_lshl_add_u32": lambda a, n, b: (a << (n & 31)) + b,
    r"v_add_lshl_u32": lambda a, b, n: (a + b) << (n & 31),
    r"v_lshl_or_b32": lambda a, n, b: a << (n & 31) | b,
    r"v_mad_(u32_u|i32_i)24": lambda a, b, c: a * b + c,
    r"[sv]_mul_hi_u32": upper_product,
    r"[sv]_mul_hi_i32": lambda a, b: upper_product(a, b, is_unsigned=False),
    r"v_add3_u32": lambda a, b, c: a + b + c,
    r"v_subrev_nc_u32": lambda a, b: b - a,
    r"v_bfe_u32": lambda a, at, n: (a & MASK) >> (at & 31) & (1 << (n & 31)) - 1,
    **{f"s_lshl{n}_add_u32": lambda a, b, n=n: (a << n) + b for n in range(1, 5)},
}
_ACCESS = re.compile(r"(?:global|flat|buffer|s)_(?:load|store|atomic)_\w*?[biuf](\d+)")


def assemble(binary: bytes, chip: str) -> bytes:
    """Every back end gives a code object already."""
    return binary


def read_rows(binary: bytes, chip: str) -> list[Row]:
    command = ["llvm-objdump-19", "-d", f"--mcpu={chip}", "-"]
    rows = parse(subprocess.check_output(command, input=binary).decode())
    while rows[-1].op in ("s_code_end", "s_nop"):
        rows.pop()
    return rows


def disassemble(binary: bytes, chip: str) -> Disassembly:
    rows = read_rows(binary, chip)
    descriptor = read_code_object(binary).descriptor
    warps = AMDTools(chip).occupancy(descriptor.vgprs).warps
    return Disassembly(rows, descriptor.vgprs, warps, descriptor.scratch_bytes > 0)


def run(rows: list[Row], chip: str, variables: dict[int, int]) -> Run:
    scalar_loads = []

    def step_and_note(state: State, row: Row) -> None:
        if not row.op.startswith("s_load"):
            step(state, row)
            return
        # Only the pointers that a wave starts with are 0, and those lead to its arguments.
        is_arguments, size = read(state, row.args[1]) == 0, _bytes_accessed(row.op)
        step(state, row)
        if is_arguments:
            first, start = int(re.findall(r"\d+", row.args[0])[0]), read(state, row.args[2]) or 0
            for offset in variables.keys() & range(start, start + size):
                state[f"s{first + (offset - start) // 4}"] = variables[offset]
        else:
            scalar_loads.append(size)

    path = follow(rows, step_and_note)
    counts = Counter(rows[at].op for at in path)
    vector = {op: n for op, n in counts.items() if _ACCESS.match(op) and not op.startswith("s_")}
    waits = count_waits(rows[at] for at in path)
    return Run(
        times=Counter(path),
        instructions=sum(count for op, count in counts.items() if not NO_WORK.match(op)),
        accesses=sum(vector.values()) + len(scalar_loads),
        thread_bytes=sum(_bytes_accessed(op) * count for op, count in vector.items()),
        warp_bytes=sum(scalar_loads),
        round_trips=waits.round_trips,
        load_waits=waits.load_waits,
    )


def _bytes_accessed(op: str) -> int:
    found = _ACCESS.match(op)
    assert found, op
    return int(found[1]) // 8


def parse(text: str) -> list[Row]:
    indices, rows = {}, []
    pattern = r"^\s+(\w+)(.*?)// ([0-9A-F]+): ([0-9A-F]{8})"
    for op, operands, address, word in re.findall(pattern, text, re.MULTILINE):
        indices[int(address, 16)], target = len(rows), None
        if re.match("s_c?branch", op):
            target = int(address, 16) + 4 + 4 * struct.unpack(">h", bytes.fromhex(word[4:]))[0]
        guard = _GUARDS.get(op.removeprefix("s_cbranch_"))
        rows.append(Row(op, operands.replace(",", " ").split(), guard, target))
    return [row if row.target is None else row._replace(target=indices[row.target]) for row in rows]


def step(state: State, row: Row) -> None:
    op, args = row.op, row.args
    if not args or _writes_nothing(op):
        return
    if "::" in args:
        # Both halves read before either writes.
        cut, old = args.index("::"), state.get(args[0])
        step(state, Row(op, args[:cut]))
        new, state[args[0]] = state[args[0]], old
        step(state, Row(args[cut + 1], args[cut + 2 :]))
        state[args[0]] = new
    elif op.startswith("v_") and "_cmp" not in op and args[0][-1] != "]" and not _meaning(op):
        state[args[0]] = None
    elif found := re.match(r"([sv])_cmpk?_(\w\w)_([iu])(32|64)", op):
        test = attempt(compare, found[2], *(read(state, a) for a in args[-2:]), found[3] == "u")
        state["scc" if found[1] == "s" else args[0]] = attempt(operator.neg, test)
    else:
        _compute(state, op, args)


@functools.cache
def _writes_nothing(op: str) -> bool:
    return "store" in op or bool(re.match("s_(wait|delay|clause|nop|set|send|barrier)", op))


@functools.cache
def _meaning(op: str) -> Callable[..., int] | None:
    return next((meaning for start, meaning in _MEANINGS.items() if re.match(start, op)), None)


def _compute(state: State, op: str, args: list[str]) -> None:
    skipped = 0 if "addk" in op or "mulk" in op else 2 if re.match("v_(add|sub)_co_u32", op) else 1
    x = [read(state, each) for each in args[skipped:]]
    if re.match("s_(add|mul|mov)k", op):
        x[-1] = (x[-1] & 0xFFFF) - ((x[-1] & 0x8000) << 1)
    result: Any = attempt(meaning, *x) if (meaning := _meaning(op)) else None
    if op.startswith("s_cselect"):
        result = attempt(lambda flag: x[0] if flag else x[1], state.get("scc"))

    if found := re.fullmatch(r"([sv])\[(\d+):(\d+)\]", args[0]):
        is_arguments = op.startswith("s_load")
        for number in range(int(found[2]), int(found[3]) + 1):
            state[f"{found[1]}{number}"] = POINTER * (1 - number % 2) if is_arguments else None
        if not is_arguments:
            state[found[1] + found[2]] = result
    elif args[0] != "exec_lo":
        state[args[0]] = result

    if re.match("s_(and|or|xor)_", op):
        state["scc"] = result
    elif found := re.match("(?:s_(add|sub)k?_(?:co_)?|v_(add|sub)_co_)u32", op):
        carry = attempt(_carries if "add" in op else lambda a, b: a & MASK < b & MASK, *x)
        if found[1]:
            state["scc"] = carry
        else:
            state[args[1]] = attempt(operator.neg, carry)


def _carries(a: int, b: int) -> bool:
    return (a & MASK) + (b & MASK) > MASK
