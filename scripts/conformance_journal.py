"""The pytest plugin of `scripts/conformance`: it notes each test as it starts and as it ends.

A journal holds one JSON list a line: a test's name, its outcome, and the first line of the reason.
A later line replaces an earlier one, and an empty outcome withdraws it. So a run that dies loses
only the test that it was in, and the next run takes up the rest.
"""

import contextlib
import json
from collections.abc import Generator
from pathlib import Path

import pytest

Results = dict[str, tuple[str, str]]
STARTED = "started"


def read(journal: Path) -> Results:
    results: Results = {}
    for line in journal.read_text("utf-8").splitlines() if journal.exists() else ():
        with contextlib.suppress(ValueError):  # A kill can cut a line short.
            name, outcome, reason = json.loads(line)
            results[name] = outcome, reason
    return {name: result for name, result in results.items() if result[0]}


def note(journal: Path, name: str, outcome: str, reason: str = "") -> None:
    with journal.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps([name, outcome, reason.strip().partition("\n")[0]]))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path)
    parser.addoption("--only", action="append", default=[], help="the name of a test to run")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(config.option.journal, config.option.only))


class Recorder:
    def __init__(self, journal: Path, only: list[str]) -> None:
        self.journal, self.only = journal, only
        self.result = "passed", ""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        wanted = set(self.only or map(_name, items)) - read(self.journal).keys()
        items[:] = [item for item in items if _name(item) in wanted]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        note(self.journal, _name(item), STARTED)
        self.result = "passed", ""
        handled = yield
        note(self.journal, _name(item), *self.result)
        return handled

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Called for the set-up, each subtest, the call and the teardown. A failure stands."""
        if report.passed or self.result[0] == "failed":
            return
        if isinstance(report.longrepr, tuple):
            reason = report.longrepr[2].removeprefix("Skipped: ")
        elif report.skipped:
            reason = "tinygrad expects it to fail"
        else:
            reason = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
        self.result = report.outcome, reason or str(report.longrepr)


def _name(item: pytest.Item) -> str:
    """As in a JUnit report: the class, or else the module, and then the test."""
    return f"{item.parent.name.removesuffix('.py')}.{item.name}" if item.parent else item.name
