"""The tensor cores: `D = A @ B + C`, where each thread of a warp holds a part of each matrix."""

import functools

import numpy as np
from tinygrad.uop.ops import UOp

from asmgen.frontend.exact.bounds import Bounds, UndecidedError
from asmgen.frontend.numpy_types import NUMPY_TYPES, Array, NumPyType, format_of, is_float

WARP_SIZE = 32
# The vendors state neither the order of the sum nor its rounding. A step may lose an f32's ulp, and
# more with 8-bit inputs, which some chips sum with 14 bits.
_STEP_ERROR, _FP8_STEP_ERROR = 2.0**-23, 2.0**-13
# An f32 input is cut to 11 significant bits.
_TF32_BITS = 11

# For each of A, B and C: the row and the column of each element of each thread.
_Layout = tuple[tuple[Array, Array], ...]


@functools.cache
def _layout(n: int, k: int, counts: tuple[int, ...], itemsize: int) -> _Layout:
    """From the PTX manual's fragments for `mma`, and the RDNA manuals' for WMMA."""
    lane = np.arange(WARP_SIZE)[:, None]
    a, b, c = map(np.arange, counts)
    if n == 8:
        group, member, width = lane // 4, lane % 4, 4 // itemsize  # So many share a register.
        return (
            (group + a // width % 2 * 8, (member + a // (2 * width) * 4) * width + a % width),
            ((member + b // width * 4) * width + b % width, group),
            (group + c // 2 * 8, member * 2 + c % 2),
        )
    place, half = lane % 16, lane // 16
    if counts[0] == k:  # Both halves of the warp hold the whole of A and B.
        return ((place, a), (b, place), (c * 2 + half, place))
    return ((place, half * 8 + a), (half * 8 + b, place), (half * 8 + c, place))


def multiply_accumulate(uop: UOp, inputs: list[list[Bounds]], lanes: int) -> list[Bounds]:
    (n, m, k), input_dtype = uop.arg[0], NUMPY_TYPES[uop.src[0].dtype]
    if uop.arg[3] != WARP_SIZE or m != 16 or n not in (8, 16) or lanes % WARP_SIZE:
        raise UndecidedError(f"a tensor core of {m} by {n} by {k} is not known")
    layout = _layout(n, k, tuple(map(len, inputs)), input_dtype.itemsize)
    shapes = ((m, k), (k, n), (m, n))
    (a, a_error), (b, b_error), (c, c_error) = (
        _gather(parts, places, shape, lanes)
        for parts, places, shape in zip(inputs, layout, shapes, strict=True)
    )
    if input_dtype == np.float32:
        a_error, b_error = _shortened(a, a_error), _shortened(b, b_error)
    # Not `@`: BLAS may skip a product with zero, and so miss a NaN.
    total, size = np.einsum("wik,wkj->wij", a, b) + c, np.abs(a) @ np.abs(b)
    error = c_error
    if a_error.any() or b_error.any():
        error = error + a_error @ (np.abs(b) + b_error) + np.abs(a) @ b_error
    (rows, columns), dtype = layout[-1], NUMPY_TYPES[uop.dtype]
    if not is_float(dtype):
        totals = total.astype(np.int64).astype(dtype)
        result = Bounds.exactly(totals).forgetting(error > 0)
    else:
        rounding = _rounding_error(size, np.abs(c), k, input_dtype, dtype)
        if dtype.itemsize < 4 and all((each == np.floor(each)).all() for each in (a, b, c)):
            # A short float's bounds are wide, but it sums small whole numbers exactly.
            is_small = size + np.abs(c) <= 1 / format_of(dtype).epsilon
            rounding = np.where(is_small & (error == 0), 0, rounding)
        error = error + rounding
        result = Bounds(total - error, total + error)
        result = result.forgetting(~(result.magnitude() <= format_of(dtype).largest))
    low, high = (end[:, rows, columns].reshape(lanes, -1) for end in (result.low, result.high))
    return [Bounds(low[:, at], high[:, at]) for at in range(low.shape[1])]


def _gather(
    parts: list[Bounds], places: tuple[Array, Array], shape: tuple[int, int], lanes: int
) -> tuple[Array, Array]:
    """The matrix of each warp, as the middles of its bounds and their distance from there."""
    low, high = np.zeros((2, lanes // WARP_SIZE, *shape))
    for matrix, ends in ((low, [x.low for x in parts]), (high, [x.high for x in parts])):
        held = np.stack([np.broadcast_to(end, lanes) for end in ends], axis=1)
        matrix[:, places[0], places[1]] = held.reshape(-1, WARP_SIZE, len(parts))
    return (low + high) / 2, (high - low) / 2


def _shortened(numbers: Array, error: Array) -> Array:
    """The error of inputs that are cut to TF32. Short ones, such as small whole numbers, stay."""
    digits = np.frexp(numbers)[0] * 2**_TF32_BITS
    is_kept = (digits == np.floor(digits)) & (error == 0)
    return np.where(is_kept, 0, error + (np.abs(numbers) + error) * 2.0 ** (1 - _TF32_BITS))


def _rounding_error(
    products: Array, start: Array, k: int, source: NumPyType, target: NumPyType
) -> Array:
    step = _FP8_STEP_ERROR if source.itemsize == 1 else _STEP_ERROR
    epsilon, tiniest, _ = format_of(target)
    error: Array = (products + start) * ((k + 1) * step + 4 * epsilon) + k * tiniest
    return error
