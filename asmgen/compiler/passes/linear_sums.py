"""An analysis for offset folding: each integer as a constant plus multiples of other values.

    %2 = mul %row, 1024           1024 * %row
    %3 = add %2, %i               1024 * %row + %i
    %4 = add %3, 1                1024 * %row + %i + 1

A value is taken apart only through instructions that cannot wrap, which ranges show. If `%4` could
wrap to a negative number, it would not be 1 more than `%3`, so it would be a term of its own.
"""

from typing import NamedTuple

from asmgen.compiler.ir import AssemblyInstruction, Constant, Operand, ops, ranges

# A longer sum stays whole, which keeps the analysis linear.
_MOST_TERMS = 12
LINEAR = frozenset(
    (ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.SHL, ops.WIDEN, ops.WIDEN_UNSIGNED, ops.NARROW)
)

Terms = dict[Operand, int]


class Sum(NamedTuple):
    """`constant` plus each operand of `terms` times its factor, in unbounded arithmetic."""

    terms: Terms
    constant: int = 0

    def times(self, factor: int) -> "Sum":
        terms = {operand: old * factor for operand, old in self.terms.items()} if factor else {}
        return Sum(terms, self.constant * factor)

    def plus(self, other: "Sum") -> "Sum":
        if not other.terms:
            return Sum(self.terms, self.constant + other.constant)
        terms = self.terms.copy()
        for operand, factor in other.terms.items():
            terms[operand] = terms.get(operand, 0) + factor
            if not terms[operand]:
                del terms[operand]
        return Sum(terms, self.constant + other.constant)


class Sums:
    """The sums of the values that a walk has met so far."""

    def __init__(self) -> None:
        self._known: dict[Operand, Sum] = {}

    def of(self, operand: Operand) -> Sum:
        if isinstance(operand, Constant):
            return Sum({}, operand.value)
        return self._known.get(operand) or Sum({operand: 1})

    def note(self, instruction: AssemblyInstruction) -> Sum | None:
        """Take apart the result of a `LINEAR` instruction on integers, if that can be done."""
        op, first, last = instruction.op, instruction.inputs[0], instruction.inputs[-1]
        if not ranges.is_exact(instruction) or (op is ops.WIDEN_UNSIGNED and first.low < 0):
            return None
        total = self.of(first)
        if op is ops.ADD:
            total = total.plus(self.of(last))
        elif op is ops.SUB:
            total = total.plus(self.of(last).times(-1))
        elif op is ops.NEG:
            total = total.times(-1)
        elif op is ops.MUL or op is ops.SHL:
            if not isinstance(last, Constant):
                return None
            total = total.times(last.value if op is ops.MUL else 1 << last.value)
        # A remainder's parts would hide that it is not negative.
        is_remainder = bounds(total.terms)[0] + total.constant < 0 <= instruction.outputs[0].low
        if len(total.terms) <= _MOST_TERMS and not is_remainder:
            self._known[instruction.outputs[0]] = total
        return total


def bounds(terms: Terms) -> ranges.Range:
    low = high = 0
    for operand, factor in terms.items():
        low += factor * (operand.low if factor > 0 else operand.high)
        high += factor * (operand.high if factor > 0 else operand.low)
    return low, high
