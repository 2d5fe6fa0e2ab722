"""Kernels that are built in Python compute what the same Python does with NumPy."""

import operator

import numpy as np
import pytest
from tinygrad import Device, Tensor, dtypes

import asmgen
from tests.vendors import assert_vendor_agrees, compiled_sources

RANDOM = np.random.default_rng(0)
ARITHMETIC = ["add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne"]
INTEGER = ["floordiv", "mod", "and_", "or_", "xor"]


def launch(function, *arrays, grid=1, block=32):
    """The arrays after the launch. The vendor's assembler must take the kernel too."""
    results = asmgen.kernel(function, grid=grid, block=block)(*map(Tensor, arrays))
    Tensor.realize(*results)
    assert_vendor_agrees(compiled_sources()[-1], Device.default.renderer.target.arch)
    return [each.numpy() for each in results]


def slow(*values):
    return (pytest.param(each, marks=pytest.mark.slow) for each in values)


@pytest.mark.parametrize(
    "dtype", ["int32", "float32", *slow("int8", "uint8", "uint32", "int64", "uint64", "float16")]
)
def test_operators(each_target, dtype):
    a, b = (RANDOM.integers(-9, 10, 32).astype(dtype) for _ in range(2))
    b[b == 0] = 4
    functions = [getattr(operator, name) for name in ARITHMETIC + INTEGER * (a.dtype.kind != "f")]
    if a.dtype.kind == "f":
        a[:2], b[1:3] = np.nan, np.nan
    else:
        functions += [lambda x, y: ~x, lambda x, y: (x >> 1) + (y << 2)]
    functions += [lambda x, y: -x, lambda x, y: abs(x)]

    def results(x, y):
        with_numbers = [f(*pair) for f in functions[:-4] for pair in ((x, 3), (7, y))]
        return [*(each(x, y) for each in functions), *with_numbers]

    def apply(thread, out, x, y):
        for row, value in enumerate(results(x[thread.index.x], y[thread.index.x])):
            out[row, thread.index.x] = value

    expected = np.array([each.astype(dtype) for each in results(a, b)])
    np.testing.assert_array_equal(launch(apply, np.zeros_like(expected), a, b)[0], expected)


def test_functions_and_mixed_types(each_target):
    x, n = RANDOM.uniform(0.5, 3, 32).astype("f"), RANDOM.integers(1, 9, 32).astype("b")

    def apply(thread, out, xs, ns):
        x, n = xs[thread.index.x], ns[thread.index.x]
        values = [x.sqrt(), x.exp(), x.log(), x.sin(), x / n, n / 4, 1 / n, n * 0.5, x.minimum(n)]
        values += [n.minimum(3), (n > 4).where(1, x), (n > 4).where(2, 0.5), x.cast(dtypes.int32)]
        values += [(n > 4) + 1, x.bitcast(dtypes.uint32) >> 23, np.float32(2) * x]
        values += [(n > 2) + (n > 4), (n > 4) - (n > 2), -(n > 4)]
        for row, value in enumerate(values):
            out[row, thread.index.x] = value

    expected = [np.sqrt(x), np.exp(x), np.log(x), np.sin(x), x / n, n / 4, 1 / n, n * 0.5]
    expected += [np.minimum(x, n), np.minimum(n, 3), np.where(n > 4, 1, x), np.where(n > 4, 2, 0.5)]
    expected += [np.trunc(x), (n > 4) + 1, x.view("I") >> 23, 2 * x]
    expected += [1 * (n > 2) + (n > 4), 1 * (n > 4) - (n > 2), -1 * (n > 4)]
    out, *_ = launch(apply, np.zeros((len(expected), 32), "f"), x, n)
    np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-7)


