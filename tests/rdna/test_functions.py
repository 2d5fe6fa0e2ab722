"""Roots, powers and logarithms keep denormals, and pay for that only where one can occur."""

import numpy as np
import pytest
from tinygrad import Context
from tinygrad.uop import Ops

from tests.programs import alu, assert_same, edge_values, over

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
ADDENDS = pytest.mark.parametrize(("addend", "is_scaled"), [(1.0, False), (2.0**-126, True)])


@pytest.fixture(autouse=True, params=["gfx1100", "gfx1201"])
def chip(request):
    with Context(DEV=f"SIM+RDNA::{request.param}"):
        yield request.param


def inverse_root(x):
    return alu(Ops.RECIPROCAL, alu(Ops.SQRT, x))


def assert_within_an_ulp(actual, exact):
    right = exact.astype(actual.dtype)
    ordinary = np.isfinite(right) & (right != 0)
    assert_same(actual[~ordinary], right[~ordinary])
    np.testing.assert_array_max_ulp(actual[ordinary], right[ordinary], 1)


@ADDENDS
def test_a_power_keeps_its_denormals_unless_a_sum_absorbs_them(addend, is_scaled):
    exponents = np.float32([-200, -140, -127, -3, 0, 200])
    program, x = over(exponents)
    output = program.output(alu(Ops.ADD, alu(Ops.EXP2, x), addend))
    assert ("v_cndmask" in program.text()) == is_scaled
    assert_same(program.run()[output], np.exp2(exponents) + np.float32(addend))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_inverse_root_is_one_function(dtype):
    anything = np.frombuffer(np.random.default_rng(0).bytes(8192), dtype)
    a = np.concatenate([edge_values(dtype), anything])
    program, x = over(a)
    output, text = program.output(inverse_root(x)), program.text()
    assert "v_rsq" in text and "v_sqrt" not in text and "v_rcp" not in text
    assert_within_an_ulp(program.run()[output], 1 / np.sqrt(a.astype(np.float64)))


@ADDENDS
@pytest.mark.parametrize(
    ("function", "exact"),
    [(inverse_root, lambda x: 1 / np.sqrt(x)), (lambda x: alu(Ops.LOG2, x), np.log2)],
    ids=["inverse root", "logarithm"],
)
def test_a_sum_is_scaled_only_if_it_can_be_denormal(function, exact, addend, is_scaled):
    cancelling = np.nextafter(np.float32(-addend), np.float32([-np.inf, -addend, 0]))
    a = np.concatenate([edge_values("float32"), cancelling])
    program, x = over(a)
    output = program.output(function(alu(Ops.ADD, x, addend)))
    assert ("v_cndmask" in program.text()) == is_scaled
    assert_within_an_ulp(program.run()[output], exact((a + np.float32(addend)).astype(np.float64)))
