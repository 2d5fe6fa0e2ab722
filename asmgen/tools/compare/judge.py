"""Decides who is right where a kernel's results differ from its rivals'.

The rivals are the C and, for an edit, the generated kernel. No one tolerance suits a cast, a sum of
a million terms and the place of a maximum. So the UOps are evaluated for each element that differs,
which gives the bounds of its right results. Where the UOps cannot be followed, the C decides.

Evaluation is slow, and nearly all sums differ in their last bits. So on a large launch, or a
kernel's later ones, an element passes at once if it is as near to the rivals as the C's own
rounding makes likely.

Bounds can be so wide that they hold almost anything. An element that passes only thanks to that is
*in doubt*, and the verdict says so.
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from asmgen.frontend import scratch
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.exact import bounds
from asmgen.frontend.exact.bounds import Bounds, UndecidedError
from asmgen.frontend.exact.evaluator import Evaluation
from asmgen.frontend.numpy_types import Array, rounded
from asmgen.frontend.traits import computes_floats
from asmgen.tools.compare.output import Output, distance, is_within
from asmgen.tools.compare.tolerances import Tolerances

# A launch that costs no more, in operations on one thread, is evaluated wherever it differs.
_AFFORDABLE_COST = 4_000_000
MOST_WRONG_ELEMENTS = 1000
_ELEMENTS_PER_RUN = 1 << 17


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
    # The first element that is in doubt, in words.
    doubt: str | None = None
    # The first element of the reference that is wrong, in words.
    wrong_reference: str | None = None
    # Why the UOps could not be followed, if they could not.
    undecided: str | None = None
    # The most that an edit has changed an element of the generated kernel's.
    max_change: float = 0
    max_ulps: float = 0
    max_error: float = 0


@dataclass
class Judge(Tolerances):
    # Whether to evaluate every element that differs, if that is affordable.
    is_thorough: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel, self.inputs = self.evaluation.kernel, self.evaluation.inputs
        self._verdict = Verdict()
        self._buffers = [
            Output(at, each.slot, each.numpy_type, each.length)
            for at, each in enumerate(self.kernel.parameters)
        ]
        self._outputs = [x for x in self._buffers if self.kernel.parameters[x.position].is_written]

    def verdict(self) -> Verdict:
        places = self.inputs.places
        written = {places[output.position][0] for output in self._outputs}
        with np.errstate(all="ignore"):
            for buffer in self._buffers:
                if buffer in self._outputs:
                    self._judge_output(buffer)
                elif places[buffer.position][0] not in written:
                    self._judge_input(buffer)
        return self._verdict

    def is_telling(self) -> bool:
        """Results that are all zero, infinite or NaN say little about a kernel."""
        with np.errstate(all="ignore"):
            return any(map(self.largest, self._outputs))

    def _judge_input(self, buffer: Output) -> None:
        if np.may_share_memory(self.ours[buffer.position], self.inputs[buffer.position]):
            return
        for part in scratch.slices(buffer.length):
            elements = part.start + np.flatnonzero(buffer.differs(self.ours, self.inputs, part))
            if len(elements):
                got, before = (buffer.numbers(each, elements) for each in (self.ours, self.inputs))
                mismatch = (
                    f"{buffer.place(elements[0])} is an input, and was changed from "
                    f"{buffer.show(before[0])} to {buffer.show(got[0])}"
                )
                self._condemn(buffer, elements, Bounds.exactly(before), mismatch)
                return

    def _judge_output(self, output: Output) -> None:
        for elements in self._open_elements(output):
            for run, allowed in self._bounds(output, elements):
                self._judge_run(output, run, allowed)
                if self._verdict.wrong:
                    return

    def _open_elements(self, output: Output) -> Iterator[Array]:
        """Those that the rivals do not vouch for, gathered into runs that are worth evaluating."""
        is_quick = self.is_own or not self.is_thorough or self.evaluation.cost > _AFFORDABLE_COST
        # On made-up inputs the question is only whether an edit has changed anything.
        witnesses = self.rivals[-1:] if self.is_made_up else self.rivals
        is_all_open = not witnesses or (self.theirs is None and not self.is_made_up)
        waiting = np.arange(0)
        for part in scratch.slices(output.length):
            differences = [output.differs(self.ours, each, part) for each in witnesses]
            elements = np.arange(part.start, part.stop)
            if not is_all_open:
                elements = elements[np.any(differences, axis=0)]
            if self.unedited is not None and not self.is_own:
                got, before = (output.numbers(x, elements) for x in (self.ours, self.unedited))
                changes = distance(got, before)
                self._verdict.max_change = float(changes.max(initial=self._verdict.max_change))
            if is_quick and self.theirs is not None:
                is_near = np.all([self.is_near(output, elements, x) for x in witnesses], axis=0)
                passed, elements = elements[is_near], elements[~is_near]
                self._measure(output, passed, output.numbers(self.theirs, passed))
            waiting = np.concatenate([waiting, elements])
            if len(waiting) >= (1 if part.stop == output.length else _ELEMENTS_PER_RUN):
                yield waiting
                waiting = np.arange(0)

    def _bounds(self, output: Output, elements: Array) -> Iterator[tuple[Array, Bounds]]:
        given = 0
        try:
            for run, allowed in self.evaluation.bounds(output.slot, elements):
                given += len(run)
                yield run, allowed
        except UndecidedError as error:
            self._verdict.undecided = self._verdict.undecided or str(error)
            yield elements[given:], self.bounds_from_the_c(output, elements[given:])

    def _judge_run(self, output: Output, elements: Array, allowed: Bounds) -> None:
        verdict, got = self._verdict, output.numbers(self.ours, elements)
        # A bool that may go either way is most often a close comparison, which is no mystery.
        is_open = allowed.is_unknown() & (output.dtype != np.bool_ or bool(verdict.undecided))
        if output.dtype == np.bool_:
            allowed = Bounds(allowed.low.view(np.uint8), allowed.high.view(np.uint8))
        is_wrong = ~is_within(got, allowed) & ~is_open
        # Where the UOps allow anything, only a rival can vouch for a result.
        strays = is_open.copy()
        for rival in self.rivals if is_open.any() else ():
            strays &= ~self.is_near(output, elements, rival)
        is_doubtful = strays | (self.is_far(output, elements, allowed) & ~is_open)
        is_by_hand = self.is_own or self.unedited is not None
        suspects = is_doubtful | (is_wrong & (self.unedited is not None))
        best = allowed
        if output.is_float and not self.is_own and suspects.any():
            exact = self._exact_bounds(output, elements, suspects)
            is_excused = self._is_more_exact(output, elements, allowed, exact)
            is_wrong &= ~is_excused | (self.unedited is None)
            is_doubtful &= ~is_excused
            best = bounds.choose(exact.is_unknown(), allowed, exact)
        if verdict.undecided and self.theirs is None:
            is_doubtful |= True

        expected = allowed
        standard = np.where(is_open, got, _middle(output, got, best))
        if is_by_hand and not self.is_made_up:
            is_wrong |= strays & is_doubtful
            by_rival = Bounds.exactly(output.numbers(self.rivals[-1], elements))
            expected = bounds.choose(strays, by_rival, expected)
        if self.theirs is not None:
            theirs = output.numbers(self.theirs, elements)
            is_off = self._is_reference_wrong(output, elements, allowed) & ~is_open
            if is_off.any() and verdict.wrong_reference is None:
                at = int(is_off.argmax())
                verdict.wrong_reference = (
                    f"The reference is wrong: it gives {output.show(theirs[at])} for "
                    f"{output.place(elements[at])}, and {output.show_bounds(allowed, at)}."
                )
            if self.is_own and is_off.any():
                # Where one's own C parts with the UOps, the kernel must go with the C.
                by_the_c = self.bounds_from_the_c(output, elements)
                is_wrong = np.where(is_off, ~is_wrong | ~is_within(got, by_the_c), is_wrong)
                expected = bounds.choose(is_off, Bounds.exactly(theirs), expected)
            standard = theirs if self.is_own else np.where(is_off | is_open, standard, theirs)
        self._measure(output, elements, standard)

        if is_wrong.any():
            at = int(is_wrong.argmax())
            mismatch = f"First wrong element: {self._describe(output, elements, allowed, at)}."
            right = Bounds(expected.low[is_wrong], expected.high[is_wrong])
            self._condemn(output, elements[is_wrong], right, mismatch)
        elif is_doubtful.any() and verdict.doubt is None:
            verdict.doubt = self._describe(output, elements, allowed, int(is_doubtful.argmax()))

    def _describe(self, output: Output, elements: Array, allowed: Bounds, at: int) -> str:
        element, is_open = elements[at : at + 1], allowed.is_unknown()[at]
        is_written = output.differs(self.ours, self.inputs, element).any()
        is_written |= self.kernel.parameters[output.position].is_read

        def value(buffers: Buffers) -> str:
            return output.show(output.numbers(buffers, element)[0])

        others = [] if self.theirs is None else [f"the C gives {value(self.theirs)}"]
        if self.unedited is not None and (is_open or self._verdict.undecided):
            others.append(f"the generated kernel gives {value(self.unedited)}")
        elif not self._verdict.undecided:
            others.append("the UOps allow anything" if is_open else output.show_bounds(allowed, at))
        state = f"is {value(self.ours)}" if is_written else "is not written"
        return "; ".join(
            filter(None, [f"{output.place(element[0])} {state}", ", and ".join(others)])
        )

    def _condemn(self, output: Output, elements: Array, right: Bounds, mismatch: str) -> None:
        columns = (
            each[:MOST_WRONG_ELEMENTS].tolist() for each in (elements, right.low, right.high)
        )
        self._verdict.wrong += (
            WrongElement(output.position, *x) for x in zip(*columns, strict=True)
        )
        self._verdict.mismatch = self._verdict.mismatch or mismatch

    def _measure(self, output: Output, elements: Array, standard: Array) -> None:
        verdict, errors = self._verdict, distance(output.numbers(self.ours, elements), standard)
        verdict.max_error = float(errors.max(initial=verdict.max_error))
        verdict.max_ulps = float((errors / output.ulp(standard)).max(initial=verdict.max_ulps))

    def _exact_bounds(self, output: Output, elements: Array, asked: Array) -> Bounds:
        """What wider floats give for some of the elements. Of the others nothing is known."""
        exact = output.unknown(len(elements))
        with contextlib.suppress(UndecidedError):
            runs = [run for _, run in self._widened.bounds(output.slot, elements[asked])]
            exact.low[asked] = np.concatenate([run.low for run in runs])
            exact.high[asked] = np.concatenate([run.high for run in runs])
        return exact

    def _is_more_exact(
        self, output: Output, elements: Array, allowed: Bounds, exact: Bounds
    ) -> Array:
        """Where ours is the exact result, or no farther from it than a right rival is."""
        got, truth = output.numbers(self.ours, elements), exact.low / 2 + exact.high / 2
        leeway = self.trust(output, truth)
        if self.rivals:
            theirs = output.numbers(self.rivals[-1], elements)
            is_right = is_within(theirs, allowed) | (self.unedited is None)
            # Any number is nearer than a rival that has overflowed, so ours must be near as well.
            is_lost = ~np.isfinite(theirs) & np.isfinite(truth)
            near = self.trust(output, truth, np.abs(truth).max(initial=0, where=is_lost))
            by_rival = np.nan_to_num(distance(theirs, truth), posinf=0) * is_right
            leeway = np.where(is_lost, near, by_rival)
        is_close: Array = is_within(got, exact) | (distance(got, truth) <= leeway)
        return is_close & ~exact.is_unknown()

    @functools.cached_property
    def _widened(self) -> Evaluation:
        return Evaluation(
            self.kernel, self.inputs, fast_math=self.evaluation.fast_math, precision="wider"
        )

    def _is_reference_wrong(self, output: Output, elements: Array, allowed: Bounds) -> Array:
        assert self.theirs is not None
        theirs = output.numbers(self.theirs, elements)
        is_off = ~is_within(theirs, allowed)
        if not output.is_float or not is_off.any() or not computes_floats(self.kernel.uops):
            return is_off
        return ~is_within(theirs, self.with_room(output, elements, allowed))


def _middle(output: Output, got: Array, allowed: Bounds) -> Array:
    """The best guess at the true results."""
    nearest = np.clip(got, allowed.low, allowed.high)
    if not output.is_float:
        return nearest
    middle = allowed.low / 2 + allowed.high / 2
    return np.where(np.isfinite(middle), rounded(middle, output.dtype), nearest)
