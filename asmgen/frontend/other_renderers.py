"""Fits UOps that were lowered for our renderer to another, so that its compiler gets our schedule.

tinygrad spells out what a renderer lacks, such as a maximum, and ours lacks less than the others.
"""

from tinygrad.codegen import pm_casted_consts
from tinygrad.codegen.decomp.op import get_simplifying_rewrite_patterns
from tinygrad.dtype import AddrSpace
from tinygrad.renderer import Renderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import PatternMatcher, UOp, UPat, graph_rewrite
from tinygrad.uop.weak import pm_cast_weak, pm_commit_weak

from asmgen.frontend.hints import Matrices
from asmgen.frontend.numpy_types import NUMPY_TYPES

_WITHOUT_HINTS = PatternMatcher(
    [(UPat(Ops.CUSTOM, name="x"), lambda x: x.src[0] if isinstance(x.arg, Matrices) else None)]
)


def obstacle(program: UOp, renderer: Renderer) -> str | None:
    """What a PROGRAM needs and `renderer` does not have, if anything."""
    uops = program.src[0].toposort()
    arrays = (uop for uop in uops if uop.op is Ops.BUFFER and uop.addrspace is AddrSpace.LOCAL)
    if (size := sum(x.max_numel() * x.dtype.itemsize for x in arrays)) > renderer.shared_max:
        return f"it has {size:,} bytes of shared memory, and may declare {renderer.shared_max:,}"
    cores = {(core.dims, core.dtype_in) for core in renderer.tensor_cores}
    for uop in uops:
        if uop.op is Ops.WMMA and uop.arg[:2] not in cores:
            return f"it uses tensor cores for {NUMPY_TYPES[uop.arg[1]]}"
    return None


def fitted(program: UOp, renderer: Renderer) -> UOp:
    """The same PROGRAM before it was linearized, with only what `renderer` can spell."""
    rules = _WITHOUT_HINTS + pm_commit_weak + pm_cast_weak
    rules += get_simplifying_rewrite_patterns(tuple(renderer.code_for_op))
    sink = graph_rewrite(program.src[0], rules + renderer.extra_matcher, ctx=renderer)
    return program.replace(src=(graph_rewrite(sink, pm_casted_consts, walk=True),))
