"""A float is the same on every chip, and in every kernel that computes it."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tinygrad import Context, Tensor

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

    def reductions():
        return [each(load(a), -1).tolist() for each in (Tensor.max, Tensor.argmax, Tensor.argmin)]

    ours = reductions()
    with Context(DEV="CPU"):
        assert ours == reductions()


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
