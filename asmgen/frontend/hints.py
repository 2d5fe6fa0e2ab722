"""Three marks that a schedule leaves in its UOps for lowering.

None changes what a kernel computes. So `asmgen compare` and the vendors' compilers ignore them,
and a mark that promises too much shows as a difference.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, UOp

# The type of a RANGE that lowering writes out, trip by trip, so that its counter may index
# registers. tinygrad rewrites the body once, where it would rewrite each copy of an UPCAST.
# It has no other use for this type on a GPU.
UNROLLED = AxisType.THREAD


class Matrices(NamedTuple):
    """The argument of an `Ops.CUSTOM` that gives its first source, some loads of shared memory.

    It promises that the warp's loads cover one, two or four matrices of 8 rows of 16 bytes, as
    `ops.LOAD_MATRICES` deals them out. The second source is the row that this lane would name.
    """

    is_transposed: bool

    def format(self, values: str, row: str) -> str:
        """tinygrad's C renderers spell an `Ops.CUSTOM` by calling this."""
        return values


class Lag(NamedTuple):
    """The argument of an `Ops.BARRIER`, in a kernel that reads shared memory well after it writes.

    It promises that no thread touches what was stored in the last `phases` phases until a later
    barrier. A phase lasts from one barrier to the next.
    """

    phases: int


def as_matrices(loads: Sequence[UOp], row: UOp, is_transposed: bool) -> UOp:
    return UOp(Ops.CUSTOM, loads[0].dtype, (UOp.stack(*loads), row), Matrices(is_transposed))
