"""What the tools ask about a kernel's UOps, answered in plain data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tinygrad.dtype import AddrSpace, DType, dtypes
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.atomics import writes
from asmgen.frontend.dataflow import is_buffer_load, origins, root_of
from asmgen.frontend.numpy_types import NUMPY_TYPES, NumPyType
from asmgen.frontend.program import ProgramView


class Variable(NamedTuple):
    """A scalar that a launch passes, and the range that it was declared with."""

    name: str
    dtype: NumPyType
    low: float
    high: float


def variables_of(program: UOp) -> list[Variable]:
    scalars = ProgramView(program).info.vars
    return [Variable(x.expr, NUMPY_TYPES[x.dtype], x.vmin, x.vmax) for x in scalars]


def parameter_keys(uops: Sequence[UOp]) -> list[int | str]:
    """Each buffer's slot or variable's name, in the order in which the kernel's C takes them."""
    parameters = (uop for uop in uops if uop.op is Ops.PARAM)
    return [uop.expr if uop.addrspace is AddrSpace.ALU else uop.arg.slot for uop in parameters]


def float_types(uops: Sequence[UOp]) -> set[NumPyType]:
    return _floats(uop.dtype for uop in uops)


def summed_float_types(uops: Sequence[UOp]) -> set[NumPyType]:
    return _floats(uop.dtype for uop in uops if uop.op in (Ops.ADD, Ops.WMMA))


def computes_floats(uops: Sequence[UOp]) -> bool:
    """Whether it does more with them than to move and convert them."""
    return any(uop.op in (*GroupOp.ALU, Ops.WMMA) and dtypes.is_float(uop.dtype) for uop in uops)


def thresholds(uops: Sequence[UOp]) -> set[float]:
    """The constants with which the kernel compares floats, such as the ends of a clamp."""
    comparisons = (uop for uop in uops if uop.op in (Ops.CMPLT, Ops.MAX))
    sides = (root_of(x) for uop in comparisons for x in uop.src if dtypes.is_float(x.dtype))
    return {float(side.val) for side in sides if side.op is Ops.CONST}


def steering_slots(uops: Sequence[UOp]) -> set[object]:
    """The buffers with which other contents might make a right kernel fault, race or hang."""
    return _slots_behind(uops, _steering_values(uops))


def slots_tested_for_non_finite(uops: Sequence[UOp]) -> set[object]:
    """The buffers from which a float is computed that is compared with itself or an infinity."""
    return _slots_behind(uops, filter(_tests_for_non_finite, uops))


def _floats(types: Iterable[DType]) -> set[NumPyType]:
    return {NUMPY_TYPES[dtype] for dtype in types if dtype in dtypes.floats}


def _slots_behind(uops: Sequence[UOp], values: Iterable[UOp]) -> set[object]:
    slots = origins(uops, lambda x: root_of(x.src[0]).arg.slot if is_buffer_load(x) else None)
    return set().union(*(slots[uop] for uop in values))


def _steering_values(uops: Sequence[UOp]) -> Iterator[UOp]:
    for uop in uops:
        if (
            uop.op in (Ops.RANGE, Ops.IF)
            or writes(uop)
            or (uop.op is Ops.LOAD and len(uop.src) < 3)
        ):
            yield from uop.src[:1]
        if uop.op in (Ops.END, Ops.STORE):
            yield from uop.src[2:]


def _tests_for_non_finite(uop: UOp) -> bool:
    if uop.op not in (Ops.CMPNE, Ops.CMPEQ, Ops.CMPLT) or not dtypes.is_float(uop.src[0].dtype):
        return False
    constants = (side for side in map(root_of, uop.src) if side.op is Ops.CONST)
    return uop.src[0] is uop.src[1] or any(math.isinf(side.val) for side in constants)
