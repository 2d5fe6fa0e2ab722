"""Judges a kernel that is built in Python: first by its results, then by the profile's counts."""

import runpy

import numpy as np
from judge import UnsolvedError, expect, hint, settings
from tinygrad import Tensor

import asmgen
from asmgen.tools.profile.session import Session


def kernel_in(path):
    if not callable(kernel := runpy.run_path(str(path)).get("kernel")):
        raise UnsolvedError(f"{path} must set `kernel` to what `asmgen.kernel` gives.")
    return kernel


def check_result(kernel, inputs, expected, device):
    """Under the sanitizer, which finds races and reads of unset memory."""
    shapes = " and ".join(str(each.shape) for each in inputs)
    with hint(f"That is on {device}, for {shapes}."), settings(device, ASMGEN_CHECK="1"):
        try:
            output = Tensor(np.full(expected.shape, np.nan, np.float32))
            result = kernel(output, *map(Tensor, inputs))[0].numpy()
        except asmgen.AsmgenError as error:
            raise UnsolvedError(str(error)) from None
        expect(result, expected)


def profile(kernel, *shapes):
    """The figures of `asmgen profile --gpu h100 --dry-run --json`, as attributes."""
    session = Session(runs_kernels=False)
    with settings("SIM+PTX"):
        session.run(lambda: kernel(*map(Tensor.empty, shapes))[0], gpu="h100")
    if len(kernels := session.profile().kernels) != 1:
        raise UnsolvedError(f"One launch is enough, and this takes {len(kernels)}.")
    return kernels[0]


def require(condition, complaint):
    if not condition:
        raise UnsolvedError(f"The results are right, but {complaint}")


def require_coalescing(counts):
    sectors, fewest = counts.sectors_per_request, counts.fewest_sectors_per_request
    complaint = f"a request touches {sectors:.3g} sectors, where {fewest:.3g} would do."
    require(sectors <= 1.1 * fewest, complaint)
