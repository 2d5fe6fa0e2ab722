"""scripts/export_speed.py judges the runs with every cache cold."""

import runpy
from pathlib import Path

import pytest

from examples import generate_text

SCRIPT = Path(__file__).parents[2] / "scripts" / "export_speed.py"


@pytest.mark.parametrize(
    ("cold", "warm", "passes"),
    [
        (("7", 3, 3), ("7", 8, 8), True),
        (("7", 3, 4), ("7", 1, 1), False),
        (("7", 4, 3), ("7", 1, 1), False),
        (("7", 3, 3), ("8", 1, 1), False),
    ],
)
def test_the_cold_runs_decide(tmp_path, monkeypatch, cold, warm, passes):
    script = runpy.run_path(str(SCRIPT))
    direct, compare_starts = ("7", 10, 10), script["compare_starts"]
    runs = map(script["Run"]._make, [direct, cold, direct, warm])
    monkeypatch.setitem(compare_starts.__globals__, "run", lambda *_: next(runs))
    monkeypatch.setattr(generate_text, "locate", lambda model, name: tmp_path / name)
    assert compare_starts(tmp_path, "PTX", tmp_path) == passes
