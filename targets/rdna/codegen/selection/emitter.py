"""Emitting arithmetic instructions whose operands are legal by construction.

An instruction has room for one 32-bit literal. A vector instruction can read two scalars (SGPRs,
masks and that literal; small constants are free), and a 64-bit shift only one. Whatever does not
fit is first moved to a register that does.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from asmgen.compiler.ir import (
    BOOL,
    I32,
    AssemblyInstruction,
    Constant,
    Kernel,
    Opcode,
    Operand,
    Register,
    ops,
)
from asmgen.compiler.ir.types import Type
from asmgen.compiler.selection import Selector
from asmgen_targets.rdna.chips import Chip
from asmgen_targets.rdna.codegen.instructions import (
    SCC,
    MachineOp,
    Unit,
    inline_spelling,
    is_vgpr,
    machine_op,
)

# A value as the chip holds it: one word, or the low and the high word of 64 bits.
Words = tuple[Operand, ...]


class Source(NamedTuple):
    """An input of a vector instruction. `form` negates a float or takes its magnitude, for free."""

    words: Words
    form: str = "{}"


# Farther apart than this, two steps of a sum have the steps of a whole tile's sums between them.
_NEAR = 64
_TRANSCENDENTAL = re.compile(r"v_(exp|log|rcp|rsq|sqrt)_")
# The instructions that have a 4-byte encoding beside the 8-byte one. It takes no modifiers, and
# its second input must be a VGPR, so each of two inputs names the one that takes them swapped.
_SHORT_UNARY = re.compile(r"v_(exp|log|rcp|rsq|sqrt|cvt|trunc|floor)_(?!pk_)")
_SHORT_BINARY: dict[str, str | None] = {
    **{name: name for name in ("v_add_f32", "v_mul_f32", "v_add_nc_u32", "v_max_i32", "v_max_u32")},
    **{name: name for name in ("v_and_b32", "v_or_b32", "v_xor_b32")},
    **{name: name for name in ("v_mul_u32_u24", "v_mul_i32_i24")},
    "v_sub_f32": "v_subrev_f32",
    "v_sub_nc_u32": "v_subrev_nc_u32",
    **dict.fromkeys(("v_lshlrev_b32", "v_lshrrev_b32", "v_ashrrev_i32")),
}
_BOTH_ENCODINGS = re.compile(r"v_(cmp_|cndmask_b32|(add|sub)_co_ci|(add|sub|mul)_f16)")


class Emitter(Selector):
    """The state of one kernel's selection, and the ways to add instructions to it."""

    def __init__(self, kernel: Kernel, chip: Chip) -> None:
        super().__init__(kernel)
        self.chip = chip
        self.selected: dict[Operand | int, Words] = {}
        self.uses = Counter([each for old in kernel.instructions for each in old.operands])
        self.places = {old: place for place, old in enumerate(kernel.instructions)}

    def words(self, value: Operand | int) -> Words:
        """The registers or constants that hold a value of the stream before selection."""
        if known := self.selected.get(value):
            return known
        if isinstance(value, int):
            return (self.kernel.constant(I32, value),)
        if not isinstance(value, Constant) or value.type is BOOL:
            return (value,)
        shifts = (0, 32) if value.type.bits == 64 else (0,)
        known = tuple(self.kernel.constant(I32, value.value >> shift) for shift in shifts)
        self.selected[value] = known
        return known

    def word(self, value: Operand | int) -> Operand:
        return self.words(value)[0]

    def made_by(self, op: Opcode, value: Operand) -> tuple[Operand, ...] | None:
        """The inputs of the `op` that gives `value`, if folding it into its one user removes it."""
        definition = value.definition
        if definition is None or definition.op is not op or self.uses[value] != 1:
            return None
        return definition.inputs if self.word(value).depth == self.builder.depth else None

    def are_near(self, first: AssemblyInstruction | None, second: AssemblyInstruction) -> bool:
        """Whether the inputs of `first` may as well stay in their registers until `second`."""
        return first is not None and self.places[second] - self.places[first] <= _NEAR

    def in_vgpr(self, word: Operand) -> Operand:
        if is_vgpr(word):
            return word
        return self.share(self.builder.make(ops.MOVE, I32, (word,)))[0]

    def in_vgprs(self, words: Sequence[Operand]) -> Words:
        return (self.in_vgpr(words[0]),) if len(words) == 1 else self.gather(words)

    def in_sgprs(self, words: Sequence[Operand]) -> Words:
        """A uniform pair, which must start at an even number."""
        return self.gather(words, 2, uniform=True)

    def scalar(self, name: str, *inputs: Operand | int, type_: Type = I32) -> Register:
        """A scalar instruction on words, with one result."""
        operands = self._scalar_inputs(inputs)
        return self.helper(
            machine_op(name, Unit.SCALAR, (1,) * (1 + len(inputs))), type_, *operands
        )

    def scalar_test(self, name: str, *inputs: Operand | int) -> Register:
        """A scalar comparison. The next scalar instruction must be the one that reads its flag."""
        op = machine_op(name, Unit.SCALAR, (1, 1, 1), "{1}, {2}")
        return self._append_scalar(op, (SCC,), self._scalar_inputs(inputs))[0]

    def scalar_choice(self, test: tuple[str, Operand, Operand], a: Operand, b: Operand) -> Register:
        """`a` if the comparison `test` holds, else `b`."""
        choices = self._scalar_inputs((a, b))
        op = machine_op("s_cselect_b32", Unit.SCALAR, (1, 1, 1, 1), "{0}, {1}, {2}")
        return self._append_scalar(op, (a.type,), (*choices, self.scalar_test(*test)))[0]

    def scalar_chain(self, names: tuple[str, str], a: Words, b: Words) -> Words:
        """A 64-bit sum or difference, whose halves pass a carry."""
        lows, highs = (self._scalar_inputs(pair) for pair in zip(a, b, strict=True))
        first = machine_op(names[0], Unit.SCALAR, (1, 1, 1, 1), "{0}, {2}, {3}")
        second = machine_op(names[1], Unit.SCALAR, (1, 1, 1, 1), "{0}, {1}, {2}")
        low, carry = self._append_scalar(first, (I32, SCC), lows)
        return low, *self._append_scalar(second, (I32,), (*highs, carry))

    def vector_alu(
        self,
        name: str,
        *inputs: Source | Operand | int,
        type_: Type = I32,
        width: int = 1,
        carry: bool = False,
        modifiers: str = "",
    ) -> tuple[Register, ...]:
        """A vector instruction. It gives `width` words, and with `carry` a mask after them."""
        sources = [
            each if isinstance(each, Source) else Source(self.words(each)) for each in inputs
        ]
        room = 1 if "rev_b64" in name or "rev_i64" in name else 2
        sources = self._within_limits(sources, room)
        name = _encoding(name, sources)
        outputs = (self.kernel.register(type_),) if width == 1 else self.vector(type_, width)
        shapes = [(width, "{}")]
        if carry:
            outputs += (self.kernel.register(BOOL),)
            shapes.append((1, "{}"))
        operands: Words = ()
        for words, form in sources:
            shapes.append((len(words), form))
            operands += words
        op = _vector_op(name, modifiers, *shapes)
        return self.share(AssemblyInstruction(op, outputs, operands, None, self.builder.source))

    def vector_word(self, name: str, *inputs: Source | Operand | int) -> Register:
        return self.vector_alu(name, *inputs)[0]

    def _scalar_inputs(self, inputs: Sequence[Operand | int]) -> Words:
        first, *others = map(self.word, inputs)
        if others and _is_literal(first) and _is_literal(others[0]) and first is not others[0]:
            first = self.in_register(first)
        return first, *others

    def _append_scalar(
        self, op: Opcode, types: tuple[Type, ...], inputs: Words
    ) -> tuple[Register, ...]:
        outputs = tuple(self.kernel.register(type_, uniform=True) for type_ in types)
        self.builder.append(AssemblyInstruction(op, outputs, inputs, None, self.builder.source))
        return outputs

    def _within_limits(self, sources: list[Source], room: int) -> list[Source]:
        scalars: set[Words] = set()
        has_literal = False
        legal = sources.copy()
        # A mask has no other place to be, so the last input, where masks go, chooses first.
        for at in range(len(sources) - 1, -1, -1):
            words, form = sources[at]
            first = words[0]
            if not first.uniform and first.type is I32 and len(words) == 1:
                continue
            if first.type is BOOL:
                words = (self.in_register(first),)
                scalars.add(words)
            elif len(words) == 2:
                is_scalar = not any(map(is_vgpr, words)) and (
                    words in scalars or len(scalars) < room
                )
                if is_scalar:
                    scalars.add(words)
                words = self.in_sgprs(words) if is_scalar else self.gather(words)
            elif is_vgpr(first) or words in scalars or _is_inline(first):
                continue
            elif len(scalars) == room:
                words = (self.in_vgpr(self.word(first)),)
            else:
                if has_literal and isinstance(first, Constant):
                    words = (self.in_register(self.word(first)),)
                has_literal |= isinstance(first, Constant)
                scalars.add(words)
            legal[at] = Source(words, form)
        return legal


