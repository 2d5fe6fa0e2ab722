"""Instruction selection for PTX.

Needs: the optimised stream, in SSA form.
Guarantees: SSA form, with a `Mnemonic` for everything but control flow and moves.

    %3 = address %1, %2, 4        %7 = mul.wide.s32 %2, 4
                                  %3 = add.s64 %1, %7
    %4, %5: f16 = read %3         %6 = ld.global.nc.b32 %3
                                  %4, %5 = mov.b32 %6

Most operations are one instruction, from the tables in `mnemonics`. The rest are here.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from asmgen.compiler.ir import (
    BOOL,
    F16,
    F32,
    I32,
    I64,
    Access,
    AssemblyInstruction,
    Axis,
    Constant,
    Kernel,
    MatrixShape,
    Opcode,
    Operand,
    Parameter,
    Register,
    Space,
    VectorRegister,
    ops,
)
from asmgen.compiler.ir.types import BF16
from asmgen.compiler.passes.dead_code import remove_dead_code
from asmgen.compiler.selection import Selector
from asmgen.errors import CompileError
from asmgen.settings import Settings
from asmgen_targets.ptx.chips import MAX_STATIC_SHARED_BYTES, Chip
from asmgen_targets.ptx.codegen.fields import Fields
from asmgen_targets.ptx.codegen.mnemonics import Mnemonic, mnemonic, plain_mnemonic, storage

SPACES = {Space.GLOBAL: "global", Space.SHARED: "shared", Space.PRIVATE: "local"}
DYNAMIC_SHARED = "dynamic_shared"
_SPECIAL_REGISTERS = {ops.THREAD_INDEX: "tid", ops.BLOCK_INDEX: "ctaid", ops.BLOCK_SIZE: "ntid"}
_APPROXIMATIONS = {ops.RECIPROCAL: "rcp", ops.SQRT: "sqrt", ops.EXP2: "ex2"}
_MUL_WIDE = mnemonic("mul.wide.s32", "a * b, as 64 bits")
_PACK = mnemonic("mov.b32", "two halves as one word", "{0}, {{{1}, {2}}}")
_UNPACK = mnemonic("mov.b32", "one word as two halves", "{{{0}, {1}}}, {2}")
# Each atomic, with the letter of its type for integers.
_ATOMICS = {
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
_DYNAMIC_BASE = mnemonic("mov.u32", ops.BASE.meaning, f"{{0}}, {DYNAMIC_SHARED}")
_COMMIT = mnemonic("cp.async.commit_group", "end a phase of copies", None, ops.SETTLE.effects)
# The tiles of `mma` (m, n, k and the input type), and the first chip that has each.
_TILES = {
    (16, 8, 8, "f16"): 75,
    **dict.fromkeys(((16, 8, 16, "f16"), (16, 8, 16, "bf16"), (16, 8, 8, "f32")), 80),
    (16, 8, 32, "i8"): 80,
    **dict.fromkeys(((16, 8, 32, "e4m3"), (16, 8, 32, "e5m2")), 89),
}


def parameter_type(parameter: Parameter) -> str:
    if parameter.type.is_float:
        return storage(parameter.type)
    return f"{'s' if parameter.signed else 'u'}{parameter.bits}"


def has_dynamic_shared(kernel: Kernel) -> bool:
    """Whether its shared buffers are too large to declare, and lie in what its launch asks for."""
    return kernel.lay_out(Space.SHARED)[1] > MAX_STATIC_SHARED_BYTES


def _group(first: int, count: int) -> str:
    """The layout of `count` operands as one, which PTX puts in braces."""
    return f"{{{first}}}" if count == 1 else _matrix(first, count)


def _matrix(first: int, count: int) -> str:
    """A part of a matrix has braces even if it is one register."""
    return "{{" + ", ".join(f"{{{at}}}" for at in range(first, first + count)) + "}}"


def _fills_words(values: Sequence[Operand], access: Access) -> bool:
    """Whether `values` are narrow integers, which an access moves as whole words."""
    return access.bits < values[0].type.bits and len(values) * access.bits % 32 == 0


class PTXSelector(Selector):
    def __init__(self, kernel: Kernel, chip: Chip, settings: Settings) -> None:
        super().__init__(kernel)
        self.chip = chip
        self.settings = settings
        self.fields = Fields(self)

    def run(self) -> None:
        super().run()
        if self.fields.wholes or self.fields.raised:
            remove_dead_code(self.kernel)  # A word that is only passed on need not be split.

    def select(self, instruction: AssemblyInstruction) -> None:
        if isinstance(instruction.op, Mnemonic):
            self.builder.append(instruction)
        else:
            _SPECIAL_CASES.get(instruction.op, PTXSelector.plain)(self, instruction)

    def keep(self, instruction: AssemblyInstruction) -> None:
        if instruction.op is ops.IF or instruction.op is ops.END_LOOP:
            instruction.inputs = (self.in_register(instruction.inputs[0]),)
        self.builder.append(instruction)

    def become(
        self, instruction: AssemblyInstruction, name: str, layout: str | None = None
    ) -> None:
        instruction.op = mnemonic(name, instruction.op.meaning, layout, instruction.op.effects)
        self.builder.append(instruction)

    def plain(self, instruction: AssemblyInstruction) -> None:
        inputs = instruction.inputs
        source = inputs[0].type
        if source is F16 or source is BOOL:
            # PTX has no literals of these types, except as bits that are only moved.
            moved = 1 if instruction.op is ops.SELECT else len(inputs)
            instruction.inputs = (*map(self.in_register, inputs[:moved]), *inputs[moved:])
        instruction.op = plain_mnemonic(instruction.op, instruction.outputs[0].type, source)
        self.builder.append(instruction)

    def function(self, instruction: AssemblyInstruction) -> None:
        """A reciprocal, root or power. An f32 approximation is ample for an f16 result."""
        op, (x,) = instruction.op, instruction.inputs
        approximation = f"{_APPROXIMATIONS[op]}.approx.ftz.f32"
        if x.type is F32 and self.settings.fast_math:
            self.become(instruction, approximation)
        elif x.type is F16:
            wide = self.helper(plain_mnemonic(ops.CONVERT, F32, F16), F32, self.in_register(x))
            result = self.helper(mnemonic(approximation, op.meaning), F32, wide)
            if op is ops.EXP2:
                # As in CUDA's hexp2: this nudge mends the few results that would round wrongly.
                nudge = self.kernel.constant(F32, 2.0**-24)
                result = self.helper(plain_mnemonic(ops.MAD, F32, F32), F32, result, nudge, result)
            instruction.op, instruction.inputs = ops.CONVERT, (result,)
            self.plain(instruction)
        else:
            self.plain(instruction)

    def to_minifloat(self, instruction: AssemblyInstruction) -> None:
        """PTX converts two at once, and the upper one is 0 here."""
        if (form := instruction.detail) is BF16:
            self.fields.round_to_bfloat(instruction)
        else:
            inputs = (self.kernel.constant(F32, 0), *instruction.inputs)
            convert = mnemonic(f"cvt.rn.satfinite.{form}x2.f32", instruction.op.meaning)
            instruction.op, instruction.inputs = ops.BITCAST, (self.helper(convert, F16, *inputs),)
            self.plain(instruction)

    def from_minifloat(self, instruction: AssemblyInstruction) -> None:
        """Each 8-bit float is exactly an f16."""
        to_half = plain_mnemonic(ops.BITCAST, F16, I32)
        pair = self.helper(to_half, F16, self.in_register(instruction.inputs[0]))
        convert = mnemonic(f"cvt.rn.f16x2.{instruction.detail}x2", instruction.op.meaning)
        half = self.helper(to_half, F16, self.helper(convert, I32, pair))
        instruction.op, instruction.inputs = ops.CONVERT, (half,)
        self.plain(instruction)

    def shift_left(self, instruction: AssemblyInstruction) -> None:
        if not self.fields.shift_in_place(instruction):
            self.plain(instruction)

    def sign_extend(self, instruction: AssemblyInstruction) -> None:
        value, bits = instruction.inputs
        instruction.inputs = (self.in_register(value),)
        self.become(instruction, f"cvt.s32.s{bits.low}")

    def special_register(self, instruction: AssemblyInstruction) -> None:
        assert isinstance(instruction.detail, Axis)
        name = f"%{_SPECIAL_REGISTERS[instruction.op]}.{instruction.detail.name.lower()}"
        self.become(instruction, "mov.u32", f"{{0}}, {name}")

    def argument(self, instruction: AssemblyInstruction) -> None:
        assert isinstance(instruction.detail, Parameter)
        self.become(
            instruction, f"ld.param.{parameter_type(instruction.detail)}", "{0}, [{detail}]"
        )

    def base(self, instruction: AssemblyInstruction) -> None:
        offsets, _ = self.kernel.lay_out(Space.SHARED)
        if instruction.outputs[0].type is I64:
            self.become(instruction, "ld.param.u64", "{0}, [{detail}]")
        elif has_dynamic_shared(self.kernel) and instruction.detail in offsets:
            start = self.helper(_DYNAMIC_BASE, I32)
            offset = self.kernel.constant(I32, offsets[instruction.detail])
            instruction.op, instruction.inputs, instruction.detail = ops.ADD, (start, offset), None
            self.plain(instruction)
        else:
            self.become(instruction, "mov.u32", "{0}, {detail}")

    def address(self, instruction: AssemblyInstruction) -> None:
        base, index, scale = instruction.inputs
        if base.type is I32 and index.type is I64:
            index = self.helper(plain_mnemonic(ops.NARROW, I32, I64), I32, index)
        if index.type is base.type:
            instruction.inputs = (index, scale, base)
            instruction.op = mnemonic(f"mad.lo.s{base.type.bits}", "an address: a * b + the base c")
        else:
            # ptxas makes one instruction of this pair, but up to three of a `mad.wide`.
            instruction.inputs = (base, self.helper(_MUL_WIDE, I64, index, scale))
            instruction.op = mnemonic("add.s64", "an address: the base a + the distance b")
        self.builder.append(instruction)

    def barrier(self, instruction: AssemblyInstruction) -> None:
        self.become(instruction, "bar.sync", "0")

    def settle(self, instruction: AssemblyInstruction) -> None:
        self.builder.append(AssemblyInstruction(_COMMIT, source=instruction.source))
        self.become(instruction, "cp.async.wait_group")

    def shuffle(self, instruction: AssemblyInstruction) -> None:
        """The last two operands say that the whole warp takes part, as one group."""
        value, distance = instruction.inputs
        instruction.inputs = (self.in_register(value), distance)
        self.become(instruction, "shfl.sync.bfly.b32", "{0}, {1}, {2}, 31, 0xffffffff")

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
        kind = "add.f" if op is ops.ATOMIC_ADD and old.type.is_float else _ATOMICS[op]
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


_SPECIAL_CASES: dict[Opcode, Callable[[PTXSelector, AssemblyInstruction], None]] = {
    **dict.fromkeys(_SPECIAL_REGISTERS, PTXSelector.special_register),
    **dict.fromkeys(_APPROXIMATIONS, PTXSelector.function),
    **dict.fromkeys((ops.LOAD, ops.READ, ops.LOAD_MATRICES, ops.LOAD_TRANSPOSED), PTXSelector.load),
    **dict.fromkeys(_ATOMICS, PTXSelector.atomic),
    ops.STORE: PTXSelector.store,
    ops.TO_MINIFLOAT: PTXSelector.to_minifloat,
    ops.FROM_MINIFLOAT: PTXSelector.from_minifloat,
    ops.SHL: PTXSelector.shift_left,
    ops.SIGN_EXTEND: PTXSelector.sign_extend,
    ops.ARGUMENT: PTXSelector.argument,
    ops.BASE: PTXSelector.base,
    ops.ADDRESS: PTXSelector.address,
    ops.BARRIER: PTXSelector.barrier,
    ops.SETTLE: PTXSelector.settle,
    ops.SHUFFLE: PTXSelector.shuffle,
    ops.MMA: PTXSelector.mma,
}
