"""Halves: 16-bit values that lie two to a word, and the instructions that read them where they lie.

A packed instruction does one operation on two halves, each from either half of any input. So where
an operation is done on both halves of a word, one instruction does it, and its results are again
the halves of one word:

    %1, %2 = read %0              %1 = global_load_b32 %0
    %3 = mul %1, %9               %3 = v_pk_mul_f16 %1, %9 op_sel_hi:[1,0]
    %4 = mul %2, %9
    store %8, %3, %4              global_store_b32 %8, %3

A mixed multiply-add widens the halves that it reads, so their conversions cost nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import product
from typing import NamedTuple

from asmgen.compiler.ir import F16, F32, AssemblyInstruction, Constant, Kernel, Operand, ops
from asmgen_targets.rdna.codegen.selection.emitter import Emitter, Source, Words
from asmgen_targets.rdna.codegen.selection.integers import binary, shift
from asmgen_targets.rdna.codegen.selection.modifiers import Modified, float_source, modified

_PACKED = {
    ops.ADD: "v_pk_add_f16",
    ops.SUB: "v_pk_add_f16",
    ops.MUL: "v_pk_mul_f16",
    ops.MAD: "v_pk_fma_f16",
    ops.MAX: "v_pk_max_num_f16",
}
# How many operations up from a store a join may move.
_DEEPEST = 16
# Makes one word of the low halves of two.
Join = Callable[[Operand, Operand], Operand]


class _Term(NamedTuple):
    """An input of a packed instruction, and which half of it each of the two operations takes."""

    word: Operand
    low_takes_upper: bool
    high_takes_upper: bool
    is_negated: bool


def _bit_list(name: str, bits: Sequence[bool], default: bool = False) -> str:
    if all(bit == default for bit in bits):
        return ""
    return f" {name}:[{','.join(str(int(bit)) for bit in bits)}]"


class Halves:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        # The word that each pair of halves came out of.
        self.wholes: dict[tuple[Operand, ...], Operand] = {}
        # For a register that was taken out of a word, and its bits: that word, and the first byte.
        self.origins: dict[tuple[Operand, int], tuple[Operand, int]] = {}
        # For each half of a word: that word, whether it is the upper half, and the other half.
        self.places: dict[Operand, tuple[Operand, bool, Operand]] = {}
        # The operations that could be packed and are not yet selected, by what they do and where.
        self.waiting: dict[Hashable, AssemblyInstruction] = {}
        # A block is known by the marker that it follows. The selector keeps `block` up to date.
        self.blocks: dict[AssemblyInstruction, AssemblyInstruction | Kernel] = {}
        block: AssemblyInstruction | Kernel = emitter.kernel
        self.block = block
        self.has_conversions = False
        for instruction in emitter.kernel.instructions:
            if instruction.op in _PACKED and instruction.outputs[0].type is F16:
                self.blocks[instruction] = block
                self.waiting[self._key(instruction, _inputs(instruction))] = instruction
            elif instruction.op is ops.CONVERT:
                self.has_conversions = True
            elif instruction.op in ops.OPENERS or instruction.op in ops.CLOSERS:
                block = instruction

    def split(self, word: Operand, low: Operand, high: Operand) -> None:
        """Note that two values are the halves of `word`. If nobody needs them apart, this dies."""
        emitter = self.emitter
        upper = shift(emitter, ops.SHR, word, 16)
        lower = word if low.type is F16 else binary(emitter, ops.AND, word, 0xFFFF)
        emitter.selected[low], emitter.selected[high] = (lower,), (upper,)
        self.wholes[lower, upper] = word
        self.origins[upper, 16] = word, 2
        self.places[low], self.places[high] = (word, False, high), (word, True, low)

    def select(self, instruction: AssemblyInstruction) -> Words | None:
        """The result of a packed or a mixed instruction, where one is better than a plain one."""
        output = instruction.outputs[0]
        if instruction in self.blocks:
            return self.emitter.selected.get(output) or self._packed(instruction)
        return self._mixed(instruction) if self.has_conversions and output.type is F32 else None

    def _key(self, like: AssemblyInstruction, inputs: Sequence[Modified]) -> Hashable:
        return self.blocks[like], _PACKED[like.op], *inputs

    def _is_upper(self, value: Operand) -> bool:
        return value in self.places and self.places[value][1]

    def _word(self, value: Operand) -> Operand:
        """The register that holds a half, or the constant that it is."""
        if isinstance(value, Constant):
            return value
        if value in self.places:
            return self.places[value][0]
        # A word that is a constant would be read as another type here.
        return self.emitter.in_register(self.emitter.word(value))

    def _packed(self, instruction: AssemblyInstruction) -> Words | None:
        inputs = _inputs(instruction)
        self.waiting.pop(self._key(instruction, inputs), None)
        if any(each.is_magnitude for each in inputs):
            return None
        partner, others = self._take_partner(instruction, inputs)
        if partner is None and not any(self._is_upper(each.value) for each in inputs):
            return None
        lows, highs, halves = inputs, others, [instruction, partner]
        # Results lie as the inputs did, so that a store finds them in order.
        own = [mine for mine, other in zip(inputs, others, strict=True) if mine != other]
        if own and self._is_upper(own[0].value):
            lows, highs, halves = highs, lows, halves[::-1]
        terms = [self._term(*pair) for pair in zip(lows, highs, strict=True)]
        word = self._emit_packed(instruction, terms)
        if partner is None:
            return (word,)
        self.split(word, *(each.outputs[0] for each in halves if each))
        return self.emitter.words(instruction.outputs[0])

    def _take_partner(
        self, instruction: AssemblyInstruction, inputs: tuple[Modified, ...]
    ) -> tuple[AssemblyInstruction | None, tuple[Modified, ...]]:
        """The same operation on the other halves, and its inputs. Without one, `inputs` again."""
        for others in product(*map(self._choices, inputs)):
            if partner := self.waiting.pop(self._key(instruction, others), None):
                return partner, others
        return None, inputs

    def _term(self, low: Modified, high: Modified) -> _Term:
        """Two halves of one word, or one half twice."""
        uppers = self._is_upper(low.value), self._is_upper(high.value)
        return _Term(self._word(low.value), *uppers, low.is_negated)

    def _emit_packed(self, like: AssemblyInstruction, terms: list[_Term]) -> Operand:
        words, lows, highs, signs = zip(*terms, strict=True)
        modifiers = _bit_list("op_sel", lows) + _bit_list("op_sel_hi", highs, True)
        modifiers += _bit_list("neg_lo", signs) + _bit_list("neg_hi", signs)
        in_register = self.emitter.in_register
        sources = (Source((x if x.type is F16 else in_register(x),)) for x in words)
        return self.emitter.vector_alu(_PACKED[like.op], *sources, modifiers=modifiers)[0]

    def pack(self, low: Operand, high: Operand, join: Join, depth: int = _DEEPEST) -> Operand:
        """The word that has two halves. If one operation made both, its inputs are joined instead.

        That needs no more joins so long as all its inputs but one lie together already.
        """
        first, second = low.definition, high.definition
        if depth and first and second and self._are_alike(first, second):
            pairs = list(zip(_inputs(first), _inputs(second), strict=True))
            apart = [self._word(a.value) is not self._word(b.value) for a, b in pairs]
            if sum(apart) <= 1 and all(a.form == b.form and not a.is_magnitude for a, b in pairs):
                terms = [
                    _Term(self.pack(a.value, b.value, join, depth - 1), False, True, a.is_negated)
                    if is_apart
                    else self._term(a, b)
                    for (a, b), is_apart in zip(pairs, apart, strict=True)
                ]
                return self._emit_packed(first, terms)
        return join(self.emitter.word(low), self.emitter.word(high))

    def _are_alike(self, *both: AssemblyInstruction) -> bool:
        """Whether one packed instruction could stand for both, here, and leave them dead."""
        return all(
            self.blocks.get(each) is self.block
            and _PACKED[each.op] == _PACKED[both[0].op]
            and self.emitter.uses[each.outputs[0]] == 1
            and each.outputs[0] not in self.places
            for each in both
        )

    def _choices(self, each: Modified) -> tuple[Modified, ...]:
        """What a partner could have for this input: the other half of its word, or the same."""
        if each.value not in self.places:
            return (each,)
        return each._replace(value=self.places[each.value][2]), each

    def _mixed(self, instruction: AssemblyInstruction) -> Words | None:
        """A sum, a product or a conversion is a multiply-add too, with a 1 or a -0."""
        op, constant = instruction.op, self.emitter.kernel.constant
        one, nothing = Modified(constant(F32, 1)), Modified(constant(F32, -0.0))
        if op is ops.CONVERT:
            value = modified(instruction.inputs[0])
            if not self._is_upper(value.value):
                return None
            terms = [value, one, nothing]
        elif op in (ops.ADD, ops.SUB, ops.MUL, ops.MAD) and any(
            self._half_in(modified(each).value) for each in instruction.inputs
        ):
            terms = [self._narrowed(each) for each in _inputs(instruction)]
            if op is not ops.MAD:
                terms.insert(*((2, nothing) if op is ops.MUL else (1, one)))
        else:
            return None
        return self.emitter.vector_alu(
            "v_fma_mix_f32",
            *map(self._mixed_source, terms),
            modifiers=_bit_list("op_sel", [self._is_upper(each.value) for each in terms])
            + _bit_list("op_sel_hi", [each.value.type is F16 for each in terms]),
        )

    def _half_in(self, value: Operand) -> Operand | None:
        """The half that `value` widens, if nothing else needs it widened."""
        inputs = self.emitter.made_by(ops.CONVERT, value)
        return inputs[0] if inputs and inputs[0].type is F16 else None

    def _narrowed(self, term: Modified) -> Modified:
        half = self._half_in(term.value)
        return term if half is None else modified(half, term.is_negated, term.is_magnitude)

    def _mixed_source(self, term: Modified) -> Source:
        if isinstance(term.value, Constant):
            # Assemblers and chips differ on the width of a constant here, but not of a register.
            word = float_source(self.emitter, term).words[0]
            return Source((self.emitter.in_register(self.emitter.word(word)),))
        return Source((self._word(term.value),), term.form)


def _inputs(instruction: AssemblyInstruction) -> tuple[Modified, ...]:
    """The inputs, with a difference taken as a sum."""
    first, second, *third = instruction.inputs
    return modified(first), modified(second, instruction.op is ops.SUB), *map(modified, third)
