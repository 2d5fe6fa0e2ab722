"""The page: one HTML file, with its style, its scripts and every listing inside it.

Each listing is plain text in a `<pre>`, which the scripts read and a search of the file finds.
Beside a kernel's listings is JSON that says how their lines are linked. It is parsed only when that
kernel is opened, so a page of many kernels starts as quickly as the browser can read it.
"""

import base64
import hashlib
import html
import json
import string
from collections.abc import Iterable, Sequence
from importlib.resources import files

from asmgen.tools.explain.records import Mark, Note, Report

# In the order in which each needs the others.
_SCRIPTS = (
    "dom",
    "model",
    "listing",
    "registers",
    "access",
    "stepper",
    "schedule",
    "inspector",
    "address",
    "main",
)
_STYLES = ("page", "listing", "registers", "stepper", "schedule")
_HOST_SOURCES = 16
_NO_HOST_SOURCE = (
    f"// This is slow to make, so only\n// the first {_HOST_SOURCES} kernels have it.\n"
    "// Choose this one with --kernel."
)


def as_page(reports: Sequence[Report], title: str) -> str:
    assets = files("asmgen.tools.explain.assets")

    def asset(name: str) -> str:
        return assets.joinpath(name).read_text(encoding="utf-8")

    script = "\n".join(['"use strict";', *(asset(f"{name}.js") for name in _SCRIPTS)])
    page = string.Template(asset("page.html")).substitute(
        title=html.escape(title),
        style="\n".join(asset(f"{name}.css") for name in _STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kernels="\n".join(_kernel(each, at < _HOST_SOURCES) for at, each in enumerate(reports)),
    )
    # A name from a file's path may hold half of a surrogate pair, which no encoding can write.
    return page.encode("utf-8", "replace").decode("utf-8")


def _kernel(report: Report, has_host_c: bool) -> str:
    host_c = report.host_c() if has_host_c else _NO_HOST_SOURCE
    listings = [
        _listing("uops", "UOps", (line.text for line in report.uops)),
        _listing("c", "C", (line.text for line in report.c)),
        _listing("host", "Host C", (host_c or "").splitlines()),
        *(
            _listing(str(at), stage.name, (line.text for line in stage.stream))
            for at, stage in enumerate(report.stages)
            if stage.changes or not at
        ),
        _listing("assembly", "Assembly", (line.text for line in report.assembly)),
    ]
    size = next((fact.value for fact in report.facts if fact.name == "Instructions"), "")
    place = html.escape(report.source.place) if report.source else ""
    # With no `<`, nothing in the JSON can end its element or start a comment.
    data = json.dumps(_links(report), separators=(",", ":")).replace("<", "\\u003c")
    return "\n".join(
        (
            f'<article data-size="{size}" data-place="{place}"><h2>{html.escape(report.name)}</h2>',
            *listings,
            f'<script type="application/json">{data}</script></article>',
        )
    )


def _listing(key: str, name: str, lines: Iterable[str]) -> str:
    text = "".join(line.replace("\n", " ").replace("\r", " ") + "\n" for line in lines)
    # A parser drops one line break after <pre>, so a listing may start with an empty line.
    body = text.replace("&", "&amp;").replace("<", "&lt;")
    return f'<h3>{html.escape(name)}</h3><pre data-listing="{key}">\n{body}</pre>'


def _links(report: Report) -> dict[str, object]:
    """What `model.js` reads. Notes are numbered, and a stage states only those that are new."""
    notes: dict[Note, int] = {}
    latest: dict[int, Note] = {}
    stages = []
    for at, stage in enumerate(report.stages):
        fresh = [line for line in stage.stream if latest.get(line.node) != line.note]
        latest.update((line.node, line.note) for line in fresh)
        is_listed = bool(stage.changes) or not at
        marks = "".join(line.mark for line in stage.lines).rstrip(Mark.KEPT)
        stages.append(
            {
                "name": stage.name,
                "summary": stage.summary,
                "nodes": _runs([line.node for line in stage.lines]) if is_listed else None,
                "marks": marks,
                "links": [node for pair in stage.links for node in pair],
                "noted": _runs([line.node for line in fresh]),
                "notes": [notes.setdefault(line.note, len(notes)) for line in fresh],
            }
        )
    meanings: dict[str, int] = {}
    return {
        "isBuilt": report.is_built,
        "source": report.source,
        "schedule": report.schedule._asdict(),
        "target": report.target,
        "chip": report.chip,
        "grid": report.grid,
        "block": report.block,
        "hasOwnInputs": report.has_own_inputs,
        "variables": report.variables,
        "facts": report.facts,
        "uops": [
            [meanings.setdefault(line.meaning, len(meanings)), *line.inputs] for line in report.uops
        ],
        "meanings": list(meanings),
        "c": [line.uops for line in report.c],
        "sources": report.sources,
        "stages": stages,
        "notes": list(notes),
        "places": [line.meaning or line.place for line in report.assembly],
        "encodings": ",".join(line.encoding.hex(" ", -4) for line in report.assembly),
        "files": report.files,
        "registers": report.registers,
        "trace": report.trace,
    }


def _runs(numbers: list[int]) -> list[int]:
    """`numbers`, in which -n stands for the next n in a row."""
    runs: list[int] = []
    for last, number in zip([-2, *numbers], numbers, strict=False):
        if number != last + 1:
            runs.append(number)
        elif runs[-1] < 0:
            runs[-1] -= 1
        else:
            runs.append(-1)
    return runs
