"""Which line of the user's Python each UOp comes from, and so each kernel.

A UOp gets its line when a Tensor first holds it. Each rewrite of the graph then hands the line on
to whatever takes the UOp's place, until the graph is cut into kernels. A kernel's line is that of
its *main operation*: its longest reduction, or else the last arithmetic before its store.

    h = x @ w          line 3
    y = h.relu()       line 4      =>      one kernel, of line 3
"""

import math
import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple

from tinygrad.helpers import Metadata
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp, all_metadata

from asmgen.frontend.handwritten.carrier import handwritten_in


class Line(NamedTuple):
    path: str
    number: int
    # The user's line that called the function which this one is in, if there is one.
    caller: "Line | None" = None

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.number}"


class SourceLines:
    def __init__(self) -> None:
        self._lines = weakref.WeakKeyDictionary[UOp, Line]()
        # Kernels that are alike in a part share its UOps, so theirs are settled as they are made.
        self._kernels = weakref.WeakKeyDictionary[UOp, Line]()
        # A line also goes into a UOp's metadata, which tinygrad copies to the UOps of its gradient.
        self._by_name: dict[str, Line] = {}

    def note_tensor(self, uop: UOp, line: Line) -> None:
        """`line` has just made a Tensor of `uop`."""
        for each in uop.toposort(lambda node: node not in self._lines) or (uop,):
            forward = (self._by_name.get(x.name) for x in all_metadata.get(each, ()) if x.backward)
            own = self._lines.setdefault(each, next(filter(None, forward), line))
            self._by_name[name := f"{own} {own.caller}"] = own
            all_metadata[each] = (Metadata(name),)

    def note_rewrite(self, replaced: Mapping[UOp, UOp]) -> None:
        """`replaced` has the result of each UOp that a rewrite visited, with inputs first."""
        lines, settled = self._lines, set()
        # All are read before any is written, since one UOp's result may be another's original.
        found = [(old, new, lines.get(_precursor(old, new))) for old, new in replaced.items()]
        for old, new in replaced.items():
            if new.op is Ops.CALL and old.op in (Ops.END, Ops.STORE):
                self._settle(new.src[0], self._of_main_operation(old))
            elif new.op is Ops.SINK:
                self._settle(new, self._kernels.get(old))
        for old, new, line in found:
            if line is None or new in settled:
                continue
            settled.add(new)
            if new is not old:
                for each in (new, *new.toposort(lambda node: node not in lines)):
                    lines[each] = line

    def of_kernel(self, ast: UOp) -> Line | None:
        """A kernel that was built by hand, or from the parts of others, is not settled."""
        if ast.op is Ops.PROGRAM and (handwritten := handwritten_in(ast.toposort())):
            return Line(handwritten.line.path, handwritten.line.number)
        return self._kernels.get(ast) or self._of_main_operation(ast)

    def _settle(self, kernel: UOp, line: Line | None) -> None:
        if line is not None:
            self._kernels.setdefault(kernel, line)

    def _of_main_operation(self, root: UOp) -> Line | None:
        # An INDEX hides addresses and the kernels before, and a RANGE hides its bound.
        own = root.toposort(lambda node: node.op not in (Ops.INDEX, Ops.RANGE, Ops.AFTER))
        known = [each for each in reversed(own) if each in self._lines]
        return self._lines[max(known, key=_importance)] if known else None


def _precursor(old: UOp, new: UOp) -> UOp:
    """A reshape or the like gives way to the operation under it, which keeps its own line."""
    under = old
    while under.op is not new.op and under.op not in (*GroupOp.ALU, Ops.REDUCE) and under.src:
        under = under.src[0]
    return under if under.op is new.op else old


def _importance(uop: UOp) -> tuple[int, bool, bool]:
    terms = math.prod(int(each.vmax) + 1 for each in uop.src[1:]) if uop.op is Ops.REDUCE else 0
    return terms, uop.op in GroupOp.ALU, uop.op is Ops.STORE
