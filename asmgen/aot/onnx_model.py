"""An ONNX model, with its sizes fixed, as a function that `asmgen.export` can trace."""

import copy
import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tinygrad.device import Device
from tinygrad.nn.onnx import OnnxNode, OnnxRunner, OnnxValue
from tinygrad.tensor import Tensor

from asmgen.aot.errors import ExportError
from asmgen.aot.onnx_reader import read_model
from asmgen.aot.signature import Input
from asmgen.errors import AsmgenError


class OnnxModel(dict[str, Tensor]):
    """A dict of its initializers, so that the weights keep their names. `inputs` are examples."""

    __slots__ = ("_runner", "inputs")

    def __init__(self, path: Path, sizes: Mapping[str, int]) -> None:
        self._runner = runner = read_model(path)
        _check_operators(runner)
        runner.graph_inputs = _fix_sizes(runner.graph_inputs, sizes)
        self.inputs = [
            Input(tuple(map(int, value.shape)), value.dtype, name=name)
            for name, value in runner.graph_inputs.items()
        ]
        # Scalars have no device: they are constants in the kernels.
        values = runner.graph_values.items()
        super().__init__({name: each for name, each in values if each is not None and each.device})

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        # The runner keeps every value of a run, so each run has a runner of its own.
        runner = copy.copy(self._runner).to(Device.DEFAULT)
        runner.graph_nodes = nodes = _Progress(runner.graph_nodes)
        try:
            outputs = runner(dict(zip(runner.graph_inputs, inputs, strict=True)))
        except Exception as error:  # An operator may raise anything.
            cause = error if isinstance(error, AsmgenError) else f"{type(error).__name__}: {error}"
            raise ExportError(f"cannot export {nodes.place}: {cause}") from error
        return {name: _as_tensor(name, value) for name, value in outputs.items()}


class _Progress:
    """A graph's nodes, and the one that is being run, which the runner's errors do not name."""

    def __init__(self, nodes: tuple[OnnxNode, ...]) -> None:
        self._nodes, self.place = nodes, "the graph's inputs"

    def __iter__(self) -> Iterator[OnnxNode]:
        for node in self._nodes:
            self.place = f"the {node.op} that makes {', '.join(map(repr, node.outputs))}"
            yield node
        self.place = "the graph's outputs"


def _as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, int):  # The runner's Size gives a number.
        return Tensor(value, dtype="int64")
    if not isinstance(value, Tensor):
        raise ExportError(f"the output {name!r} is not a tensor, and only those can be exported")
    return value


def _operators(runner: OnnxRunner) -> Iterator[str]:
    for node in runner.graph_nodes:
        yield node.op
        for option in node.opts.values():
            if isinstance(option, OnnxRunner):
                yield from _operators(option)


def _check_operators(runner: OnnxRunner) -> None:
    if missing := sorted(set(_operators(runner)) - set(runner.onnx_ops)):
        raise ExportError(f"tinygrad's ONNX runner lacks these operators: {', '.join(missing)}")


def _fix_sizes(inputs: dict[str, OnnxValue], sizes: Mapping[str, int]) -> dict[str, OnnxValue]:
    shapes = {name: _axes(name, value) for name, value in inputs.items()}
    # Each size that the model leaves open, with the first input that has it.
    needed: dict[str, str] = {}
    for name, shape in shapes.items():
        needed |= {axis: name for axis in shape if isinstance(axis, str) and axis not in needed}
    if unknown := [name for name in sizes if name not in needed]:
        known = f"its sizes are {', '.join(map(repr, needed))}" if needed else "its sizes are fixed"
        raise ExportError(f"the model has no size called {', '.join(map(repr, unknown))}: {known}")
    if missing := [name for name in needed if name not in sizes]:
        which = ", ".join(f"{name!r} (in the input {needed[name]!r})" for name in missing)
        remedy = " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in missing)
        raise ExportError(
            f"sizes are fixed at export, and there is no value for {which}: add {remedy}"
        )
    return {
        name: dataclasses.replace(
            value, shape=tuple(sizes[a] if isinstance(a, str) else a for a in shapes[name])
        )
        for name, value in inputs.items()
    }


def _axes(name: str, value: OnnxValue | None) -> list[int | str]:
    """An open axis with no name of its own is called after its input and its place, as `x:0`."""
    if value is None or value.is_sequence:
        raise ExportError(f"the input {name!r} is not a tensor, and only those can be exported")
    return [
        f"{name}:{place}" if axis in (None, "?") or (isinstance(axis, int) and axis < 0) else axis
        for place, axis in enumerate(value.shape)
    ]
