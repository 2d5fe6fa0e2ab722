"""The syntax tree of a PTX module."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from asmgen.errors import CompileError
from asmgen_targets.ptx.simulator.datatypes import Type


def error_at(line: int, message: str) -> CompileError:
    return CompileError(f"line {line}: {message}")


class Name(NamedTuple):
    """A register, a label, or the address of a variable plus some bytes or elements."""

    text: str
    negated: bool = False
    offset: int = 0
    element: int = 0


class Number(NamedTuple):
    """A literal. `value` is the encoding of a float if it has `float_bits`."""

    value: int
    float_bits: int | None = None


class Address(NamedTuple):
    """`[base + offset]`"""

    base: Name | Number
    offset: int


class Group(NamedTuple):
    """`{a, b}`, or else the pair of destinations `a|b` or a call's `(a, b)`."""

    items: tuple[Name | Number, ...]
    braced: bool = True


Operand = Name | Number | Address | Group


def names(*operands: Operand | None) -> Iterator[str]:
    for operand in operands:
        match operand:
            case Name():
                yield operand.text
            case Address():
                yield from names(operand.base)
            case Group():
                yield from names(*operand.items)


class Instruction(NamedTuple):
    line: int
    guard: Name | None
    opcode: str
    modifiers: list[str]
    operands: list[Operand]


class Label(NamedTuple):
    line: int
    name: str


class Targets(NamedTuple):
    """A list of labels for `brx.idx`, which has a label of its own."""

    line: int
    name: str
    labels: list[str]


@dataclass(eq=False)
class Declaration:
    """A variable in a state space. With `numbered`, the registers name0, name1 and so on."""

    line: int
    space: str
    name: str
    type: Type
    alignment: int
    elements: int = 1
    numbered: int | None = None
    initial: list[Number] = field(default_factory=list)
    # Whether it is shared memory whose size the launch gives.
    is_dynamic: bool = False
    # The length of a vector. In memory, `elements` counts the scalars.
    width: int = 1

    @property
    def item_size(self) -> int:
        return self.width * self.type.bits // 8

    @property
    def size(self) -> int:
        return self.elements * self.type.bits // 8


@dataclass
class Body:
    """The statements between two braces. The names declared there are known only inside."""

    statements: list[Instruction | Label | Targets | Declaration | Body] = field(
        default_factory=list
    )

    def instructions(self) -> Iterator[Instruction]:
        for statement in self.statements:
            if isinstance(statement, Body):
                yield from statement.instructions()
            elif isinstance(statement, Instruction):
                yield statement


@dataclass(eq=False)
class Function:
    """A kernel, or a function that kernels call."""

    line: int
    name: str
    parameters: list[Declaration]
    # Such as "reqntid", with its numbers.
    directives: dict[str, list[int]]
    body: Body
    results: list[Declaration]


@dataclass
class Module:
    variables: list[Declaration] = field(default_factory=list)
    entries: list[Function] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)
