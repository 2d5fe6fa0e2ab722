"""The comparison of one kernel on one set of inputs."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from asmgen import cache
from asmgen.bridge import replay
from asmgen.errors import LimitError, SimulatorFaultError, VerificationError
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.exact.evaluator import Evaluation
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.settings import Settings
from asmgen.simulator.runtime.deadline import time_limit
from asmgen.tools.capture import CapturedKernel
from asmgen.tools.compare.host import HostError, HostLaunch, HostProgram, OwnReference
from asmgen.tools.compare.inputs import made_up_inputs
from asmgen.tools.compare.judge import Judge, Verdict

# An edit counts as endless after a few seconds and many times the generated kernel's own time.
_LEAST_SECONDS, _SLOWDOWN = 3, 30
# A hand-written kernel has no such yardstick, and gets the time for a product of its tensors' size.
_LEAST_OWN_SECONDS, _OWN_SECONDS_PER_STEP = 10, 2e-8
# The same for the C, which has one thread: a time for each operation of each of the GPU's.
_LEAST_C_SECONDS, _C_SECONDS_PER_OPERATION = 20, 1e-7

Occasion = Literal["first launch", "later launch", "made up"]


class Bench:
    """The ways to run one kernel. Each is compiled once, and serves all of its launches."""

    def __init__(self, kernel: CapturedKernel, own: tuple[OwnReference, str] | None) -> None:
        self.kernel, self.own_reference = kernel, own
        self.simulator = replay.Simulator(kernel.backend, kernel.chip)

    @functools.cached_property
    def host(self) -> HostProgram | str:
        """Its C, or why there is none."""
        try:
            return HostProgram(self.kernel, self.own_reference)
        except HostError as error:
            return str(error)


@dataclass
class Trial:
    """Runs a kernel and its reference on `inputs`, and has them judged."""

    bench: Bench
    kernel: CapturedKernel
    inputs: Buffers
    occasion: Occasion

    verdict: Verdict = field(default_factory=Verdict)
    has_run: bool = False
    # Whether its results could have shown a fault.
    is_telling: bool = False
    # Why there is no C, if there is none.
    missing_reference: str | None = None
    # The time that hand-written code was given, and whether it was under the sanitizer.
    seconds: float | None = None
    is_checked: bool = False

    def __post_init__(self) -> None:
        self.is_by_hand = self.kernel.edit is not None or self.bench.own_reference is not None
        self.evaluation = Evaluation(
            self.kernel.as_generated(),
            self.inputs,
            fast_math=Settings.from_environment().fast_math,
            # Someone who writes a kernel may keep more digits than the UOps ask for.
            precision="either" if self.is_by_hand else "declared",
        )
        # On a GPU a fault may end the program, so made-up inputs never go there.
        self.is_on_gpu = self.occasion != "made up" and not replay.is_simulated(self.kernel.device)

    def run(self) -> None:
        try:
            ours, unedited = self._run_ours()
        except (SimulatorFaultError, VerificationError, LimitError) as error:
            # Made-up inputs on which the generated kernel faults are not fit for it.
            if self.occasion != "made up" or (self.kernel.edit and self.seconds is not None):
                self.verdict.mismatch = str(error)
            return
        self.has_run = True
        host, theirs = self._run_the_c()
        is_made_up = self.occasion == "made up"
        if is_made_up and host is None and self.bench.own_reference is not None:
            return
        is_thorough = self.occasion != "later launch"
        judge = Judge(self.evaluation, ours, host, theirs, unedited, is_made_up, is_thorough)
        self.verdict = judge.verdict()
        self.is_telling = is_made_up and judge.is_telling()

    def made_up_inputs(self) -> Iterator[Buffers]:
        return made_up_inputs(self.evaluation)

    def _run_ours(self) -> tuple[Buffers, Buffers | None]:
        """The kernel's results, and for an edit the generated kernel's too."""
        kernel, inputs, edit = self.kernel, self.inputs, self.kernel.edit
        if edit is not None:
            results = self._screen_edit()
            if not self.is_on_gpu:
                return results
            ours, unedited = (
                replay.run(kernel.device, x.program, x, inputs)
                for x in (kernel, kernel.as_generated())
            )
            return ours.buffers, unedited.buffers
        if handwritten_in(kernel.uops):
            return self._run_handwritten(), None
        if self.is_on_gpu or replay.is_simulated(kernel.device):
            return replay.run(kernel.device, kernel.program, kernel, inputs).buffers, None
        outcome = self.bench.simulator.run(kernel.program, kernel, inputs, is_checked=False)
        return outcome.buffers, None

    def _run_handwritten(self) -> Buffers:
        """First under the sanitizer and a time limit, even if there is a GPU."""
        kernel, self.is_checked = self.kernel, True
        if kernel.edit is not None:
            kernel.edit.check_rules()
        work = sum(each.length for each in kernel.parameters) ** 1.5
        self.seconds = round(_LEAST_OWN_SECONDS + work * _OWN_SECONDS_PER_STEP)
        with time_limit(self.seconds):
            outcome = self.bench.simulator.run(kernel.program, kernel, self.inputs, is_checked=True)
        if self.is_on_gpu:
            outcome = replay.run(kernel.device, kernel.program, kernel, self.inputs)
        return outcome.buffers

    def _screen_edit(self) -> tuple[Buffers, Buffers]:
        """Try an edit where a fault or an endless loop does no harm.

        That is on the simulator even if there is a GPU, and with the sanitizer, which also finds a
        missing barrier that happens to do no damage.
        """
        kernel, inputs, edit = self.kernel, self.inputs, self.kernel.edit
        assert edit is not None
        simulate, self.is_checked = self.bench.simulator.run, True
        generated = kernel.as_generated()
        edit.check_rules()
        try:
            before = simulate(edit.original, generated, inputs, is_checked=True)
        except SimulatorFaultError:  # What the sanitizer finds here is not the edit's doing.
            self.is_checked = False
            before = simulate(edit.original, generated, inputs, is_checked=False)
        self.seconds = round(_LEAST_SECONDS + _SLOWDOWN * before.seconds)
        with time_limit(self.seconds), cache.suspended():
            after = simulate(kernel.program, kernel, inputs, is_checked=self.is_checked)
        return after.buffers, before.buffers

    def _run_the_c(self) -> tuple[HostLaunch, Buffers] | tuple[None, None]:
        kernel, own = self.kernel, self.bench.own_reference
        seconds = _LEAST_C_SECONDS + self.evaluation.cost * _C_SECONDS_PER_OPERATION
        try:
            if isinstance(program := self.bench.host, str):
                raise HostError(program)
            host = HostLaunch(program, kernel, self.inputs, seconds)
            return host, host.run()
        except HostError as error:
            if own is not None and self.occasion != "made up":
                raise HostError(f"{own[0].path}, as the C for {kernel.name}, {error}") from None
            self.missing_reference = f"The C {' '.join(str(error).splitlines()[:2])}"
            return None, None
