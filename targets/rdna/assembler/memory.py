"""The formats of loads, stores and atomics. Of all formats, these differ most by generation."""

import re
from collections.abc import Sequence

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.opcodes import Opcode
from asmgen_targets.rdna.assembler.operands import (
    CONSTANT,
    EXEC_LO,
    M0,
    NULL,
    OFF,
    Modifiers,
    Operand,
    constant,
    expect_count,
    expect_modifiers,
    flag,
    immediate,
    in_range,
    sgpr,
    vgpr,
)
from asmgen_targets.rdna.assembler.swizzle import swizzle_pattern

_SCOPES = {f"SCOPE_{name}": n for n, name in enumerate(("CU", "SE", "DEV", "SYS"))}
# RDNA4's temporal hints, which say how long the caches should keep a line.
_LOAD_HINTS = {"RT": 0, "NT": 1, "HT": 2, "LU": 3, "NT_RT": 4, "RT_NT": 5, "NT_HT": 6}
_STORE_HINTS = {"RT": 0, "NT": 1, "HT": 2, "RT_WB": 3, "NT_RT": 4, "RT_NT": 5, "NT_HT": 6}
_ATOMIC_HINTS = {"RT": 0, "RETURN": 1, "RT_RETURN": 1, "NT": 2, "NT_RETURN": 3}
_HINTS = {
    access: {f"TH_{access.upper()}_{name}": value for name, value in hints.items()}
    for access, hints in (("load", _LOAD_HINTS), ("store", _STORE_HINTS), ("atomic", _ATOMIC_HINTS))
}


def _choice(modifiers: Modifiers, name: str, choices: dict[str, int]) -> int:
    if name not in modifiers:
        return 0
    if modifiers[name] not in choices:
        raise CompileError(f"{name} must be one of {', '.join(choices)}")
    return choices[modifiers[name]]


def _scope_and_hint(modifiers: Modifiers, hints: dict[str, int]) -> int:
    """RDNA4's two bits of scope, and above them its hint."""
    scope, hint = _choice(modifiers, "scope", _SCOPES), _choice(modifiers, "th", hints)
    if modifiers.get("th") in ("TH_LOAD_LU", "TH_STORE_RT_WB") and scope == _SCOPES["SCOPE_SYS"]:
        raise CompileError(f"{modifiers['th']} cannot have SCOPE_SYS")
    return scope | hint << 2


def _signed_offset(value: object, bits: int) -> int:
    return in_range(value, -(1 << bits - 1), (1 << bits - 1) - 1, "the offset") & (1 << bits) - 1


class ScalarLoad:
    """SMEM: `s_load data, base, offset`, where the offset is a constant, an SGPR, or both."""

    def __init__(self, opcode: Opcode) -> None:
        self.is_rdna4 = opcode.generation == 4
        self.word = 0b111101 << 26 | opcode.number << (13 if self.is_rdna4 else 18)
        self.dwords = opcode.slots["sdata"].dwords
        self.alignment = {"8": 1, "16": 2}.get(opcode.name[len("s_load_b") :], 4)
        self.allowed = ("offset", "th", "scope") if self.is_rdna4 else ("offset", "glc", "dlc")

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        if len(operands) == 2:
            operands = [*operands, constant(0)]
        expect_count(operands, 3)
        expect_modifiers(modifiers, self.allowed)
        data, base = sgpr(operands[0], self.dwords), sgpr(operands[1], 2)
        if data >= M0:
            raise CompileError("a scalar load cannot write m0 or exec")
        if operands[2].kind != CONSTANT:
            register, offset = sgpr(operands[2]), modifiers.get("offset", 0)
        elif "offset" in modifiers:
            raise CompileError("`offset:` goes only with an offset in an SGPR")
        else:
            register, offset = NULL, immediate(operands[2], -(1 << 31), (1 << 31) - 1)
        word = self.word | base >> 1 | data << 6 | register << 57
        word |= _signed_offset(offset, 24 if self.is_rdna4 else 21) << 32
        if offset < 0 and register == NULL:
            raise CompileError("the offset of a scalar load can be negative only beside an SGPR")
        if offset % self.alignment:
            raise CompileError(f"the offset of this load must be a multiple of {self.alignment}")
        if modifiers and self.is_rdna4:
            hints = {name: value for name, value in _HINTS["load"].items() if value < 4}
            word |= _scope_and_hint(modifiers, hints) << 21
        elif modifiers:
            word |= flag(modifiers, "glc") << 14 | flag(modifiers, "dlc") << 13
        return word.to_bytes(8, "little")


