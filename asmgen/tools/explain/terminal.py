"""The view for a terminal: each section of a kernel in turn, as text."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from asmgen.errors import ConfigurationError
from asmgen.settings import spell_pass
from asmgen.tools.explain.records import Fact, Line, Mark, Report, Stage
from asmgen.tools.terminal import printable

_BEFORE_PASSES = ("schedule", "uops", "c", "host-c", "passes")
_AFTER_PASSES = ("assembly", "registers")
_STYLES = {
    "title": "1;4",
    "heading": "1;36",
    "faint": "2",
    "why": "35",
    Mark.ADDED: "32",
    Mark.REMOVED: "31",
    Mark.CHANGED: "33",
    Mark.MOVED: "34",
}
_FILE_COLOURS = ("36", "33", "35", "32", "34", "31")
_WIDTH, _WIDEST_CODE, _CONTEXT = 100, 64, 1


def as_text(reports: Sequence[Report], stages: Sequence[str], colour: bool) -> str:
    """With no `stages`, all of them, the passes as differences. Else those, each in full."""
    wanted = [spell_pass(name) for name in stages]
    passes = (spell_pass(stage.name) for report in reports for stage in report.stages)
    known = list(dict.fromkeys((*_BEFORE_PASSES, *passes, *_AFTER_PASSES)))
    for name, spelled in zip(stages, wanted, strict=True):
        if spelled not in known:
            raise ConfigurationError(f"there is no stage {name!r}; there are {', '.join(known)}")
    blocks = [block for each in reports for block in _View(each, colour).blocks(wanted)]
    if len(reports) > 1 and not stages:
        blocks.append(_index(reports))
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks) + "\n"


def _spell(fact: Fact) -> str:
    return f"{fact.name}: {fact.value}" + (f" ({fact.remark})" if fact.value == "unknown" else "")


def _index(reports: Sequence[Report]) -> list[str]:
    names = [printable(report.name) for report in reports]
    width = max(map(len, names))
    rows = [
        f"{name:<{width}}  {len(report.uops):>6} UOps  {len(report.assembly):>6} lines of assembly"
        + printable(f"  {report.source.place}" if report.source else "")
        for name, report in zip(names, reports, strict=True)
    ]
    return [f"{len(reports)} kernels:", *rows]


class _View:
    def __init__(self, report: Report, colour: bool) -> None:
        self.report, self.colour = report, colour

    def blocks(self, wanted: Sequence[str]) -> Iterator[list[str]]:
        report = self.report
        launch = f"grid {' x '.join(map(str, report.grid))}, "
        launch += f"block {' x '.join(map(str, report.block))}"
        if report.variables and not report.has_own_inputs:
            values = (f"{printable(name)} = {value}" for name, value in report.variables.items())
            launch += f", for the made-up {', '.join(values)}"
        title = self.paint(printable(report.name), "title")
        heading = [f"{title} for {report.target} {report.chip}: {launch}"]
        facts = [printable(_spell(fact)) for fact in report.facts]
        if not wanted:
            heading += textwrap.wrap("; ".join(facts), _WIDTH)
            if source := report.source:
                heading.append(printable(f"From {source.place}: {source.text}".rstrip(": ")))
        yield heading
        sections = {
            "schedule": self.schedule,
            "uops": self.uops,
            "c": self.c,
            "host-c": self.host_c,
            "passes": self.passes,
            "assembly": self.assembly,
            "registers": self.registers,
        }
        for name in wanted or ("schedule", "uops", "c", "passes"):
            if name in sections:
                yield list(sections[name]())
            for stage in report.stages:
                if spell_pass(stage.name) == name:
                    yield list(self.stage(stage, is_whole=True))
        if not wanted:
            for at, stage in enumerate(report.stages):
                if stage.changes or not at:
                    yield list(self.stage(stage, is_whole=not at))
            yield list(self.assembly())
            yield list(self.registers())

    def paint(self, text: str, style: str) -> str:
        code = _STYLES.get(style, style).strip()
        return f"\x1b[{code}m{text}\x1b[0m" if self.colour and code and text.strip() else text

    def heading(self, name: str, remark: str = "") -> str:
        return self.paint(f"== {name}", "heading") + self.paint(remark and f": {remark}", "faint")

    def schedule(self) -> Iterator[str]:
        summary, choices, axes, strides, _ = self.report.schedule
        yield self.heading("Schedule", summary)
        if axes:
            names, lengths, roles = zip(*axes, strict=True)
            table = [("axis", *names), ("role", *roles), ("length", *lengths)]
            table += [(f"stride of {buffer}", *steps) for buffer, steps in strides]
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            for label, *cells in table:
                yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for topic, what, why in choices:
            yield from textwrap.wrap(f"{topic}: {what} {why}", _WIDTH, subsequent_indent="  ")

    def uops(self) -> Iterator[str]:
        yield self.heading("Python" if self.report.is_built else "UOps")
        yield from (printable(line.text) for line in self.report.uops)

    def c(self) -> Iterator[str]:
        yield self.heading("C", "tinygrad's OpenCL C for these UOps")
        yield from [line.text for line in self.report.c] or ["tinygrad has no C for them."]

    def host_c(self) -> Iterator[str]:
        yield self.heading("Host C", "the reference that `asmgen compare` runs")
        yield from (self.report.host_c() or "This kernel has no form for a CPU.").splitlines()

    def passes(self) -> Iterator[str]:
        yield self.heading("Passes", "+ added, - removed, ~ changed, ^ moved")
        width = max((len(stage.name) for stage in self.report.stages), default=0)
        for stage in self.report.stages:
            counts = (self.paint(f"{mark}{count}", mark) for mark, count in stage.changes.items())
            yield f"{stage.name:<{width}} {len(stage.stream):>6}  {' '.join(counts)}"

    def stage(self, stage: Stage, is_whole: bool) -> Iterator[str]:
        yield self.heading(stage.name, stage.summary)
        lines = stage.lines
        marked = (at for at, line in enumerate(lines) if line.mark is not Mark.KEPT)
        near = {at + step for at in marked for step in range(-_CONTEXT, _CONTEXT + 1)}
        width = _column([line.text for line in lines])
        for is_shown, run in itertools.groupby(range(len(lines)), lambda x: is_whole or x in near):
            if not is_shown:
                yield self.paint("  ...", "faint")
                continue
            for line in map(lines.__getitem__, run):
                text = self.paint(f"{line.mark} {line.text:<{width}}", line.mark)
                yield f"{text}  {self.paint(self.source(line), 'faint')}"

    def source(self, line: Line) -> str:
        number = self.report.sources[line.node]
        return "" if number is None else f"u{number}"

    def assembly(self) -> Iterator[str]:
        yield self.heading("Assembly", "with each instruction's UOp and meaning")
        lines, stream = self.report.assembly, self.report.stream
        width = _column([line.text for line in lines if line.place is not None], 2 * _WIDEST_CODE)
        digits = max(len(line.encoding.hex(" ", -4)) for line in lines)
        told, last = set(), None
        for line in lines:
            encoding = self.paint(f"{line.encoding.hex(' ', -4):<{digits}}", "faint")
            text = f"{encoding} {line.text}" if digits else line.text
            source, meaning, why = "", line.meaning, ""
            if line.place is not None and line.place != last:
                source, last = self.source(stream[line.place]), line.place
                meaning, why, _ = stream[line.place].note
            elif not meaning:
                yield line.text if line.place is None else text
                continue
            remark = self.paint(f"{source:<5} {meaning}", "faint")
            yield f"{text}{'':{max(width - len(line.text), 0)}}  {remark}"
            # A kernel may have hundreds of offsets, so each kind of reason is given once.
            if why and (kind := why.partition(":")[0]) not in told:
                told.add(kind)
                for part in textwrap.wrap(why, _WIDTH - 12):
                    yield f"{'':{digits + 10}}{self.paint(f'| {part}', 'why')}"

    def registers(self) -> Iterator[str]:
        yield self.heading("Live registers", "o written, | alive, x read, * both")
        report = self.report
        if not report.registers:
            yield "None are known."
            return
        columns = [[" "] * len(report.stream) for _ in report.registers]
        for column, register in zip(columns, report.registers, strict=True):
            for start, end in register.spans:
                column[start + 1 : end] = "|" * (end - start - 1)
            for at in register.reads:
                column[at] = "x"
            for at in register.writes:
                column[at] = "*" if column[at] == "x" else "o"
        members = [
            [at for at, each in enumerate(report.registers) if each.file == file]
            for file in range(len(report.files))
        ]

        def row(cells: Sequence[str], counts: Sequence[object]) -> str:
            groups = (
                f"{count:>3} " + self.paint("".join(cells[at] for at in places), colour)
                for places, count, colour in zip(members, counts, itertools.cycle(_FILE_COLOURS))
            )
            return " ".join(groups)

        # A register's number runs downward, under its file's name.
        numbers = [each.name[len(report.files[each.file].name) :] for each in report.registers]
        height = max(1, *map(len, numbers))
        for digit in range(height):
            names = [file.name if digit == height - 1 else "" for file in report.files]
            yield row([number.rjust(height)[digit] for number in numbers], names)
        texts = {line.place: line.text for line in reversed(report.assembly)}
        for at, line in enumerate(report.stream):
            counts = [file.pressure[at] for file in report.files]
            yield f"{row([column[at] for column in columns], counts)}  {texts.get(at, line.text)}"


def _column(texts: list[str], most: int = _WIDEST_CODE) -> int:
    """Where the remarks start: after the longest line, unless that is very long."""
    return max((len(text) for text in texts if len(text) <= most), default=0)
