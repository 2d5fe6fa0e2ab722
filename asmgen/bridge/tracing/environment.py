"""What is different in tinygrad while a function is traced.

Every device is the target's, and none is opened. A schedule goes to the listener and does not run,
as when TinyJit captures. A TinyJit is its plain function. Reading a value asks the listener.

To tinygrad a symbolic size equals only itself, and it relies on that. To the model's own code it
is a number, so there `==` and `hash` ask the listener too.
"""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from tinygrad.device import Buffer, _Device
from tinygrad.engine import jit
from tinygrad.engine.realize import capturing
from tinygrad.helpers import Context
from tinygrad.renderer import Renderer
from tinygrad.tensor import Tensor
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge import patches
from asmgen.bridge.tracing.captures import Numbering, device_name
from asmgen.bridge.tracing.frames import for_the_model, is_called_by_model
from asmgen.bridge.tracing.values import HOST_DEVICES, is_on
from asmgen.errors import ExportError


class Listener(Protocol):
    def add_linear(self, linear: UOp, values: dict[str, int]) -> None:
        """A schedule, and the values of its variables. tinygrad chose this name."""

    def read_tensor(self, tensor: Tensor) -> Buffer: ...

    def read_size(self, expression: UOp) -> None:
        """The function asks for the values that the variables in `expression` are bound to."""

    def compare_size(self, expression: UOp, other: UOp) -> bool | None:
        """The function asks whether two numbers are equal. None leaves the answer to tinygrad."""

    def read_entropy(self) -> None:
        """The function asks the operating system for random bytes."""

    def note_slice(self, shape: tuple[Any, ...], ranges: tuple[tuple[Any, Any], ...]) -> None:
        """A tensor is cut to an offset and a length along each axis."""


