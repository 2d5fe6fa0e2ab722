"""Writes expressions as LLVM IR text: a scalar where all lanes agree, else a vector.

Text is several times faster to make than llvmlite's objects.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.layout import HOST_LANES
from asmgen.simulator.program.values import Routine, Value, Variable

_FLOAT_TYPES = {16: "half", 32: "float", 64: "double"}
_INTEGER_INTRINSICS = frozenset(
    ("smin", "smax", "umin", "umax", "ctpop", "ctlz", "bitreverse", "fshl", "fshr", "sadd.sat")
)


class Term(NamedTuple):
    """A value in the IR. `text` is a name, or a constant's bits as an integer."""

    text: str | int
    bits: int
    varying: bool = False
    floating: bool = False


class Writer:
    """The body of one function. `terms` holds the present value of each variable."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.terms: dict[Variable, Term] = {}
        self._computed: dict[str, str] = {}
        self._has_selected = False

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._computed.clear()

    def emit(self, instruction: str) -> str:
        """Adds an instruction, and gives the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def compute(self, instruction: str) -> str:
        """Like `emit`, for an instruction that need not be repeated within a block."""
        name = self._computed.get(instruction)
        if name is None:
            name = self._computed[instruction] = self.emit(instruction)
        return name

    def call_text(self, symbol: str, result: str, arguments: list[tuple[str, str]]) -> str:
        """The instruction that calls a library function with these (type, value) pairs."""
        if symbol not in self.declarations:
            kinds = ", ".join(kind for kind, _ in arguments)
            self.declarations[symbol] = f"declare {result} @{symbol}({kinds}) nounwind"
        return f"call {result} @{symbol}({', '.join(map(' '.join, arguments))})"

    def type_of(self, bits: int, varying: bool, floating: bool = False) -> str:
        scalar = _FLOAT_TYPES[bits] if floating else f"i{bits}"
        return f"<{self.lanes} x {scalar}>" if varying else scalar

    def spell(self, term: Term, varying: bool, floating: bool = False) -> str:
        """`term` as an operand of the given form. A scalar is spread over the lanes if need be."""
        text, bits = term.text, term.bits
        if isinstance(text, int):
            scalar = self.type_of(bits, False, floating)
            text = f"bitcast (i{bits} {text} to {scalar})" if floating else str(text)
            return f"splat ({scalar} {text})" if varying else text
        if term.floating != floating:
            old = self.type_of(bits, term.varying, term.floating)
            new = self.type_of(bits, term.varying, floating)
            text = self.compute(f"bitcast {old} {text} to {new}")
        if varying and not term.varying:
            scalar, vector = self.type_of(bits, False, floating), self.type_of(bits, True, floating)
            text = self.compute(f"insertelement {vector} poison, {scalar} {text}, i32 0")
            text = self.compute(
                f"shufflevector {vector} {text}, {vector} poison, "
                f"<{self.lanes} x i32> zeroinitializer"
            )
        return text

    def typed(self, term: Term, varying: bool, floating: bool = False) -> str:
        return f"{self.type_of(term.bits, varying, floating)} {self.spell(term, varying, floating)}"

    def evaluate(self, value: Value, known: dict[Value, Term]) -> Term:
        """Writes an expression. `known` holds the nodes that the statement has written so far."""
        if isinstance(value, Variable):
            return self.read(value)
        if value.opcode == "constant":
            return Term(value.detail, value.bits)
        term = known.get(value)
        if term is None:
            operands = [self.evaluate(operand, known) for operand in value.operands]
            varying = any(operand.varying for operand in operands)
            term = known[value] = getattr(self, f"_{value.opcode}")(value, operands, varying)
        return term

    def read(self, variable: Variable) -> Term:
        return self.terms[variable]

    def choose(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        varying = condition.varying or if_true.varying or if_false.varying
        floating = if_true.floating or if_false.floating
        self._has_selected = True
        choices = ", ".join(self.typed(each, varying, floating) for each in (if_true, if_false))
        text = self.compute(f"select {self.typed(condition, condition.varying)}, {choices}")
        return Term(text, if_true.bits, varying, floating)

    def rearrange(self, kind: str, left: str, right: str, indices: Iterable[int]) -> str:
        """A vector of these elements of two vectors of type `kind`, counted from the left."""
        chosen = [f"i32 {index}" for index in indices]
        pattern = f"<{len(chosen)} x i32> <{', '.join(chosen)}>"
        return self.compute(f"shufflevector {kind} {left}, {kind} {right}, {pattern}")

    def _select(self, value: Value, operands: list[Term], varying: bool) -> Term:
        return self.choose(*operands)

    def _pair(self, head: str, operands: list[Term], varying: bool, floating: bool) -> str:
        left = self.typed(operands[0], varying, floating)
        return self.compute(f"{head} {left}, {self.spell(operands[1], varying, floating)}")

    def _binary(self, value: Value, operands: list[Term], varying: bool) -> Term:
        floating = value.detail[0] == "f"
        text = self._pair(value.detail, operands, varying, floating)
        return Term(text, value.bits, varying, floating)

    def _icmp(self, value: Value, operands: list[Term], varying: bool) -> Term:
        return Term(self._pair(f"icmp {value.detail}", operands, varying, False), 1, varying)

    def _fcmp(self, value: Value, operands: list[Term], varying: bool) -> Term:
        return Term(self._pair(f"fcmp {value.detail}", operands, varying, True), 1, varying)

    def _convert(self, value: Value, operands: list[Term], varying: bool) -> Term:
        opcode = value.detail
        floating = opcode in ("fpext", "fptrunc", "sitofp", "uitofp")
        source = self.typed(operands[0], varying, opcode.startswith("fp"))
        text = self.compute(f"{opcode} {source} to {self.type_of(value.bits, varying, floating)}")
        return Term(text, value.bits, varying, floating)

    def _intrinsic(self, value: Value, operands: list[Term], varying: bool) -> Term:
        floating = value.detail not in _INTEGER_INTRINSICS
        arguments = [self.typed(operand, varying, floating) for operand in operands]
        if value.detail == "ctlz":
            arguments.append("i1 false")  # Zero is a valid operand.
        suffix = f"{f'v{self.lanes}' if varying else ''}{'f' if floating else 'i'}{value.bits}"
        result = self.type_of(value.bits, varying, floating)
        text = self.compute(f"call {result} @llvm.{value.detail}.{suffix}({', '.join(arguments)})")
        return Term(text, value.bits, varying, floating)

    def _fenced(self, source: Term) -> Term:
        """Hides where a vector came from, before its lanes are moved.

        For AVX-512, LLVM 22 turns `select(m, shuffle(select(m, a, b)), c)` into a shuffle of `a`.
        """
        if source.bits < 32 or not self._has_selected:
            return source
        kind = self.type_of(source.bits, True, True)
        symbol = f"llvm.arithmetic.fence.v{self.lanes}f{source.bits}"
        call = self.call_text(symbol, kind, [(kind, self.spell(source, True, True))])
        return Term(self.compute(call), source.bits, True, True)

    def _permute(self, value: Value, operands: list[Term], varying: bool) -> Term:
        (source,) = operands
        if not varying:
            return source
        source = self._fenced(source)
        kind = self.type_of(source.bits, True, source.floating)
        return source._replace(text=self.rearrange(kind, str(source.text), "poison", value.detail))

    def _shuffle(self, value: Value, operands: list[Term], varying: bool) -> Term:
        source, lanes = operands
        if not source.varying:
            return source
        source = self._fenced(source)
        # The host shuffles one of its own vectors in one instruction, and a wider one through
        # memory. So each such piece is shuffled, and a lane keeps the result of the one it names.
        low, high = (
            Term(self._pair("and", [lanes, Term(mask, lanes.bits)], True, False), lanes.bits, True)
            for mask in (HOST_LANES - 1, self.lanes - HOST_LANES)
        )
        result = Term(0, value.bits)
        for first in range(0, self.lanes, HOST_LANES):
            is_named = self._pair("icmp eq", [high, Term(first, high.bits)], True, False)
            piece = self._shuffle_piece(source, first, low)
            result = self.choose(Term(is_named, 1, True), piece, result)
        return result

    def _shuffle_piece(self, source: Term, first: int, lanes: Term) -> Term:
        vector, bits = self.typed(source, True), source.bits
        pattern = ", ".join(f"i32 {first + lane}" for lane in range(HOST_LANES))
        piece = self.compute(f"shufflevector {vector}, {vector}, <{HOST_LANES} x i32> <{pattern}>")
        result, kind = "poison", self.type_of(bits, True)
        for lane in range(self.lanes):
            index = self.compute(f"extractelement {self.typed(lanes, True)}, i32 {lane}")
            item = self.compute(
                f"extractelement <{HOST_LANES} x i{bits}> {piece}, i{lanes.bits} {index}"
            )
            result = self.compute(f"insertelement {kind} {result}, i{bits} {item}, i32 {lane}")
        return Term(result, bits, True)

    def results_type(self, routine: Routine, varying: bool) -> str:
        return f"{{{', '.join(self.type_of(each.bits, varying) for each in routine.results)}}}"

    def _call(self, value: Value, operands: list[Term], varying: bool) -> Term:
        symbol = _routine_symbol(value.detail, self.lanes if varying else 1)
        arguments = [(self.type_of(o.bits, varying), self.spell(o, varying)) for o in operands]
        result = self.results_type(value.detail, varying)
        return Term(
            f"{result} {self.compute(self.call_text(symbol, result, arguments))}", 0, varying
        )

    def _result(self, value: Value, operands: list[Term], varying: bool) -> Term:
        text = self.compute(f"extractvalue {operands[0].text}, {value.detail}")
        return Term(text, value.bits, varying)

    def function(self, signature: str) -> str:
        """The whole unit of IR."""
        # Otherwise half of all spilled vectors would straddle two cache lines.
        head = f"define {signature} nounwind alignstack(32) {{"
        return "\n".join([*self.declarations.values(), head, *self.lines, "}"])


@functools.cache
def _routine_symbol(routine: Routine, lanes: int) -> str:
    writer, varying = Writer(lanes), lanes > 1
    for index, parameter in enumerate(routine.parameters):
        writer.terms[parameter] = Term(f"%p{index}", parameter.bits, varying)
    known: dict[Value, Term] = {}
    kind, results = writer.results_type(routine, varying), "poison"
    for index, result in enumerate(routine.results):
        term = writer.typed(writer.evaluate(result, known), varying)
        results = writer.emit(f"insertvalue {kind} {results}, {term}, {index}")
    writer.lines.append(f"ret {kind} {results}")
    parameters = ", ".join(writer.typed(writer.terms[each], varying) for each in routine.parameters)
    return linker().library_symbol(writer.function(f"{kind} {ENTRY}({parameters})"))
