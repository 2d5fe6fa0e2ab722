"""The sets of programs whose kernels are measured."""

import inspect
from collections.abc import Iterable, Iterator

from tinygrad.uop.ops import UOp

from benchmarks.kept import Kept
from tests.examples.kernels import EXAMPLES, kernels, workload_kernels
from tests.other_workloads import OTHER_WORKLOADS
from tests.workloads import WORKLOADS

ALL_WORKLOADS = WORKLOADS | OTHER_WORKLOADS
SETS = {"first": list(WORKLOADS), "second": list(OTHER_WORKLOADS), "examples": list(EXAMPLES)}


def distinct_kernels(names: Iterable[str], kept: Kept) -> Iterator[tuple[str, UOp]]:
    """Each kernel once, named after the first program that has it and its place there."""
    seen = set()
    for name in names:
        for number, ast in enumerate(_kernels(name, kept)):
            if ast not in seen:
                seen.add(ast)
                yield f"{name}.{number}", ast


def _kernels(name: str, kept: Kept) -> list[UOp]:
    if name in EXAMPLES:
        return kept.get(("kernels", name, EXAMPLES[name]), lambda: kernels(name))
    workload = ALL_WORKLOADS[name]
    shapes = [(each.full, each.dtype) for each in workload.arguments]
    key = ("kernels", name, shapes, inspect.getsource(workload.program))
    return kept.get(key, lambda: workload_kernels(workload))