class Environment:
    def __init__(
        self, renderer: Renderer, device_number: Numbering, listener: Listener, has_sizes: bool
    ) -> None:
        if capturing:
            raise ExportError("cannot export inside a TinyJit or another export")
        self._renderer, self._device_number, self._listener = renderer, device_number, listener
        self._unseeded: dict[int, random.Random] = {}  # By identity. The system seeded them.
        self._has_sizes = has_sizes
        self._applied, self._applied_to_sizes = contextlib.ExitStack(), contextlib.ExitStack()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with Context(CAPTURING=1), self._switched(True):  # type: ignore[no-untyped-call]
            yield

    def left(self) -> contextlib.AbstractContextManager[None]:
        """Plain tinygrad again, for a moment."""
        return self._switched(False)

    @contextlib.contextmanager
    def _switched(self, on: bool) -> Iterator[None]:
        was_on = bool(capturing)
        self._switch(on)
        try:
            yield
        finally:
            self._switch(was_on)

    def _switch(self, on: bool) -> None:
        capturing[:] = [self._listener] if on else []
        self._watch_sizes(on)
        self._applied.close()
        if not on:
            return
        wrappers: dict[patches.Patch, Callable[..., Any]] = {
            patches.TRACE_DEVICE_NAME: self._canonicalize,
            patches.TRACE_DEVICE: self._open_device,
            patches.TRACE_READ: self._read_tensor,
            patches.TRACE_MOVEMENT: self._move,
            patches.TRACE_SCHEDULE: self._schedule,
            patches.TRACE_JIT_INPUTS: lambda *_: (None,) * 4,
            patches.TRACE_SYSTEM_RANDOM: self._read_entropy,
            patches.TRACE_URANDOM: self._read_own_entropy,
            patches.TRACE_SEED: self._seed,
            patches.TRACE_SET_STATE: self._seed,
            patches.TRACE_RANDOM: self._draw,
            patches.TRACE_RANDOM_BITS: self._draw,
        }
        for patch, wrapper in wrappers.items():
            self._applied.push(patch.wrap(wrapper))
        self._applied.push(patches.TRACE_DEFAULT_DEVICE.replace(self._renderer.target.device))
        self._applied.push(patches.TRACE_JIT_COUNT.replace(property(_count_calls, _keep_count)))

    def _watch_sizes(self, on: bool) -> None:
        (applied := self._applied_to_sizes).close()
        if on and self._has_sizes:  # To watch `hash` takes time.
            applied.push(patches.TRACE_EQUAL.replace(for_the_model(self._compare, object.__eq__)))
            applied.push(patches.TRACE_HASH.replace(for_the_model(self._hash, object.__hash__)))
            applied.push(patches.TRACE_UNBIND.wrap(self._unbind))
            applied.push(patches.TRACE_UNBIND_ALL.wrap(self._unbind))

    def _canonicalize(self, original: Callable[..., str], devices: object, name: str | None) -> str:
        name = original(devices, name)
        if name.startswith(HOST_DEVICES):
            return name
        return device_name(self._renderer.target.device, self._device_number(name))

    def _open_device(self, original: Callable[..., Any], devices: _Device, name: str) -> Any:
        """A model may ask its device which types it has, have it compile a text, or wait for it."""
        if (name := devices.canonicalize(name)).startswith(HOST_DEVICES):
            return original(devices, name)
        renderer, arch = self._renderer, self._renderer.target.arch
        tools = {"renderer": renderer, "compiler": renderer.compiler}
        return SimpleNamespace(device=name, arch=arch, synchronize=lambda: None, **tools)

    def _read_tensor(self, original: Callable[..., Buffer], tensor: Tensor) -> Buffer:
        if is_on(tensor.uop, "DISK"):  # The function opened this file itself.
            with self.left():
                return original(tensor)
        return self._listener.read_tensor(tensor)

    def _move(self, original: Callable[..., Tensor], tensor: Tensor, op: Ops, arg: Any) -> Tensor:
        moved = original(tensor, op, arg)
        if op is Ops.SHRINK:
            self._listener.note_slice(tensor.shape, arg)
        elif op is Ops.PAD:  # The tensor is a slice of the result.
            offsets = [offset for offset, _ in arg]
            self._listener.note_slice(moved.shape, tuple(zip(offsets, tensor.shape, strict=True)))
        return moved

    def _schedule(self, original: Callable[..., Any], *tensors: Tensor) -> Any:
        """The scheduler may look at sizes."""
        self._watch_sizes(False)
        try:
            return original(*tensors)
        finally:
            self._watch_sizes(True)

    def _read_entropy(self, original: Callable[..., bytes], count: int) -> bytes:
        self._listener.read_entropy()
        return original(count)

    def _read_own_entropy(self, original: Callable[..., bytes], count: int) -> bytes:
        if is_called_by_model("os"):
            self._listener.read_entropy()
        return original(count)

    def _seed(
        self, original: Callable[..., None], generator: random.Random, *given: Any, **named: Any
    ) -> None:
        """Without a seed, Python asks the system from C. A library may, for a file's name."""
        original(generator, *given, **named)
        self._unseeded.pop(id(generator), None)
        seed = given[0] if given else named.get("a", named.get("state"))
        if seed is None and is_called_by_model("random"):
            self._unseeded[id(generator)] = generator

    def _draw(self, original: Callable[..., Any], generator: random.Random, *bits: int) -> Any:
        if id(generator) in self._unseeded:
            self._listener.read_entropy()
        return original(generator, *bits)

    def _unbind(self, original: Callable[..., Any], expression: UOp) -> Any:
        self._listener.read_size(expression)
        return original(expression)

    def _compare(self, expression: UOp, other: object) -> bool | None:
        other = other.item() if isinstance(other, np.generic) else other
        other = UOp.const(other) if isinstance(other, int | float) else other
        if isinstance(other, UOp) and _is_size(expression) and _is_size(other):
            return self._listener.compare_size(expression, other)
        return None

    def _hash(self, expression: UOp) -> None:
        """To look a size up in a set or a dict compares it with every key."""
        if _is_size(expression):
            self._listener.read_size(expression)


def _is_size(value: UOp) -> bool:
    """Whether it is arithmetic on variables and numbers."""
    is_scalar = value.device is None and value._shape == ()
    return is_scalar and not value.op_in_backward_slice_with_self(Ops.RANGE, Ops.SPECIAL, Ops.PARAM)


def _count_calls(jitted: jit._TinyJit[Any]) -> int:
    if jitted.fxn is None:
        raise ExportError("a TinyJit that was loaded from a pickle has no function to export")
    return 0


def _keep_count(jitted: jit._TinyJit[Any], count: int) -> None:
    vars(jitted).setdefault("cnt", count)
