"""The sum of each row of a matrix, with a thread for each row."""

from tinygrad import Tensor

import asmgen


def row_sums(thread, sums, x):
    row = thread.block_index.x * 128 + thread.index.x
    total = thread.variable(0.0)
    for column in thread.range(x.shape[1]):
        total += x[row, column]
    sums[row] = total


kernel = asmgen.kernel(row_sums, grid=32, block=128)
sums, _ = kernel(Tensor.empty(4096), Tensor.empty(4096, 1001))
sums.realize()
