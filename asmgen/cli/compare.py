"""`asmgen compare`: runs a script, and each of its kernels beside the reference C."""

import argparse
import dataclasses
import json
import math
import shutil
import sys
import time
from pathlib import Path

from asmgen.capture import output_to_stderr
from asmgen.comparison.report import side_by_side
from asmgen.comparison.results import Comparison, KernelComparison
from asmgen.comparison.session import Session

# A run that ends sooner shows no progress.
_QUIET_SECONDS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", help="ptx or rdna (default: as DEV or DEVICE says, else ptx)")
    add("--arch", help="the chip, such as sm_90 or gfx1201")
    add("--json", action="store_true", help="print the results as JSON, and nothing else")
    add("--kernel", metavar="NAME", help="compare only this kernel, and show its listings")
    add("--reference", metavar="FILE", type=Path, help="your own C for a kernel")
    add(
        "--reproducers",
        metavar="DIR",
        type=Path,
        default="asmgen-reproducers",
        help="where a mismatch is saved (default: %(default)s)",
    )
    add("--no-figures", action="store_true", help="leave out instructions, registers and times")
    add("script", help="a tinygrad program")
    add("args", nargs=argparse.REMAINDER, help="the script's own arguments").required = False


def run(options: argparse.Namespace) -> int:
    start = time.monotonic()

    def show_progress(name: str) -> None:
        if (seconds := time.monotonic() - start) > _QUIET_SECONDS:
            done, matching = len(session.rows), sum(map(bool, session.rows))
            state = f"{seconds:.0f} s, {matching} of {done} match so far"
            print(f"asmgen: comparing {name} ({state})", file=sys.stderr, flush=True)

    session = Session(
        only=options.kernel,
        reference=options.reference,
        reproducers=options.reproducers,
        with_figures=not options.no_figures,
        on_progress=show_progress,
    )
    try:
        with output_to_stderr():
            session.run(options.script, options.args, target=options.target, arch=options.arch)
    finally:  # What was compared before an error or an interrupt is still worth having.
        comparison = session.comparison()
        if options.json:
            _print_json(comparison)
        elif comparison.kernels:
            _print_text(comparison)
    return int(not comparison.match)


def _print_json(comparison: Comparison) -> None:
    print(json.dumps({"kernels": [*map(_as_json, comparison.kernels)]}, indent=2), flush=True)
    for note in comparison.notes:
        print(f"asmgen: {note}", file=sys.stderr)


def _as_json(kernel: KernelComparison) -> dict[str, object]:
    """JSON has no infinity, which is how far a NaN is from a number."""
    fields = dataclasses.asdict(kernel).items()
    return {name: sys.float_info.max if value == math.inf else value for name, value in fields}


def _print_text(comparison: Comparison) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    for kernel in comparison.kernels:
        first = dict(kernel.listings)
        assembled = {title: first.pop(title) for title in list(first) if "," in title}
        if first:
            print(f"{kernel.id}\n\n{side_by_side(first, width)}\n")
        if assembled:
            vendor = {title: text for title, text in first.items() if title == "vendor"}
            print(f"{side_by_side(vendor | assembled, width)}\n")
    print(comparison, flush=True)
