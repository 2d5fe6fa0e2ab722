"""The report as a page of Markdown."""

import statistics
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from benchmarks.gpu.stages import OURS
from benchmarks.gpu.worker import FAILED, PASSED, UNFINISHED

Report = dict[str, Any]
_MOST_ERRORS_OF_A_JOB = 5


def markdown(report: Report) -> str:
    jobs = report["jobs"]
    parts = ["# GPU report"]
    if not report["is_gpu"]:
        parts.append("**This ran on a stand-in for the driver. Its times are not a GPU's.**")
    parts.append(_table(["", ""], report["machine"].items()))
    rows = [(job["name"], job["state"], tally(job), job.get("seconds", "")) for job in jobs]
    parts += ["## Stages", _table(["Stage", "State", "Steps", "Seconds"], rows)]
    if errors := [error for job in jobs for error in _errors(job)]:
        parts += ["## Failures", *errors]
    if timed := [job for job in jobs if job["stage"] == "times" and job["steps"]]:
        parts += ["## Times", "Microseconds: the median, with a cold L2.", _times(timed)]
    for job in jobs:
        if job["stage"] in ("accuracy", "tiles", "training") and (passed := _passed(job)):
            columns = [key for key in next(iter(passed.values())) if key != "result"]
            rows = [(name, *(step.get(x, "") for x in columns)) for name, step in passed.items()]
            parts += [f"## Figures of {job['name']}", _table(["", *columns], rows)]
    return "\n\n".join(parts) + "\n"


def tally(job: Report) -> str:
    counts = Counter(step["result"] for step in job["steps"].values())
    return ", ".join(f"{count} {result}" for result, count in counts.items())


def _passed(job: Report) -> Report:
    return {name: step for name, step in job["steps"].items() if step["result"] == PASSED}


def _errors(job: Report) -> list[str]:
    errors = [
        (f"{job['name']}: {name}", step.get("error", "It did not finish."))
        for name, step in job["steps"].items()
        if step["result"] in (FAILED, UNFINISHED) and job["state"] == FAILED
    ][:_MOST_ERRORS_OF_A_JOB]
    if job.get("output"):
        errors.append((f"{job['name']}: the end of its output", job["output"]))
    return [f"### {title}\n\n{textwrap.indent(text.strip(), '    ')}" for title, text in errors]


def _times(jobs: list[Report]) -> str:
    times = {
        job["variant"]: {name: step["microseconds"] for name, step in _passed(job).items()}
        for job in jobs
    }
    ours = times.get(OURS, {})
    ratios = {
        f"Ours over {peer}": {name: ours[name] / theirs[name] for name in ours if name in theirs}
        for peer, theirs in times.items()
        if peer != OURS
    }
    rows = [
        [name]
        + [f"{column[name]:,.1f}" if name in column else "" for column in times.values()]
        + [f"{column[name]:.2f}" if name in column else "" for column in ratios.values()]
        for name in dict.fromkeys(name for column in times.values() for name in column)
    ]
    works = [[x for name, x in column.items() if name != "floor"] for column in ratios.values()]
    means = [f"{statistics.geometric_mean(each):.2f}" if each else "" for each in works]
    rows.append(["Geometric mean, without the floor", *[""] * len(times), *means])
    return _table(["Workload", *times, *ratios], rows)


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
