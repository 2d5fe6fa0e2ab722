"""The comparison of one kernel."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asmgen import cache
from asmgen.capture import Buffers, CapturedKernel
from asmgen.comparison import launching
from asmgen.comparison.exact.evaluator import Evaluation
from asmgen.comparison.host import HostError, HostKernel, OwnReference
from asmgen.comparison.judge import Judge, WrongElement
from asmgen.errors import LimitError, SimulatorFaultError, VerificationError
from asmgen.settings import Settings, checking
from asmgen.simulator.deadline import time_limit

# An edit counts as endless after a few seconds and many times the generated kernel's own time.
_LEAST_SECONDS, _SLOWDOWN = 3, 30
# The same for the C, which has one thread: a time for each operation of each of the GPU's.
_LEAST_C_SECONDS, _C_SECONDS_PER_OPERATION = 20, 1e-7


@dataclass
class Trial:
    """Runs a kernel and its reference on `inputs`, and gathers the fields of its row."""

    kernel: CapturedKernel
    inputs: Buffers
    own_reference: tuple[OwnReference, str] | None = None

    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    wrong: list[WrongElement] = field(default_factory=list)
    has_run: bool = False
    # The time that an edit was given, and whether it was under the sanitizer.
    seconds: float | None = None
    is_checked: bool = False

    def run(self) -> None:
        try:
            unedited = self._screen_edit() if self.kernel.edit is not None else None
            ours = launching.launch(self.kernel, self.kernel.program, self.inputs).buffers
        except (SimulatorFaultError, VerificationError, LimitError) as error:
            self.fields["mismatch"] = str(error)
            return
        self.has_run = True
        with tempfile.TemporaryDirectory(prefix="asmgen-") as folder:
            self._judge(ours, unedited, Path(folder))

    def _screen_edit(self) -> Buffers:
        """Try an edit where a fault or an endless loop does no harm. Gives the unedited results.

        That is on the simulator even if there is a GPU, and with the sanitizer, which also finds a
        missing barrier that happens to do no damage.
        """
        kernel, edit = self.kernel, self.kernel.edit
        assert edit is not None
        self.is_checked = True
        edit.check_rules()
        try:
            with checking(True):
                before = launching.simulate(kernel, edit.original, self.inputs)
        except SimulatorFaultError:  # What the sanitizer finds here is not the edit's doing.
            self.is_checked = False
            with checking(False):
                before = launching.simulate(kernel, edit.original, self.inputs)
        self.seconds = round(_LEAST_SECONDS + _SLOWDOWN * before.seconds)
        with checking(self.is_checked), time_limit(self.seconds), cache.suspended():
            launching.simulate(kernel, kernel.program, self.inputs)
        if launching.is_simulated(kernel):
            return before.buffers
        return launching.launch(kernel, edit.original, self.inputs).buffers

    def _judge(self, ours: Buffers, unedited: Buffers | None, folder: Path) -> None:
        kernel, inputs, own = self.kernel, self.inputs, self.own_reference
        evaluation = Evaluation(kernel, inputs, fast_math=Settings.from_environment().fast_math)
        seconds = _LEAST_C_SECONDS + evaluation.cost * _C_SECONDS_PER_OPERATION
        host: HostKernel | None
        try:
            host = HostKernel(kernel, inputs, folder, seconds, own)
            theirs = host.run()
        except HostError as error:
            if own is not None:
                raise HostError(f"{own[0].path}, as the C for {kernel.name}, {error}") from None
            host = theirs = None
            self.fields["reference"] = "none"
            self.notes.append(f"The C {' '.join(str(error).splitlines()[:2])}")

        verdict = Judge(kernel, evaluation, inputs, ours, host, theirs, unedited).verdict()
        self.wrong = verdict.wrong
        self.fields.update(
            mismatch=verdict.mismatch, max_ulps=verdict.max_ulps, max_error=verdict.max_error
        )
        if verdict.mismatch is not None and kernel.variables:
            values = ", ".join(f"{name} = {value}" for name, value in kernel.variables.items())
            self.fields["mismatch"] += f" The launch has {values}."
        if verdict.wrong_reference is not None:
            self.fields["reference"] = "wrong"
            self.notes.append(verdict.wrong_reference)
        if verdict.undecided is not None:
            outcome = "the C decides" if host is not None else "its results are not judged"
            if host is None and unedited is not None:
                outcome = "the edit must agree with the generated kernel"
            self.notes.append(f"The UOps cannot be followed, since {verdict.undecided}: {outcome}.")
        elif verdict.undefined and verdict.mismatch is None:
            self.notes.append(
                f"The UOps leave the result open for {verdict.undefined} of its elements, as after "
                "a division by zero, or an index that rounding decides. Those are not judged."
            )
        if verdict.max_change and verdict.mismatch is None:
            self.notes.append(
                f"The edit changes the results by up to {verdict.max_change:.3g}, which is within "
                "what a right kernel may."
            )
