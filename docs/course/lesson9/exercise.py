"""The sum of each row of a matrix of any shape. `sums` starts with anything in it."""

import asmgen


def row_sums(thread, sums, x):
    rows, columns = x.shape
    # TODO: give each row to a warp, and add up its lanes' parts with `thread.shuffle_xor`.
    row = thread.block_index.x * 128 + thread.index.x
    with thread.when(row < rows):
        total = thread.variable(0.0)
        for column in thread.range(columns):
            total += x[row, column]
        sums[row] = total


kernel = asmgen.kernel(row_sums, grid=lambda sums, x: (x.shape[0] + 127) // 128, block=128)
