"""The simulator runs other compilers' PTX, so it does not merely read PTX as we write it."""

import numpy as np
import pytest
from tinygrad import Context, Tensor, dtypes
from tinygrad.helpers import Target
from tinygrad.renderer.cstyle import CUDARenderer
from tinygrad.renderer.ptx import PTXRenderer

from tests.simulator.harness import check_workload, other_compiler
from tests.workloads import WORKLOADS


@pytest.fixture(params=[CUDARenderer, PTXRenderer], ids=["nvrtc", "tinygrad"])
def loaded(request):
    """The PTX that the simulator loads from the other compiler."""
    renderer = request.param(Target("CUDA", arch="sm_89"))
    with other_compiler("SIM+PTX::sm_89", "PTX:7", renderer) as texts:
        yield texts
    mark = b"NVIDIA NVVM Compiler" if request.param is CUDARenderer else b"%dat_u64_0"
    assert texts and all(mark in text for text in texts)


def on_device(array):
    return Tensor(array, device="PTX:7").realize()


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.slow
def test_workload(loaded, name):
    check_workload(name, "PTX:7")


def test_sine_of_large_angles(loaded):
    """NVRTC's code for these has a table in global memory, a local array and divergent loops."""
    angles = np.geomspace(1e-3, 1e30, 100, dtype=np.float32)
    expected = np.sin(angles.astype(np.float64))
    np.testing.assert_allclose(on_device(angles).sin().numpy(), expected, atol=2e-7)


@pytest.mark.parametrize(
    ("loaded", "dtype", "shape"),
    [
        (PTXRenderer, dtypes.half, "m16n8k16"),
        (PTXRenderer, dtypes.float, "m16n8k8"),
        (CUDARenderer, dtypes.half, "m16n8k16"),
        (CUDARenderer, dtypes.bfloat16, "m16n8k16"),
        (CUDARenderer, dtypes.float, "m16n8k8"),
        (CUDARenderer, dtypes.fp8e4m3, "m16n8k32"),
        (CUDARenderer, dtypes.fp8e5m2, "m16n8k32"),
    ],
    indirect=["loaded"],
)
def test_tensor_cores(loaded, dtype, shape):
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, size).astype(np.float32) for size in ((32, 64), (64, 16)))
    left, right = (on_device(each).cast(dtype).realize() for each in (a, b))
    with Context(ALLOW_TF32=1):
        product = left.matmul(right, dtype=dtypes.float).numpy()
    np.testing.assert_array_equal(product, a @ b)
    assert f"mma.sync.aligned.{shape}" in loaded[-1].decode()
