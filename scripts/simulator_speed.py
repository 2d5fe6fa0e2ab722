#!/usr/bin/env python3
"""Measure the simulators beside tinygrad's CPU device, in one run.

    python scripts/simulator_speed.py [matmul] [distilgpt2] [--simulator SIM+RDNA::gfx1201]

It times a float32 matmul, and a token of distilgpt2 once its kernels are compiled, and takes the
peak memory of the process that runs that model. The CPU device needs clang. The exit status is 1 if
a simulator's result is wrong or a ratio is past its limit. The times are the host's, and say
nothing about a GPU.
"""

import argparse
import contextlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tinygrad import Context, Device, Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

SIMULATORS = ["SIM+PTX", "SIM+RDNA"]
# As ratios to DEV=CPU.
MATMUL_LIMIT, TOKEN_LIMIT, MEMORY_LIMIT = 4, 3, 1.5
# "Once upon a". TinyJit has captured the model by the end of it.
PROMPT = [7454, 2402, 257]


class WrongResultError(Exception):
    pass


@dataclass
class Timing:
    """The best of several runs. Processor time adds up all cores, and ignores other programs."""

    elapsed: float = float("inf")
    processor: float = float("inf")

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        elapsed, processor = time.perf_counter(), time.process_time()
        yield
        self.elapsed = min(self.elapsed, time.perf_counter() - elapsed)
        self.processor = min(self.processor, time.process_time() - processor)


def multiply(device: str, a: np.ndarray, b: np.ndarray, timing: Timing) -> np.ndarray:
    with Context(DEV=device):
        left, right = Tensor(a).realize(), Tensor(b).realize()
        Device.default.synchronize()
        with timing.run():
            product = (left @ right).realize()
            Device.default.synchronize()
        return product.numpy()


def time_matmul(devices: list[str], size: int, runs: int) -> list[Timing]:
    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    expected = a.astype(np.float64) @ b
    for device in devices:
        # This run compiles the kernel.
        if not np.allclose(multiply(device, a, b, Timing()), expected, rtol=1e-4):
            raise WrongResultError(f"the product on DEV={device} differs from NumPy's")
    # The devices take turns, so that a busy spell on the machine slows all.
    timings = [Timing() for _ in devices]
    for _ in range(runs):
        for device, timing in zip(devices, timings, strict=True):
            multiply(device, a, b, timing)
    return timings


def generate_text(device: str, runs: int) -> tuple[list[int], Timing, float]:
    """The tokens, the time of one, and the most megabytes that this process has held."""
    from examples.generate_text import GPT2, MODEL, generate

    timing = Timing()
    # Without workers, the compilers' memory is this process's too.
    with Context(DEV=device, PARALLEL=0):
        stream = generate(GPT2(MODEL), PROMPT, runs + 1)
        tokens = [next(stream)[0]]
        for _ in range(runs):
            with timing.run():
                tokens.append(next(stream)[0])
    unit = 1 if sys.platform == "darwin" else 1024
    return tokens, timing, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def time_tokens(devices: list[str], runs: int) -> tuple[list[Timing], list[float]]:
    """Each device has a process of its own, since a peak of memory cannot be reset."""
    results = []
    for device in devices:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(pool.submit(generate_text, device, runs).result())
        if results[-1][0] != results[0][0]:
            raise WrongResultError(f"DEV={device} and DEV={devices[0]} choose other tokens")
    return [each[1] for each in results], [each[2] for each in results]


def report(label: str, values: list[float], limit: float | None) -> bool:
    """Print a row, and say whether it is within the limit."""
    cells = "".join(f"{value:.3f} ({value / values[0]:.2f}x)".rjust(22) for value in values)
    is_within = limit is None or max(values[1:]) <= limit * values[0]
    verdict = "" if limit is None else f"  {'within' if is_within else 'PAST'} {limit}x"
    print(f"{label:32}{cells}{verdict}", flush=True)
    return is_within


def report_times(label: str, timings: list[Timing], limit: float, judged: str) -> bool:
    verdicts = [
        report(
            f"{label}, {clock} s",
            [getattr(timing, clock) for timing in timings],
            limit if clock == judged else None,
        )
        for clock in ("elapsed", "processor")
    ]
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the simulators beside DEV=CPU.")
    parser.add_argument("parts", nargs="*", help="matmul or distilgpt2 (default: both)")
    parser.add_argument("--size", type=int, default=1024, help="of the matmul (default: 1024)")
    parser.add_argument("--runs", type=int, default=5, help="timed runs (default: 5)")
    parser.add_argument(
        "--clock",
        choices=("elapsed", "processor"),
        default="elapsed",
        help="the time that the limits apply to; use processor on a busy machine",
    )
    parser.add_argument(
        "--simulator", action="append", help=f"a DEV (default: {' and '.join(SIMULATORS)})"
    )
    options = parser.parse_args()
    parts = set(options.parts or ("matmul", "distilgpt2"))
    if not parts <= {"matmul", "distilgpt2"}:
        parser.error("the parts are matmul and distilgpt2")
    if options.size < 1 or not 1 <= options.runs <= 1000:
        parser.error("--size must be at least 1, and --runs from 1 to 1000")

    devices, verdicts = ["CPU", *(options.simulator or SIMULATORS)], []
    print(" " * 32 + "".join(f"DEV={device}".rjust(22) for device in devices))
    try:
        # The model comes first: a new process starts with its parent's peak of memory.
        if "distilgpt2" in parts:
            timings, peaks = time_tokens(devices, options.runs)
            verdicts.append(report_times("distilgpt2 token", timings, TOKEN_LIMIT, options.clock))
            verdicts.append(report("distilgpt2, peak MB", peaks, MEMORY_LIMIT))
        if "matmul" in parts:
            timings = time_matmul(devices, options.size, options.runs)
            label = f"matmul of {options.size}"
            verdicts.append(report_times(label, timings, MATMUL_LIMIT, options.clock))
    except WrongResultError as error:
        print(error, file=sys.stderr)
        return 1
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
