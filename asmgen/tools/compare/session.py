"""Follows a program from launch to launch. Each is judged as it comes, and its inputs dropped."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asmgen.errors import ConfigurationError, VerificationError
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.frontend.reference import reference_source
from asmgen.tools.capture import CapturedKernel, Program, capture
from asmgen.tools.compare import figures, host
from asmgen.tools.compare.coverage import Coverage, listed
from asmgen.tools.compare.examination import Examination
from asmgen.tools.compare.host import HostError, OwnReference
from asmgen.tools.compare.inputs import real_inputs
from asmgen.tools.compare.reproducer import write_reproducer
from asmgen.tools.compare.results import Comparison, KernelComparison

# The title of the machine code that the vendor's assembler makes of our text.
ASSEMBLED = "asmgen, assembled"


@dataclass
class Session:
    # The name or the id of the kernels to compare, if not all.
    only: str | None = None
    reference: Path | None = None
    reproducers: Path | None = None
    with_figures: bool = True
    # Called with a kernel's name and the number of its launch, before that is judged.
    on_progress: Callable[[str, int], object] = lambda name, launch: None

    # By a kernel's id and its text.
    _examinations: dict[tuple[str, str], Examination] = field(default_factory=dict)
    _figures: dict[tuple[str, str], figures.Figures] = field(default_factory=dict)
    _coverage: Coverage = field(default_factory=Coverage)
    # What is shown after an error or an interrupt must not read as a pass.
    _unjudged: tuple[str, ...] = ("Not judged: the comparison did not reach its end.",)
    _notes: dict[str, None] = field(default_factory=dict)
    _own: OwnReference | None = None
    # A lone function of any name is meant for a lone kernel, but only the end shows if there is
    # just one. Till then the first kernel is judged beside that function too.
    _lone: Examination | HostError | None = None

    def run(
        self, program: Program, arguments: Sequence[Any], *, target: str | None, arch: str | None
    ) -> Comparison:
        host.check_compiler(host.compiler_command())
        self._own = None if self.reference is None else OwnReference.read(self.reference)
        # The program may move to another folder.
        self.reproducers = self.reproducers and self.reproducers.absolute()
        options: dict[str, Any] = {"arguments": arguments, "target": target, "arch": arch}
        try:
            capture(program, self._on_kernel, strays=self._coverage.strays, **options)
        except Exception as error:
            if not any(each.row.mismatch for each in self._examinations.values()):
                raise
            # A wrong kernel may well make the program fail, and is the thing to report.
            self._notes[f"The program stopped early, perhaps for that reason: {error}"] = None
        else:
            self._finish()
        return self.comparison()

    def comparison(self) -> Comparison:
        return Comparison(
            kernels=tuple(map(self._row, self._figures)),
            unjudged=self._unjudged,
            notes=tuple(self._notes),
        )

    def _on_kernel(self, kernel: CapturedKernel) -> None:
        self._coverage.add(kernel)
        if self.only not in (None, kernel.name, kernel.title, kernel.label):
            return
        if (key := (kernel.label, kernel.assembly)) not in self._examinations:
            self._begin(key, kernel)
        examination = self._examinations[key]
        self.on_progress(kernel.name, examination.row.launches + 1)
        inputs = real_inputs(kernel)
        if examination.row.mismatch is None:
            examination.judge_launch(kernel, inputs)
        can_run = examination.failure is None or examination.failure.has_run
        kernel.drops_edit = not can_run
        if key not in self._figures:
            self._measure(key, inputs, can_run=can_run)
        self._save_reproducer(examination)
        if not can_run and kernel.edit is None and handwritten_in(kernel.uops):
            # Nothing can run in its place, and the program's own launch would have no time limit.
            raise VerificationError(f"{kernel.name} cannot be launched")
        kernel.follows_launches = examination.row.mismatch is None
        if isinstance(lone := self._lone, Examination) and lone.row.mismatch is None:
            try:
                lone.judge_launch(kernel, inputs)
                kernel.follows_launches |= lone.row.mismatch is None
            except HostError as error:
                self._lone = error

    def _begin(self, key: tuple[str, str], kernel: CapturedKernel) -> None:
        own, self._lone = self._own, None
        chosen = own and own.function_for(kernel, is_chosen=self.only is not None)
        if own and not chosen and not self._examinations and len(own.functions) == 1:
            self._lone = Examination(kernel, (own, own.functions[0]))
        self._examinations[key] = Examination(kernel, (own, chosen) if own and chosen else None)

    def _measure(self, key: tuple[str, str], inputs: Buffers, *, can_run: bool) -> None:
        kernel, measured = self._examinations[key].kernel, figures.Figures()
        if can_run:
            figures.check_edit(kernel)
        if self.with_figures:
            measured = figures.measure(kernel, inputs, can_run=can_run)
        self._figures[key] = measured
        self._notes.update(dict.fromkeys(measured.missing_tools))

    def _finish(self) -> None:
        names = listed(self._coverage.names)
        if not names:
            raise ConfigurationError(
                "the program launched no kernel on the target, so there is nothing to compare. "
                "It must realize its tensors in its own process, and leave their device to the "
                f"default. {' '.join(self._coverage.gaps(self.only))}".rstrip()
            )
        if not self._examinations:
            raise ConfigurationError(f"no kernel is called {self.only!r}; there are {names}")
        if isinstance(self._lone, HostError):
            raise self._lone
        if self._lone is not None:
            self._examinations = dict.fromkeys(self._examinations, self._lone)
            self._save_reproducer(self._lone)
        self._unjudged = (*self._coverage.gaps(self.only), *self._gaps_in_reference(names))

    def _gaps_in_reference(self, names: str) -> Iterator[str]:
        if (own := self._own) is None:
            return
        references = (each.bench.own_reference for each in self._examinations.values())
        if not (used := {function for _, function in filter(None, references)}):
            raise ConfigurationError(
                f"{self.reference} defines {', '.join(own.functions)}, and the kernels are "
                f"{names}. Give a function its kernel's name, or choose the kernel with --kernel."
            )
        if self.only is None and (idle := listed(x for x in own.uncalled() if x not in used)):
            yield f"Not judged: no kernel has the name of {idle} in {own.path}."

    def _row(self, key: tuple[str, str]) -> KernelComparison:
        examination, measured = self._examinations[key], self._figures[key]
        return replace(
            examination.row,
            notes=(*examination.row.notes, *measured.notes),
            listings={} if self.only is None else _listings(examination, measured),
            **measured.values,
        )

    def _save_reproducer(self, examination: Examination) -> None:
        """Write one where that was asked for, or failing that in a temporary folder."""
        trial, examination.failure = examination.failure, None
        if trial is None:
            return
        for folder in dict.fromkeys((self.reproducers, None)):
            try:
                self.reproducers = folder or Path(tempfile.mkdtemp(prefix="asmgen-reproducers-"))
                path = write_reproducer(trial, self.reproducers)
            except OSError as error:
                self._notes[f"A reproducer could not be saved: {error}"] = None
            else:
                examination.row = replace(examination.row, reproducer=str(path))
                return


def _listings(examination: Examination, measured: figures.Figures) -> dict[str, str]:
    kernel, own = examination.kernel, examination.bench.own_reference
    source = reference_source(kernel) if own is None else own[0].text
    listings = {"C": source, "vendor": measured.vendor_listing, "asmgen": kernel.assembly}
    # Where the vendor's assembler still compiles our text, what it makes is the fair comparison.
    if not kernel.backend.encodings(kernel.binary):
        listings[ASSEMBLED] = measured.our_listing
    return {title: text for title, text in listings.items() if text is not None}