@cache
def _vector_op(name: str, modifiers: str, *shapes: tuple[int, str]) -> MachineOp:
    """`shapes` has each operand's width and form."""
    layout = ", ".join(form.format(f"{{{at}}}") for at, (_, form) in enumerate(shapes))
    unit = Unit.TRANSCENDENTAL if _TRANSCENDENTAL.match(name) else Unit.VECTOR
    return machine_op(name, unit, tuple(width for width, _ in shapes), layout + modifiers)


def _is_inline(word: Operand) -> bool:
    return isinstance(word, Constant) and inline_spelling(word) is not None


def _is_literal(word: Operand) -> bool:
    return isinstance(word, Constant) and inline_spelling(word) is None


@cache
def _has_choice(name: str) -> bool:
    return bool(name in _SHORT_BINARY or _SHORT_UNARY.match(name) or _BOTH_ENCODINGS.match(name))


def _encoding(name: str, sources: list[Source]) -> str:
    """`name` with the suffix of its shortest encoding. This may swap the two `sources`."""
    if not _has_choice(name):
        return name
    is_plain = all(source.form == "{}" for source in sources)
    if name in _SHORT_BINARY:
        swapped = _SHORT_BINARY[name]
        if is_plain and swapped and is_vgpr(sources[0].words[0]) > is_vgpr(sources[1].words[0]):
            sources.reverse()
            name = swapped
        return name + ("_e32" if is_plain and is_vgpr(sources[1].words[0]) else "_e64")
    if _SHORT_UNARY.match(name):
        # With 16-bit operands, the short encoding reaches only half of the VGPRs.
        return name + ("_e32" if is_plain and "f16" not in name else "_e64")
    return name + "_e64"
