"""A linear layer: `y = x @ w.T`."""

from tinygrad import Tensor

import asmgen


def product(thread, y, x, w):
    down, across = thread.index.y, thread.index.x
    top, left = thread.block_index.y * 32, thread.block_index.x * 32
    total = thread.variable(0.0)
    for k in thread.range(x.shape[1]):
        total += x[top + down, k] * w[left + across, k]
    y[top + down, left + across] = total


kernel = asmgen.kernel(product, grid=(32, 32), block=(32, 32))
y, _, _ = kernel(*(Tensor.empty(1024, 1024) for _ in range(3)))
y.realize()
