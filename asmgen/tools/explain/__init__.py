"""`asmgen.explain`: every stage on the way from a program's kernels to their assembly.

reports    gathers what is shown of a kernel, as the `records`, from the next five
source     the user's line of Python
stages     the stream after each pass, with `lineage` for what became what, and `reasons` for why
assembly   the final text, tied to its instructions
registers  live ranges and pressure
stepping   one warp on the simulator, with its `inputs`, its `value_types` and its `accesses`
page       the HTML page, whose own files are in `assets`
terminal   the view for a terminal
"""

import html
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from asmgen.bridge.capture.timeline import Timeline
from asmgen.errors import ConfigurationError
from asmgen.simulator.trace import MAX_STEPS
from asmgen.tools.capture import CapturedKernel, Program, capture
from asmgen.tools.explain.inputs import INPUTS, Inputs
from asmgen.tools.explain.page import as_page
from asmgen.tools.explain.records import Report
from asmgen.tools.explain.reports import report_on
from asmgen.tools.explain.stepping import Steps
from asmgen.tools.explain.terminal import as_text
from asmgen.tools.terminal import printable

# Steps make a page large, so all but a program's first few kernels get fewer.
_LONG_TRACES, _LONG_TRACE, _SHORT_TRACE = 4, Steps(whole=5000, cut=1000), Steps(whole=1500, cut=100)
# Only a disassembler can tell whether the vendor's assembler spilled, and it is slow too.
_THOROUGH = 16


class Explanation:
    """What `explain` found. In Jupyter it shows as the page."""

    def __init__(self, reports: Sequence[Report], title: str) -> None:
        self._reports, self._title = reports, title

    @property
    def kernels(self) -> list[str]:
        """The kernels' names, in the order of their first launches."""
        return [report.name for report in self._reports]

    def html(self) -> str:
        """The page, which needs no other file and no network."""
        return as_page(self._reports, self._title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page."""
        try:
            Path(path).write_bytes(self.html().encode())
        except OSError as error:
            raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error

    def text(self, *stages: str, color: bool = False) -> str:
        """The terminal view: these stages in full, or with none, an outline of them all."""
        return as_text(self._reports, stages, color)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Explanation of {printable(', '.join(self.kernels))}>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's style and keys from the notebook's, and its script from both.
        return (
            f'<div><iframe title="asmgen explain" srcdoc="{html.escape(self.html())}" '
            'sandbox="allow-scripts" style="width:100%;height:720px;border:1px solid #8884">'
            "</iframe></div>"
        )


def explain(
    program: Program,
    args: Sequence[Any] = (),
    *,
    target: str | None = None,
    arch: str | None = None,
    kernel: str | None = None,
    steps: int | None = None,
    inputs: str = "made-up",
) -> Explanation:
    """Run a script, or a function whose result is realized, and explain each distinct kernel.

    `kernel` keeps only those of that name. `steps` is how many instructions of each to trace.
    The trace is of made-up values. With `inputs="own"`, the program's go into the page.
    """
    reports: list[Report] = []
    gather(program, reports.append, args, target, arch, kernel, steps, inputs)
    title = getattr(program, "__name__", "") if callable(program) else Path(program).name
    return Explanation(reports, "" if title == "<lambda>" else title)


def gather(
    program: Program,
    on_report: Callable[[Report], None],
    arguments: Sequence[Any],
    target: str | None,
    arch: str | None,
    name: str | None,
    steps: int | None,
    inputs: str,
) -> None:
    """Private: `explain`, for the command, which shows progress and keeps what a failure leaves."""
    if steps is not None and not (isinstance(steps, int) and 0 <= steps <= MAX_STEPS):
        raise ConfigurationError(f"steps must be from 0 to {MAX_STEPS:,}, not {steps!r}")
    if inputs not in INPUTS:
        raise ConfigurationError(f"inputs must be {' or '.join(map(repr, INPUTS))}, not {inputs!r}")
    chosen: list[str] = []
    others: list[str] = []
    timeline = Timeline(lambda launch: None)

    def on_kernel(kernel: CapturedKernel) -> None:
        line = timeline.add(kernel)
        if name not in (None, kernel.title, kernel.name, kernel.label):
            others.append(kernel.title)
            return
        usual = _LONG_TRACE if len(chosen) < _LONG_TRACES else _SHORT_TRACE
        limits = usual if steps is None else Steps(steps, steps)
        chosen.append(kernel.title)
        given, is_thorough = Inputs(kernel, are_own=inputs == "own"), len(chosen) <= _THOROUGH
        on_report(report_on(kernel, line, given, limits, is_thorough))

    capture(program, on_kernel, arguments=arguments, target=target, arch=arch, timeline=timeline)
    if others and not chosen:
        names = printable(", ".join(dict.fromkeys(others)))
        raise ConfigurationError(f"no kernel is called {name!r}; there are {names}")
    if not chosen:
        raise ConfigurationError(
            "no kernel was launched on asmgen's device. A script must realize its tensors, and a "
            "function must make its own. A constant, a view or a copy needs no kernel"
        )
