"""The command line of `scripts/gpu_report`."""

import argparse
import contextlib
import datetime
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from asmgen.bridge.registry import load_backend
from asmgen.errors import AsmgenError
from benchmarks.gpu import page
from benchmarks.gpu.page import Report
from benchmarks.gpu.stages import ROUNDS, STAGES, Job, jobs
from benchmarks.gpu.worker import FAILED, PASSED, Options, read_journal
from tests import toolchain
from tests.stand_in.library import ROOT, SETTINGS_VARIABLE

_WAITING, _RUNNING = "waiting", "running"
_KEPT_OUTPUT = 3000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu_report",
        description="Check and time this checkout on the GPU, and write report.md and report.json.",
    )
    add = parser.add_argument
    add("folder", type=Path)
    add("stages", nargs="*", metavar="stage", help=f"default: all of {', '.join(STAGES)}")
    add("--small", action="store_true", help="use the sizes that the tests use")
    add("--only", action="append", default=[], metavar="NAME", help="only steps with this name")
    add("--limit", type=float, default=180, help="seconds for each process (default: 180)")
    add(
        "--jobs",
        type=int,
        default=os.cpu_count(),
        help="processes at a time (default: one for each core)",
    )
    add("--commit", help="the commit to name, in a copy that git does not know")
    return parser


class Process:
    """A job, and its entry in the report."""

    def __init__(self, job: Job, options: Options) -> None:
        self.job, self.options = job, options
        self.journal = Path(options.scratch, f"{job.name}.jsonl")
        self.log = Path(options.scratch, f"{job.name}.log")
        state = f"skipped: {job.obstacle}" if job.obstacle else _WAITING
        names = {"name": job.name, "stage": job.stage, "variant": job.variant, "dev": job.dev}
        self.entry: Report = names | {"state": state, "steps": {}}

    def start(self) -> None:
        self.journal.touch()
        worker = [sys.executable, "-m", "benchmarks.gpu.worker", self.job.steps, self.journal]
        # The jobs keep the cores busy, so tinygrad's compile workers would only add start-ups.
        variables = {"DEV": self.job.dev, "PARALLEL": "0", "XDG_CACHE_HOME": self.options.scratch}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*self.job.wrapper, *worker, json.dumps(asdict(self.options))],
                cwd=ROOT,
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started, self.entry["state"] = time.monotonic(), _RUNNING

    def stop(self) -> None:
        """Nothing waits for the end: a process that hangs in the driver may outlive a signal."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def update(self, limit: float) -> None:
        status, seconds = self.process.poll(), time.monotonic() - self.started
        self.entry |= {"steps": read_journal(self.journal), "seconds": round(seconds)}
        if status is None and seconds <= limit:
            return
        results = [step["result"] for step in self.entry["steps"].values()]
        self.entry["state"] = PASSED if status == 0 and FAILED not in results else FAILED
        if status != 0:
            output = self.log.read_text("utf-8", "replace")[-_KEPT_OUTPUT:]
            ending = f"Stopped after {limit:g} s." if status is None else f"Status {status}."
            self.entry["output"] = f"{output}\n{ending}"
        if status is None:
            self.stop()
        print(f"{self.job.name:24}{self.entry['state']:8}{page.tally(self.entry)}", flush=True)


def _output_of(*command: str) -> str:
    if shutil.which(command[0]) is None:
        return ""
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def _find_machine(commit: str | None) -> tuple[str, dict[str, str]]:
    """The target that has a GPU, and the facts that head the report."""
    for backend in map(load_backend, ("PTX", "RDNA")):
        if gpus := backend.find_gpus():
            break
    else:
        raise AsmgenError("this machine has no NVIDIA or AMD GPU; see `asmgen doctor`")
    drivers = [each.state for each in backend.diagnose() if each.subject == "driver"]
    drivers += _output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv").split()[1:2]
    versions = [f"Python {platform.python_version()}"]
    for package in ("tinygrad", "numpy", "torch", "pycuda", "nvidia-cuda-nvrtc"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return backend.name, {
        "Card": gpus[0],
        "Driver": ", ".join(drivers),
        "Commit": commit or _output_of("git", "describe", "--always", "--dirty") or "unknown",
        "Date": datetime.date.today().isoformat(),
        "Software": ", ".join(versions),
    }


def _save(report: Report, folder: Path) -> None:
    texts = {"report.json": json.dumps(report, indent=1) + "\n", "report.md": page.markdown(report)}
    for name, text in texts.items():
        (partial := folder / f".{name}").write_text(text, encoding="utf-8")
        partial.replace(folder / name)


def _run_round(processes: list[Process], report: Report, arguments: argparse.Namespace) -> None:
    def those(state: str) -> list[Process]:
        return [each for each in processes if each.entry["state"] == state]

    try:
        while those(_WAITING) or those(_RUNNING):
            for process in those(_WAITING)[: arguments.jobs - len(those(_RUNNING))]:
                process.start()
            time.sleep(0.5)
            for process in those(_RUNNING):
                process.update(arguments.limit)
            _save(report, arguments.folder)
    finally:
        for process in those(_RUNNING):
            process.stop()


def _run(arguments: argparse.Namespace, scratch: Path) -> bool:
    if (arguments.folder / "report.json").exists():
        raise AsmgenError(f"{arguments.folder} holds a report already; name another folder")
    # DEV=CUDA and the C host need headers. They are beside nvcc, unless that is a mere script.
    if (nvcc := shutil.which("nvcc")) and (
        (toolkit := Path(nvcc).resolve().parents[1]) / "include" / "cuda.h"
    ).exists():
        os.environ.setdefault("CUDA_PATH", str(toolkit))
    toolchain.configure()
    target, machine = _find_machine(arguments.commit)
    is_gpu = SETTINGS_VARIABLE not in os.environ
    machine["Sizes"] = "small" if arguments.small else "full"
    options = Options(arguments.small, str(scratch), arguments.only)
    chosen = [job for job in jobs(target, is_gpu) if job.stage in (arguments.stages or STAGES)]
    processes = [Process(job, options) for job in chosen]
    report = {"is_gpu": is_gpu, "machine": machine, "jobs": [each.entry for each in processes]}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    _save(report, arguments.folder)
    for stages in ROUNDS:
        _run_round([each for each in processes if each.job.stage in stages], report, arguments)
    print(f"The report is {arguments.folder / 'report.md'}")
    return all(each.entry["state"] != FAILED for each in processes)


def main(scratch: Path) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    if unknown := [stage for stage in arguments.stages if stage not in STAGES]:
        parser.error(f"no stage is called {unknown[0]!r}; there are {', '.join(STAGES)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        return 0 if _run(arguments, scratch) else 1
    except (AsmgenError, OSError) as error:
        print(f"scripts/gpu_report: {error}", file=sys.stderr)
        return 2
