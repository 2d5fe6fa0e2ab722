"""`asmgen explain`: a script's kernels, or an expression's, as a page or in the terminal."""

import argparse
import ast
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tinygrad

from asmgen.bridge.capture.surroundings import realize_result
from asmgen.errors import AsmgenError, ConfigurationError
from asmgen.tools.capture import Program, ScriptError, output_to_stderr
from asmgen.tools.cli.output import check_page_path, show
from asmgen.tools.explain import Explanation, gather
from asmgen.tools.explain.inputs import INPUTS
from asmgen.tools.explain.records import Report
from asmgen.tools.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", help="ptx, rdna, or another that is installed (default: as DEV, else ptx)")
    add("--arch", metavar="CHIP", help="the chip, such as sm_89 or gfx1100")
    add("-o", "--output", metavar="PAGE", help="write an HTML page, in place of the terminal view")
    add("--kernel", metavar="NAME", help="explain only the kernels of this name")
    add(
        "--stage",
        action="append",
        default=[],
        help="print only this, in full: schedule, uops, c, host-c, passes, a pass's name, "
        "assembly or registers; it can be repeated",
    )
    add("--steps", type=int, metavar="N", help="how many instructions of each kernel to trace")
    add(
        "--inputs",
        choices=INPUTS,
        help="the values to step through; own puts the script's data into the page (default: "
        "made-up, or own with -e)",
    )
    add("-e", dest="expression", help="a tensor expression, such as 'Tensor.rand(64).sum()'")
    add("script", nargs="?", help="a tinygrad program")
    add("arguments", nargs=argparse.REMAINDER, help="the script's own")


def run(options: argparse.Namespace) -> int:
    program = _program(options)
    _check_output(options)
    reports: list[Report] = []

    def keep(report: Report) -> None:
        reports.append(report)
        if sys.stderr.isatty():
            print(f"\x1b[K{len(reports)}: {printable(report.name)[:60]}", end="\r", file=sys.stderr)

    steps = options.steps if options.output else 0
    inputs = options.inputs or ("made-up" if options.expression is None else "own")
    choices = (options.target, options.arch, options.kernel, steps, inputs)
    failure = None
    try:
        with output_to_stderr():
            gather(program, keep, options.arguments, *choices)
    except AsmgenError as error:
        failure = error  # The kernels before it are still worth seeing, and may be its cause.
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    if reports:
        _show(Explanation(reports, options.expression or Path(options.script).name), options)
    if failure is not None:
        raise failure
    return 0


def _program(options: argparse.Namespace) -> Program:
    if (options.expression is None) == (options.script is None):
        raise ConfigurationError("give either a script, or -e and a tensor expression")
    return options.script if options.expression is None else _expression(options.expression)


def _expression(text: str) -> Callable[[], object]:
    """Statements may come before the expression, as in `a = Tensor.rand(4); a * a`."""
    try:
        module = ast.parse(text.strip(), "-e")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ConfigurationError(f"-e is not valid Python: {error}") from None
    last = module.body.pop() if module.body else None
    if not isinstance(last, ast.Expr):
        raise ConfigurationError("-e must end with an expression, such as Tensor.rand(4) + 1")

    def evaluate() -> None:
        names = {name: getattr(tinygrad, name) for name in ("Tensor", "Variable", "dtypes", "nn")}
        names["np"] = np
        try:
            exec(compile(module, "-e", "exec"), names)
            result = eval(compile(ast.Expression(last.value), "-e", "eval"), names)
            realize_result(result)
        except AsmgenError:
            raise
        except Exception as error:
            cause = traceback.format_exception_only(error)[-1].strip()
            raise ScriptError(f"the expression failed: {cause}") from error

    return evaluate


def _check_output(options: argparse.Namespace) -> None:
    """Before the script runs, which may take long."""
    if options.output is None:
        if options.steps is not None:
            raise ConfigurationError("--steps is for the page: add -o page.html")
        return
    if options.stage:
        raise ConfigurationError("--stage is for the terminal view: the page has every stage")
    check_page_path(Path(options.output), options.script)


def _show(explanation: Explanation, options: argparse.Namespace) -> None:
    if options.output:
        explanation.save(options.output)
        count = len(explanation.kernels)
        show(f"Wrote {options.output}: {count} kernel{'s' * (count != 1)}.\n")
        return
    is_wanted = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    color = bool(os.environ.get("FORCE_COLOR") or is_wanted) and not os.environ.get("NO_COLOR")
    show(explanation.text(*options.stage, color=color))
