"""The part of selection for memory and tensor cores, whose operands are vectors of words.

    %4, %5: f16 = read %3         %6 = ld.global.nc.b32 %3
                                  %4, %5 = mov.b32 %6

If the halves only go on to a store or an `mma`, that takes the word, and the `mov` dies.
"""

from collections.abc import Sequence
from functools import cached_property

from asmgen.compiler.ir import (
    F16,
    F32,
    I32,
    Access,
    AssemblyInstruction,
    Constant,
    Kernel,
    MatrixShape,
    Operand,
    Register,
    Space,
    VectorRegister,
    ops,
)
from asmgen.compiler.selection import Selector
from asmgen.errors import CompileError
from asmgen.settings import Settings
from asmgen_targets.ptx.chips import Chip
from asmgen_targets.ptx.codegen.fields import Fields
from asmgen_targets.ptx.codegen.mnemonics import mnemonic, plain_mnemonic, storage

SPACES = {Space.GLOBAL: "global", Space.SHARED: "shared", Space.PRIVATE: "local"}
_PACK = mnemonic("mov.b32", "two halves as one word", "{0}, {{{1}, {2}}}")
_UNPACK = mnemonic("mov.b32", "one word as two halves", "{{{0}, {1}}}, {2}")
# Each atomic, with the letter of its type for integers.
ATOMICS = {
    ops.ATOMIC_ADD: "add.u",
    ops.ATOMIC_MAX: "max.s",
    ops.ATOMIC_MAX_UNSIGNED: "max.u",
    ops.ATOMIC_MIN: "min.s",
    ops.ATOMIC_MIN_UNSIGNED: "min.u",
    ops.ATOMIC_AND: "and.b",
    ops.ATOMIC_OR: "or.b",
    ops.ATOMIC_XOR: "xor.b",
    ops.EXCHANGE: "exch.b",
    ops.COMPARE_EXCHANGE: "cas.b",
}
# The tiles of `mma` (m, n, k and the input type), and the first chip that has each.
_TILES = {
    (16, 8, 8, "f16"): 75,
    **dict.fromkeys(((16, 8, 16, "f16"), (16, 8, 16, "bf16"), (16, 8, 8, "f32")), 80),
    (16, 8, 32, "i8"): 80,
    **dict.fromkeys(((16, 8, 32, "e4m3"), (16, 8, 32, "e5m2")), 89),
}


def _group(first: int, count: int) -> str:
    """The layout of `count` operands as one, which PTX puts in braces."""
    return f"{{{first}}}" if count == 1 else _matrix(first, count)


def _matrix(first: int, count: int) -> str:
    """A part of a matrix has braces even if it is one register."""
    return "{{" + ", ".join(f"{{{at}}}" for at in range(first, first + count)) + "}}"


def _fills_words(values: Sequence[Operand], access: Access) -> bool:
    """Whether `values` are narrow integers, which an access moves as whole words."""
    return access.bits < values[0].type.bits and len(values) * access.bits % 32 == 0


