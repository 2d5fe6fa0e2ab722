"""Measured kernel time on a GPU: our code beside that of `DEV=CUDA` or `DEV=AMD`.

Both run on the same device of tinygrad's, on the same buffers, and by the GPU's own clock.
"""

import os
import statistics
from typing import Any

import numpy as np
from tinygrad import Context, Device, dtypes
from tinygrad.codegen import to_program
from tinygrad.codegen.opt.postrange import args_from_ast
from tinygrad.device import Buffer, CompileError
from tinygrad.uop.ops import UOp

from asmgen.errors import ConfigurationError
from asmgen.plugin.registry import load_backend
from benchmarks.compare import OURS
from tests.stand_in.library import SETTINGS_VARIABLE

RUNS = 10
_DEVICES = {"PTX": "CUDA", "RDNA": "AMD"}
_ROW = "{:22}{:>22}{:>12}{:>8}"


def find_device() -> str | None:
    """tinygrad's device for this machine's GPU, as DEV spells it."""
    return next((dev for name, dev in _DEVICES.items() if load_backend(name).find_gpus()), None)


class GPU:
    def __init__(self, dev: str) -> None:
        driver = dev.partition(":")[0]  # Without the renderer of AMD:LLVM.
        name = driver.rpartition("+")[2]
        if name not in (*_DEVICES.values(), "NV"):
            raise ConfigurationError(f"kernels are timed on CUDA, NV or AMD, and not on {dev!r}")
        self.is_real = not dev.startswith("MOCK") and SETTINGS_VARIABLE not in os.environ
        try:
            with Context(DEV=dev):
                self.device = Device[name]
                self.renderers = {f"DEV={dev}": self.device.renderer}
            with Context(DEV=f"{driver}:ASMGEN"):
                self.renderers[OURS] = self.device.renderer
        except Exception as error:  # tinygrad's drivers raise whatever they meet.
            raise ConfigurationError(f"cannot open DEV={dev}: {error!r}") from error
        self.chip = self.renderers[OURS].target.arch

    def time(self, ast: UOp) -> dict[str, float]:
        """Each back end's shortest time in seconds. They take turns, so both meet the same heat."""
        buffers, variables = args_from_ast(ast, self.device.device)
        for buffer in buffers:
            _fill(buffer)
        launches = {}
        for name, renderer in self.renderers.items():
            try:
                program = to_program(ast, renderer)
            except CompileError as error:
                raise ConfigurationError(
                    f"{name} cannot compile a kernel: {error}. "
                    "--device can name another renderer, as in AMD:LLVM."
                ) from error
            grid, block = program.arg.launch_dims(variables)
            launches[name] = (
                self.device.runtime(program.to_elf()),
                [buffers[slot]._buf for slot in program.arg.globals],
                {"global_size": grid, "local_size": block, "vals": program.arg.vals(variables)},
            )
        times: dict[str, list[float]] = {name: [] for name in launches}
        for _ in range(RUNS):
            for name, (kernel, arguments, shape) in launches.items():
                times[name].append(kernel(*arguments, **shape, wait=True))
        return {name: min(each) for name, each in times.items()}

    def compare(self, kernels: list[tuple[str, UOp]]) -> dict[str, Any]:
        """Print the table of times, and return its figures."""
        vendor = next(iter(self.renderers))
        renderer = type(self.renderers[vendor]).__name__
        where = "measured on the GPU" if self.is_real else "of a stand-in driver, NOT OF A GPU"
        print(f"{self.chip}: microseconds {where}; {vendor} uses {renderer}")
        print(_ROW.format("", vendor, OURS, "ratio"))
        rows, ratios = {}, []
        for name, ast in kernels:
            rows[name] = self.time(ast)
            ratios.append(rows[name][OURS] / rows[name][vendor])
            times = (f"{1e6 * seconds:.1f}" for seconds in rows[name].values())
            print(_ROW.format(name, *times, f"{ratios[-1]:.2f}"), flush=True)
        summary = {"time": statistics.geometric_mean(ratios), "worst": max(ratios)}
        print(f"time {summary['time']:.3g}  worst {summary['worst']:.3g}\n")
        return {"is_gpu": self.is_real, "renderer": renderer, "summary": summary, "seconds": rows}


def _fill(buffer: Buffer) -> None:
    """Ordinary numbers, as zeros and NaNs take other paths. Integers may be indices, so are 0."""
    if buffer.dtype in (dtypes.half, dtypes.float, dtypes.double):
        pattern = np.random.default_rng(0).uniform(0.5, 1, 4099).astype(buffer.dtype.fmt)
        values = np.resize(pattern, buffer.size)
    else:
        values = np.zeros(buffer.nbytes, np.uint8)
    buffer.ensure_allocated()
    buffer.allocator._copyin(buffer._buf, memoryview(values.view(np.uint8)))
