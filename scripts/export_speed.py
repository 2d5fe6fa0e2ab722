#!/usr/bin/env python3
"""Time distilgpt2's first token from an export beside the direct run, and weigh its arena.

    python scripts/export_speed.py [--target ptx] [--folder DIR]

Each run is a new process, timed from its start to its end. It loads the weights and gives the token
that follows a prompt of five. tinygrad's caches are always cold. The simulator translates each
kernel for the host, as a driver's JIT would for a GPU, and keeps that on disk: both sides are run
with that cache cold, and then with it warm.

The exit status is 1 if the tokens differ, if the arena is past its limit, or if with every cache
cold either processor time or elapsed time is. Elapsed time needs a quiet machine. On the simulator
the times are the host's, and say nothing about a GPU.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

TIME_LIMIT, ARENA_LIMIT = 1 / 3, 1.2
DEVICES = {"ptx": "PTX", "rdna": "RDNA", "c": "CPU"}
DIRECT = """
from tests.aot.models import GPT2, PROMPT, Prefill, prompt_tensor
print(Prefill(GPT2({model!r}))(prompt_tensor(PROMPT)).numpy().argmax())
"""
EXPORTED = """
import asmgen
print(asmgen.load({folder!r}).prefill({prompt}).argmax())
"""


class Run(NamedTuple):
    token: str
    elapsed: float
    processor: float


def run(program: str, device: str, cache: Path) -> Run:
    """Of all that is in `cache`, only the simulator's part is left for the program."""
    for entry in (cache / "tinygrad").glob("*"):
        if entry.name != "asmgen":
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    variables = {"DEV": device, "XDG_CACHE_HOME": str(cache), "PARALLEL": "0", "ASMGEN_CHECK": "0"}
    environment = {name: os.environ[name] for name in os.environ.keys() - {"CACHEDB"}} | variables
    start, used = time.perf_counter(), processor_time()
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return Run(result.stdout.strip(), time.perf_counter() - start, processor_time() - used)


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_starts(folder: Path, device: str, scratch: Path) -> bool:
    from examples.generate_text import MODEL, locate
    from tests.aot.models import PROMPT

    locate(MODEL, "config.json")
    model = str(locate(MODEL, "model.safetensors").parent)  # So that no run waits for a network.
    passes = True
    for is_cold in (True, False) if device != "CPU" else (True,):
        direct = run(DIRECT.format(model=model), device, scratch / "direct")
        exported = run(EXPORTED.format(folder=str(folder), prompt=PROMPT), device, scratch / "load")
        print("every cache cold:" if is_cold else "the simulator's cache warm:")
        for name, each in (("direct", direct), ("exported", exported)):
            times = f"{each.processor:6.2f} s of processor time, {each.elapsed:6.2f} s elapsed"
            print(f"  {name:8} token {each.token}: {times}")
        processor, elapsed = (
            exported.processor / direct.processor,
            exported.elapsed / direct.elapsed,
        )
        limit = f" (limit {TIME_LIMIT:.3f})" if is_cold else ""
        print(
            f"  ratio {processor:.3f} of processor time, {elapsed:.3f} elapsed{limit}", flush=True
        )
        passes &= direct.token == exported.token
        passes &= not is_cold or max(processor, elapsed) <= TIME_LIMIT
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", choices=DEVICES, default="ptx")
    parser.add_argument("--folder", type=Path, help="keep the export here, and use it again")
    options = parser.parse_args()
    os.environ["DEV"] = device = DEVICES[options.target]
    from tests.aot.models import DistilGPT2, arena_and_peak

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch, "export")).resolve()
        if not (folder / "manifest.json").exists():
            DistilGPT2(target=options.target).save(folder)
        arena, peak = arena_and_peak(json.loads((folder / "manifest.json").read_bytes()))
        print(f"arena {arena} bytes, peak of the live buffers {peak} bytes")
        print(f"  ratio {arena / peak:.3f} (limit {ARENA_LIMIT})", flush=True)
        is_quick = compare_starts(folder, device, Path(scratch))
    return 0 if is_quick and arena <= ARENA_LIMIT * peak else 1


if __name__ == "__main__":
    sys.exit(main())
