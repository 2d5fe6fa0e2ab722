"""Typed registers. Each operator appends instructions, as lowering would for the same UOp.

    y = x * 2 + 1         %2: f32 = mul %1, 2.0
                          %3: f32 = add %2, 1.0

The types are tinygrad's, and two of them meet as in a Tensor. A Python number takes the type of
the other side. `//` and `%` round down, as Python's do.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import NoReturn

from tinygrad.dtype import DType, dtypes, least_upper_dtype
from tinygrad.uop import Ops

from asmgen.compiler.ir import Operand, construction, ops
from asmgen.frontend.handwritten.draft import Draft
from asmgen.frontend.handwritten.lines import mistake, names_in_use
from asmgen.frontend.lowering import arithmetic
from asmgen.frontend.lowering.arithmetic import ELEMENTS, element_of

_COMPARISONS = (Ops.CMPLT, Ops.CMPEQ, Ops.CMPNE)


def _operator(op: Ops, *, is_swapped: bool = False) -> Callable[[Value, Number], Value]:
    def apply(self: Value, other: Number) -> Value:
        a, b = self._beside(other)
        if a.dtype == dtypes.bool and op in (Ops.ADD, Ops.SUB):  # They count, as in Python and C.
            a, b = a.cast(dtypes.int32), b.cast(dtypes.int32)
        return b._apply(op, a) if is_swapped else a._apply(op, b)

    return apply


def _function(op: Ops) -> Callable[[Value], Value]:
    return lambda self: self._as_float()._apply(op)


class Value:
    """What each thread has in a register. It never changes."""

    # NumPy's numbers leave an operator to us, too.
    __array_ufunc__ = None

    def __init__(self, draft: Draft, operand: Operand, dtype: DType) -> None:
        self.dtype = dtype
        self._draft, self._scope = draft, draft.scopes[-1]
        self._cell = construction.Variable(operand)

    @property
    def is_in_scope(self) -> bool:
        return self._scope in self._draft.scopes

    @property
    def operand(self) -> Operand:
        """The register or constant of the IR."""
        if self._draft.scopes and not self.is_in_scope:
            raise mistake(
                f"this uses a value that was made in the block at line {self._scope.line.number}, "
                "which has ended. Make a `variable` before that block, and change it inside with "
                "`set` or `+=`"
            )
        return self._cell.value

    def cast(self, dtype: DType) -> Value:
        """The same number in another type. A float is rounded toward zero to give an integer."""
        return self._convert(arithmetic.cast, checked_type(dtype))

    def bitcast(self, dtype: DType) -> Value:
        """The same bits as another type of the same size."""
        if checked_type(dtype).itemsize != self.dtype.itemsize:
            raise mistake(f"{self.dtype} and {dtype} differ in size")
        return self._convert(arithmetic.bitcast, dtype)

    def where(self, chosen: Number, other: Number) -> Value:
        """`chosen` in the threads where this is true, and `other` in the rest."""
        first = chosen if isinstance(chosen, Value) or not isinstance(other, Value) else other
        dtype = value_of(self._draft, first)._beside(chosen)[0]._beside(other)[0].dtype
        a, b = (value_of(self._draft, each, dtype).operand for each in (chosen, other))
        with self._draft.building() as builder:
            picked = arithmetic.select(builder, condition_of(self._draft, self), a, b)
        return Value(self._draft, picked, dtype)

    maximum = _operator(Ops.MAX)

    def minimum(self, other: Number) -> Value:
        a, b = self._beside(other)
        return -(-a).maximum(-b) if dtypes.is_float(a.dtype) else (a < b).where(a, b)

    def abs(self) -> Value:
        if not element_of(self.dtype).type.is_float:
            return (self < 0).where(-self, self)
        with self._draft.building() as builder:
            return Value(self._draft, builder.compute(ops.ABS, self.operand), self.dtype)

    sqrt, reciprocal = _function(Ops.SQRT), _function(Ops.RECIPROCAL)
    exp2, log2, sin = _function(Ops.EXP2), _function(Ops.LOG2), _function(Ops.SIN)

    def exp(self) -> Value:
        x = self._as_float()
        # In a half, the product would lose too many digits.
        wide = x.cast(least_upper_dtype(x.dtype, dtypes.float32))
        return (wide * math.log2(math.e)).exp2().cast(x.dtype)

    def log(self) -> Value:
        return self.log2() * math.log(2)

    __add__ = __radd__ = _operator(Ops.ADD)
    __mul__ = __rmul__ = _operator(Ops.MUL)
    __sub__, __rsub__ = _operator(Ops.SUB), _operator(Ops.SUB, is_swapped=True)
    __and__ = __rand__ = _operator(Ops.AND)
    __or__ = __ror__ = _operator(Ops.OR)
    __xor__ = __rxor__ = _operator(Ops.XOR)
    __lshift__, __rlshift__ = _operator(Ops.SHL), _operator(Ops.SHL, is_swapped=True)
    __rshift__, __rrshift__ = _operator(Ops.SHR), _operator(Ops.SHR, is_swapped=True)
    __lt__, __gt__ = _operator(Ops.CMPLT), _operator(Ops.CMPLT, is_swapped=True)
    __eq__, __ne__ = _operator(Ops.CMPEQ), _operator(Ops.CMPNE)  # type: ignore[assignment]
    __abs__ = abs

    def __le__(self, other: Number) -> Value:
        a, b = self._beside(other)
        # A NaN is neither less nor greater.
        return (a < b) | a._apply(Ops.CMPEQ, b) if dtypes.is_float(a.dtype) else ~(b < a)

    def __ge__(self, other: Number) -> Value:
        a, b = self._beside(other)
        return b <= a

    def __neg__(self) -> Value:
        return 0 - self if self.dtype == dtypes.bool else self._apply(Ops.NEG)

    def __invert__(self) -> Value:
        if self.dtype != dtypes.bool:
            return self ^ value_of(self._draft, -1).cast(self.dtype)
        with self._draft.building() as builder:
            return Value(self._draft, builder.compute(ops.NOT, self.operand), self.dtype)

    def __truediv__(self, other: Number) -> Value:
        if not isinstance(other, Value) and other:
            return self * (1 / other)
        a, b = self._beside(other)
        return a * b.reciprocal()

    def __rtruediv__(self, other: Number) -> Value:
        return self.reciprocal() * other

    def __floordiv__(self, other: Number) -> Value:
        return self._divide(other, Ops.CDIV)

    def __mod__(self, other: Number) -> Value:
        return self._divide(other, Ops.CMOD)

    def __rfloordiv__(self, other: Number) -> Value:
        return self._beside(other)[1] // self

    def __rmod__(self, other: Number) -> Value:
        return self._beside(other)[1] % self

    def __bool__(self) -> NoReturn:
        raise mistake(
            "Python cannot know this value, which only the threads will have. Use `when` for `if`, "
            "`while_` for `while`, & | ~ for `and`, `or` and `not`, and `maximum` for `max`"
        )

    def __index__(self) -> NoReturn:
        raise mistake(
            "Python cannot know this number, which only the threads will have. Use the kernel's "
            "own `range` for a loop, `cast` for a conversion, and methods such as `sqrt`"
        )

    def __repr__(self) -> str:
        return f"<{self._cell.value}: {self.dtype}>"

    def _beside(self, other: Number) -> tuple[Value, Value]:
        """This and `other` in one type."""
        second = value_of(self._draft, other, None if self._is_lower_than(other) else self.dtype)
        dtype = least_upper_dtype(self.dtype, second.dtype)
        if dtype not in ELEMENTS:
            raise mistake(f"no type holds both {self.dtype} and {second.dtype}; `cast` one of them")
        return self.cast(dtype), second.cast(dtype)

    def _is_lower_than(self, other: Number) -> bool:
        """Whether `other` needs a type of its own, as 0.5 does beside an integer."""
        if isinstance(other, Value) or (self.dtype == dtypes.bool and not isinstance(other, bool)):
            return True
        return not dtypes.is_float(self.dtype) and not isinstance(other, numbers.Integral)

    def _as_float(self) -> Value:
        return self if dtypes.is_float(self.dtype) else self.cast(dtypes.float32)

    def _convert(self, convert: Callable[..., Operand], dtype: DType) -> Value:
        with self._draft.building() as builder:
            result = convert(builder, self.operand, element_of(self.dtype), element_of(dtype))
        return Value(self._draft, result, dtype)

    def _apply(self, op: Ops, *others: Value) -> Value:
        operands = [each.operand for each in (self, *others)]
        with self._draft.building() as builder:
            result = arithmetic.arithmetic(builder, op, element_of(self.dtype), *operands)
        return Value(self._draft, result, dtypes.bool if op in _COMPARISONS else self.dtype)

    def _divide(self, other: Number, op: Ops) -> Value:
        """The chips round toward zero, so a negative quotient needs mending."""
        a, b = self._beside(other)
        if not dtypes.is_int(a.dtype):
            raise mistake(f"// and % take integers, not {a.dtype}")
        if b.operand.low == b.operand.high == 0:
            raise mistake("this divides by zero")
        result = a._apply(op, b)
        if dtypes.is_unsigned(a.dtype) or min(a.operand.low, b.operand.low) >= 0:
            return result
        rest = result if op is Ops.CMOD else a - result * b
        is_rounded_up = ((rest < 0) ^ (b < 0)) & rest._apply(Ops.CMPNE, rest._beside(0)[1])
        return is_rounded_up.where(result + (b if op is Ops.CMOD else -1), result)


Number = Value | float


def _in_place(operator: Callable[[Value, Number], Value]) -> Callable[[Variable, Number], Variable]:
    def update(self: Variable, other: Number) -> Variable:
        self.set(operator(self, other))
        return self

    return update


class Variable(Value):
    """A register that `set`, `+=` and the like can change, also in a loop or under a condition."""

    def __init__(self, draft: Draft, operand: Operand, dtype: DType) -> None:
        super().__init__(draft, operand, dtype)
        self._scope.variables.append(self._cell)

    def set(self, value: Number) -> None:
        self.operand  # noqa: B018  It must be in scope.
        if len(names := names_in_use(self)) > 1:
            raise mistake(
                f"`{names[0]}` and `{names[1]}` are one variable, so this would change both. "
                "Neither `=` nor `[...] * n` copies one; call `variable` for each"
            )
        self._cell.value = assigned(self._draft, value, self.dtype)

    __iadd__, __isub__ = _in_place(Value.__add__), _in_place(Value.__sub__)
    __imul__, __itruediv__ = _in_place(Value.__mul__), _in_place(Value.__truediv__)
    __ifloordiv__, __imod__ = _in_place(Value.__floordiv__), _in_place(Value.__mod__)
    __ilshift__, __irshift__ = _in_place(Value.__lshift__), _in_place(Value.__rshift__)
    __iand__, __ior__ = _in_place(Value.__and__), _in_place(_operator(Ops.OR))
    __ixor__ = _in_place(Value.__xor__)


def checked_type(dtype: DType) -> DType:
    if not isinstance(dtype, DType) or dtype not in ELEMENTS:
        raise mistake(f"{dtype!r} is not a type such as tinygrad's dtypes.float32")
    return dtype


def value_of(draft: Draft, given: Number, dtype: DType | None = None) -> Value:
    """`given` as a value of `dtype`. Without one, a Python number is an int32 or a float32."""
    if isinstance(given, Value):
        if given._draft is not draft:
            raise mistake("this uses a value of another kernel")
        return given if dtype is None else given.cast(dtype)
    if not isinstance(given, numbers.Real):
        raise mistake(f"this needs a number or a value of the kernel, not a {type(given).__name__}")
    if isinstance(given, numbers.Integral):
        dtype = dtype or (dtypes.bool if isinstance(given, bool) else dtypes.int32)
        if not dtypes.is_float(dtype) and not dtype.min <= int(given) <= dtype.max:
            raise mistake(f"{given} does not fit {dtype}; `cast` the other side to a wider type")
    dtype = dtype or dtypes.float32
    with draft.building() as builder:
        return Value(draft, arithmetic.literal(builder, dtype, given), dtype)


def assigned(draft: Draft, given: Number, dtype: DType) -> Operand:
    """`given` for a place of type `dtype`. To lose a fraction takes a `cast`."""
    if not dtypes.is_float(dtype) and not isinstance(given, numbers.Integral):
        own = value_of(draft, given).dtype
        if dtypes.is_float(own):
            raise mistake(f"this puts a {own} in a place of type {dtype}; `cast` it, if so meant")
    return value_of(draft, given, dtype).operand


def condition_of(draft: Draft, given: Number) -> Operand:
    if (value := value_of(draft, given)).dtype != dtypes.bool:
        raise mistake(f"a condition must be a bool, such as `i < n`, and this is a {value.dtype}")
    return value.operand
