"""The comparison of a hand-written kernel with the tensor function that its author gave.

There are no UOps to bound its rounding by. So a float may differ in its last two fifths of digits,
and by as much more as the function's own result moves when its inputs are disturbed in those. That
allows for a sum that cancels. Where all right results are whole numbers, as on made-up inputs
they often are, the order of a sum does not matter, and a single missing term shows.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from asmgen.bridge.references import Reference
from asmgen.errors import LimitError, SimulatorFaultError, VerificationError
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.numpy_types import Array, converted, format_of, widened
from asmgen.tools.compare.judge import MOST_WRONG_ELEMENTS, WrongElement
from asmgen.tools.compare.output import Output, distance
from asmgen.tools.compare.trial import Trial

_SHARE_OF_DIGITS = 0.6
_DISTURBANCES = 3
_MADE_UP_SETS = 2


@dataclass
class FunctionTrial(Trial):
    reference: Reference = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_by_hand = True
        self._buffers = [
            Output(at, each.slot, each.numpy_type, each.length)
            for at, each in enumerate(self.kernel.parameters)
        ]
        epsilons = (format_of(each.dtype).epsilon for each in self._buffers if each.is_float)
        self._epsilon = max(epsilons, default=0)
        self._slack: float = self._epsilon**_SHARE_OF_DIGITS

    def run(self) -> None:
        try:
            ours = self._run_handwritten()
        except (SimulatorFaultError, VerificationError, LimitError) as error:
            if self.occasion != "made up":  # The kernel may not be meant for such inputs.
                self.verdict.mismatch = str(error)
            return
        self.has_run = self.is_telling = True
        with np.errstate(all="ignore"):
            for buffer in self._buffers:
                if self.verdict.mismatch is None and self._is_judged(buffer):
                    self._judge(buffer, ours)

    def made_up_inputs(self) -> Iterator[Buffers]:
        """Small whole numbers for the floats that are only read. An integer may be an index."""
        written = {self.inputs.places[at][0] for at in self._results}
        varied = [
            each
            for each in self._buffers
            if each.is_float and self.inputs.places[each.position][0] not in written
        ]
        for seed in range(_MADE_UP_SETS if varied else 0):
            inputs = self.inputs.copy(each.position for each in varied)
            generator = np.random.default_rng(seed)
            for each in varied:
                least = -3 if (each.numbers(self.inputs, slice(None)) < 0).any() else 1
                _fill(inputs, each, generator.integers(least, 4, each.length))
            yield inputs

    @functools.cached_property
    def _results(self) -> dict[int, Array | None]:
        return self.reference.results(self.kernel.device, self.inputs)

    def _is_judged(self, buffer: Output) -> bool:
        """An input that shares its memory with an output changes with that."""
        if buffer.position in self._results:
            return self._results[buffer.position] is not None
        places = self.inputs.places
        return all(places[buffer.position][0] != places[at][0] for at in self._results)

    def _judge(self, buffer: Output, ours: Buffers) -> None:
        got, before = (buffer.numbers(each, slice(None)) for each in (ours, self.inputs))
        is_output = buffer.position in self._results
        right = _numbers(buffer, self._results) if is_output else before
        errors, allowed = distance(got, right), np.zeros(buffer.length)
        if is_output and buffer.is_float:
            allowed = self._tolerance(buffer, right, errors, distance(right, before) > 0)
        if self.occasion == "made up":
            errors[~np.isfinite(right)] = 0
        verdict = self.verdict
        verdict.max_error = float(errors.max(initial=verdict.max_error))
        verdict.max_ulps = float((errors / buffer.ulp(right)).max(initial=verdict.max_ulps))
        if not len(wrong := np.flatnonzero(errors > allowed)):
            return
        for at in wrong[:MOST_WRONG_ELEMENTS]:
            number, room = right[at].item(), allowed[at].item() or 0
            verdict.wrong.append(
                WrongElement(buffer.position, int(at), number - room, number + room)
            )
        first, shape = wrong[0], self.reference.kernel.tensors[buffer.position].shape
        place = f"element {[*map(int, np.unravel_index(first, shape or 1))]}"
        place += f" of tensor {buffer.position}"
        is_unwritten = not buffer.differs(ours, self.inputs, wrong[:1]).any()
        state = "is left as it was" if is_unwritten else f"is {buffer.show(got[first])}"
        rival = "the reference gives" if is_output else "it is an input, and was"
        verdict.mismatch = (
            f"{len(wrong)} of {buffer.length} are wrong. "
            f"The first: {place} {state}; {rival} {buffer.show(right[first])}."
        )

    def _tolerance(self, buffer: Output, right: Array, errors: Array, is_new: Array) -> Array:
        sizes = np.nan_to_num(np.abs(right), posinf=0)
        usual = np.median(sizes[is_new]) if is_new.any() else 0
        allowed: Array = self._slack * (sizes + usual)
        if (errors > allowed).any():
            moves = (distance(_numbers(buffer, each), right) for each in self._disturbed_results)
            allowed += np.nan_to_num(functools.reduce(np.maximum, moves), posinf=0)
        # Far below where a type's whole numbers end, no partial sum is rounded either.
        is_small = sizes[is_new].max(initial=0) * self._epsilon < 1 / 16
        if self.occasion == "made up" and is_small and not (sizes[is_new] % 1).any():
            allowed = np.minimum(allowed, 0.5)
        return allowed

    @functools.cached_property
    def _disturbed_results(self) -> list[dict[int, Array | None]]:
        floats = [each for each in self._buffers if each.is_float]
        results, generator = [], np.random.default_rng(0)
        for _ in range(_DISTURBANCES):
            inputs = self.inputs.copy(each.position for each in floats)
            for each in floats:
                factors = 1 + self._slack * generator.uniform(-1, 1, each.length)
                _fill(inputs, each, each.numbers(self.inputs, slice(None)) * factors)
            results.append(self.reference.results(self.kernel.device, inputs))
        return results


def _numbers(buffer: Output, results: dict[int, Array | None]) -> Array:
    data = results[buffer.position]
    assert data is not None
    return widened(data.view(np.uint8 if buffer.dtype == np.bool_ else buffer.dtype))


def _fill(inputs: Buffers, buffer: Output, numbers: Array) -> None:
    inputs[buffer.position].view(buffer.dtype)[:] = converted(numbers, buffer.dtype)
