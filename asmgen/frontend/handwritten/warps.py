"""Finds a shuffle that only some lanes of a warp reach. Each chip would give something else there.

Uniformity analysis cannot tell `index < 16` from `index < 32`, which keeps a warp together. So each
condition and count of trips is computed, for every thread of the grid's first and last block. One
that takes more than integer arithmetic on the indices is given the benefit of the doubt.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from asmgen.compiler.ir import AssemblyInstruction, Axis, Constant, Kernel, Opcode, Operand, ops
from asmgen.compiler.limits import Shape
from asmgen.frontend.shuffle import WARP_SIZE

_FUNCTIONS: dict[Opcode, Callable[..., Any]] = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.DIV: lambda a, b: (a - np.fmod(a, b)) // b,
    ops.REM: np.fmod,
    ops.MAX: np.maximum,
    ops.SHL: operator.lshift,
    ops.SAR: operator.rshift,
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.XOR: operator.xor,
    ops.NOT: operator.invert,
    ops.LESS: operator.lt,
    ops.EQUAL: operator.eq,
    ops.NOT_EQUAL: operator.ne,
    ops.SELECT: np.where,
}


def split_shuffles(
    kernel: Kernel, grid: Shape, block: Shape, bounds: dict[object, Operand]
) -> Iterator[AssemblyInstruction]:
    """`bounds` has the count of trips for the label of each counted loop."""
    if not any(each.op is ops.SHUFFLE for each in kernel.instructions):
        return
    # Each array has a row for each warp of the two blocks, and a column for each lane.
    places = np.indices((2, *block[::-1]), np.int32).reshape(4, -1, WARP_SIZE)
    known: dict[Operand | None, Any] = {}

    def value(operand: Operand | None) -> Any:
        if not isinstance(operand, Constant) or operand.type.is_float:
            return known.get(operand)
        return np.array(
            operand.value, f"int{operand.type.bits}" if operand.type.is_integer else "?"
        )

    # For each open region, how often each lane runs it.
    counts: list[Any] = []
    for instruction in kernel.instructions:
        op, inputs = instruction.op, [*map(value, instruction.inputs)]
        if op in (ops.THREAD_INDEX, ops.BLOCK_INDEX):
            axis = instruction.detail
            assert isinstance(axis, Axis)
            index = places[3 - axis] if op is ops.THREAD_INDEX else places[0] * (grid[axis] - 1)
            known[instruction.outputs[0]] = index
        elif op in _FUNCTIONS and all(each is not None for each in inputs):
            with np.errstate(all="ignore"):
                known[instruction.outputs[0]] = _FUNCTIONS[op](*inputs)
        elif op in ops.OPENERS:
            count = inputs[0] if op is ops.IF else value(bounds.get(instruction.label))
            counts.append(None if count is None else np.maximum(count, 0))
        elif op in ops.CLOSERS:
            counts.pop()
        elif op is ops.SHUFFLE and all(each is not None for each in counts):
            runs = functools.reduce(operator.mul, counts, np.ones(places.shape[1:], np.int64))
            if (runs != runs[:, :1]).any():
                yield instruction
