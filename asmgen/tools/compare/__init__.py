"""Runs each kernel of a program twice, as our assembly and as C, and says whether they match.

session      follows a program from launch to launch
coverage     finds what the comparison has missed
examination  judges one kernel over all its launches
trial        compares it on one set of inputs
by_function  does so for a hand-written kernel, against a tensor function
inputs       the program's own, and more for an edit or a kernel in doubt
host         compiles and runs the C
judge        decides who is right where the two differ
tolerances   how far they may differ, by the C's own rounding
output       a buffer's elements, as numbers and in words
figures      code size, registers and times, beside the vendor compiler's
reproducer   writes a script that shows a mismatch by itself
results      what a comparison gives, and how it prints
columns      listings side by side

The UOps are evaluated by `frontend.exact`, and our assembly is run by `bridge.replay`.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asmgen.tools.capture import Program
from asmgen.tools.compare.results import Comparison, KernelComparison
from asmgen.tools.compare.session import Session

__all__ = ["Comparison", "KernelComparison", "compare"]


def compare(
    program: Program,
    args: Sequence[Any] = (),
    *,
    target: str | None = None,
    arch: str | None = None,
    kernel: str | None = None,
    reference: str | os.PathLike[str] | None = None,
    reproducers: str | os.PathLike[str] | None = None,
    figures: bool = True,
) -> Comparison:
    """Compare every launch of every kernel of `program` with its reference C.

        result = asmgen.compare(lambda: Tensor.rand(8, 8).softmax(), target="rdna")
        assert result.match, result

    `program` is the path of a script, or a function, whose resulting tensors are realized. It gets
    `args`. The rest are the options of `asmgen compare`, but reproducers go to a temporary folder
    unless one is named. If the comparison cannot be made, that is an `AsmgenError`.
    """
    session = Session(
        only=kernel,
        reference=None if reference is None else Path(reference),
        reproducers=None if reproducers is None else Path(reproducers),
        with_figures=figures,
    )
    return session.run(program, args, target=target, arch=arch)
