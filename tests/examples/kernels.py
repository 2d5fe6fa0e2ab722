"""The kernels of the examples and of the workloads, found without compiling or running them."""

import contextlib
import importlib
import io
from unittest import mock

from tinygrad import Context, Tensor
from tinygrad.engine import realize
from tinygrad.uop.ops import Ops, UOp

from tests.workloads import WORKLOADS, Workload

# Longer runs launch the same kernels again.
EXAMPLES = {
    "train_convnet": ["--steps", "2"],
    "generate_text": ["Once upon", "--tokens", "1"],
    "classify_image": [],
}


def _is_kernel(call: UOp) -> bool:
    return call.src[0].op is Ops.SINK


def example_calls(name: str) -> list[UOp]:
    """Every kernel call that an example makes when its default device is NULL."""
    calls = []

    def record(linear):
        calls.extend(filter(_is_kernel, linear.src))
        return linear.replace(src=tuple(call for call in linear.src if not _is_kernel(call)))

    with (
        Context(DEV="NULL", NULL_ALLOW_COPYOUT=1, JIT=0),
        mock.patch.object(realize, "lower_and_compile", record),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        importlib.import_module(f"examples.{name}").main(EXAMPLES[name])
    return calls


def _distinct(calls) -> list[UOp]:
    return list(dict.fromkeys(call.src[0] for call in calls if _is_kernel(call)))


def workload_kernels(workload: Workload) -> list[UOp]:
    with Context(DEV="NULL"):
        return _distinct(Tensor.schedule_linear(*workload.empty()).src)


def kernels(name: str) -> list[UOp]:
    """The distinct kernel ASTs of an example, or of a workload at full size."""
    return _distinct(example_calls(name)) if name in EXAMPLES else workload_kernels(WORKLOADS[name])
