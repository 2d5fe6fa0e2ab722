"""The reference kernels: tinygrad's UOps for a CPU, printed as C that gcc and clang both take.

Needs: linearized UOps with no threads and no vectors, which is what the renderer asks for.
Guarantees: one function, after the helpers that it calls. Integers wrap at their own width and no
division traps. A float of 8 or 16 bits is held as its bits, so the CPU and the compiler need not
know the type.

tinygrad's own C has neither property, and uses clang's vectors, `__fp16` and `__bf16`.

    ADD(int8 a, int8 b)      (int8_t)((uint32_t)a + (uint32_t)b)
    ADD(half a, half b)      narrow(FLOAT16, widen(FLOAT16, a) + widen(FLOAT16, b))
"""

import math
from collections import Counter
from importlib import resources

from tinygrad.dtype import AddrSpace, DType, dtypes, truncate
from tinygrad.renderer import Renderer
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

from asmgen.errors import CompileError
from asmgen.frontend.atomics import is_atomic_add

_SMALL_FLOATS = {
    dtypes.float16: "FLOAT16",
    dtypes.bfloat16: "BFLOAT16",
    dtypes.fp8e4m3: "E4M3",
    dtypes.fp8e5m2: "E5M2",
    dtypes.fp8e4m3fnuz: "E4M3_FNUZ",
    dtypes.fp8e5m2fnuz: "E5M2_FNUZ",
}
_TYPES = {
    dtypes.bool: "_Bool",
    dtypes.float32: "float",
    dtypes.float64: "double",
    **{dtype: f"int{dtype.bitsize}_t" for dtype in dtypes.sints},
    **{dtype: f"uint{dtype.bitsize}_t" for dtype in (*dtypes.uints, *_SMALL_FLOATS)},
}
_COMPARISONS = {Ops.CMPLT: "<", Ops.CMPEQ: "==", Ops.CMPNE: "!="}
_OPERATORS = {
    **_COMPARISONS,
    **{Ops.ADD: "+", Ops.SUB: "-", Ops.MUL: "*", Ops.FDIV: "/", Ops.CDIV: "/", Ops.CMOD: "%"},
    **{Ops.AND: "&", Ops.OR: "|", Ops.XOR: "^", Ops.SHL: "<<", Ops.SHR: ">>"},
}
_BOOL_OPERATORS = _OPERATORS | {Ops.ADD: "|", Ops.MUL: "&", Ops.SUB: "^"}
_FUNCTIONS = {Ops.SQRT: "__builtin_sqrt", Ops.TRUNC: "whole_part"}
_CAN_OVERFLOW = (Ops.ADD, Ops.SUB, Ops.MUL, Ops.NEG, Ops.SHL)
_SILENT = (Ops.NOOP, Ops.GROUP, Ops.CONST, Ops.SINK, Ops.BARRIER)
# A longer expression gets a variable, which also bounds the nesting of brackets.
_LONGEST_INLINE = 48


class ReferenceRenderer(Renderer):
    supports_float4 = has_local = has_shared = has_threads = False
    # tinygrad looks only at the keys, to see which operations it must rewrite into others.
    code_for_op: dict = dict.fromkeys((*_OPERATORS, *_FUNCTIONS, Ops.NEG, Ops.WHERE), str)  # type: ignore[type-arg]

    def render(self, uops: list[UOp]) -> str:
        name = next(uop.arg.function_name for uop in uops if uop.op is Ops.SINK)
        function = _Printer(uops).function(name)
        return f"{helpers_of(function)}\n{function}"


def helpers(with_small_floats: bool = True) -> str:
    """The C that kernels may call."""
    folder = resources.files(__package__) / "templates"
    names = ["kernel", "small_floats"] if with_small_floats else ["kernel"]
    return "".join((folder / f"{name}.c.in").read_text(encoding="utf-8") for name in names)


def helpers_of(functions: str) -> str:
    """What must stand before these kernels."""
    return helpers(with_small_floats="widen(" in functions or "narrow(" in functions)


def as_static_function(source: str, name: str) -> str:
    """The kernel in a renderer's `source`, without its helpers, as a static function `name`."""
    _, _, function = source.rpartition("\nvoid ")
    return f"static void {name}{function[function.index('(') :]}"


