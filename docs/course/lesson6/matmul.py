"""A matrix product, in which each thread keeps 16 sums."""

from tinygrad import Tensor

(Tensor.empty(64, 64) @ Tensor.empty(64, 64)).realize()
