"""A linear layer of any shape: `y = x @ w.T`."""

import asmgen


def product(thread, y, x, w):
    (rows, columns), depth = y.shape, x.shape[1]
    row = thread.block_index.y * 32 + thread.index.y
    column = thread.block_index.x * 32 + thread.index.x
    # TODO: bring `x` and `w` in through tiles in shared memory.
    with thread.when((row < rows) & (column < columns)):
        total = thread.variable(0.0)
        for k in thread.range(depth):
            total += x[row, k] * w[column, k]
        y[row, column] = total


def grid(y, x, w):
    return (y.shape[1] + 31) // 32, (y.shape[0] + 31) // 32


kernel = asmgen.kernel(product, grid=grid, block=(32, 32))
