"""Decides who is right where a kernel's results differ from its reference's.

No one tolerance suits a cast, a sum of a million terms and the place of a maximum. So the UOps are
evaluated for each element that differs, which gives the bounds of its right results.

On a large launch that would take long, as nearly all sums differ in their last bits. There an
element passes at once if it is as near to the C's result as the C's own rounding makes likely.
That is measured by running the C twice more, rounding up and rounding down.

Where the UOps cannot be followed, the C decides in their place.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from tinygrad.dtype import DType, dtypes
from tinygrad.uop import GroupOp, Ops

from asmgen.capture import Buffers, CapturedKernel
from asmgen.comparison.exact import bounds
from asmgen.comparison.exact.bounds import Bounds, UndecidedError
from asmgen.comparison.exact.evaluator import Evaluation
from asmgen.comparison.exact.formats import Array, format_of, rounded, spacing, storage, to_numbers
from asmgen.comparison.host import HostError, HostKernel

# A launch that costs no more, in operations on one thread, is evaluated wherever it differs.
_AFFORDABLE_COST = 4_000_000
_MOST_WRONG_ELEMENTS = 1000
# The C sums in another order and has its own functions, so it gets more room than our code.
_REFERENCE_WIDTHS, _REFERENCE_ULPS = 8, 16
# Nor do those functions keep every denormal.
_LEAST_NORMAL = 2.0**-126


class WrongElement(NamedTuple):
    position: int  # Of the buffer, among the kernel's.
    element: int
    low: float
    high: float


@dataclass
class Verdict:
    # The first elements of ours that are wrong, and the very first in words.
    wrong: list[WrongElement] = field(default_factory=list)
    mismatch: str | None = None
    # The first element of the reference that is wrong, in words.
    wrong_reference: str | None = None
    # How many elements differ where the UOps allow anything.
    undefined: int = 0
    # Why the UOps could not be followed, if they could not.
    undecided: str | None = None
    # The most that an edit has changed an element of the generated kernel's.
    max_change: float = 0
    max_ulps: float = 0
    max_error: float = 0


@dataclass
class Judge:
    kernel: CapturedKernel
    evaluation: Evaluation
    inputs: Buffers
    ours: Buffers
    # The C and its results, if it ran.
    host: HostKernel | None
    theirs: Buffers | None
    # For an edited kernel, the results of the generated one.
    unedited: Buffers | None

    def verdict(self) -> Verdict:
        verdict, places = Verdict(), self.inputs.places
        parameters = list(enumerate(self.kernel.parameters))
        written = {places[at][0] for at, parameter in parameters if parameter.is_written}
        with np.errstate(all="ignore"):
            for at, parameter in parameters:
                if parameter.is_written:
                    self._judge_output(at, verdict)
                elif places[at][0] not in written:
                    self._judge_input(at, verdict)
        return verdict

    def _judge_input(self, at: int, verdict: Verdict) -> None:
        elements = np.flatnonzero(self._differs(self.ours, self.inputs, at))[:_MOST_WRONG_ELEMENTS]
        got, before = (self._numbers(each, at, elements) for each in (self.ours, self.inputs))
        verdict.wrong += map(
            WrongElement, [at] * len(got), *map(_plain, (elements, before, before))
        )
        if len(elements) and verdict.mismatch is None:
            verdict.mismatch = (
                f"{self._place(at, elements[0])} is an input, and was changed from "
                f"{self._show(at, before[0])} to {self._show(at, got[0])}"
            )

    def _judge_output(self, at: int, verdict: Verdict) -> None:
        parameter = self.kernel.parameters[at]
        if self.theirs is None:
            differs = np.ones(parameter.nbytes // parameter.dtype.itemsize, bool)
        else:
            differs = self._differs(self.ours, self.theirs, at)
        # An edit may have made the same mistake as tinygrad's C. Beside one's own C it is meant to.
        is_own = self.host is not None and self.host.is_own
        rivals = [] if self.theirs is None else [self.theirs]
        if self.unedited is not None and not is_own:
            differs |= self._differs(self.ours, self.unedited, at)
            rivals.append(self.unedited)
        elements = np.flatnonzero(differs)
        got = self._numbers(self.ours, at, elements)
        if self.unedited is not None and not is_own:
            changes = _distance(got, self._numbers(self.unedited, at, elements))
            verdict.max_change = max(verdict.max_change, float(changes.max(initial=0)))
        # What the error is measured from: the reference, or where that is no guide the UOps.
        standard = self._numbers(self.theirs or self.ours, at, elements)

        is_open = np.ones(len(elements), bool)
        if len(elements) and self.theirs and (is_own or self.evaluation.cost > _AFFORDABLE_COST):
            is_open = ~np.all([self._is_near(at, elements, got, each) for each in rivals], axis=0)
        pending = np.flatnonzero(is_open)
        for run, allowed in self._bounds(at, elements[pending], verdict) if len(pending) else ():
            chosen, pending = np.split(pending, [len(run)])
            standard[chosen] = self._judge_run(at, run, got[chosen], allowed, verdict)
            if verdict.wrong:
                break
        errors = _distance(got, standard)
        ulps = errors / _ulp(standard, parameter.dtype)
        verdict.max_error = max(verdict.max_error, float(errors.max(initial=0)))
        verdict.max_ulps = max(verdict.max_ulps, float(ulps.max(initial=0)))

    def _bounds(self, at: int, elements: Array, verdict: Verdict) -> Iterator[tuple[Array, Bounds]]:
        slot, given = self.kernel.parameters[at].slot, 0
        try:
            for run, allowed in self.evaluation.bounds(slot, elements):
                given += len(run)
                yield run, allowed
        except UndecidedError as error:
            verdict.undecided = verdict.undecided or str(error)
            yield elements[given:], self._bounds_from_the_c(at, elements[given:])

    def _bounds_from_the_c(self, at: int, elements: Array) -> Bounds:
        """What the C gives under any rounding, with some room. With no C, anything."""
        if self.theirs is None:
            nothing = bounds.unknown(self.kernel.parameters[at].dtype)
            return Bounds(*(np.repeat(end, len(elements)) for end in nothing.ends))
        results = (self.theirs, *(self._directed_results or ()))
        given = bounds.hull(*(self._numbers(each, at, elements) for each in results))
        return self._with_room(at, elements, given) if given.low.dtype.kind == "f" else given

    def _judge_run(
        self, at: int, elements: Array, got: Array, allowed: Bounds, verdict: Verdict
    ) -> Array:
        """Judge both sides on some elements, and give the standard for our error in each."""
        dtype = self.kernel.parameters[at].dtype
        # A bool that may go either way is most often a close comparison, which is no mystery.
        is_unknown = allowed.is_unknown() & (dtype != dtypes.bool or bool(verdict.undecided))
        if dtype == dtypes.bool:
            allowed = Bounds(allowed.low.view(np.uint8), allowed.high.view(np.uint8))
        is_wrong = ~_is_within(got, allowed) & ~is_unknown
        strays = np.zeros(len(elements), bool)
        if self.unedited is not None and is_unknown.any():
            # The UOps allow anything, but an edit must still do as someone does.
            rivals = filter(None, (self.theirs, self.unedited))
            is_near = [self._is_near(at, elements, got, rival) for rival in rivals]
            strays = is_unknown & ~np.any(is_near, axis=0)
            before = Bounds.exactly(self._numbers(self.unedited, at, elements))
            allowed, is_wrong = bounds.choose(strays, before, allowed), is_wrong | strays
            is_unknown = is_unknown & ~strays
        verdict.undefined += int(is_unknown.sum())

        standard = np.where(is_unknown, got, _middle(got, allowed, dtype))
        theirs = None if self.theirs is None else self._numbers(self.theirs, at, elements)
        if theirs is not None:
            is_off = self._is_reference_wrong(at, elements, theirs, allowed) & ~is_unknown & ~strays
            standard = np.where(is_off | is_unknown, standard, theirs)
            if is_off.any() and verdict.wrong_reference is None:
                first = int(is_off.argmax())
                verdict.wrong_reference = (
                    f"The reference is wrong: it gives {self._show(at, theirs[first])} for "
                    f"{self._place(at, elements[first])}, and {self._allow(at, allowed, first)}."
                )
        if len(wrong := np.flatnonzero(is_wrong)[:_MOST_WRONG_ELEMENTS]):
            columns = (each[wrong] for each in (elements, allowed.low, allowed.high))
            verdict.wrong += map(WrongElement, [at] * len(wrong), *map(_plain, columns))
            first = int(wrong[0])
            is_kept = not self._differs(self.ours, self.inputs, at)[elements[first]]
            state = "is not written" if is_kept else f"is {self._show(at, got[first])}"
            others = [] if theirs is None else [f"the C gives {self._show(at, theirs[first])}"]
            if strays[first]:
                others.append(f"the generated kernel gives {self._show(at, allowed.low[first])}")
            elif not verdict.undecided:
                others.append(self._allow(at, allowed, first))
            verdict.mismatch = verdict.mismatch or (
                f"First wrong element: {self._place(at, elements[first])} {state}; "
                f"{', and '.join(others)}."
            )
        return standard

    def _is_near(self, at: int, elements: Array, got: Array, rival: Buffers) -> Array:
        """Where a difference from another's result is no more than rounding is likely to make."""
        dtype, theirs = self.kernel.parameters[at].dtype, self._numbers(rival, at, elements)
        distance = _distance(got, theirs)
        ulps = dtype.itemsize // 2 if dtypes.is_float(dtype) else 0
        tolerance = min(ulps, 2) * _ulp(theirs, dtype)
        if dtypes.is_float(dtype) and (distance > tolerance).any():
            tolerance += self._spread(at, elements) * self._share_of_spread(at)
        is_near: Array = distance <= tolerance
        return is_near

    def _share_of_spread(self, at: int) -> float:
        """Half of the spread is what the C loses at worst. A thread that sums as much may too."""
        evaluation = self.evaluation
        if evaluation.team_size == 1:
            return 0.5
        # Shorter sums lose less. Errors that do not all go one way grow as √n rather than as n.
        outputs = self.inputs.sizes[at] // self.kernel.parameters[at].dtype.itemsize
        length = evaluation.additions * evaluation.threads / outputs
        return min(0.5, 8 / math.sqrt(max(length, 1)))

    def _is_reference_wrong(
        self, at: int, elements: Array, theirs: Array, allowed: Bounds
    ) -> Array:
        is_off = ~_is_within(theirs, allowed)
        computed = (uop.dtype for uop in self.kernel.uops if uop.op in (*GroupOp.ALU, Ops.WMMA))
        if theirs.dtype.kind != "f" or not is_off.any() or not any(map(dtypes.is_float, computed)):
            return is_off
        return ~_is_within(theirs, self._with_room(at, elements, allowed))

    def _with_room(self, at: int, elements: Array, allowed: Bounds) -> Bounds:
        """Bounds of floats, widened by what may lie between a right kernel and a right C."""
        used = {self.kernel.parameters[at].dtype, *(uop.dtype for uop in self.kernel.uops)}
        floats = filter(dtypes.is_float, used)
        epsilon = max(format_of(dtype).epsilon for dtype in floats if dtype in dtypes.all)
        sizes = allowed.magnitude()
        room = _REFERENCE_ULPS * epsilon * sizes.max(initial=0, where=np.isfinite(sizes))
        room += _REFERENCE_WIDTHS * np.nan_to_num(allowed.high - allowed.low, posinf=0)
        room += self._spread(at, elements) + _LEAST_NORMAL
        return Bounds(allowed.low - room, allowed.high + room)

    def _spread(self, at: int, elements: Array) -> Array:
        """How far apart the C's results are when it rounds up and when it rounds down."""
        if self._directed_results is None:
            return np.zeros(len(elements))
        up, down = (self._numbers(each, at, elements) for each in self._directed_results)
        spread: Array = np.nan_to_num(np.abs(up - down), posinf=0)
        return spread

    @functools.cached_property
    def _directed_results(self) -> tuple[Buffers, Buffers] | None:
        try:
            return None if self.host is None else (self.host.run("up"), self.host.run("down"))
        except HostError:  # A float that is rounded otherwise may have become a bad index.
            return None

    def _differs(self, first: Buffers, second: Buffers, at: int) -> Array:
        bits = np.dtype(f"u{self.kernel.parameters[at].dtype.itemsize}")
        differs: Array = first[at].view(bits) != second[at].view(bits)
        return differs

    def _numbers(self, buffers: Buffers, at: int, elements: Array) -> Array:
        dtype = self.kernel.parameters[at].dtype
        # A bool is judged as its byte, which must be 0 or 1.
        kind = np.uint8 if dtype == dtypes.bool else storage(dtype)
        return to_numbers(buffers[at].view(kind)[elements], dtype)

    def _place(self, at: int, element: int) -> str:
        return f"data{self.kernel.parameters[at].slot}[{element}]"

    def _show(self, at: int, number: np.generic) -> str:
        """With as many digits as the type has."""
        dtype = self.kernel.parameters[at].dtype
        return str(np.float32(number) if dtypes.is_float(dtype) and dtype.itemsize < 8 else number)

    def _allow(self, at: int, allowed: Bounds, place: int) -> str:
        low, high = (self._show(at, end[place]) for end in (allowed.low, allowed.high))
        return f"the UOps give {low}" if low == high else f"the UOps allow {low} to {high}"


def _plain(array: Array) -> list[float]:
    numbers: list[float] = array.tolist()
    return numbers


def _is_within(numbers: Array, allowed: Bounds) -> Array:
    is_within: Array = (allowed.low <= numbers) & (numbers <= allowed.high)
    return is_within | (np.isnan(numbers) & np.isnan(allowed.low))


def _middle(got: Array, allowed: Bounds, dtype: DType) -> Array:
    """The best guess at the true results."""
    nearest = np.clip(got, allowed.low, allowed.high)
    if not dtypes.is_float(dtype):
        return nearest
    middle = allowed.low / 2 + allowed.high / 2
    return np.where(np.isfinite(middle), rounded(middle, dtype), nearest)


def _distance(a: Array, b: Array) -> Array:
    """Two NaNs are alike, and a NaN is infinitely far from a number."""
    if a.dtype.kind != "f":
        return (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)) * 1.0
    is_alike = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_alike, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def _ulp(numbers: Array, dtype: DType) -> Array:
    return spacing(numbers, dtype) if dtypes.is_float(dtype) else np.ones(len(numbers))
