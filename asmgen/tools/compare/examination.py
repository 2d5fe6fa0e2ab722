"""Judges one kernel at each of its launches, and keeps its row of the table."""

from dataclasses import replace

from asmgen.bridge.references import reference_of
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.tools.capture import CapturedKernel
from asmgen.tools.compare.by_function import FunctionTrial
from asmgen.tools.compare.host import OwnReference
from asmgen.tools.compare.results import KernelComparison
from asmgen.tools.compare.trial import Bench, Occasion, Trial


class Examination:
    def __init__(self, kernel: CapturedKernel, own: tuple[OwnReference, str] | None) -> None:
        self.kernel, self.bench = kernel, Bench(kernel, own)
        edit = None if kernel.edit is None else str(kernel.edit.path)
        self.row = KernelComparison(name=kernel.name, id=kernel.label, match=True, edit=edit)
        # The trial that showed a mismatch. There is none after it.
        self.failure: Trial | None = None
        # By their subjects, so that many launches give one of each.
        self._notes: dict[str, str] = {}
        self._max_change = 0.0
        # For the variables' values that were tried on made-up inputs: whether that left no doubt.
        self._is_confirmed: dict[tuple[int, ...], bool] = {}

    def judge_launch(self, kernel: CapturedKernel, inputs: Buffers) -> None:
        self.row = replace(self.row, launches=self.row.launches + 1)
        is_first = self.row.launches == 1
        trial = self._trial(kernel, inputs, "first launch" if is_first else "later launch")
        trial.run()
        self._record(trial)
        verdict, sizes = trial.verdict, tuple(kernel.variables.values())
        if verdict.mismatch is not None:
            self._fail(trial, "" if is_first else f"At launch {self.row.launches}: ")
        elif (trial.is_by_hand or verdict.doubt) and sizes not in self._is_confirmed:
            self._is_confirmed[sizes] = self._try_made_up_inputs(trial)
        if self.failure is None:
            self._weigh(trial, is_confirmed=self._is_confirmed.get(sizes, False))
        else:
            self._notes.pop("change", None)
        self.row = replace(self.row, notes=tuple(self._notes.values()))

    def _trial(self, kernel: CapturedKernel, inputs: Buffers, occasion: Occasion) -> Trial:
        if self.bench.own_reference is None and (reference := reference_of(kernel.uops)):
            return FunctionTrial(self.bench, kernel, inputs, occasion, reference=reference)
        return Trial(self.bench, kernel, inputs, occasion)

    def _try_made_up_inputs(self, real: Trial) -> bool:
        """Whether they leave no doubt: all of them for what was written by hand, else any."""
        are_clear = []
        for inputs in real.made_up_inputs():
            trial = self._trial(real.kernel, inputs, "made up")
            trial.run()
            if trial.verdict.mismatch is not None:
                self._record(trial)
                self._fail(trial, "On made-up inputs: ")
                return False
            if trial.is_telling:
                are_clear.append(trial.verdict.doubt is None)
            if any(are_clear) and not real.is_by_hand:
                return True
        return bool(are_clear) and all(are_clear)

    def _record(self, trial: Trial) -> None:
        row, verdict = self.row, trial.verdict
        if trial.missing_reference is not None:
            self._notes.setdefault("no C", trial.missing_reference)
            row = replace(row, reference="none") if row.reference == "right" else row
        if verdict.wrong_reference is not None:
            row = replace(row, reference="wrong")
            if self.bench.own_reference is None or verdict.mismatch is None:
                self._notes.setdefault("wrong C", verdict.wrong_reference)
        if verdict.undecided is not None and trial.missing_reference is None:
            note = f"The UOps cannot be followed, since {verdict.undecided}: the C decides."
            self._notes.setdefault("undecided", note)
        # With neither UOps nor C, there is nothing to measure an error from.
        if trial.has_run and not (verdict.undecided and trial.missing_reference):
            row = replace(
                row,
                max_ulps=max(row.max_ulps or 0, verdict.max_ulps),
                max_error=max(row.max_error or 0, verdict.max_error),
            )
        self.row = row

    def _fail(self, trial: Trial, occasion: str) -> None:
        mismatch = f"{occasion}{trial.verdict.mismatch}"
        if trial.has_run and (variables := trial.kernel.variables):
            values = ", ".join(f"{name} = {value}" for name, value in variables.items())
            mismatch += f" The launch has {values}."
        self.failure = trial
        self.row = replace(self.row, match=False, mismatch=mismatch, unjudged=None)

    def _weigh(self, trial: Trial, *, is_confirmed: bool) -> None:
        """Say what is left to say of a launch in which nothing was found wrong."""
        verdict, unjudged = trial.verdict, None
        if verdict.max_change > self._max_change:
            self._max_change = verdict.max_change
            self._notes["change"] = (
                f"The edit changes the results by up to {verdict.max_change:.3g}, which is within "
                "what a right kernel may."
            )
        if verdict.undecided is not None and trial.missing_reference is not None:
            unjudged = f"{verdict.undecided}, and it has no C. Give your own with --reference"
            if handwritten_in(trial.kernel.uops):
                unjudged = "it was written by hand. Give `asmgen.kernel` a `reference`"
        elif verdict.doubt is not None and not is_confirmed:
            unjudged = f"its bounds are too wide to tell, on made-up inputs too. {verdict.doubt}"
        elif verdict.doubt is not None:
            note = f"{verdict.doubt}. That says little, so made-up inputs have judged the kernel."
            self._notes.setdefault("doubt", note)
        if unjudged is not None and self.row.unjudged is None:
            self.row = replace(self.row, match=False, unjudged=f"Not judged: {unjudged}.")
