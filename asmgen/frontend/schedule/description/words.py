"""The records of a description, and the names that it gives to the parts of a nest."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.nest import Nest, by_stride, loads, loads_in, stride, volume

REDUCTIONS = {Ops.ADD: "sum", Ops.MAX: "maximum", Ops.MUL: "product"}


class Choice(NamedTuple):
    """In its sentences, what stands between backticks is a name."""

    topic: str
    what: str
    why: str = ""


class Axis(NamedTuple):
    name: str
    length: str
    # "output", or the kind of reduction that runs along it.
    role: str


class Description(NamedTuple):
    summary: str
    choices: Sequence[Choice] = ()
    axes: Sequence[Axis] = ()
    # Each access's buffer, and its stride along each axis.
    strides: Sequence[tuple[str, Sequence[str]]] = ()
    # For each thread of a block, the number of its team. Empty if no reduction is shared.
    teams: Sequence[int] = ()


class Words:
    """Names for the parts of a nest."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.roles = dict.fromkeys(by_stride(nest.target, nest.outputs)[::-1], "output")
        self.names = _lettered("i", list(self.roles))
        reduced = {
            axis: REDUCTIONS.get(each.arg[0], "reduction")
            for each in nest.reductions
            for axis in each.src[1:]
        }
        self.roles |= reduced
        self.names |= _lettered("k", list(reduced))

    def axes(self) -> list[Axis]:
        return [
            Axis(self.names[axis], spell_size(axis.src[0]), self.roles[axis]) for axis in self.names
        ]

    def strides(self) -> list[tuple[str, tuple[str, ...]]]:
        values = (*(each.src[0] for each in self.nest.reductions), self.nest.value)
        accesses = (self.nest.target, *itertools.chain(*map(loads, values)))
        rows = (
            (name_of(each), tuple(spell_stride(each, x) for x in self.names)) for each in accesses
        )
        return list(dict.fromkeys(rows))

    def axis(self, *axes: UOp) -> str:
        *others, last = sorted(f"`{self.names[each]}`" for each in axes)
        return f"{', '.join(others)} and {last}" if others else last

    def reuse(self) -> str:
        """How often each operand of the longest reduction is used, if all are more than once."""
        if not self.nest.reductions:
            return ""
        main = max(self.nest.reductions, key=self.nest.terms)
        outputs = self.nest.outputs_of(main)
        uses = {
            name_of(each): volume(axis for axis in outputs if axis not in each.ranges)
            for each in loads_in(main)
        }
        counts = ", and ".join(f"of `{name}` {count:,} times" for name, count in uses.items())
        return f"It uses each element {counts}" if min(uses.values()) > 1 else ""


def _lettered(letter: str, axes: list[UOp]) -> dict[UOp, str]:
    return {axis: f"{letter}{at if len(axes) > 1 else ''}" for at, axis in enumerate(axes)}


def name_of(access: UOp) -> str:
    return f"data{access.src[0].arg.slot}"


def spell_stride(access: UOp, axis: UOp) -> str:
    step = stride(access, axis)
    return "any" if math.isinf(step) else f"{step:,.0f}" if step % 1 == 0 else f"{step:.3g}"


def spell_size(size: UOp) -> str:
    return f"{'' if size.vmin == size.vmax else 'up to '}{size.vmax:,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
