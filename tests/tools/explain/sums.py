from tinygrad import Context, Tensor

import asmgen


def columns_of(table):
    return table.sum(0)


rows = Tensor.empty(8, 20)
rows.sum(1).realize()
rows.max(1).realize()
columns_of(Tensor.empty(50, 70)).realize()
(Tensor.empty(100) * 3).realize()
(Tensor.empty(4) + 1).realize()
with Context(NOOPT=1):
    Tensor.empty(300).pad((2, 3)).sum().realize()


def strided(thread, output, source):
    """Reads every second float, and passes it through every fourth word of shared memory."""
    lane, shared = thread.index.x, thread.shared(128)
    shared[lane * 4] = source[lane * 2]
    thread.barrier()
    output[lane] = shared[124 - lane * 4]


asmgen.kernel(strided, grid=1, block=32)(Tensor.empty(32), Tensor.empty(64))[0].realize()
