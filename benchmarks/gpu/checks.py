"""The steps that judge the default device's results. Each judge is NumPy."""

import contextlib
import ctypes
import io
import re
import runpy
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tinygrad import Device, Tensor, Variable
from tinygrad.helpers import DEV

import asmgen
from asmgen.tools.cli.checks import CHECKS, Check
from benchmarks.gpu import tiles
from benchmarks.gpu.worker import Figures, Options, Steps
from tests import accuracy as functions
from tests.decode_workloads import DECODE_WORKLOADS
from tests.fuzz.cases import Case, NotOursError
from tests.fuzz.judges import run_kernel
from tests.fuzz.tensors import run_tensors
from tests.known_faults import KNOWN_FAULTS
from tests.other_workloads import OTHER_WORKLOADS
from tests.stand_in.library import ROOT
from tests.workloads import WORKLOADS, Workload


def selftest(options: Options) -> Steps:
    def verify(check: Check) -> None:
        for comparison in check():
            comparison.verify()

    for name, check in CHECKS.items():
        yield name, partial(verify, check)


def known_faults(options: Options) -> Steps:
    yield from KNOWN_FAULTS.items()


def _workloads(workloads: dict[str, Workload], small: bool) -> Steps:
    def verify(workload: Workload) -> None:
        inputs = workload.inputs(small)
        workload.check(inputs, workload.run(inputs))

    for name, workload in workloads.items():
        yield name, partial(verify, workload)


def first_workloads(options: Options) -> Steps:
    return _workloads(WORKLOADS, options.small)


def second_workloads(options: Options) -> Steps:
    return _workloads(OTHER_WORKLOADS, options.small)


def decode_workloads(options: Options) -> Steps:
    return _workloads(DECODE_WORKLOADS, options.small)


def small_workloads(options: Options) -> Steps:
    yield from _workloads(WORKLOADS | DECODE_WORKLOADS, small=True)
    yield from tiles.products(replace(options, small=True))


def training(options: Options) -> Steps:
    def train() -> Figures:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            runpy.run_path(str(ROOT / "examples" / "train_convnet.py"))["main"]([])
        first, *_, last = map(float, re.findall(r"loss (\S+)", output.getvalue()))
        assert last < first / 4, f"the loss went from {first} to {last}"
        return {"first loss": first, "last loss": last}

    yield "train_convnet", train


def _save(function: Callable[[Tensor], Tensor], shape: tuple[int, int], folder: Path) -> None:
    """Export a function of at most so many rows."""
    asmgen.export(
        function,
        asmgen.Input((Variable("rows", 1, shape[0]), shape[1])),
        target=DEV.device.lower(),
        arch=Device.default.renderer.target.arch,
        name="net",
    ).save(folder)


def _export_model(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Save a small model. The result is an input, and its right output."""
    random = np.random.default_rng(0)
    x, first, second = (random.normal(size=(n, 64)).astype(np.float32) / 4 for n in (5, 64, 64))
    weights = Tensor(first), Tensor(second)
    _save(lambda x: ((x @ weights[0]).relu() @ weights[1]).softmax(), (8, 64), folder)
    powers = np.exp(np.maximum(x.astype(float) @ first, 0) @ second)
    return x, powers / powers.sum(-1, keepdims=True)


def _export_tiles(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The same for a product for which the host must ask for shared memory."""
    x, array = tiles.whole_numbers(201, tiles.LARGE[1]), tiles.whole_numbers(*tiles.LARGE[1:])
    weights = Tensor(array)
    _save(lambda x: x @ weights, tiles.LARGE[:2], folder)
    if tiles.DYNAMIC in tiles.expected_features():
        texts = (path.read_text(encoding="utf-8") for path in folder.rglob("*.ptx"))
        assert any(tiles.DYNAMIC in tiles.features(text) for text in texts), "its tiles are small"
    return x, x @ array


_EXPORTS = {"a model": _export_model, "large tiles": _export_tiles}
Export = Callable[[Path], tuple[np.ndarray, np.ndarray]]


def export_to_python(options: Options) -> Steps:
    def load(export: Export, folder: Path) -> None:
        x, right = export(folder)
        np.testing.assert_allclose(asmgen.load(folder)(x), right, rtol=1e-4)

    for number, (name, export) in enumerate(_EXPORTS.items()):
        yield f"asmgen.load, {name}", partial(load, export, Path(options.scratch, f"py{number}"))


def export_to_c(options: Options) -> Steps:
    def build_and_call(export: Export, folder: Path) -> None:
        x, right = export(folder)
        subprocess.run(["make", "-s", "-C", folder / "host", "libnet.so"], check=True)
        host, model = ctypes.CDLL(str(folder / "host" / "libnet.so")), ctypes.c_void_p()
        weights, result = bytes(folder / "weights.safetensors"), np.zeros(right.shape, np.float32)
        status = host.net_init(ctypes.byref(model), weights, 0, None) or host.net_forward(
            model, ctypes.c_int64(len(x)), x.ctypes, result.ctypes, None
        )
        host.net_free(model)
        assert status == 0, f"the host gave the status {status}"
        np.testing.assert_allclose(result, right, rtol=1e-4)

    for number, (name, export) in enumerate(_EXPORTS.items()):
        folder = Path(options.scratch, f"c{number}")
        yield f"C host, {name}", partial(build_and_call, export, folder)


def accuracy(options: Options) -> Steps:
    def measure(function: str, dtype: str) -> Figures:
        values = functions.arguments(function, dtype, 2**8 if options.small else 2**21)
        ulps, argument = functions.largest_error(function, values)
        bound = functions.bound(function, dtype, Device.default.renderer.target.arch)
        assert ulps <= bound, f"the error at {argument!r} is {ulps} ulps, and the bound {bound}"
        return {"ulps": round(ulps, 3), "bound": bound, "at": argument, "arguments": len(values)}

    for function in functions.FUNCTIONS:
        for dtype in ("float16", "float32", "float64"):
            yield f"{function} {dtype}", partial(measure, function, dtype)


def _fuzzed(run: Callable[[Case], object], count: int) -> Steps:
    def verify(case: Case) -> Figures | None:
        try:
            run(case)
        except NotOursError:
            return {"result": "set aside"}
        return None

    for seed in range(count):
        yield f"seed {seed}", partial(verify, Case(seed))


def fuzzed_kernels(options: Options) -> Steps:
    return _fuzzed(run_kernel, 3 if options.small else 300)


def fuzzed_tensors(options: Options) -> Steps:
    return _fuzzed(run_tensors, 2 if options.small else 150)
