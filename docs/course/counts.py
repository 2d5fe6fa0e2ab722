"""Judges a kernel that is built in Python: first by its results, then by the profile's counts."""

import json
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
from judge import UnsolvedError, expect, hint, settings
from tinygrad import Tensor

import asmgen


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


def profile(path, *shapes):
    """What `asmgen profile` says of the kernel in a file, as attributes."""
    command = [sys.executable, "-m", "asmgen", "profile", "--gpu", "h100", "--dry-run", "--json"]
    with settings("SIM+PTX"):
        done = subprocess.run(
            [*command, __file__, path, json.dumps(shapes)], capture_output=True, text=True
        )
    if done.returncode:
        raise UnsolvedError(done.stderr.strip())
    if len(kernels := json.loads(done.stdout)["kernels"]) != 1:
        raise UnsolvedError(f"One launch is enough, and this takes {len(kernels)}.")
    return SimpleNamespace(**kernels[0])


def require(condition, complaint):
    if not condition:
        raise UnsolvedError(f"The results are right, but {complaint}")


def require_coalescing(counts):
    sectors, fewest = counts.sectors_per_request, counts.fewest_sectors_per_request
    complaint = f"a request touches {sectors:.3g} sectors, where {fewest:.3g} would do."
    require(sectors <= 1.1 * fewest, complaint)


if __name__ == "__main__":  # The script that `profile` profiles.
    kernel_in(sys.argv[1])(*map(Tensor.empty, json.loads(sys.argv[2])))[0].realize()