class _Printer:
    def __init__(self, uops: list[UOp]) -> None:
        self._uops = uops
        self._uses = Counter(source for uop in uops for source in uop.src)
        # Compilers warn of conditions that they can see through, so these get variables.
        conditions = [uop for uop in uops if uop.dtype == dtypes.bool]
        self._named = {part for uop in conditions for part in (uop, *uop.src)}
        self._texts: dict[UOp, str] = {}
        # The integers that cannot have wrapped, so that tinygrad's bounds hold: mostly indices.
        self._exact: set[UOp] = set()
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def function(self, name: str) -> str:
        for uop in self._uops:
            if uop.op not in _SILENT and (uop.op is not Ops.STACK or uop.src):
                self._print(uop)
        parameters = ", ".join(self._parameters) or "void"
        return "\n".join([f"void {name}({parameters}) {{", *self._lines, "}\n"])

    def _line(self, text: str) -> None:
        self._depth -= text == "}"
        self._lines.append("    " * self._depth + text)
        self._depth += text.endswith("{")

    def _name(self, uop: UOp, prefix: str) -> str:
        self._texts[uop] = f"{prefix}{len(self._lines)}"
        return self._texts[uop]

    def _print(self, uop: UOp) -> None:
        op, type_ = uop.op, _TYPES.get(uop.dtype)
        inputs = [self._texts.get(source, "") for source in uop.src]
        if op is Ops.PARAM:
            self._declare_parameter(uop)
        elif op is Ops.BUFFER:
            self._line(f"{type_} {self._name(uop, 'array')}[{uop.max_numel()}] = {{0}};")
        elif op is Ops.AFTER:
            self._texts[uop] = inputs[0]
        elif op is Ops.INDEX and uop.src[0].addrspace is not AddrSpace.ALU:
            self._texts[uop] = f"{inputs[0]}[{_bare(inputs[1])}]"
        elif op is Ops.LOAD:
            value = f"{inputs[2]} ? {inputs[0]} : {inputs[1]}" if inputs[1:] else inputs[0]
            self._line(f"const {type_} {self._name(uop, 'v')} = {value};")
        elif op is Ops.STORE:
            self._line(f"{inputs[0]} = {_bare(inputs[1])};")
        elif is_atomic_add(uop):  # There is only one thread.
            self._line(f"{inputs[0]} += {_bare(inputs[1])};")
        elif op is Ops.RANGE and type_:
            self._exact.add(uop)
            counter = self._name(uop, "i")
            self._line(f"for ({type_} {counter} = 0; {counter} < {inputs[0]}; {counter}++) {{")
        elif op is Ops.IF:
            self._line(f"if ({inputs[0]}) {{")
        elif op in (Ops.END, Ops.ENDIF):
            self._line("}")
        elif op is Ops.CAST and uop.src[0].op is Ops.CONST:
            self._exact.add(uop)
            self._texts[uop] = _literal(uop.src[0].val, uop.dtype)
        elif op in (*GroupOp.ALU, Ops.CAST, Ops.BITCAST) and type_:
            self._define(uop, self._expression(uop, inputs))
        else:
            raise CompileError(f"the reference kernels have no {op.name} of type {uop.dtype}")

    def _declare_parameter(self, uop: UOp) -> None:
        is_scalar = uop.addrspace is AddrSpace.ALU
        name = self._texts[uop] = f"{'size' if is_scalar else 'data'}{len(self._parameters)}"
        self._parameters.append(f"{_TYPES[uop.dtype]} {'' if is_scalar else '*restrict '}{name}")
        if is_scalar:
            self._exact.add(uop)

    def _define(self, uop: UOp, expression: str) -> None:
        if len(expression) <= _LONGEST_INLINE and self._uses[uop] == 1 and uop not in self._named:
            self._texts[uop] = expression
        else:
            self._line(f"const {_TYPES[uop.dtype]} {self._name(uop, 'v')} = {_bare(expression)};")

    def _expression(self, uop: UOp, inputs: list[str]) -> str:
        op, source, result = uop.op, uop.src[0].dtype, uop.dtype
        if self._is_exact(uop):
            self._exact.add(uop)
        if op is Ops.WHERE:
            return f"({inputs[0]} ? {inputs[1]} : {inputs[2]})"
        if op in _COMPARISONS and (answer := _foregone(op, source, *inputs)):
            return f"(((void){inputs[0]}, (void){inputs[1]}, {answer}))"
        if op is Ops.BITCAST:
            return f"BITCAST({_TYPES[source]}, {_TYPES[result]}, {_bare(inputs[0])})"
        if source in _SMALL_FLOATS:
            # A float has more than twice the digits, so rounding its result again is still exact.
            inputs = [f"widen({_SMALL_FLOATS[source]}, {_bare(each)})" for each in inputs]
        if op is Ops.CAST:
            return _cast(inputs[0], source, result)
        if dtypes.is_int(result):
            return self._integer_expression(uop, inputs)
        if op in _FUNCTIONS:
            suffix = "" if result == dtypes.float64 else "f"
            value = f"{_FUNCTIONS[op]}{suffix}({_bare(inputs[0])})"
        elif source == dtypes.bool:
            value = inputs[0] if op is Ops.NEG else _apply(_BOOL_OPERATORS[op], inputs)
        else:
            value = _apply("-" if op is Ops.NEG else _OPERATORS[op], inputs)
        return _cast(value, dtypes.float32, result) if result in _SMALL_FLOATS else value

    def _is_exact(self, uop: UOp) -> bool:
        """tinygrad gives a type's whole range where it knows none."""
        values = uop.src[1:] if uop.op is Ops.WHERE else uop.src
        if not dtypes.is_int(uop.dtype) or not self._exact.issuperset(values):
            return False
        least = uop.dtype.min + (not dtypes.is_unsigned(uop.dtype))
        return bool(least <= uop.vmin and uop.vmax < uop.dtype.max)

    def _lies_in(self, uop: UOp, least: int, most: int) -> bool:
        return uop in self._exact and bool(least <= uop.vmin and uop.vmax <= most)

    def _integer_expression(self, uop: UOp, inputs: list[str]) -> str:
        op, dtype, type_ = uop.op, uop.dtype, _TYPES[uop.dtype]
        operator, bits = "-" if op is Ops.NEG else _OPERATORS[op], max(dtype.bitsize, 32)
        if op in (Ops.CDIV, Ops.CMOD) and not self._lies_in(uop.src[1], 1, 2**64):
            sign = "unsigned" if dtypes.is_unsigned(dtype) else "signed"
            function = f"{sign}_{'quotient' if op is Ops.CDIV else 'remainder'}"
            return f"({type_}){function}({_bare(inputs[0])}, {_bare(inputs[1])})"
        if op in (Ops.SHL, Ops.SHR) and not self._lies_in(uop.src[1], 0, bits - 1):
            inputs = [inputs[0], f"({inputs[1]} & {bits - 1})"]
        shifts_a_sign = op is Ops.SHL and uop.src[0].vmin < 0
        if op in _CAN_OVERFLOW and (uop not in self._exact or shifts_a_sign):
            if type_ == f"uint{bits}_t":
                return _apply(operator, inputs)
            return f"({type_}){_apply(operator, [f'(uint{bits}_t){each}' for each in inputs])}"
        return _apply(operator, inputs)


