"""Every release must open format 1. The folders in `format_1/` are never to be written again.

Each is this module, without its C host:

    scale = [0.5, 2], a weight;  rows = ones(6, 2), state
    write(x: float32[length, 2], start)         rows[start : start + length] = x * scale
                                                return x.T, rows
    "negate and move"(x: bfloat16[3] on device 1)   x = -x;  return x on device 0
"""

from pathlib import Path

import numpy as np
import pytest

import asmgen
from tests.aot.trips import TARGETS, close, numbers

FIXTURES = Path(__file__).with_name("format_1")


@pytest.mark.parametrize("target", TARGETS)
def test_it_opens_and_runs(target):
    notebook, expected = asmgen.load(FIXTURES / target, devices=[0, 0]), np.ones((6, 2))
    for length, start in ((3, 1), (1, 5), (4, 0)):
        x = numbers(length, 2, seed=start)
        expected[start : start + length] = x * [0.5, 2]
        transposed, rows = notebook.write(x, start)
        close(transposed, x.T)
        close(rows, expected)
    with pytest.raises(ValueError, match="a slice would leave its tensor"):
        notebook.write(x, 3)
    x = np.array([1, -2.5, 3], np.float32)
    assert notebook["negate and move"](x).tolist() == x.tolist() == [-1, 2.5, -3]
