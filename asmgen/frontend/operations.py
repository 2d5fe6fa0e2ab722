"""Operations on tensors of floats, where tinygrad's are right only for some values."""

import math

from tinygrad.dtype import dtypes, least_upper_dtype
from tinygrad.tensor import Tensor


def argmax(x: Tensor, axis: int | None = None, keepdim: bool = False) -> Tensor:
    """The first NaN, as in NumPy, and else the first of the largest.

    tinygrad looks only for an element that equals the maximum, and none equals NaN.
    """
    if axis is None:
        return argmax(x.flatten(), 0)
    axis = x._resolve_dim(axis)
    length, bound = x.shape[axis], x.max_shape[axis]
    # Each element scores its distance from the end, and a bonus that outweighs any distance.
    kind = dtypes.int32 if 3 * bound <= dtypes.int32.max else dtypes.int64
    distance = Tensor.arange(length, 0, -1, dtype=kind).reshape(length, *[1] * (x.ndim - axis - 1))
    is_largest = x == x.max(axis, keepdim=True)
    bonus = x.isnan().where(2 * bound, is_largest.where(bound, 0).cast(kind))
    best = (distance + bonus).max(axis, keepdim)
    best_distance = best - (best > 2 * bound).where(2 * bound, bound)
    return (-best_distance + length).cast(dtypes.int32)  # type: ignore[operator]


def sinh(x: Tensor) -> Tensor:
    wide = _widened(x)
    half, square = _half_exponential(wide), wide * wide
    # Near zero the difference cancels. At this limit the series is still as exact.
    is_small = wide.abs() < 2 ** (-dtypes.finfo(wide.dtype)[1] / 7)
    series = wide * (1 + square * (1 / 6 + square / 120))
    return is_small.where(series, wide.sign() * (half - 0.25 / half)).cast(x.dtype)


def cosh(x: Tensor) -> Tensor:
    half = _half_exponential(_widened(x))
    return (half + 0.25 / half).cast(x.dtype)


def _half_exponential(x: Tensor) -> Tensor:
    """`exp(|x|) / 2`, which may fit where `exp(|x|)` overflows."""
    return (x.abs() * math.log2(math.e) - 1).exp2()


def _widened(x: Tensor) -> Tensor:
    return x.cast(least_upper_dtype(x.dtype, dtypes.float32))