def _foregone(op: Ops, dtype: DType, left: str, right: str) -> str:
    """The result of comparing integers, if their values do not matter. Compilers warn of those."""
    if dtypes.is_float(dtype):
        return ""
    if op is Ops.CMPLT and (
        left == _literal(dtype.max, dtype) or right == _literal(dtype.min, dtype)
    ):
        return "0"
    return str(int(op is Ops.CMPEQ)) if left == right else ""


def _apply(operator: str, inputs: list[str]) -> str:
    return f"({inputs[0]} {operator} {inputs[1]})" if inputs[1:] else f"({operator}{inputs[0]})"


def _bare(expression: str) -> str:
    """`expression` without a pair of brackets that holds all of it."""
    depth = 0
    for character in expression[:-1]:
        depth += (character == "(") - (character == ")")
        if not depth:
            return expression
    return expression[1:-1] or expression


def _cast(value: str, source: DType, result: DType) -> str:
    if result in _SMALL_FLOATS:
        if source in (dtypes.int64, dtypes.uint64):
            sign = "unsigned" if source == dtypes.uint64 else "signed"
            value = f"{sign}_to_odd({_bare(value)})"
        return f"narrow({_SMALL_FLOATS[result]}, {_bare(value)})"
    if result == dtypes.bool:
        return value if source == dtypes.bool else f"({value} != 0)"
    if dtypes.is_float(source) and dtypes.is_int(result) and result.bitsize < 32:
        value = f"(int32_t){value}"  # So -1.0 becomes 255, as in NumPy.
    return f"({_TYPES[result]}){value}"


def _literal(number: float, dtype: DType) -> str:
    if dtype in _SMALL_FLOATS:
        return f"narrow({_SMALL_FLOATS[dtype]}, {_bare(_literal(number, dtypes.float64))})"
    if dtypes.is_float(dtype):
        number = float(truncate[dtype](number)) if dtype in truncate else float(number)
        suffix = "f" if dtype == dtypes.float32 else ""
        if math.isnan(number):
            return f'__builtin_nan{suffix}("")'
        size = f"__builtin_inf{suffix}()" if math.isinf(number) else f"{abs(number)!r}{suffix}"
        return f"(-{size})" if math.copysign(1, number) < 0 else size
    number = int(truncate[dtype](number))
    if number == dtype.min < 0:
        return f"INT{dtype.bitsize}_MIN"
    suffix = "u" * (dtype in (dtypes.uint32, dtypes.uint64)) + "ll" * (dtype.bitsize == 64)
    return f"({number}{suffix})" if number < 0 else f"{number}{suffix}"