class SharedMemory:
    """DS: an access to the LDS, at one address or at two."""

    _SHIFTS = (("vdst", 56), ("addr", 32), ("data0", 40), ("data1", 48))

    def __init__(self, opcode: Opcode) -> None:
        self.word = 0b110110 << 26 | opcode.number << 18
        slots = opcode.slots
        self.places = [(slots[name].dwords, shift) for name, shift in self._SHIFTS if name in slots]
        self.offsets = ("offset0", "offset1") if "2addr" in opcode.name else ("offset",)
        self.is_swizzle = opcode.name == "ds_swizzle_b32"
        self.largest_offset = 0xFF if "2addr" in opcode.name else 0xFFFF

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        expect_count(operands, len(self.places))
        expect_modifiers(modifiers, self.offsets if self.places else ())
        word = self.word
        for operand, (dwords, shift) in zip(operands, self.places, strict=True):
            word |= vgpr(operand, dwords) << shift
        for name, given in modifiers.items():
            is_pattern = self.is_swizzle and isinstance(given, Operand)
            value = swizzle_pattern(given) if is_pattern else given
            word |= in_range(value, 0, self.largest_offset, name) << (8 if name == "offset1" else 0)
        return word.to_bytes(8, "little")


class VectorMemory:
    """GLOBAL and SCRATCH: `[result,] address, [data,] base`, with `off` for an absent one."""

    def __init__(self, opcode: Opcode) -> None:
        name, slots = opcode.name, opcode.slots
        self.is_rdna4, self.is_scratch = opcode.generation == 4, name.startswith("scratch")
        self.access = name.split("_")[1]
        self.has_address = "addr" in slots
        self.data = slots["data"].dwords if "data" in slots else 0
        self.result = slots["vdst"].dwords if "vdst" in slots else 0
        if "cmpswap" in name:  # It takes two values and returns one.
            self.result = self.data // 2
        self.must_return = re.search("csub|sub_clamp", name) and not self.is_rdna4
        if self.is_rdna4:
            self.word = (0b11101101 if self.is_scratch else 0b11101110) << 24 | opcode.number << 14
            self.allowed: tuple[str, ...] = ("offset", "th", "scope")
        else:
            self.word = 0b110111 << 26 | opcode.number << 18 | (1 if self.is_scratch else 2) << 16
            self.allowed = ("offset", "glc", "slc", "dlc")

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        cache, offset = 0, modifiers.get("offset", 0)
        if len(modifiers) > ("offset" in modifiers):
            expect_modifiers(modifiers, self.allowed)
            cache = self._cache_policy(modifiers)
        # An atomic returns the old value if it has glc, or on RDNA4 a hint with RETURN.
        returns = self.access == "load" or (
            self.access == "atomic" and bool(cache & (4 if self.is_rdna4 else 2))
        )
        if self.must_return and not returns:
            raise CompileError("it needs glc and a result")
        expect_count(operands, returns + self.has_address + bool(self.data) + 1)
        result = vgpr(operands[0], self.result) if returns else 0
        data = vgpr(operands[-2], self.data) if self.data else 0
        has_base = operands[-1].kind != OFF
        base = sgpr(operands[-1], 1 if self.is_scratch else 2) if has_base else NULL
        if has_base and base in (NULL, EXEC_LO, EXEC_LO + 1):
            raise CompileError("its base must be an SGPR, or off")
        address = scratch_has_address = 0
        if self.is_scratch:
            if operands[returns].kind != OFF:
                address, scratch_has_address = vgpr(operands[returns]), 1
        elif self.has_address:  # It is the whole address, or else 32 bits to add to the base.
            address = vgpr(operands[returns], 1 if has_base else 2)
        if self.is_rdna4:
            word = base | result << 32 | scratch_has_address << 49 | cache << 50 | data << 55
            word |= address << 64 | _signed_offset(offset, 24) << 72
            return (self.word | word).to_bytes(12, "little")
        word = _signed_offset(offset, 13) | cache << 13 | address << 32 | data << 40
        word |= base << 48 | scratch_has_address << 55 | result << 56
        return (self.word | word).to_bytes(8, "little")

    def _cache_policy(self, modifiers: Modifiers) -> int:
        if self.is_rdna4:
            return _scope_and_hint(modifiers, _HINTS[self.access])
        return flag(modifiers, "dlc") | flag(modifiers, "glc") << 1 | flag(modifiers, "slc") << 2


class CacheControl:
    """The instructions with no operands that invalidate a cache or write it back."""

    def __init__(self, opcode: Opcode) -> None:
        self.size, self.allowed = 8, ["scope"] * (opcode.format == "VGLOBAL")
        if opcode.format == "VGLOBAL":
            self.size, self.word = 12, 0b11101110 << 24 | opcode.number << 14 | NULL
        elif opcode.format == "MUBUF":
            self.word = 0b111000 << 26 | opcode.number << 18
        else:
            self.word = 0b111101 << 26 | opcode.number << (13 if opcode.generation == 4 else 18)

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        expect_count(operands, 0)
        expect_modifiers(modifiers, self.allowed)
        word = self.word | _choice(modifiers, "scope", _SCOPES) << 50
        return word.to_bytes(self.size, "little")
