"""A float is the same on every chip, and in every kernel that computes it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tinygrad import Context, Tensor, Variable

from tests.known_faults import load
from tests.programs import assert_same, edge_values
from tests.vendors import compiled_sources

FLOATS = ["float16", "float32", "float64"]
pytestmark = pytest.mark.filterwarnings("ignore")


def random(dtype, count):
    return np.random.default_rng(0).normal(0, 9, (count, 16, 40)).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_select_that_becomes_a_maximum(dtype, each_chip):
    signalling = (np.array([np.inf], dtype).view(f"u{np.dtype(dtype).itemsize}") + 1).view(dtype)
    a = np.concatenate([edge_values(dtype), signalling])

    def selects(x, where):
        return [each for c in (0.0, -2.5) for each in (where(x > c, x, c), where(x < c, c, x))]

    results = Tensor.stack(*selects(load(a), Tensor.where)).numpy()
    assert_same(results, np.stack(selects(a, np.where)))


@pytest.mark.parametrize("length", [3, 7, 40])
def test_reductions_over_a_nan_are_as_in_c(length, each_chip):
    a = np.tile(np.arange(length, dtype=np.float32), (3, 1))
    a[0, 1] = a[1, 2] = a[2, -1] = np.nan

    ours = load(a).max(-1).tolist()
    with Context(DEV="CPU"):
        assert ours == load(a).max(-1).tolist()


@pytest.mark.parametrize(("length", "dtype"), [(3, "float32"), (300, "float16")])
def test_argmax_finds_the_first_nan(length, dtype, each_target):
    a = np.tile(np.arange(length, dtype=dtype) % 7, (6, 1))
    a[0, 0] = a[1, 1:] = a[2, -1] = a[3] = np.nan
    a[2, 0], a[4] = np.inf, -np.inf
    x = load(a)
    assert_array_equal(x.argmax(-1).numpy(), a.argmax(-1))
    assert_array_equal(x.argmin(0, keepdim=True).numpy(), a.argmin(0, keepdims=True))
    assert x[1:].argmax().item() == a[1:].argmax()
    part = x[:, : Variable("length", 1, length).bind(2)]
    assert_array_equal(part.argmax(-1).numpy(), a[:, :2].argmax(-1))


@pytest.mark.parametrize(("dtype", "error"), [*zip(FLOATS, [1e-3, 1e-5, 2e-13], strict=True)])
def test_sinh_and_cosh_are_right_over_the_whole_range(dtype, error):
    last = np.log(np.float64(np.finfo(dtype).max)) + 0.6
    sizes = np.array([0, *np.geomspace(1e-7, last, 200), last + 0.2, np.inf, np.nan], dtype)
    a = np.concatenate([sizes, -sizes])
    results = Tensor.stack(load(a).sinh(), load(a).cosh()).numpy()
    assert_allclose(results, np.stack([np.sinh(a), np.cosh(a)]), error, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_other_arithmetic_rounds_as_numpy_does(dtype, each_target):
    def values(a, b, c, d):
        return [a * b + c, c - a * b, a * b - c * d, a * 3 - b * 3, -(a * b) + c, c + a * 1.25]

    arrays = random(dtype, 4)
    for result, right in zip(values(*map(load, arrays)), values(*arrays), strict=True):
        assert_array_equal(result.numpy(), right)


VALUES = {
    "product": lambda a, b, c, d: a * b,
    "with a bias": lambda a, b, c, d: a * b + c,
    "two products": lambda a, b, c, d: a * b + c * d,
    "an invariant product": lambda a, b, c, d: a * b + c[:, :1] * d[:, :1],
    "a shared product": lambda a, b, c, d: (a * b + c * d) + (a * b + d * d),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_equals_its_own_extremes(name, each_target):
    value = VALUES[name](*map(load, random("float32", 4)))
    assert not (value - value.max(-1, keepdim=True)).numpy().max(-1).any()
    assert not (value - value.min(-1, keepdim=True)).numpy().min(-1).any()
    assert_array_equal(value.argmax(-1).numpy(), value.numpy().argmax(-1))


@pytest.mark.parametrize("length", [3, 16, 40, 1000])
def test_sums_of_products_are_fused(length, no_compiled_kernels):
    with Context(DEV="SIM+PTX"):
        (Tensor.empty(64, length) @ Tensor.empty(length, 64)).realize()
        # A long sum is split, and a second kernel adds up the parts.
        text, *adders = compiled_sources()
    assert "fma.rn.f32" in text
    assert not re.search(r"add\.rn\.f32", text)
    assert not re.search(r"(mul|fma)\.rn", "".join(adders))
