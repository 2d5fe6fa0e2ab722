"""Writes UOps as statements, one after another.

UOps form a graph, which has no order but that of its edges. So each access to an array here goes
through an AFTER, which names what came before it and the loops that it is in.

    with code.loop(8) as i:                      i = RANGE 8
        code.assign(sums, 0, code.load(tile, i)) x = LOAD(INDEX(AFTER(tile, barrier, i), i))
                                                 END(STORE(INDEX(AFTER(sums, ..., i), 0), x), i)
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import cast

from tinygrad.dtype import AddrSpace, DType
from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, UOp

from asmgen.frontend.hints import UNROLLED, Lag


class Statements:
    def __init__(self) -> None:
        # What has been done so far, and the part of that which ends with the latest barrier.
        self.done: tuple[UOp, ...] = ()
        self._synchronized: tuple[UOp, ...] = ()
        self._loops: list[UOp] = []
        self._numbers = itertools.count()

    def array(self, size: int, dtype: DType, space: AddrSpace = AddrSpace.REG) -> UOp:
        return cast(UOp, UOp.placeholder((size,), dtype, next(self._numbers), space))

    def element(self, array: UOp, index: UOp | int) -> UOp:
        # tinygrad would put a barrier of its own between a shared access and an earlier store.
        earlier = self._synchronized if array.addrspace is AddrSpace.LOCAL else self.done
        return cast(UOp, array.after(*earlier, *self._loops).index(index))

    def load(self, array: UOp, index: UOp | int) -> UOp:
        return cast(UOp, self.element(array, index).load())

    def assign(self, array: UOp, first: UOp | int, *values: UOp) -> None:
        self.do(*(self.element(array, first + at).store(x) for at, x in enumerate(values)))

    def do(self, *stores: UOp) -> None:
        """Each store must use an array, which puts it after the latest barrier."""
        # tinygrad allows no barrier in a GROUP.
        earlier = () if self.done == self._synchronized else self.done
        self.done = (UOp.group(*earlier, *stores),)

    def barrier(self, lag: Lag | None = None) -> None:
        self.done = self._synchronized = (UOp(Ops.BARRIER, src=self.done, arg=lag),)

    @contextlib.contextmanager
    def loop(self, trips: UOp | int, kind: AxisType = AxisType.REDUCE) -> Iterator[UOp]:
        counter, before = UOp.range(trips, next(self._numbers), kind), self._synchronized
        if counter.vmax == 0:
            yield UOp.const(0)
            return
        self._loops.append(counter)
        yield counter
        self.done = (self.done[0].end(self._loops.pop()),)
        if self._synchronized != before:
            self._synchronized = self.done

    def unrolled(self, trips: int) -> contextlib.AbstractContextManager[UOp]:
        return self.loop(trips, UNROLLED)
