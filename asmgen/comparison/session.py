"""Follows a program from kernel to kernel. Each is compared as it comes, and its inputs dropped."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asmgen.capture import Buffers, CapturedKernel, Program, capture, reference_source
from asmgen.comparison import figures, host, launching
from asmgen.comparison.host import OwnReference
from asmgen.comparison.reproducer import write_reproducer
from asmgen.comparison.results import Comparison, KernelComparison
from asmgen.comparison.trial import Trial
from asmgen.errors import ConfigurationError, SimulatorFaultError

_MOST_NAMES = 30
# The title of the machine code that the vendor's assembler makes of our text.
ASSEMBLED = "asmgen, assembled"


@dataclass
class Session:
    # The name or the id of the kernels to compare, if not all.
    only: str | None = None
    reference: Path | None = None
    reproducers: Path | None = None
    with_figures: bool = True
    # Called before each kernel is compared.
    on_progress: Callable[[str], object] = lambda name: None

    rows: list[KernelComparison] = field(default_factory=list)
    _notes: dict[str, None] = field(default_factory=dict)
    _names: dict[str, None] = field(default_factory=dict)
    # Each kernel's row, by its id and its text.
    _places: dict[tuple[str, str], int] = field(default_factory=dict)
    _own: OwnReference | None = None
    _is_own_used: bool = False
    # The first kernel and its inputs, while it is the only one and the reference has found none.
    _lone: tuple[CapturedKernel, Buffers] | None = None

    def run(
        self, program: Program, arguments: Sequence[Any], *, target: str | None, arch: str | None
    ) -> Comparison:
        host.check_compiler(host.compiler_command())
        self._own = None if self.reference is None else OwnReference.read(self.reference)
        # The program may move to another folder.
        self.reproducers = self.reproducers and self.reproducers.absolute()
        try:
            capture(program, self._on_kernel, arguments=arguments, target=target, arch=arch)
        except Exception as error:
            self._blame_edit(error)
            if all(self.rows):
                raise
            # A wrong kernel may well make the program fail, and is the thing to report.
            self._notes[f"The program stopped early, perhaps for that reason: {error}"] = None
        else:
            self._finish()
        return self.comparison()

    def comparison(self) -> Comparison:
        return Comparison(kernels=tuple(self.rows), notes=tuple(self._notes))

    def _on_kernel(self, kernel: CapturedKernel) -> None:
        self._names[kernel.name] = None
        if self.only not in (None, kernel.name, kernel.title, kernel.label):
            return
        self.on_progress(kernel.name)
        inputs = launching.prepare_inputs(kernel)
        at = self._places.setdefault((kernel.label, kernel.assembly), len(self.rows))
        is_chosen = self.only is not None
        if at < len(self.rows):
            again = self._compare(kernel, inputs, is_chosen=is_chosen, is_first=False)
            self.rows[at] = _merge(self.rows[at], again)
        else:
            self._lone = (kernel, inputs) if self._own is not None and not self.rows else None
            self.rows.append(self._compare(kernel, inputs, is_chosen=is_chosen))
        # A first launch may show little: a language model's attends to a single token.
        kernel.follows_sizes = self.rows[at].match

    def _finish(self) -> None:
        names = ", ".join([*self._names][:_MOST_NAMES]) + ", ..." * (len(self._names) > _MOST_NAMES)
        if not self._names:
            raise ConfigurationError(
                "the program launched no kernel on the target, so there is nothing to compare. "
                "It must realize its tensors, and leave their device to the default."
            )
        if not self.rows:
            raise ConfigurationError(f"no kernel is called {self.only!r}; there are {names}")
        if self._own is not None and not self._is_own_used and self._lone is not None:
            self.rows[0] = self._compare(*self._lone, is_chosen=True)
        if self._own is not None and not self._is_own_used:
            raise ConfigurationError(
                f"{self.reference} defines {', '.join(self._own.functions)}, and the kernels are "
                f"{names}. Give a function its kernel's name, or choose the kernel with --kernel."
            )

    def _compare(
        self, kernel: CapturedKernel, inputs: Buffers, *, is_chosen: bool, is_first: bool = True
    ) -> KernelComparison:
        trial, own = Trial(kernel, inputs), self._own
        if own is not None and (function := own.function_for(kernel, is_chosen=is_chosen)):
            trial.own_reference, self._is_own_used = (own, function), True
        trial.run()
        kernel.drops_edit = not trial.has_run
        if trial.has_run and is_first:
            figures.check_edit(kernel)
        if self.with_figures and is_first:
            measured = figures.measure(kernel, inputs, can_run=trial.has_run)
        else:
            measured = figures.Figures()
        self._notes.update(dict.fromkeys(measured.missing_tools))
        is_match = trial.fields.get("mismatch") is None
        reproducer = None if is_match else self._save(trial)
        return KernelComparison(
            name=kernel.name,
            id=kernel.label,
            match=is_match,
            notes=(*trial.notes, *measured.notes),
            edit=None if kernel.edit is None else str(kernel.edit.path),
            reproducer=reproducer,
            listings=_listings(trial, measured) if self.only is not None and is_first else {},
            **trial.fields,
            **measured.values,
        )

    def _save(self, trial: Trial) -> str | None:
        """Write a reproducer where that was asked for, or failing that in a temporary folder."""
        for folder in dict.fromkeys((self.reproducers, None)):
            try:
                self.reproducers = folder or Path(tempfile.mkdtemp(prefix="asmgen-reproducers-"))
                return str(write_reproducer(trial, self.reproducers))
            except OSError as error:
                trial.notes.append(f"A reproducer could not be saved: {error}")
        return None

    def _blame_edit(self, error: Exception) -> None:
        """An edit that was right at its first launch may fault at a later one."""
        for at, row in enumerate(self.rows):
            is_its = row.edit is not None and str(error).startswith(row.edit)
            if isinstance(error, SimulatorFaultError) and is_its and row.match:
                self.rows[at] = replace(row, match=False, mismatch=f"At a later launch: {error}")


def _merge(row: KernelComparison, again: KernelComparison) -> KernelComparison:
    """A kernel's row after another of its launches."""
    is_news = again.reference != row.reference and row.reference != "wrong"
    return replace(
        row,
        match=again.match,
        mismatch=again.mismatch,
        reproducer=again.reproducer,
        reference=again.reference if is_news else row.reference,
        notes=row.notes + again.notes if is_news or not row.notes else row.notes,
        max_ulps=max(row.max_ulps or 0, again.max_ulps or 0),
        max_error=max(row.max_error or 0, again.max_error or 0),
    )


def _listings(trial: Trial, measured: figures.Figures) -> dict[str, str]:
    kernel, own = trial.kernel, trial.own_reference
    source = reference_source(kernel) if own is None else own[0].text
    listings = {"C": source, "vendor": measured.vendor_listing, "asmgen": kernel.assembly}
    # Where the vendor's assembler still compiles our text, what it makes is the fair comparison.
    if not kernel.backend.encodings(kernel.binary):
        listings[ASSEMBLED] = measured.our_listing
    return {title: text for title, text in listings.items() if text is not None}
