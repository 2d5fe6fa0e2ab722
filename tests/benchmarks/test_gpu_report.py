"""`scripts/gpu_report` on the stand-in driver."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.gpu import pytorch, tiles
from benchmarks.gpu.stages import STAGES
from benchmarks.gpu.timing import TIMED
from benchmarks.gpu.worker import Options
from tests.bridge.process import run
from tests.stand_in.library import ROOT, stand_in_environment

SCRIPT = ROOT / "scripts" / "gpu_report"


def bare_machine(folder):
    """The stand-in's variables, for a Python that has not installed asmgen or the test tools."""
    (site := folder / "site").mkdir()
    packages = (
        "tinygrad",
        "numpy",
        "numpy.libs",
        "xxhash",
        "msgpack",
        "yaml",
        "llvmlite",
        "nvidia",
    )
    for name in packages:
        (site / name).symlink_to(Path(np.__file__).parents[1] / name)
    variables = stand_in_environment()
    driver = Path(variables["LD_LIBRARY_PATH"].split(os.pathsep)[0], "libcuda.so.1")
    (site / "libcuda.so").symlink_to(driver)  # The C host links with -lcuda.
    return variables | {"PYTHONPATH": str(site), "LIBRARY_PATH": str(site)}


def report_of(folder, *arguments):
    (python := folder / "python").symlink_to(Path(sys.executable).resolve())
    result = run(python, "-s", SCRIPT, folder, "--small", *arguments, **bare_machine(folder))
    assert (folder / "report.md").exists(), result.stderr
    report = json.loads((folder / "report.json").read_text())
    jobs = {job["name"]: job for job in report["jobs"]}
    return result, report, jobs, (folder / "report.md").read_text()


@pytest.mark.slow
def test_every_stage_runs_from_a_bare_checkout(tmp_path):
    steps = ["int8", "loop", "softmax", "matvec_q4", "train", "load", "host", "sqrt", "seed"]
    steps += ["large", "gemm_half"]
    result, report, jobs, page = report_of(tmp_path, *(f"--only={name}" for name in steps))
    assert result.returncode == 0, page
    assert {job["stage"] for job in jobs.values()} == set(STAGES)
    skipped = {name for name, job in jobs.items() if job["state"].startswith("skipped")}
    assert all(name.startswith("sanitizer") or "Py" in name or "PY" in name for name in skipped)
    assert all(job["steps"] for name, job in jobs.items() if name not in skipped)
    assert report["is_gpu"] is False
    assert "Its times are not a GPU's" in page
    ours, theirs = (jobs[f"times {x}"]["steps"]["softmax"] for x in ("asmgen", "DEV=CUDA"))
    assert (ours["launches"], theirs["launches"]) == (1, 3)
    assert f"| {ours['microseconds'] / theirs['microseconds']:.2f} |" in page
    assert all("gemm_half" in jobs[f"times {x}"]["steps"] for x in ("asmgen", "DEV=CUDA"))
    assert jobs["export C"]["steps"]["C host, large tiles"]["result"] == "passed"
    assert "| large | cp.async, dynamic shared memory, ldmatrix, mma |" in page
    assert 0.4 < jobs["accuracy"]["steps"]["sqrt float32"]["ulps"] <= 0.5


@pytest.mark.slow
def test_the_tiles_use_all_that_the_chip_has(each_chip):
    options = Options(small=True, scratch="", only=[])
    for _, step in (*tiles.products(options), *tiles.launches(options)):
        step()


def test_a_feature_that_never_ran_is_a_failure():
    *_, (_, coverage) = tiles.launches(Options(small=True, scratch="", only=[]))
    with pytest.raises(AssertionError, match="no right result came from"):
        coverage()


def test_a_process_past_its_limit_is_stopped_and_the_next_runs(tmp_path):
    result, _, jobs, page = report_of(tmp_path, "fuzz", "faults", "--limit=0", "--jobs=1")
    assert result.returncode == 1
    assert [job["state"] for job in jobs.values()] == ["failed"] * 3
    assert page.count("Stopped after 0 s.") == 3


def test_mistakes_are_named(tmp_path):
    assert "no stage is called 'tims'" in run(sys.executable, SCRIPT, tmp_path, "tims").stderr
    assert "no NVIDIA or AMD GPU" in run(sys.executable, SCRIPT, tmp_path).stderr
    (tmp_path / "report.json").write_text("kept")
    assert "holds a report already" in run(sys.executable, SCRIPT, tmp_path).stderr
    assert (tmp_path / "report.json").read_text() == "kept"


@pytest.mark.parametrize("name", TIMED)
def test_pytorch_does_the_same_work(name):
    inputs = TIMED[name].inputs(small=True)
    results = pytorch.PROGRAMS[name](*map(torch.from_numpy, inputs))
    results = results if isinstance(results, list) else [results]
    for result, expected in zip(results, TIMED[name].expected(inputs), strict=True):
        if result.is_floating_point():
            tolerance = 8 * torch.finfo(result.dtype).eps * abs(expected.value).max()
            np.testing.assert_allclose(result.numpy(), expected.value, rtol=0, atol=tolerance)
        else:
            np.testing.assert_array_equal(result.numpy(), expected.value)
