"""The counts that our code had when they were last accepted. A test fails if one has grown."""

import json
from pathlib import Path

from benchmarks.compare import compile_untimed, our_renderer
from benchmarks.kept import Kept
from benchmarks.suites import SETS, distinct_kernels

PATH = Path(__file__).with_name("baseline.json")
REFRESH = "scripts/benchmark all --refresh-baseline"

# For each kernel, the instructions of a launch, and on RDNA its memory round trips.
Counts = dict[str, dict[str, int]]


def count(chip: str, kept: Kept) -> Counts:
    renderer, counts = our_renderer(chip), {}
    for name, ast in distinct_kernels(SETS["first"], kept):
        measure = compile_untimed(renderer, ast, kept).measure()
        counts[name] = {"instructions": measure.per_launch}
        if measure.round_trips:
            counts[name]["round_trips"] = measure.round_trips
    return counts


def read() -> dict[str, Counts]:
    return json.loads(PATH.read_text(encoding="utf-8"))


def refresh(chips: list[str], kept: Kept) -> None:
    stored = read() if PATH.exists() else {}
    for chip in chips:
        counts = count(chip, kept)
        for line in regressions(counts, stored.get(chip, counts)):
            print(f"{chip}: accepted {line}")
        stored[chip] = counts
    # A kernel to a line, so that a diff shows what moved.
    sections = (
        f' "{chip}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in counts.items())
        + "\n }"
        for chip, counts in stored.items()
    )
    PATH.write_text("{\n" + ",\n".join(sections) + "\n}\n", encoding="utf-8")


def regressions(counts: Counts, accepted: Counts) -> list[str]:
    """A line for each count that has grown, and for each kernel that only one side has."""
    lines = [f"{name} is new or gone" for name in sorted(counts.keys() ^ accepted.keys())]
    for name in (name for name in counts if name in accepted):
        for figure, now in counts[name].items():
            if now > (before := accepted[name].get(figure, 0)):
                lines.append(f"{name}: {figure} rose from {before} to {now}")
    return lines
