from tinygrad import Context, Tensor, UOp, dtypes
from tinygrad.dtype import AddrSpace
from tinygrad.uop.ops import KernelInfo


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


def strided(output, source):
    """Reads every second float, and passes it through every fourth word of shared memory."""
    lane = UOp.special(32, "lidx0")
    shared = UOp.placeholder((128,), dtypes.float32, 0, AddrSpace.LOCAL)
    filled = shared.after(shared[lane * 4].store(source[lane * 2]).barrier())
    return output[lane].store(filled[124 - lane * 4]).sink(arg=KernelInfo(opts_to_apply=()))


Tensor.empty(32).custom_kernel(Tensor.empty(64), fxn=strided)[0].realize()
