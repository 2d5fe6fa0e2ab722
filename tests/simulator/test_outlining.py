"""A kernel that is compiled as calls gives what it does as one function."""

import numpy as np
import pytest
from tinygrad import Tensor
from tinygrad.engine.realize import runtime_cache

from asmgen import cache
from asmgen.simulator.codegen import outlining


@pytest.mark.parametrize("shape", [(3, 700), (37, 5)], ids=["barriers", "masks"])
@pytest.mark.parametrize("limit", ["_MOST_INLINE_STATEMENTS", "_MOST_NARROW_STATEMENTS"])
def test_long_kernels(each_target, monkeypatch, shape, limit):
    monkeypatch.setattr(outlining, limit, 0)
    numbers = np.random.default_rng(0).integers(-99, 99, shape, np.int32)
    runtime_cache.clear()
    with cache.suspended():
        sums = (Tensor(numbers).pad((1, 3), value=2) * 3).maximum(-50).sum(1).numpy()
    assert sums.tolist() == (np.maximum(numbers * 3, -50).sum(1) + 4 * 6).tolist()
