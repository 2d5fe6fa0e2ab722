"""A linear layer of any shape: `y = x @ w.T`."""

import asmgen


def product(thread, y, x, w):
    (rows, columns), depth = y.shape, x.shape[1]
    down, across = thread.index.y, thread.index.x
    top, left = thread.block_index.y * 32, thread.block_index.x * 32
    # With 36, each row starts 4 banks after the last, and still at a multiple of 16 bytes.
    x_tile, w_tile = thread.shared((32, 32)), thread.shared((32, 36))
    total = thread.variable(0.0)
    for start in thread.range(0, depth, 32):
        # Past an edge a load gives 0, which adds nothing to a sum.
        k = start + across
        x_tile[down, across] = x.load((top + down, k), where=(top + down < rows) & (k < depth))
        w_tile[down, across] = w.load((left + down, k), where=(left + down < columns) & (k < depth))
        thread.barrier()  # The tiles are full.
        for at in range(32):
            total += x_tile[down, at] * w_tile[across, at]
        thread.barrier()  # Every thread is done with them.
    row, column = top + down, left + across
    y.store((row, column), total, where=(row < rows) & (column < columns))


def grid(y, x, w):
    return (y.shape[1] + 31) // 32, (y.shape[0] + 31) // 32


kernel = asmgen.kernel(product, grid=grid, block=(32, 32))
