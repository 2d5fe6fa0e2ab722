"""The checks of `asmgen selftest`: small tinygrad programs, each beside NumPy's answer.

Besides the ordinary work of a model, they aim at the places where back ends that write assembly
have gone wrong before: narrow integers in wide registers, NaN, masks, empty loops, rounding.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from tinygrad.dtype import dtypes
from tinygrad.engine.jit import TinyJit
from tinygrad.tensor import Tensor
from tinygrad.uop.ops import UOp

Array = NDArray[Any]


@dataclass(frozen=True)
class Comparison:
    """A result and the right one. With no tolerance they must be equal; NaN equals NaN."""

    label: str
    result: Tensor
    expected: Any
    relative: float = 0
    absolute: float = 0

    def verify(self) -> None:
        result, expected = self.result.numpy(), np.asarray(self.expected)
        assert result.shape == expected.shape, f"{self.label}: {result.shape} != {expected.shape}"
        if self.relative or self.absolute:
            np.testing.assert_allclose(
                result, expected, self.relative, self.absolute, err_msg=self.label
            )
        else:  # assert_allclose would round 64-bit integers to floats.
            np.testing.assert_array_equal(result, expected, err_msg=self.label)


Comparisons = Iterator[Comparison]
Check = Callable[[], Comparisons]


def _load(array: Array) -> Tensor:
    """The array in a buffer on the device, so that tinygrad cannot fold it into a constant."""
    return Tensor(np.ascontiguousarray(array)).realize()


def _ramp(*shape: int, dtype: Any = np.float32) -> Array:
    """Small integers, exact in every type, with a period that no tile divides."""
    return ((np.arange(np.prod(shape)) * 7) % 23 - 11).astype(dtype).reshape(shape)


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _stacked(label: str, *pairs: tuple[Tensor, Array], tolerance: float = 0) -> Comparison:
    """Several results of one type as the rows of one, which takes a single kernel."""
    results, expected = zip(*pairs, strict=True)
    return Comparison(label, Tensor.stack(*results), np.stack(expected), tolerance, tolerance)


def copies() -> Comparisons:
    data = _ramp(1 << 16, dtype=np.int8)
    yield Comparison("there and back", _load(data), data)


def booleans() -> Comparisons:
    a, b = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    x, y = _load(a), _load(b)
    yield _stacked("&, |, ^, ~", (x & y, a & b), (x | y, a | b), (x ^ y, a ^ b), (~x, ~a))
    rows = np.zeros((3, 67), bool)
    rows[1, 66] = rows[2, 0] = True
    yield Comparison("any", _load(rows).any(axis=1), rows.any(axis=1))


def integers(dtype: Any) -> Comparisons:
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    a = np.array([high, low, high - 1, low + 1, high // 2 + 5, low // 3, 100, 0], dtype)
    b = np.array([1, high, high, 3, 3, 7, 90, 5], dtype)
    shifts = np.array([0, 1, bits - 1, bits // 2, 3, bits - 2, 2, 5], dtype)
    x, y, n = _load(a), _load(b), _load(shifts)
    yield _stacked(
        "+, -, *, //, %, // 7, % 10, max, ^, <<, >>",
        *[(x + y, a + b), (x - y, a - b), (x * y, a * b), (x // y, a // b), (x % y, a % b)],
        *[(x // 7, a // 7), (x % 10, a % 10), (x.maximum(y), np.maximum(a, b)), (x ^ y, a ^ b)],
        *[(x << n, a << shifts), (x >> n, a >> shifts)],
    )
    yield Comparison("wrap, then compare", x + y < x, a + b < a)
    yield Comparison("wrap, then widen", (x + y).double(), (a + b).astype(np.float64))


def floats(dtype: Any) -> Comparisons:
    info = np.finfo(dtype)
    a = np.array([1.5, -2.25, 3, 41, 0.1, 7, -0.5, info.smallest_subnormal], dtype)
    b = np.array([0.75, 9, 3, 90, 0.3, 11, 2, 1], dtype)
    x, y = _load(a), _load(b)
    exact = (x + y, a + b), (x * y, a * b), (x.maximum(y), np.maximum(a, b))
    yield _stacked("+, *, max, trunc", *exact, (x.trunc(), np.trunc(a)))
    yield _stacked(
        "/, sqrt, exp2, log2, sin",
        *[(x / y, a / b), (y.sqrt(), np.sqrt(b)), (y.minimum(12).exp2(), np.exp2(b.clip(0, 12)))],
        *[(y.log2(), np.log2(b)), (y.minimum(3).sin(), np.sin(b.clip(0, 3)))],
        tolerance=max(8 * float(info.eps), 1e-9),
    )
    a = np.array([np.nan, 2, np.nan, 5, -0.0, np.inf], dtype)
    b = np.array([3, np.nan, np.nan, 5, 0.0, -np.inf], dtype)
    x, y = _load(a), _load(b)
    yield _stacked("!=, ==, < with NaN", (x != y, a != b), (x == y, a == b), (x < y, a < b))


def bfloat16() -> Comparisons:
    a = np.array([1.5, -2.25, 96, 2.0**100], np.float32)  # These and their triples are exact.
    x = _load(a).cast(dtypes.bfloat16).realize()
    yield Comparison("product", (x * 3).realize().float(), a * 3)


def casts() -> Comparisons:
    a = np.array([2049 + 2.0**-20, -(4098 + 2.0**-19), 2051 - 2.0**-20, 0.3])
    yield Comparison("double to half rounds once", _load(a).half(), a.astype(np.float16))
    b = np.array([-2.9, -0.5, 0.5, 2.9, 1e9], np.float32)
    yield Comparison("float to int", _load(b).int(), b.astype(np.int32))
    yield Comparison("bit cast", _load(b).bitcast(dtypes.uint32) + 1, b.view(np.uint32) + 1)
    c = np.array([-1, -129, 2**31, 2**40 + 200], np.int64)
    yield Comparison("narrow, then widen", _load(c).cast(dtypes.int8).int(), c.astype(np.int8))


def large_arguments() -> Comparisons:
    a = np.array([0.7, -41.5, 52001.25, 3.0e6])
    yield Comparison("double sin", _load(a).sin(), np.sin(a), absolute=1e-8)
    b = np.array([3, 7, 41, 90, 360, 1000.5], np.float32)
    yield Comparison("division", _load(b) / _load(b[::-1]), b * (1 / b[::-1]), relative=3e-7)
    shifts = np.array([0, 31, 32, 63, 64, 2**32 + 1], np.uint64)
    x, n = _load(np.full(6, 5, np.uint64)), _load(shifts)
    expected = np.array([(5 << int(k)) % 2**64 if k < 64 else 0 for k in shifts], np.uint64)
    yield Comparison("guarded shift", (n < 64).where(x << n.minimum(63), 0), expected)


def masked_accesses() -> Comparisons:
    flags = np.array([True, False, True, True, False])
    yield Comparison("padded booleans", _load(flags).pad((2, 4)), np.pad(flags, (2, 4)))
    a, b = _ramp(5, 12), _ramp(3, 12)
    yield Comparison("concatenation", _load(a).cat(_load(b)), np.concatenate([a, b]))
    rows = np.array([4, 0, 2, 2], np.int32)
    yield Comparison("gather", _load(a)[_load(rows)], a[rows])


def convolution() -> Comparisons:
    images, filters = _ramp(2, 3, 8, 8), _ramp(4, 3, 3, 3)
    padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    expected = np.einsum("ncyxij,ocij->noyx", windows, filters)
    yield Comparison("with padding", _load(images).conv2d(_load(filters), padding=1), expected)


def reductions() -> Comparisons:
    a, b = _ramp(2, 256), _ramp(300, 257)
    yield Comparison("through shared memory", _load(a).sum(axis=1), a.sum(axis=1))
    yield Comparison("down columns", _load(b).max(axis=0), b.max(axis=0))
    yield Comparison("of everything", _load(b).sum(), b.sum())
    c = _normal(16, 100)
    yield Comparison("argmax", _load(c).argmax(axis=1), c.argmax(axis=1))
    yield Comparison("softmax", _load(c).softmax(), np.exp(c) / np.exp(c).sum(1)[:, None], 1e-5)


def matmul() -> Comparisons:
    for rows, inner, columns in ((128, 96, 64), (17, 31, 13)):
        a, b = _normal(rows, inner), _normal(inner, columns)
        expected = a.astype(np.float64) @ b
        yield Comparison(f"{rows}x{inner}x{columns}", _load(a) @ _load(b), expected, absolute=1e-4)


def tensor_cores() -> Comparisons:
    a, b = _ramp(64, 32, dtype=np.float16), _ramp(32, 48, dtype=np.float16)[::-1]
    expected = a.astype(np.float32) @ b.astype(np.float32)
    yield Comparison("half to float", _load(a).matmul(_load(b), dtype=dtypes.float32), expected)
    a, b = np.sign(a), np.sign(b)  # Keeps every partial sum exact in a half.
    yield Comparison("half to half", _load(a).matmul(_load(b), dtype=dtypes.half), a @ b)


def tiles() -> Comparisons:
    """Several steps through shared memory, with ragged edges, and factors that lie both ways."""
    a, b = _ramp(40, 200), _ramp(200, 56)
    x, y = _load(a.astype(np.float16)), _load(b.astype(np.float16))
    yield Comparison("halves", x.matmul(y, dtype=dtypes.float32), a @ b)
    x, y = _load(a.astype(np.int8)), _load(b.T.astype(np.int8))
    yield Comparison("bytes", x.int() @ y.int().T, a @ b)


def gradients() -> Comparisons:
    a, b = _ramp(8, 16), _ramp(16, 4)
    weights = _load(b)
    (gradient,) = (_load(a) @ weights).relu().sum().gradient(weights)
    yield Comparison("of a layer", gradient, a.T @ (a @ b > 0))


def symbolic_sizes() -> Comparisons:
    a = np.array([13, 17, 19, 23, 29, 31, 37], np.int32)
    x = _load(a)
    for size in (7, 1, 0):
        part = x.shrink(((0, UOp.variable("size", 0, 7).bind(size)),))
        yield Comparison(f"a loop of {size} rounds", part.sum(), a[:size].sum())


def indices_past_32_bits() -> Comparisons:
    a, width, step = np.array([2, 3, 5, 7, 11, 13, 17], np.int32), 1_499_999_957, 1_000_000_007
    huge = _load(a).reshape(7, 1).expand(7, width).reshape(-1)  # A view: it takes no memory.
    for steps in (1, 3, 9):
        start = UOp.variable("steps", 0, 9).bind(steps) * step
        expected = a[(steps * step + np.arange(3)) // width]
        yield Comparison(f"at {steps * step}", huge.shrink(((start, start + 3),)), expected)


def misaligned_views() -> Comparisons:
    a = _ramp(257)
    yield Comparison("read", _load(a)[1:].contiguous().realize() + 1, a[1:] + 1)
    whole = _load(a)
    view = whole[1:].contiguous().realize()
    view.assign(view * 2).realize()
    yield Comparison("written", view, a[1:] * 2)


def jit() -> Comparisons:
    offsets = _ramp(65)
    view = _load(offsets)[1:].contiguous().realize()

    @TinyJit
    def aligned(x: Tensor) -> Tensor:
        return (x * 2).contiguous().sum(axis=0).realize()

    @TinyJit
    def misaligned(x: Tensor) -> Tensor:
        return (x + view).contiguous().sum(axis=0).realize()

    for call in range(4):
        a = _ramp(8, 64) + call
        yield Comparison(f"call {call}", aligned(_load(a)), (a * 2).sum(axis=0))
        yield Comparison(f"view, call {call}", misaligned(_load(a)), (a + offsets[1:]).sum(axis=0))


_INTEGER_TYPES = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]

CHECKS: dict[str, Check] = {
    "copies": copies,
    "booleans": booleans,
    **{name: functools.partial(integers, name) for name in _INTEGER_TYPES},
    **{name: functools.partial(floats, name) for name in ("float16", "float32", "float64")},
    **{
        check.__name__: check
        for check in (
            *(bfloat16, casts, large_arguments, masked_accesses, convolution, reductions, matmul),
            *(tensor_cores, tiles, gradients, symbolic_sizes, indices_past_32_bits),
            *(misaligned_views, jit),
        )
    },
}
