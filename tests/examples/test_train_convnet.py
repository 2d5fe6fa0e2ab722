"""The training example learns, run as a user runs it."""

import os
import re
import subprocess
import sys

import pytest
from tinygrad import Context, Device
from tinygrad.codegen import to_program_cache

from examples import train_convnet
from tests.vendors import assert_vendor_agrees_so_far, compiled_sources


def learned(output):
    """The losses of a run, which must show learning."""
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 30
    assert max(losses[-5:]) < losses[0] / 3
    # Guessing gets a quarter right.
    assert int(re.search(r"(\d+) of 32 new pictures", output)[1]) >= 28
    return losses


def test_loss_falls():
    environment = dict(os.environ)
    if Device.DEFAULT != "CPU":
        environment["PATH"] = ""  # No device but the CPU may need a C compiler.
        environment.pop("CC", None)
    result = subprocess.run(
        [sys.executable, train_convnet.__file__], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    learned(result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_rdna_learns_the_same_with_spills(chip, monkeypatch, capsys):
    runs = []
    for cap in ("0", "32"):
        monkeypatch.setenv("ASMGEN_MAX_REGISTERS", cap)
        to_program_cache.clear()
        with Context(DEV=f"SIM+RDNA::{chip}"):
            train_convnet.main([])
            if cap == "0":
                assert_vendor_agrees_so_far()
            spills = any("scratch_store" in text for text in compiled_sources())
        runs.append((learned(capsys.readouterr().out), spills))
    to_program_cache.clear()
    assert runs == [(runs[0][0], False), (runs[0][0], True)]


def test_no_steps_is_refused(capsys):
    with pytest.raises(SystemExit):
        train_convnet.main(["--steps", "0"])
    assert "--steps must be at least 1" in capsys.readouterr().err
