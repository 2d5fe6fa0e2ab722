"""Expressions, in which a front end says what an instruction computes for one thread.

A value is a string of bits with a width and no type: as in a register, the operation decides
whether it is signed, unsigned or floating. Operations keep LLVM's names and rules. In particular
an overlong shift, a division by zero and a float that does not fit its integer are undefined, so
a front end must exclude them; `integers` and `floats` have forms that do.

    low_byte = (register >> 8) & 0xFF
    larger = select(compare("sgt", a, b), a, b)

The simplest integer operations on constants are worked out as they are built.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

_NO_VARIABLES: frozenset[Variable] = frozenset()
_COMMUTATIVE = {"add": operator.add, "and": operator.and_, "or": operator.or_, "xor": operator.xor}
_SHIFTS = {"shl": operator.lshift, "lshr": operator.rshift}
_FOLDABLE = {**_COMMUTATIVE, **_SHIFTS, "sub": operator.sub}


class Value:
    """A node of an expression. `variables` holds those that it reads, at any depth."""

    __slots__ = ("bits", "detail", "opcode", "operands", "variables")

    def __init__(
        self, opcode: str, bits: int, operands: tuple[Value, ...] = (), detail: Any = None
    ) -> None:
        self.opcode = opcode
        self.bits = bits
        self.operands = operands
        self.detail = detail
        variables = _NO_VARIABLES
        for operand in operands:
            variables = variables | operand.variables if variables else operand.variables
        self.variables: frozenset[Variable] = variables

    def __add__(self, other: Value | int) -> Value:
        return binary("add", self, other)

    def __sub__(self, other: Value | int) -> Value:
        return binary("sub", self, other)

    def __rsub__(self, other: int) -> Value:
        return binary("sub", constant(other, self.bits), self)

    def __neg__(self) -> Value:
        return 0 - self

    def __mul__(self, other: Value | int) -> Value:
        return binary("mul", self, other)

    def __and__(self, other: Value | int) -> Value:
        return binary("and", self, other)

    def __or__(self, other: Value | int) -> Value:
        return binary("or", self, other)

    def __xor__(self, other: Value | int) -> Value:
        return binary("xor", self, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Value | int) -> Value:
        return binary("shl", self, other)

    def __rshift__(self, other: Value | int) -> Value:
        """A logical shift; `binary("ashr", ...)` is the arithmetic one."""
        return binary("lshr", self, other)


class Variable(Value):
    """A register or a temporary of one thread. It holds `initial` until it is assigned."""

    __slots__ = ()

    def __init__(self, bits: int, initial: int = 0) -> None:
        super().__init__("variable", bits, (), initial)
        self.variables = frozenset((self,))


Operand = Value | int | float


def constant(number: int | float, bits: int) -> Value:
    """An integer wrapped to `bits`, or the encoding of a float of 32 or 64 bits."""
    if isinstance(number, float):
        number = int.from_bytes(struct.pack("<f" if bits == 32 else "<d", number), "little")
    return Value("constant", bits, (), number & ((1 << bits) - 1))


FALSE, TRUE = constant(0, 1), constant(1, 1)


def _alike(*operands: Operand) -> tuple[Value, ...]:
    """The operands as values of one width, which plain numbers take from the others."""
    (bits,) = {operand.bits for operand in operands if isinstance(operand, Value)}
    return tuple([each if isinstance(each, Value) else constant(each, bits) for each in operands])


def binary(opcode: str, left: Operand, right: Operand) -> Value:
    """One of LLVM's binary instructions, such as `ashr` or `fmul`."""
    a, b = _alike(left, right)
    if a.opcode == "constant" and opcode in _COMMUTATIVE:
        a, b = b, a
    if b.opcode == "constant" and opcode in _FOLDABLE:
        if a.opcode == "constant" and (opcode not in _SHIFTS or b.detail < b.bits):
            return constant(_FOLDABLE[opcode](a.detail, b.detail), a.bits)
        if b.detail == 0:
            return b if opcode == "and" else a
        if b.detail == (1 << b.bits) - 1 and opcode in ("and", "or"):
            return a if opcode == "and" else b
    return Value("binary", a.bits, (a, b), opcode)


fadd = functools.partial(binary, "fadd")
fsub = functools.partial(binary, "fsub")
fmul = functools.partial(binary, "fmul")
fdiv = functools.partial(binary, "fdiv")


def compare(condition: str, left: Operand, right: Operand) -> Value:
    """A comparison of integers: `eq`, `ne`, `ult`, `sge` and so on."""
    a, b = _alike(left, right)
    if a.opcode == b.opcode == "constant" and condition[0] != "s":
        return constant(getattr(operator, condition[-2:])(a.detail, b.detail), 1)
    return Value("icmp", 1, (a, b), condition)