def test_loops_and_conditions_that_differ_by_thread(each_instruction_set):
    def follow(thread, out, limits):
        i = thread.index.x
        n, steps, total, kept = (thread.variable(each) for each in (i + 1, 0, 0, i * 2))
        for _ in thread.while_(lambda: n != 1):  # noqa: B023
            is_odd = n % 2 == 1
            with thread.when(is_odd):
                n.set(3 * n + 1)
            with thread.when(~is_odd):
                n //= 2
            steps += 1
        for j in thread.range(i, limits[i], 3):
            for k in thread.range(j, 4, -2):
                total += k + kept
        a, b = thread.variable(0), thread.variable(1)
        for _ in thread.range(i):
            following = a + b
            a.set(b)
            b.set(following)
        for row, value in enumerate((steps, total, a)):
            out[row, i] = value

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    limits, fibonacci = RANDOM.integers(-5, 45, 32, "i"), [0, 1]
    while len(fibonacci) < 32:
        fibonacci.append(sum(fibonacci[-2:]))
    totals = [
        sum(k + 2 * i for j in range(i, limits[i], 3) for k in range(j, 4, -2)) for i in range(32)
    ]
    out, _ = launch(follow, np.zeros((3, 32), "i"), limits)
    assert out.tolist() == [[steps(i + 1) for i in range(32)], totals, fibonacci]


def test_a_ragged_product_through_shared_tiles(each_instruction_set):
    def product(thread, out, a, b):
        (rows, depth), columns, (x, y, _) = a.shape, b.shape[1], thread.index
        row, column = thread.block_index.y * 8 + y, thread.block_index.x * 8 + x
        total = thread.variable(0.0)
        for start in thread.range(0, depth, 8):
            left, right = thread.shared((8, 8)), thread.shared((8, 8))
            left[y, x] = a.load((row, start + x), where=(row < rows) & (start + x < depth))
            right[y, x] = b.load(
                (start + y, column), where=(start + y < depth) & (column < columns)
            )
            thread.barrier()
            for k in range(8):
                total += left[y, k] * right[k, x]
            thread.barrier()
        out.store((row, column), total, where=(row < rows) & (column < columns))

    a, b = (RANDOM.integers(-3, 4, shape).astype("f") for shape in ((11, 21), (21, 19)))
    out, *_ = launch(product, np.zeros((11, 19), "f"), a, b, grid=(3, 2), block=(8, 8))
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("dtype", ["float32", *slow("float16", "int64", "bool")])
def test_a_shuffle_takes_any_mask(each_target, dtype):
    def swap(thread, out, x):
        for row, mask in enumerate((0, 1, 21, 31)):
            out[row, thread.index.x] = thread.shuffle_xor(x[thread.index.x], mask)

    x = RANDOM.integers(0, 5, 64).astype(dtype)
    out, _ = launch(swap, np.zeros((4, 64), dtype), x, block=64)
    np.testing.assert_array_equal(out, [x[np.arange(64) ^ mask] for mask in (0, 1, 21, 31)])


def test_each_call_sees_its_arguments_and_its_closure_as_they_are():
    def scale(thread, out, factors, x):
        out[thread.index.x] = x[thread.index.x] * factors[0] + offset

    function = asmgen.kernel(scale, grid=1, block=lambda out, *_: out.shape[0])
    for factor, offset in ((2, 0), (3, 0), (3, 1)):
        out, _ = function(Tensor.empty(2), [factor], Tensor([1.0, 5.0]))
        assert out.tolist() == [factor + offset, 5 * factor + offset]


def test_views_expressions_and_constants_may_be_passed():
    def add_to(thread, out, x, y):
        out[thread.index.x] += x[thread.index.x] + y[thread.index.x]

    a, function = np.arange(6).reshape(2, 3), asmgen.kernel(add_to, grid=1, block=6)
    matrix = Tensor(a.astype("i")).realize()
    out, x, _ = function(matrix.T, matrix * 10, Tensor.arange(6))
    assert out.flatten().tolist() == (a.T.ravel() + 11 * a.ravel()).tolist()
    assert (matrix.tolist(), x.tolist()) == (a.tolist(), (10 * a).tolist())


def test_neighbouring_loads_of_an_input_become_one_read(no_compiled_kernels):
    def add_four(thread, out, x):
        out[thread.index.x] = sum(x[thread.index.x, k] for k in range(4))

    x = RANDOM.integers(0, 9, (32, 4)).astype("f")
    np.testing.assert_array_equal(launch(add_four, np.zeros(32, "f"), x)[0], x.sum(1))
    assert "ld.global.nc.v4.f32" in compiled_sources()[-1]
