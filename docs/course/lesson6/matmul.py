"""A matrix product, in which each thread keeps 16 sums."""

import os

from tinygrad import Tensor

# The tiles of lesson 10 would make a far longer kernel.
os.environ["ASMGEN_SCHEDULE"] = "tinygrad"
(Tensor.empty(64, 64) @ Tensor.empty(64, 64)).realize()
