"""`scripts/conformance`, on a small stand-in for tinygrad's tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "conformance"
SUITE = """
import os, time, unittest

ON_CPU = os.environ["DEV"] == "CPU"

class TestThings(unittest.TestCase):
    def test_a_dies(self):
        ON_CPU or os._exit(1)

    def test_b_hangs(self):
        ON_CPU or time.sleep(600)

    def test_c_fails_in_a_subtest(self):
        with self.subTest():
            assert ON_CPU, "wrong value"

    def test_d_fails_everywhere(self):
        raise ValueError("tinygrad's own")

    @unittest.skipUnless(ON_CPU, "no such type")
    def test_e_skips(self): ...

    def test_f_passes(self):
        with open("runs", "a") as runs:
            print(os.environ["DEV"], file=runs)
"""


@pytest.mark.slow
def test_a_death_or_a_hang_costs_one_test_and_results_are_reused(tmp_path):
    (tmp_path / "test_things.py").write_text(SUITE)
    command = [sys.executable, SCRIPT, tmp_path, "test_things.py", "--skips", "--timeout=5"]
    command += ["--results", tmp_path / "results"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    first, second = (
        subprocess.run(command, capture_output=True, text=True, env=environment) for _ in range(2)
    )
    row, *remarks = first.stdout.splitlines()[2:]
    assert row.split() == ["test_things", "1", "4", "1", "5", "1", "0"]
    assert [remark.partition(" TestThings.")[0].strip() for remark in remarks] == [
        *["FAILED"] * 3,
        "fails on the CPU too:",
        "skipped",
    ]
    assert "wrong value" in remarks[2] and remarks[4].endswith(": no such type")
    assert (first.returncode, second.returncode, second.stdout) == (1, 1, first.stdout)
    assert (tmp_path / "runs").read_text().split() == ["SIM+PTX", "CPU"]
