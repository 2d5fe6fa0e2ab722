"""Selection of loads, stores and tensor cores.

A global access adds three things for itself: a base in SGPRs, a 32-bit offset in a VGPR, and a
constant. Where all of an address is uniform and the buffer never changes, the scalar unit loads it.
"""

from collections.abc import Sequence
from functools import cached_property

from asmgen.compiler.ir import (
    F16,
    I32,
    Access,
    AssemblyInstruction,
    Constant,
    MatrixShape,
    Opcode,
    Operand,
    Register,
    Space,
    ops,
)
from asmgen.compiler.ir.opcode import READS, WRITES
from asmgen.errors import CompileError
from asmgen_targets.rdna.codegen.instructions import HalvesLoad, Unit, is_vgpr, machine_op
from asmgen_targets.rdna.codegen.selection.emitter import Emitter, Words
from asmgen_targets.rdna.codegen.selection.fields import Fields
from asmgen_targets.rdna.codegen.selection.halves import Halves

_PREFIXES = {Space.GLOBAL: "global", Space.SHARED: "ds", Space.PRIVATE: "scratch"}
# v_perm_b32 numbers the bytes of two words from 0 to 7. This number gives a zero.
_ZERO_BYTE = 0x0C
# For each generation: the formats of factors and sums, and a thread's share of each factor.
_COMMON_CORES = (("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("i8", "i32"))
_TENSOR_CORES = {3: (_COMMON_CORES, 16), 4: ((*_COMMON_CORES, ("bf16", "bf16")), 8)}


def can_load_as_scalar(instruction: AssemblyInstruction) -> bool:
    """Whether the scalar unit could do this load, if its address is uniform."""
    access = instruction.access
    return (
        instruction.op is ops.READ
        and instruction.predicate is None
        and access.offset >= 0
        and access.bits >= 32
        and len(instruction.outputs).bit_count() == 1
    )


class MemorySelector:
    def __init__(self, emitter: Emitter, halves: Halves, fields: Fields) -> None:
        self.emitter = emitter
        self.original = emitter.kernel.instructions
        self.halves = halves
        self.fields = fields
        # The loads of one half since the last store or branch, which can still be done over.
        self.lone_loads: dict[Operand, AssemblyInstruction] = {}

    @cached_property
    def needed_apart(self) -> set[Operand]:
        """The values that something reads other than as half of a word."""
        return {
            operand
            for each in self.original
            if each.op is not ops.MMA and (each.op is not ops.STORE or len(each.inputs) == 2)
            for operand in each.inputs
        }

    def load(self, instruction: AssemblyInstruction) -> None:
        emitter, values = self.emitter, instruction.outputs
        if values[0].uniform:
            self._unpack(values, self._scalar_load(instruction))
            return
        is_whole = _fills_words(instruction.access, values)
        for access, part in _pieces(instruction.access, values, is_whole=is_whole):
            fallbacks = self._pack(instruction.inputs[1:][part], access)
            size = access.bits * len(values[part])
            words = emitter.vector(I32, max(size // 32, 1))
            kind = f"b{size}" if size >= 32 else f"{'i' if access.signed else 'u'}{size}"
            address, widths, layout = self.address(instruction.inputs[0], access, "{0}, {1}")
            name = f"{_PREFIXES[access.buffer.space]}_load_{kind}"
            unit = Unit.LDS if access.buffer.space is Space.SHARED else Unit.VECTOR_LOAD
            layout += self._policy(access, " glc")
            op = machine_op(name, unit, (len(words), *widths), layout, READS)
            self.append(instruction, op, words, (*address, *fallbacks), access)
            if is_whole:
                self._split(values, words, access)
                continue
            self._unpack(values[part], words)
            is_movable = size == access.bits == 16 and widths == (1, 2) and _can_move(instruction)
            if is_movable and values[part][0] not in self.needed_apart:
                self.lone_loads[words[0]] = emitter.builder.regions[-1][-1]

    def store(self, instruction: AssemblyInstruction) -> None:
        values = instruction.inputs[1:]
        is_whole = _fills_words(instruction.access, values)
        for access, part in _pieces(instruction.access, values, is_whole=is_whole):
            words = self.emitter.in_vgprs(self._pack(values[part], access))
            address, widths, layout = self.address(instruction.inputs[0], access, "{1}, {0}")
            name = f"{_PREFIXES[access.buffer.space]}_store_b{access.bits * len(values[part])}"
            unit = Unit.LDS if access.buffer.space is Space.SHARED else Unit.VECTOR_STORE
            layout += self._policy(access, "")
            op = machine_op(name, unit, (len(words), *widths), layout, WRITES)
            self.append(instruction, op, (), (*words, *address), access)

    def mma(self, instruction: AssemblyInstruction) -> None:
        emitter, shape, sums = self.emitter, instruction.detail, instruction.outputs
        assert isinstance(shape, MatrixShape)
        kinds, share = _TENSOR_CORES[emitter.chip.generation]
        if shape[:3] != (16, 16, 16) or shape[3:5] not in kinds or shape[5:] != (share, share):
            cause = f"{emitter.chip.name} has no {shape.tile} tensor core for {shape.factors}"
            raise CompileError(f"cannot compile a WMMA of kernel {emitter.kernel.name}: {cause}")
        inputs = [emitter.word(each) for each in instruction.inputs]
        a, b, c = (inputs[at : at + share] for at in range(0, 3 * share, share))
        is_bytes = shape.factors == "i8"
        rows = (self._join_bytes(x) if is_bytes else self._join(x, 16) for x in (a, b))
        factors = [word for row in rows for word in emitter.gather(row)]
        # RDNA3 gives each 16-bit sum a register of its own.
        is_packed = shape.sums.endswith("16") and emitter.chip.generation == 4
        start = self._join(c, 16) if is_packed else c
        words = emitter.vector(I32, len(start))
        name = f"v_wmma_{shape.sums}_16x16x16_{'iu8' if is_bytes else shape.factors}"
        layout = "{0}, {1}, {2}, {0}" + (" neg_lo:[1,1,0]" if is_bytes else "")
        op = machine_op(name, Unit.MATRIX, (len(words), *[len(factors) // 2] * 2), layout)
        # The sums go in place, which also keeps them off the factors, as the chip demands.
        emitter.builder.append(
            AssemblyInstruction(op, words, (*factors, *start), None, instruction.source, tied=True)
        )
        self._unpack(sums, words)

    def _policy(self, access: Access, own_bit: str) -> str:
        """The modifiers with which a volatile access goes past the caches, as LLVM's does."""
        if not access.buffer.volatile:
            return ""
        return f"{own_bit} dlc" if self.emitter.chip.generation == 3 else " scope:SCOPE_SYS"

    def append(
        self,
        original: AssemblyInstruction,
        op: Opcode,
        outputs: tuple[Register, ...],
        inputs: Words,
        access: Access,
    ) -> None:
        emitter, predicate = self.emitter, original.predicate
        mask = None if predicate is None else emitter.word(predicate)
        is_tied = mask is not None and bool(outputs)
        emitter.builder.append(
            AssemblyInstruction(op, outputs, inputs, mask, original.source, access, is_tied)
        )

    def _base_and_offset(self, address: Operand) -> tuple[Words, Operand]:
        definition = address.definition
        if definition is not None and definition.op is ops.OFFSET:
            base, offset = definition.inputs
            return self.emitter.words(base), self.emitter.word(offset)
        return self.emitter.words(address), self.emitter.word(0)

    def address(
        self, address: Operand, access: Access, start: str
    ) -> tuple[Words, tuple[int, ...], str]:
        """The registers of an address, their widths, and the layout that begins with `start`."""
        emitter, space = self.emitter, access.buffer.space
        if space is not Space.GLOBAL:
            end = ", off{offset}" if space is Space.PRIVATE else "{offset}"
            return (emitter.in_vgpr(emitter.word(address)),), (1,), start + end
        base, offset = self._base_and_offset(address)
        if any(map(is_vgpr, base)):
            return emitter.gather(base), (2,), start + ", off{offset}"
        registers = (emitter.in_vgpr(offset), *emitter.in_sgprs(base))
        return registers, (1, 2), start + ", {2}{offset}"

    def _scalar_load(self, instruction: AssemblyInstruction) -> tuple[Register, ...]:
        emitter, access = self.emitter, instruction.access
        base, offset = self._base_and_offset(instruction.inputs[0])
        count = access.bits * len(instruction.outputs) // 32
        inputs, layout = emitter.in_sgprs(base), "{0}, {1}, {number}"
        if not isinstance(offset, Constant) or offset.value:
            inputs, layout = (*inputs, emitter.in_register(offset)), "{0}, {1}, {2}{offset}"
        widths = (count, 2, 1)[: len(inputs)]
        op = machine_op(f"s_load_b{32 * count}", Unit.SCALAR_LOAD, widths, layout)
        words = emitter.vector(I32, count, count, uniform=True)
        self.append(instruction, op, words, inputs, access)
        return words

    def _pack(self, values: Sequence[Operand], access: Access) -> list[Operand]:
        """`values` as words in memory's order: halves go two to a word, and bytes four."""
        if len(values) > 1 and values[0].type is F16:
            pairs = zip(values[::2], values[1::2], strict=True)
            return [self.halves.pack(low, high, self._join_halves) for low, high in pairs]
        words = [word for value in values for word in self.emitter.words(value)]
        if len(values) < 2 or access.bits >= 32:
            return words
        if access.bits == 16:
            return self._join(words, 16)
        return self._join(words, 8) if len(words) == 2 else self._join_bytes(words)

    def _join_halves(self, low: Operand, high: Operand) -> Operand:
        return self._join([low, high], 16)[0]

    def _join_bytes(self, parts: list[Operand]) -> list[Operand]:
        """Four bytes to a word, which is the one that they came out of if there is one."""
        rows = (parts[at : at + 4] for at in range(0, len(parts), 4))
        return [
            self.halves.wholes.get(tuple(row)) or self._join_halves(*self._join(row, 8))
            for row in rows
        ]

    def _join(self, words: list[Operand], bits: int) -> list[Operand]:
        """One word of each two, with their low `bits` side by side."""
        emitter, mask = self.emitter, (1 << bits) - 1
        joined = []
        for low, high in zip(words[::2], words[1::2], strict=True):
            if isinstance(low, Constant) and isinstance(high, Constant):
                joined.append(emitter.word((high.value & mask) << bits | low.value & mask))
            elif bits == 16 and (word := self._whole(low, high)):
                joined.append(word)
            else:
                joined.append(self._pick(low, high, bits))
        return joined

    def _pick(self, low: Operand, high: Operand, bits: int) -> Operand:
        """Join two values straight from the words that they were loaded in, as a transpose does."""
        (low, first), (high, second) = (
            self.halves.origins.get((each, bits), (each, 0)) for each in (low, high)
        )
        picks = bytes(start + at for start in (first, 4 + second) for at in range(bits // 8))
        selector = int.from_bytes(picks.ljust(4, bytes([_ZERO_BYTE])), "little")
        return self.emitter.vector_word("v_perm_b32", high, low, selector)

    def _whole(self, low: Operand, high: Operand) -> Operand | None:
        """The word that two halves came out of, or that they can be loaded into."""
        wholes, emitter = self.halves.wholes, self.emitter
        lower, upper = self.lone_loads.get(low), self.lone_loads.get(high)
        if (low, high) in wholes or lower is None or upper is None:
            return wholes.get((low, high))
        if lower.access.buffer is not upper.access.buffer:
            return None
        word = wholes[low, high] = emitter.kernel.register(I32)
        emitter.builder.append(HalvesLoad(word, lower, upper))
        emitter.kernel.record(lower, word.definition)
        return word

    def _split(self, values: Sequence[Register], words: Words, access: Access) -> None:
        """Note which field of the loaded words each narrow integer is."""
        count = len(values) // len(words)
        for at, word in enumerate(words):
            parts = self.fields.split(word, values[at * count : (at + 1) * count], access)
            for place, part in enumerate(parts):
                self.halves.origins[part, access.bits] = word, place * access.bits // 8
            if count * access.bits == 32:
                self.halves.wholes[parts] = word

    def _unpack(self, values: Sequence[Register], words: tuple[Register, ...]) -> None:
        """Note which of the loaded words each value is."""
        emitter = self.emitter
        if len(words) >= len(values):
            width = len(words) // len(values)
            for at, value in enumerate(values):
                emitter.selected[value] = words[at * width : (at + 1) * width]
            return
        for word, low, high in zip(words, values[::2], values[1::2], strict=True):
            self.halves.split(word, low, high)


def _can_move(load: AssemblyInstruction) -> bool:
    return load.op is ops.READ and load.predicate is None and not load.access.buffer.volatile


def _fills_words(access: Access, values: Sequence[Operand]) -> bool:
    """Whether these are narrow integers that can move as whole words, or two bytes as one half."""
    size = access.bits * len(values) // 8
    # The drivers turn on unaligned access to global memory.
    is_aligned = access.buffer.space is Space.GLOBAL or access.alignment % size == 0
    is_narrow = access.bits < values[0].type.bits
    return is_narrow and (size % 4 == 0 or size == len(values) == 2) and is_aligned


def _pieces(
    access: Access, values: Sequence[Operand], *, is_whole: bool = False
) -> list[tuple[Access, slice]]:
    """Narrow integers have a register each, so they move one at a time, unless `is_whole`."""
    if is_whole or access.bits == values[0].type.bits:
        return [(access, slice(None))]
    return [
        (access._replace(offset=access.offset + at * access.bits // 8), slice(at, at + 1))
        for at in range(len(values))
    ]