class AccessSelector(Selector):
    def __init__(self, kernel: Kernel, chip: Chip, settings: Settings) -> None:
        super().__init__(kernel)
        self.chip = chip
        self.settings = settings
        self.fields = Fields(self)

    def become(
        self, instruction: AssemblyInstruction, name: str, layout: str | None = None
    ) -> None:
        instruction.op = mnemonic(name, instruction.op.meaning, layout, instruction.op.effects)
        self.builder.append(instruction)

    def load(self, instruction: AssemblyInstruction) -> None:
        (address, *fallbacks), values = instruction.inputs, instruction.outputs
        access = instruction.access
        if _fills_words(values, access):
            self.load_narrow_integers(instruction)
            return
        words = self.words_for(values)
        if instruction.op in (ops.LOAD_MATRICES, ops.LOAD_TRANSPOSED):
            turn = ".trans" * (instruction.op is ops.LOAD_TRANSPOSED)
            name = f"ldmatrix.sync.aligned.m8n8.x{len(words)}{turn}.shared.b16"
            layout = f"{_matrix(0, len(words))}, [{{{len(words)}}}{{detail}}]"
            instruction.op = mnemonic(name, instruction.op.meaning, layout, instruction.op.effects)
            self.write_vector(instruction, words, values)
            return
        instruction.inputs = (address, *self.packed(fallbacks))
        instruction.tied = instruction.predicate is not None
        layout = f"{_group(0, len(words))}, [{_group(len(words), 1)}{{detail}}]"
        self.access(instruction, "ld", values, layout)
        self.write_vector(instruction, words, values)

    def load_narrow_integers(self, instruction: AssemblyInstruction) -> None:
        """Load whole words and take them apart, since a vector has at most four elements."""
        access, values = instruction.access, instruction.outputs
        count = 32 // access.bits
        words = tuple(self.kernel.register(I32, first.uniform) for first in values[::count])
        address, *fallbacks = instruction.inputs
        instruction.inputs = (address, *self.fields.words(fallbacks, access.bits))
        instruction.outputs, instruction.detail = words, access._replace(bits=32, signed=False)
        self.load(instruction)
        for at, word in enumerate(words):
            word.definition = instruction
            self.fields.split(word, values[at * count : (at + 1) * count], access)

    def store(self, instruction: AssemblyInstruction) -> None:
        (address, *values), access = instruction.inputs, instruction.access
        if _fills_words(values, access):
            values = list(self.fields.words(values, access.bits))
            instruction.detail = access._replace(bits=32, signed=False)
        words = self.packed(values)
        parts = self.gather(words) if len(words) > 1 else words
        instruction.inputs = (address, *parts)
        self.access(instruction, "st", values, f"[{{0}}{{detail}}], {_group(1, len(parts))}")
        self.builder.append(instruction)

    def access(
        self, instruction: AssemblyInstruction, verb: str, values: Sequence[Operand], layout: str
    ) -> None:
        access, type_, count = instruction.access, values[0].type, len(values)
        if type_ is F16 and count > 1:
            suffix, count = "b32", count // 2
        elif access.bits < type_.bits:
            suffix = f"{'s' if access.signed else 'u'}{access.bits}"
        else:
            suffix = storage(type_)
        pieces = [verb, "volatile"] if access.buffer.volatile else [verb]
        pieces.append(SPACES[access.buffer.space])
        if instruction.op is ops.READ:
            pieces.append("nc")
        if count > 1:
            pieces.append(f"v{count}")
        op = instruction.op
        instruction.op = mnemonic(".".join([*pieces, suffix]), op.meaning, layout, op.effects)
        if instruction.predicate is not None:
            instruction.predicate = self.in_register(instruction.predicate)

    @cached_property
    def used(self) -> set[Operand]:
        return {operand for each in self.kernel.instructions for operand in each.operands}

    def atomic(self, instruction: AssemblyInstruction) -> None:
        """`red` is an `atom` that gives nothing back, and so keeps no thread waiting."""
        op, access, (old,) = instruction.op, instruction.access, instruction.outputs
        count = 2 if op is ops.COMPARE_EXCHANGE else 1
        kind = "add.f" if op is ops.ATOMIC_ADD and old.type.is_float else ATOMICS[op]
        name = f"{SPACES[access.buffer.space]}.{kind}{access.bits}"
        if instruction.predicate is not None:
            instruction.predicate = self.in_register(instruction.predicate)
        if old in self.used or op in (ops.EXCHANGE, ops.COMPARE_EXCHANGE):
            instruction.tied = instruction.predicate is not None
            self.become(
                instruction, f"atom.{name}", "{0}, [{1}{detail}], {2}" + ", {3}" * (count - 1)
            )
        else:
            instruction.outputs, instruction.inputs = (), instruction.inputs[:2]
            self.become(instruction, f"red.{name}", "[{0}{detail}], {1}")

    def mma(self, instruction: AssemblyInstruction) -> None:
        shape, inputs, sums = instruction.detail, instruction.inputs, instruction.outputs
        assert isinstance(shape, MatrixShape)
        if self.chip.capability < _TILES.get(shape[:4], 1000):
            cause = f"{self.chip.name} has no {shape.tile} tensor core for {shape.factors}"
            raise CompileError(f"cannot compile a WMMA of kernel {self.kernel.name}: {cause}")
        a, b = inputs[: shape.a_count], inputs[shape.a_count : -len(sums)]
        if shape.factors == "f32":
            # A tf32 operand is an f32 in an untyped register; the core ignores its low bits.
            bits = plain_mnemonic(ops.BITCAST, I32, F32)
            a, b = (tuple(self.helper(bits, I32, each) for each in side) for side in (a, b))
        elif shape.factors != "f16":
            width = 16 if shape.factors == "bf16" else 8
            a, b = self.fields.words(a, width), self.fields.words(b, width)
        words = self.words_for(sums)
        matrices = [self.gather(self.packed(each)) for each in (a, b, inputs[-len(sums) :])]
        groups, first = [], 0
        for matrix in (words, *matrices):
            groups.append(_matrix(first, len(matrix)))
            first += len(matrix)
        factor = {"f32": "tf32", "i8": "s8"}.get(shape.factors, shape.factors)
        total = "s32" if shape.sums == "i32" else shape.sums
        name = f"mma.sync.aligned.{shape.tile}.row.col.{total}.{factor}.{factor}.{total}"
        instruction.op = mnemonic(name, ops.MMA.meaning, ", ".join(groups), ops.MMA.effects)
        instruction.inputs = tuple(part for matrix in matrices for part in matrix)
        self.write_vector(instruction, words, sums)

    def words_for(self, values: tuple[Register, ...]) -> tuple[Register, ...]:
        """The registers in which an instruction gives `values`: halves come two to a word."""
        if values[0].type is not F16 or len(values) == 1:
            return values
        return tuple(self.kernel.register(I32) for _ in values[::2])

    def write_vector(
        self,
        instruction: AssemblyInstruction,
        words: tuple[Register, ...],
        values: tuple[Register, ...],
    ) -> None:
        """Append `instruction` with `words` as its output, and split those into `values`."""
        instruction.outputs = words
        if len(words) > 1:
            VectorRegister(words)
        self.builder.append(instruction)
        if words is values:
            return
        for word, low, high in zip(words, values[::2], values[1::2], strict=True):
            word.definition, word.uniform = instruction, low.uniform
            self.fields.wholes[low, high] = word
            self.builder.append(
                AssemblyInstruction(_UNPACK, (low, high), (word,), None, instruction.source)
            )

    def packed(self, values: Sequence[Operand]) -> Sequence[Operand]:
        """`values` as an instruction takes them: halves go two to a word."""
        if len(values) < 2 or values[0].type is not F16:
            return values
        return [self.word(*pair) for pair in zip(values[::2], values[1::2], strict=True)]

    def word(self, low: Operand, high: Operand) -> Operand:
        if isinstance(low, Constant) and isinstance(high, Constant):
            return self.kernel.constant(I32, high.value << 16 | low.value)
        whole = self.fields.wholes.get((low, high))
        return whole or self.helper(_PACK, I32, self.in_register(low), self.in_register(high))
