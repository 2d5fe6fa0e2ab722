"""Each access reaches the very bytes that the UOps which it is linked to index.

The offsets come from the simulator's trace, and the indices from tinygrad's own arithmetic.
"""

import functools
import itertools

import numpy as np
import pytest
from tinygrad import Tensor, UOp, dtypes
from tinygrad.dtype import AddrSpace
from tinygrad.uop import Ops
from tinygrad.uop.ops import KernelInfo, python_alu

from asmgen.frontend.dataflow import root_of
from asmgen.frontend.hints import Matrices
from asmgen.frontend.source_lines import Line
from asmgen.tools.capture import capture
from asmgen.tools.explain.inputs import Inputs
from asmgen.tools.explain.reports import report_on
from asmgen.tools.explain.stepping import Steps
from tests.tools.explain.programs import looped, padded, parse_lanes


def matmul(size=32, dtype=dtypes.half):
    return Tensor.empty(size, size, dtype=dtype) @ Tensor.empty(size, size, dtype=dtype)


def transposed_halves():
    return Tensor.empty(16, 48, dtype=dtypes.half).T.contiguous()


def scattered(dtype):
    """Two loads and two stores in a loop, which are joined once that is unrolled."""

    def kernel(output, source):
        trip = UOp.range(2, 0)
        start = UOp.special(8, "lidx0") * 8 + trip
        stores = (output[start + at].store(source[start + 6 - at] + 1) for at in (2, 0))
        return UOp.group(*stores).end(trip).sink(arg=KernelInfo("scattered", opts_to_apply=()))

    output, source = (Tensor.empty(64, dtype=dtype) for _ in range(2))
    return output.custom_kernel(source, fxn=kernel)[0]


PROGRAMS = {
    "half matmul": matmul,
    "tiles": matmul,
    "byte matmul": lambda: matmul(16, dtypes.int8),
    "transposed halves": transposed_halves,
    "padded": padded,
    "looped": looped,
    "byte sums": lambda: Tensor.empty(32, 44, dtype=dtypes.uint8).sum(1),
    "shared sum": lambda: Tensor.empty(256, dtype=dtypes.short).max(),
    "convolution": lambda: Tensor.empty(1, 2, 6, 6).conv2d(Tensor.empty(2, 2, 3, 3), padding=1),
    "scattered floats": lambda: scattered(dtypes.float),
    "scattered halves": lambda: scattered(dtypes.half),
}


def start_of(array, uops):
    """Shared arrays follow one another. A buffer's offsets count from its own start."""
    shared = [each for each in uops if each.op is Ops.BUFFER and each.addrspace is AddrSpace.LOCAL]
    earlier = shared[: shared.index(array)] if array in shared else []
    return sum(each.max_numel() * each.dtype.itemsize for each in earlier)


def indexed_bytes(access, threads, uops):
    """For each thread of the first block, the bytes that a UOp reaches in any trip of its loops."""
    place = access.src[0]
    ranges = [each for each in place.toposort() if each.op is Ops.RANGE]
    lanes, *trips = np.ix_(range(len(threads)), *(range(each.vmax + 1) for each in ranges))

    @functools.cache
    def value(uop):
        if uop.op is Ops.SPECIAL:
            return np.array(threads)[lanes, int(uop.arg[-1])] if uop.arg[0] == "l" else 0
        if uop.op is Ops.RANGE:
            return trips[ranges.index(uop)]
        if uop.op in (Ops.CONST, Ops.CAST):
            return value(uop.src[0]) if uop.src else int(uop.val)
        return np.vectorize(python_alu[uop.op], otypes=[object])(*map(value, uop.src))

    size, count = place.dtype.itemsize, value(place.src[2]) if place.op is Ops.SHRINK else 1
    starts = (value(place.src[1]) * size + 0 * lanes).reshape(len(threads), -1)
    starts += start_of(root_of(place), uops)
    return [{start + byte for start in row for byte in range(size * count)} for row in starts]


def linked_uops(report, node):
    """What the page lights for an instruction: the UOps of all that it descends from."""
    nodes = {node}
    for stage in reversed(report.stages):
        nodes |= {old for old, new in stage.links if new in nodes}
    return {report.sources[each] for each in nodes} - {None}


def check(kernel):
    report = report_on(kernel, Line("", 0), Inputs(kernel, False), Steps(3000, 3000), False)
    trace, checked = report.trace, {}
    reach = functools.cache(lambda uop: indexed_bytes(uop, trace["threads"], kernel.uops))
    for row, _, _, transfers in trace["steps"]:
        if row in checked or not any(each[1] != "local" for each in transfers):
            continue
        line = report.assembly[row]
        if "wait_group" in line.text:  # Copies land here, but their own lines name the UOps.
            continue
        node, touched = report.stream[line.place].node, [set() for _ in trace["threads"]]
        is_store, where, *_ = transfers[0]
        for _, _, bits, offsets, *_ in transfers:
            for lane, start in enumerate(parse_lanes(trace, offsets)):
                touched[lane].update(() if start is None else range(start, start + bits // 8))
        op = Ops.STORE if is_store else Ops.LOAD
        space = AddrSpace.LOCAL if where == "shared" else AddrSpace.GLOBAL
        uops = (kernel.uops[each] for each in linked_uops(report, node))
        linked = [each for each in uops if each.op is op and each.src[0].addrspace is space]
        source = kernel.uops[report.sources[node]]
        if "ldmatrix" in line.text:
            assert isinstance(source.arg, Matrices)
            linked = [each if each.op is op else each.src[0] for each in source.src[0].src]
        else:
            assert (source.src[1] if "cp.async" in line.text else source) in linked, line.text
        reached = [reach(each) for each in linked]
        if "ldmatrix" in line.text:  # A lane names a row that others get, so only the whole counts.
            touched, reached = [set().union(*touched)], [[set().union(*each)] for each in reached]
        for lane, found in enumerate(touched):
            assert found <= set().union(*(each[lane] for each in reached)), line.text
            assert not found or all(found & each[lane] for each in reached), line.text
        checked[row] = line.text
    for stage in report.stages:
        assert not [line.text for line in stage.lines if line.node in line.note.causes]
    return list(checked.values())


@pytest.mark.parametrize(
    ("name", "arch"),
    [*itertools.product(PROGRAMS, ["sm_89", "gfx1100"]), ("half matmul", "gfx1201")],
)
def test_an_access_is_linked_to_the_uops_that_index_its_bytes(name, arch, monkeypatch):
    if "matmul" in name:
        monkeypatch.setenv("ASMGEN_SCHEDULE", "tinygrad")
    checked = []
    capture(PROGRAMS[name], lambda kernel: checked.extend(check(kernel)), arch=arch)
    assert len(checked) >= 2
    if (name, arch) == ("half matmul", "gfx1100"):
        assert sum("d16_hi" in text for text in checked) == 32
