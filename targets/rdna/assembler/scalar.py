"""The scalar ALU's formats. Each is one word, which a literal may follow.

      31    27    23 22      16 15       8 7        0
SOP2  | 10 |   op   |   sdst   |   src1   |   src0   |
SOPK  | 1011 |  op  |   sdst   |      immediate      |
SOP1  |  101111101  |   sdst   |    op    |   src0   |
SOPC  |  101111110  |    op    |   src1   |   src0   |
SOPP  |  101111111  |    op    |      immediate      |
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.opcodes import Opcode, tinygrad_table
from asmgen_targets.rdna.assembler.operands import (
    FIELDS,
    M0,
    NULL,
    SCC,
    SGPR,
    Modifiers,
    Operand,
    Read,
    expect_count,
    expect_modifiers,
    immediate,
    in_range,
    literal_operand,
    sgpr,
    source,
    trailing_literal,
)

# For each format: its fixed bits, and where the opcode goes.
_LAYOUTS = {
    "SOP2": (0b10 << 30, 23),
    "SOPK": (0b1011 << 28, 23),
    "SOP1": (0b101111101 << 23, 8),
    "SOPC": (0b101111110 << 23, 16),
    "SOPP": (0b101111111 << 23, 16),
}
_SDST = 16
# How LLVM reads a constant that stands for a half.
_HALVES = {"SOP1": "half as i32", "SOP2": "f16", "SOPC": "half as i16"}


def _first_word(opcode: Opcode) -> int:
    fixed, shift = _LAYOUTS[opcode.format]
    return fixed | opcode.number << shift


class ScalarALU:
    """SOP1, SOP2 and SOPC."""

    def __init__(self, opcode: Opcode) -> None:
        self.name, self.word = opcode.name, _first_word(opcode)
        self.result = opcode.slots.get("sdst")
        numbers = {"i16": "i32", "f16": _HALVES[opcode.format]}
        self.sources = [
            replace(slot, number=numbers.get(slot.number, slot.number)) for slot in opcode.sources
        ]
        self.literal_position = {"s_fmamk_f32": 2, "s_fmaak_f32": 3}.get(opcode.name)
        self.count = bool(self.result) + len(self.sources) + bool(self.literal_position)

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        expect_count(operands, self.count)
        expect_modifiers(modifiers)
        word, rest = self.word, list(operands)
        reads: list[Read] = []
        if self.literal_position:
            literal_operand(rest.pop(self.literal_position), self.sources[0], reads)
        if self.result:
            word |= sgpr(rest.pop(0), self.result.dwords) << _SDST
        if self.name.startswith("s_barrier") and rest[0].kind == SGPR and rest[0].code != M0:
            raise CompileError("a barrier is named by a constant or by m0")
        for operand, slot, shift in zip(rest, self.sources, (0, 8), strict=False):
            if slot.kinds == SGPR and operand.code == SCC:
                raise CompileError("in place of src_scc it needs a register")
            word |= source(operand, slot, reads) << shift
        return word.to_bytes(4, "little") + trailing_literal(reads, most_scalars=3)


# For each field that can be named in an immediate: its lowest bit and its width.
_Fields = Mapping[str, tuple[int, int]]
_COUNTERS: _Fields = {"expcnt": (0, 3), "lgkmcnt": (4, 6), "vmcnt": (10, 6)}
_DEPENDENCIES: _Fields = {
    "depctr_sa_sdst": (0, 1),
    "depctr_va_vcc": (1, 1),
    "depctr_vm_vsrc": (2, 3),
    "depctr_hold_cnt": (7, 1),
    "depctr_va_ssrc": (8, 1),
    "depctr_va_sdst": (9, 3),
    "depctr_va_vdst": (12, 4),
}
_DELAYS: _Fields = {"instid0": (0, 4), "instskip": (4, 3), "instid1": (7, 4)}
_NAMED_FIELDS = {
    "s_waitcnt": _COUNTERS,
    "s_waitcnt_depctr": _DEPENDENCIES,
    "s_wait_alu": _DEPENDENCIES,
    "s_delay_alu": _DELAYS,
}
_DELAY_CAUSES = (
    "NO_DEP",
    *(f"VALU_DEP_{n}" for n in (1, 2, 3, 4)),
    *(f"TRANS32_DEP_{n}" for n in (1, 2, 3)),
    "FMA_ACCUM_CYCLE_1",
    *(f"SALU_CYCLE_{n}" for n in (1, 2, 3)),
)
_DELAY_SKIPS = ("SAME", "NEXT", *(f"SKIP_{n}" for n in (1, 2, 3, 4)))
# The bits that each wait for a counter has. llvm-mc takes more, which the chip would drop.
_COUNTER_MASKS = {
    **{f"s_wait_{counter}cnt": 63 for counter in ("load", "store", "ds", "sample")},
    **{f"s_waitcnt_{counter}cnt": 63 for counter in ("vs", "vm", "lgkm")},
    **dict.fromkeys(("s_wait_expcnt", "s_waitcnt_expcnt", "s_wait_bvhcnt"), 7),
    **dict.fromkeys(("s_wait_loadcnt_dscnt", "s_wait_storecnt_dscnt"), 0x3F3F),
    "s_wait_kmcnt": 31,
}
_MESSAGES = {"MSG_INTERRUPT": 1, "MSG_DEALLOC_VGPRS": 3}


class ScalarImmediate:
    """SOPK and SOPP, and the two SOP1 instructions whose source is a message."""

    def __init__(self, opcode: Opcode) -> None:
        self.name, self.generation, self.word = opcode.name, opcode.generation, _first_word(opcode)
        self.register = opcode.slots.get("sdst")
        self.has_immediate = bool(opcode.slots)
        self.is_unsigned = opcode.name.startswith("s_cmpk") and opcode.name.endswith("u32")

    def encode(self, operands: Sequence[Operand], modifiers: Modifiers) -> bytes:
        expect_modifiers(modifiers)
        word, literal = self.word, b""
        if self.name.startswith("s_setreg"):  # The immediate names what is written, so it is first.
            expect_count(operands, 2)
            operands = operands[::-1]
            if not self.register:
                bits = immediate(operands[0], -(1 << 31), (1 << 32) - 1) & 0xFFFFFFFF
                literal, operands = bits.to_bytes(4, "little"), operands[1:]
        expect_count(operands, bool(self.register) + self.has_immediate)
        if self.register:
            code = sgpr(operands[0], self.register.dwords)
            if self.name.startswith("s_waitcnt") and code != NULL:
                raise CompileError("its register must be null")
            word |= code << _SDST
        if self.has_immediate:
            word |= self._immediate(operands[-1])
        return word.to_bytes(4, "little") + literal

    def _immediate(self, operand: Operand) -> int:
        if operand.kind == FIELDS:
            if self.name in _NAMED_FIELDS:
                return self._named_fields(operand, _NAMED_FIELDS[self.name])
            (function, arguments), *others = operand.value
            if function == "sendmsg" and "sendmsg" in self.name and not others:
                return self._message(arguments)
            if function == "hwreg" and "etreg" in self.name and not others:
                return self._hardware_register(arguments)
        if (mask := _COUNTER_MASKS.get(self.name)) is not None:
            if (count := immediate(operand, 0, mask)) & ~mask:
                raise CompileError(f"{count:#x} has bits outside the counters' {mask:#x}")
            return count
        if self.name.startswith("s_sendmsg_rtn"):
            return immediate(operand, 0, 0xFF)
        is_unsigned = self.is_unsigned or "etreg" in self.name or "sendmsg" in self.name
        return immediate(operand, 0 if is_unsigned else -0x8000, 0xFFFF) & 0xFFFF

    def _named_fields(self, operand: Operand, fields: _Fields) -> int:
        values = {}
        for spelling, arguments in operand.value:
            name = spelling.removesuffix("_sat")
            if name not in fields or name in values or len(arguments) != 1:
                raise CompileError(f"its fields are {', '.join(fields)}: each once, with one value")
            if fields is _DELAYS:
                names = _DELAY_SKIPS if name == "instskip" else _DELAY_CAUSES
                values[name] = _look_up(arguments[0], {key: n for n, key in enumerate(names)})
            else:
                count, largest = arguments[0], (1 << fields[name][1]) - 1
                if name != spelling and isinstance(count, int):
                    count = min(count, largest)
                values[name] = in_range(count, 0, largest, name)
        # A counter that is not named is at its top, and so is not waited for.
        return sum(
            values.get(name, 0 if fields is _DELAYS else (1 << width) - 1) << shift
            for name, (shift, width) in fields.items()
        )

    def _message(self, arguments: tuple[int | str, ...]) -> int:
        if len(arguments) != 1:
            raise CompileError("sendmsg takes the name of a message")
        answered = {each.name: each.value for each in tinygrad_table(self.generation, "enum").MSG}
        return _look_up(arguments[0], answered if "rtn" in self.name else _MESSAGES)

    def _hardware_register(self, arguments: tuple[int | str, ...]) -> int:
        if len(arguments) not in (1, 3):
            raise CompileError("hwreg takes a register, or a register, a first bit and a width")
        number, first, width = (*arguments, 0, 32)[:3]
        if isinstance(number, str):
            registers = tinygrad_table(self.generation, "enum").HWREG
            number = _look_up(number, {r.name.replace("WAVE_", ""): r.value for r in registers})
        return (
            in_range(number, 0, 63, "the register")
            | in_range(first, 0, 31, "the first bit") << 6
            | in_range(width, 1, 32, "the width") - 1 << 11
        )


def _look_up(name: int | str, values: Mapping[str, int]) -> int:
    if not isinstance(name, str) or name not in values:
        raise CompileError(f"{name} is not one of {', '.join(values)}")
    return values[name]
