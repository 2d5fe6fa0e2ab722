"""Runs a kernel's UOps. The threads go in step, as the elements of arrays.

A *team* is what can be run apart from the rest: a thread, or a block if its threads cooperate.
Only the teams that write the elements in question need be run, which is what makes a large launch
affordable. Who writes what is found first, by running just the UOps that compute addresses.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.uop import GroupOp, Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend import scratch
from asmgen.frontend.atomics import is_atomic_add
from asmgen.frontend.buffers import Buffers, Launch
from asmgen.frontend.dataflow import is_text, origins, root_of
from asmgen.frontend.exact import bounds, casts, floats, integers, matrices, structure
from asmgen.frontend.exact.bounds import Bounds, UndecidedError
from asmgen.frontend.exact.memory import CollisionError, Mask, Memory, Registers, checked_offsets
from asmgen.frontend.exact.structure import Body, Region
from asmgen.frontend.hints import Matrices
from asmgen.frontend.numpy_types import NUMPY_TYPES, Array, NumPyType, is_float
from asmgen.frontend.shuffle import Butterfly

_COMPARISONS = {Ops.CMPLT: bounds.less, Ops.CMPEQ: bounds.equal, Ops.CMPNE: bounds.not_equal}
# These take their inputs as a register holds them.
_SETTLING = (Ops.CAST, Ops.TRUNC, *_COMPARISONS)
_WITHOUT_VALUE = (Ops.SINK, Ops.GROUP, Ops.BARRIER)
# The values of one batch of threads take about 16 bytes for each of these.
_VALUES_PER_BATCH = 1 << 22
_MOST_LANES = 1 << 14
# NumPy takes about as long to start an operation as to do it for this many threads.
_LEAST_LANES = 1 << 10
# A wrong kernel mostly shows in the first batch, so that has only about so many operations.
_FIRST_BATCH_COST = 1 << 28

# The floats in which a kernel computes: those of its UOps, the next wider ones, or any mixture.
Precision = Literal["declared", "wider", "either"]


class Evaluation:
    """One launch, which is evaluated as far as it is asked about."""

    def __init__(
        self,
        kernel: Launch,
        inputs: Buffers,
        *,
        fast_math: bool = False,
        precision: Precision = "declared",
    ) -> None:
        self.kernel, self.inputs = kernel, inputs
        self.fast_math, self.precision = fast_math, precision
        self.body = structure.nest(kernel.uops)
        self.team_size = math.prod(kernel.block) if structure.is_cooperative(kernel.uops) else 1
        self.threads = math.prod(kernel.grid) * math.prod(kernel.block)
        # About how many floats are added for each result.
        additions = structure.count_steps(self.body, kernel.variables, _additions) * self.threads
        results = sum(x.length for x in kernel.parameters if x.is_written)
        self.terms = additions / max(results, 1)
        # The time for the whole launch, in operations on one thread.
        self.steps = structure.count_steps(self.body, kernel.variables, lambda x: 1 + _additions(x))
        self.cost = self.steps * max(self.threads, _LEAST_LANES)
        self.indexed = structure.indexed_arrays(kernel.uops)
        self.elementwise_trips = functools.cache(
            functools.partial(structure.elementwise_trips, indexed=self.indexed)
        )
        self._has_aliases = len(inputs.storages) < len(inputs)
        self._is_half_run = False
        self._writers: dict[int, Array] | None = None
        self._is_done = np.zeros(self.threads // self.team_size, bool)

    @functools.cached_property
    def memories(self) -> dict[int, Memory]:
        parameters, memories = self.kernel.parameters, {}
        written = [at for at, parameter in enumerate(parameters) if parameter.is_written]
        low, high = (self.inputs.copy(written) for _ in range(2))
        for at, each in enumerate(parameters):
            data, place = low[at], low.places[at][0]
            is_fixed = low.storages[place] is high.storages[place]
            memories[each.slot] = Memory(
                data, data if is_fixed else high[at], each.numpy_type, each.nbytes
            )
        return memories

    @functools.cached_property
    def earlier_types(self) -> dict[UOp, set[object]]:
        return origins(self.kernel.uops, lambda uop: uop.dtype)

    def bounds(self, slot: int, elements: Array) -> Iterator[tuple[Array, Bounds]]:
        """The bounds of some elements of a buffer after the launch, a run of them at a time."""
        if is_text(self.kernel.uops):
            raise UndecidedError("the kernel was given as text")
        if any(map(is_atomic_add, self.kernel.uops)):
            raise UndecidedError("atomic additions may come in any order")
        memory, teams = self.memories[slot], self._teams(slot, elements)
        if teams is None:
            waiting = np.flatnonzero(~self._is_done)
            for batch in self._batches(len(waiting)):
                self._run(waiting[batch])
            yield elements, memory.read(elements, memory.dtype)
            return
        # Each team in the order of the first element that it is needed for.
        waiting, firsts = np.unique(teams, return_index=True)
        is_needed = (waiting >= 0) & ~self._is_done[waiting]
        order = np.argsort(firsts[is_needed])
        waiting, firsts, given = waiting[is_needed][order], firsts[is_needed][order], 0
        for batch in self._batches(max(len(waiting), 1)):
            self._run(waiting[batch])
            ready = firsts[batch.stop] if batch.stop < len(waiting) else len(elements)
            yield elements[given:ready], memory.read(elements[given:ready], memory.dtype)
            given = ready

    def _batches(self, teams: int) -> Iterator[slice]:
        most = min(max(_VALUES_PER_BATCH // len(self.kernel.uops), _LEAST_LANES), _MOST_LANES)
        start, lanes = 0, max(_FIRST_BATCH_COST // self.steps, _LEAST_LANES // 4)
        while start < teams:
            stop = start + max(min(lanes, most) // self.team_size, 1)
            yield slice(start, stop)
            start, lanes = stop, min(4 * lanes, most)

    def _run(self, teams: Array) -> None:
        if self._is_half_run:
            raise UndecidedError("some threads could not be followed to their end")
        if len(teams):
            self._is_half_run = True
            _Batch(self, teams, self.team_size).run(self.body, None)
            self._is_half_run = False
            self._is_done[teams] = True
            scratch.release()

    def _teams(self, slot: int, elements: Array) -> Array | None:
        """The team that writes each element, or -1. None if all teams are to be run."""
        if self._writers is None:
            if self._has_aliases or self.threads <= max(_LEAST_LANES // 4, self.team_size):
                return None
            slots = {each.slot: each for each in self.kernel.parameters if each.is_written}
            written = {uop for uop in self.kernel.uops if _is_buffer(uop) and uop.arg.slot in slots}
            if (addresses := structure.address_slice(self.body, written)) is None:
                return None
            writers = {at: scratch.full(each.length, -1) for at, each in slots.items()}
            for start in range(0, self.threads, _MOST_LANES):
                threads = np.arange(start, min(start + _MOST_LANES, self.threads))
                _WriterSearch(self, threads, writers).run(addresses, None)
                scratch.release()
            self._writers = writers
        teams: Array = self._writers[slot][elements]
        return teams


def _additions(uop: UOp) -> int:
    """How many floats a UOp adds in each thread."""
    if uop.op is Ops.WMMA:
        return math.prod(uop.arg[0]) // matrices.WARP_SIZE
    return uop.op in (Ops.ADD, Ops.SUB, Ops.MULACC) and dtypes.is_float(uop.dtype)


def _type(uop: UOp) -> NumPyType:
    return NUMPY_TYPES[uop.dtype]


def _wider(dtype: NumPyType) -> NumPyType:
    if not is_float(dtype):
        return dtype
    return np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)


def _is_buffer(uop: UOp) -> bool:
    return uop.op is Ops.PARAM and uop.addrspace is not AddrSpace.ALU


class _Pointer(NamedTuple):
    memory: Memory | Registers
    offset: Bounds  # In bytes.
    elements: int = 1

    def offsets(self, itemsize: int) -> Iterator[Bounds]:
        yield self.offset
        for at in range(1, self.elements):
            yield bounds.hull(*(end + at * itemsize for end in self.offset.ends))


_START = Bounds.exactly(np.zeros(1, np.int64))


class _Batch:
    """Some teams, running side by side. A vector is a list of `Bounds`."""

    def __init__(self, evaluation: Evaluation, teams: Array, team_size: int) -> None:
        self.evaluation, self.kernel = evaluation, evaluation.kernel
        self.threads = (teams[:, None] * team_size + np.arange(team_size)).ravel()
        self.team_size = team_size
        self.everyone = np.ones(len(self.threads), bool)
        self.values: dict[UOp, Any] = {}

    def run(self, body: Body, mask: Mask) -> None:
        values = self.values
        for item in body:
            if isinstance(item, Region):
                self._region(item, mask)
            else:
                values[item] = self._step(item, mask)

    def _region(self, region: Region, mask: Mask) -> None:
        opener = region.opener
        if opener.op is Ops.IF:
            if (inner := self._among(mask, self._certain(opener.src[0]))).any():
                self.run(region.body, inner)
        elif opener.dtype == dtypes.void:
            if region.again is None:
                raise UndecidedError("a loop never ends")
            while mask is None or mask.any():
                self.run(region.body, mask)
                mask = self._among(mask, self._certain(region.again))
        else:
            together = self.evaluation.elementwise_trips(region)
            if mask is None and together and together * len(self.threads) <= 2 * _MOST_LANES:
                with contextlib.suppress(CollisionError):
                    return self._side_by_side(region, together)
            trips = self._certain(opener.src[0])
            trips = trips if mask is None else np.where(mask, trips, 0)
            fewest = int(trips.min())
            for trip in range(int(trips.max())):
                self.values[opener] = bounds.constant(trip, _type(opener))
                self.run(region.body, mask if trip < fewest else self._among(mask, trips > trip))

    def _side_by_side(self, loop: Region, trips: int, depth: int = 1) -> None:
        """Run all trips of a nest at once: each loop's counter gets an axis of its own.

        A thread of a tiled product has many sums, and would else take a step for each.
        """
        counter = np.arange(int(loop.opener.src[0].vmax), dtype=_type(loop.opener))
        self.values[loop.opener] = Bounds.exactly(counter.reshape(-1, *[1] * depth))
        for item in loop.body:
            if isinstance(item, Region):
                self._side_by_side(item, trips, depth + 1)
            elif item.op is Ops.STORE:
                pointer, value = (self.values[source] for source in item.src)
                pointer.memory.store_each(pointer.offset, value, _type(item.src[0]), trips)
            else:
                self.values[item] = self._step(item, None)

    def _among(self, mask: Mask, condition: Array) -> Array:
        both: Array = condition & (self.everyone if mask is None else mask)
        return both

    def _certain(self, uop: UOp) -> Array:
        value: Bounds = self.values[uop].narrowed()
        if not value.is_exact:
            raise UndecidedError("rounding decides which way a thread goes")
        return value.low

    def _step(self, uop: UOp, mask: Mask) -> Any:
        op, values = uop.op, self.values
        if op in GroupOp.ALU or op is Ops.CAST or op is Ops.BITCAST:
            if op is Ops.CAST and uop.src[0].op is Ops.CONST:
                return bounds.constant(uop.src[0].val, _type(uop))
            inputs = [values[source] for source in uop.src]
            if isinstance(inputs[0], _Pointer):
                return inputs[0]
            if not (counts := [len(each) for each in inputs if isinstance(each, list)]):
                return self._compute(uop, inputs)
            vectors = (_elements(each, counts[0]) for each in inputs)
            return [self._compute(uop, list(each)) for each in zip(*vectors, strict=True)]
        match op:
            case Ops.INDEX | Ops.SHRINK:
                return self._index(uop)
            case Ops.LOAD:
                return self._load(uop, mask)
            case Ops.STORE:
                if len(uop.src) == 3:
                    mask = self._among(mask, self._certain(uop.src[2]))
                return self._store(uop, mask)
            case Ops.AFTER | Ops.NOOP:
                return values.get(uop.src[0]) if uop.src else None
            case Ops.CONST:  # One of a weak type has a value only once it is cast.
                return bounds.constant(uop.val, _type(uop)) if uop.dtype in NUMPY_TYPES else None
            case Ops.STACK:
                return [part for source in uop.src for part in _elements(values[source], 1)]
            case Ops.WMMA:
                parts = [[each.settled(_type(at)) for each in values[at]] for at in uop.src]
                return matrices.multiply_accumulate(uop, parts, len(self.threads))
            case Ops.CUSTOM if isinstance(uop.arg, Butterfly):
                return self._butterfly(values[uop.src[0]], uop.arg.distance)
            case Ops.CUSTOM if isinstance(uop.arg, Matrices):
                return values[uop.src[0]]
            case Ops.SPECIAL:
                return self._special(uop)
            case Ops.PARAM if not _is_buffer(uop):
                return bounds.constant(self.kernel.variables[uop.expr], _type(uop))
            case Ops.PARAM:
                return _Pointer(self.evaluation.memories[uop.arg.slot], _START)
            case Ops.BUFFER:
                return _Pointer(self._allocate(uop), _START)
        if op not in _WITHOUT_VALUE:
            raise UndecidedError(f"{op} is not known")
        return None

    def _compute(self, uop: UOp, inputs: list[Bounds]) -> Bounds:
        source, target, precision = _type(uop.src[0]), _type(uop), self.evaluation.precision
        if precision == "declared" or not is_float(source) or uop.op is Ops.BITCAST:
            return self._compute_as(uop.op, source, target, inputs)
        if precision == "either" and uop.op not in _SETTLING:  # These bounds hold the true result.
            return self._compute_as(uop.op, source, target, inputs)
        # A cast back to a type that the value had before is mere rounding. Any other is meant.
        is_rounding = uop.dtype in self.evaluation.earlier_types[uop.src[0]]
        wider = self._compute_as(
            uop.op, _wider(source), _wider(target) if is_rounding else target, inputs
        )
        if precision == "wider":
            return wider
        declared = self._compute_as(uop.op, source, target, inputs)
        if declared.is_exact and wider.is_exact and np.array_equal(declared.low, wider.low, True):
            return declared
        return bounds.select(bounds.unknown(np.dtype(bool)), declared, wider).narrowed()

    def _compute_as(
        self, op: Ops, source: NumPyType, target: NumPyType, inputs: list[Bounds]
    ) -> Bounds:
        if op is Ops.CAST or op is Ops.BITCAST:
            return (casts.cast if op is Ops.CAST else casts.bitcast)(inputs[0], source, target)
        if op is Ops.WHERE:
            return bounds.select(*inputs)
        if op in _COMPARISONS:
            return _COMPARISONS[op](*(value.settled(source) for value in inputs))
        if inputs[0].low.dtype.kind == "f":
            return floats.arithmetic(op, source, inputs, fast_math=self.evaluation.fast_math)
        return integers.arithmetic(op, inputs)

    def _butterfly(self, value: Bounds, distance: int) -> Bounds:
        partners = np.arange(len(self.threads)) ^ distance
        ends = [np.broadcast_to(end, partners.shape)[partners] for end in value.ends]
        return Bounds(ends[0], ends[-1])

    def _special(self, uop: UOp) -> Bounds:
        grid, block, axis = self.kernel.grid, self.kernel.block, int(uop.arg[-1])
        blocks, threads = np.divmod(self.threads, math.prod(block))
        in_grid = blocks // math.prod(grid[:axis]) % grid[axis]
        in_block = threads // math.prod(block[:axis]) % block[axis]
        index = {"g": in_grid, "l": in_block, "i": in_grid * block[axis] + in_block}[uop.arg[0]]
        return casts.cast(Bounds.exactly(index), index.dtype, _type(uop))

    def _allocate(self, uop: UOp) -> Memory | Registers:
        lanes = np.arange(len(self.threads))
        if uop.addrspace is AddrSpace.LOCAL:
            return Memory.unset(_type(uop), uop.max_numel(), lanes // self.team_size)
        if uop in self.evaluation.indexed:
            return Memory.unset(_type(uop), uop.max_numel(), lanes)
        return Registers(_type(uop), uop.max_numel())

    def _index(self, uop: UOp) -> Any:
        whole, index = self.values[uop.src[0]], self.values[uop.src[1]]
        count = int(root_of(uop.src[2]).val) if uop.op is Ops.SHRINK else 1
        if isinstance(whole, _Pointer):
            size, start = uop.src[0].dtype.itemsize, whole.offset
            low = start.low + index.low.astype(np.int64) * size
            is_exact = index.is_exact and start.is_exact
            high = low if is_exact else start.high + index.high.astype(np.int64) * size
            return _Pointer(whole.memory, Bounds(low, high), count)
        parts = _elements(whole, 1)
        if index.is_exact and len(index.low) == 1:
            first = int(index.low[0]) % len(parts)
            return parts[first : first + count] if count > 1 else parts[first]
        picked = parts[0]
        for at, part in enumerate(parts):
            is_here = bounds.equal(index, bounds.constant(at, _type(uop.src[1])))
            picked = bounds.select(is_here, part, picked)
        return picked

    def _load(self, uop: UOp, mask: Mask) -> Bounds | list[Bounds]:
        pointer, dtype = self.values[uop.src[0]], _type(uop)
        gate = self.values[uop.src[2]] if len(uop.src) == 3 else None
        mask = mask if gate is None else self._among(mask, gate.high)
        parts = [pointer.memory.load(at, dtype, mask) for at in pointer.offsets(dtype.itemsize)]
        if gate is not None:
            fallbacks = _elements(self.values[uop.src[1]], len(parts))
            parts = [bounds.select(gate, *pair) for pair in zip(parts, fallbacks, strict=True)]
        return parts if len(parts) > 1 else parts[0]

    def _store(self, uop: UOp, mask: Mask) -> None:
        pointer, dtype = self.values[uop.src[0]], _type(uop.src[0])
        if mask is None and isinstance(pointer.memory, Memory):
            mask = self.everyone
        parts = _elements(self.values[uop.src[1]], pointer.elements)
        for offset, part in zip(pointer.offsets(dtype.itemsize), parts, strict=True):
            pointer.memory.store(offset, part, dtype, mask)


class _WriterSearch(_Batch):
    """Notes for each element the team that stores to it, and stores nothing."""

    def __init__(self, evaluation: Evaluation, threads: Array, writers: dict[int, Array]) -> None:
        super().__init__(evaluation, threads, 1)
        self.writers = writers

    def _store(self, uop: UOp, mask: Mask) -> None:
        pointer, mask = self.values[uop.src[0]], self.everyone if mask is None else mask
        size, element = pointer.elements * uop.src[0].dtype.itemsize, pointer.memory.dtype.itemsize
        if size < element:
            raise UndecidedError("several threads may store parts of one element")
        first = checked_offsets(pointer.offset, pointer.memory.size - size, mask) // element
        writers = self.writers[root_of(uop.src[0]).arg.slot]
        for at in range(size // element):
            writers[first + at] = self.threads[mask] // self.evaluation.team_size


def _elements(value: Bounds | list[Bounds], count: int) -> list[Bounds]:
    """The elements of a vector. A scalar is repeated `count` times."""
    return value if isinstance(value, list) else [value] * count