def compare_floats(condition: str, left: Operand, right: Operand) -> Value:
    """A comparison of floats: `oeq`, `une`, `olt`, `uno` and so on."""
    return Value("fcmp", 1, _alike(left, right), condition)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    choices = _alike(if_true, if_false)
    if condition.opcode == "constant":
        return choices[not condition.detail]
    return Value("select", choices[0].bits, (condition, *choices))


def intrinsic(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result have one type, such as `smin` or `fma`."""
    values = _alike(*operands)
    return Value("intrinsic", values[0].bits, values, name)


def convert(opcode: str, value: Value, bits: int) -> Value:
    """One of LLVM's conversions, such as `sitofp`. A float of 16 bits is IEEE half."""
    if value.opcode == "constant" and opcode in ("zext", "trunc"):
        return constant(value.detail, bits)
    return Value("convert", bits, (value,), opcode)


def resize(value: Value, bits: int, signed: bool = False) -> Value:
    """An integer cut or extended to `bits`."""
    if bits == value.bits:
        return value
    return convert("trunc" if bits < value.bits else "sext" if signed else "zext", value, bits)


def split(value: Value, bits: int) -> list[Value]:
    """The fields of `bits` each that make up `value`, lowest first."""
    return [resize(value >> at if at else value, bits) for at in range(0, value.bits, bits)]


def join(fields: Sequence[Value]) -> Value:
    """The inverse of `split`."""
    bits = fields[0].bits
    whole = resize(fields[0], bits * len(fields))
    for index, field in enumerate(fields[1:], 1):
        whole |= resize(field, whole.bits) << index * bits
    return whole


def shuffle(value: Value, lane: Value) -> Value:
    """`value` as another lane of the warp has it. The lane's number wraps at the warp's size."""
    return Value("shuffle", value.bits, (value, lane))


def permute(value: Value, lanes: Sequence[int]) -> Value:
    """A shuffle whose pattern is fixed: lane `i` reads lane `lanes[i]`."""
    return Value("permute", value.bits, (value,), tuple(lanes))


def substitute(value: Value, known: Mapping[Variable, Value], done: dict[Value, Value]) -> Value:
    """`value` with some variables replaced. `done` holds the nodes that were rebuilt so far."""
    if isinstance(value, Variable):
        return known.get(value, value)
    if known.keys().isdisjoint(value.variables):
        return value
    if value not in done:
        done[value] = _rebuild(value, known, done)
    return done[value]


def _rebuild(value: Value, known: Mapping[Variable, Value], done: dict[Value, Value]) -> Value:
    first = substitute(value.operands[0], known, done)
    if value.opcode == "select" and first.opcode == "constant":
        return substitute(value.operands[2 - first.detail], known, done)
    rest = [substitute(operand, known, done) for operand in value.operands[1:]]
    match value.opcode:
        case "binary":
            return binary(value.detail, first, *rest)
        case "icmp":
            return compare(value.detail, first, *rest)
        case "convert":
            return convert(value.detail, first, value.bits)
    return Value(value.opcode, value.bits, (first, *rest), value.detail)


@dataclass(frozen=True, eq=False)
class Routine:
    """Expressions that are compiled once, out of line, and called from any kernel."""

    parameters: tuple[Variable, ...]
    results: tuple[Value, ...]


_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result", Value, list[Value])


def routine(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a function whose expression is too long to repeat at every use.

    Arguments are positional. Those that are not values select a version of the routine.
    """

    @functools.cache
    def trace(*signature: tuple[int, Hashable]) -> tuple[Routine, bool]:
        arguments = [Variable(bits) if bits else fixed for bits, fixed in signature]
        result = cast(Callable[..., Value | list[Value]], function)(*arguments)
        parameters = tuple(each for each in arguments if isinstance(each, Variable))
        if isinstance(result, Value):
            return Routine(parameters, (result,)), True
        return Routine(parameters, tuple(result)), False

    @functools.wraps(function)
    def call(*arguments: Any) -> Value | list[Value]:
        traced, single = trace(
            *[(each.bits, None) if isinstance(each, Value) else (0, each) for each in arguments]
        )
        operands = tuple(each for each in arguments if isinstance(each, Value))
        called = Value("call", 0, operands, traced)
        results = [Value("result", r.bits, (called,), i) for i, r in enumerate(traced.results)]
        return results[0] if single else results

    return cast(Callable[_Parameters, _Result], call)
