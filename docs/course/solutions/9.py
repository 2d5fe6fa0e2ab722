"""The sum of each row of a matrix of any shape. `sums` starts with anything in it."""

import asmgen


def row_sums(thread, sums, x):
    rows, columns = x.shape
    row, lane = thread.block_index.x * 4 + thread.index.x // 32, thread.index.x % 32
    # A whole warp has one row, so its lanes all reach the shuffles or all skip them.
    with thread.when(row < rows):
        total = thread.variable(0.0)
        for column in thread.range(lane, columns, 32):
            total += x[row, column]
        for mask in (16, 8, 4, 2, 1):
            total += thread.shuffle_xor(total, mask)
        sums.store(row, total, where=lane == 0)


kernel = asmgen.kernel(row_sums, grid=lambda sums, x: (x.shape[0] + 3) // 4, block=128)
