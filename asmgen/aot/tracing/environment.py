"""What is different in tinygrad while a function is traced.

Every device is the target's, and none is opened. A schedule goes to the listener and does not run,
as when TinyJit captures. A TinyJit is its plain function. Reading a value asks the listener.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol

from tinygrad.device import Buffer, _Device
from tinygrad.engine import jit
from tinygrad.engine.realize import capturing
from tinygrad.helpers import Context
from tinygrad.tensor import Tensor
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.aot.errors import ExportError
from asmgen.aot.signature import device_number
from asmgen.aot.targets import ExportTarget
from asmgen.aot.tracing.captures import device_name
from asmgen.aot.tracing.values import HOST_DEVICES, is_on

_INHERITED = object()
_SCHEDULER = ("tinygrad.schedule", "tinygrad.uop", "tinygrad.engine")


class Listener(Protocol):
    def add_linear(self, linear: UOp, values: dict[str, int]) -> None:
        """A schedule, and the values of its variables. tinygrad chose this name."""

    def read_tensor(self, tensor: Tensor) -> Buffer: ...

    def read_size(self, expression: UOp) -> None:
        """The function asks for the values that the variables in `expression` are bound to."""

    def compare_size(self, expression: UOp, number: int) -> None:
        """The function asks whether `expression == number`."""

    def note_slice(self, shape: tuple[Any, ...], ranges: tuple[tuple[Any, Any], ...]) -> None:
        """A tensor is cut to an offset and a length along each axis."""


class Environment:
    def __init__(self, target: ExportTarget, listener: Listener) -> None:
        if capturing:
            raise ExportError("cannot export inside a TinyJit or another export")
        self._target, self._listener = target, listener
        wrappers: list[tuple[type, str, Callable[..., Any]]] = [
            (_Device, "canonicalize", self._canonicalize),
            (_Device, "__getitem__", self._open_device),
            (Tensor, "_buffer", self._read_tensor),
            (Tensor, "_mop", self._move),
            (UOp, "__eq__", self._compare),
            (UOp, "unbind", self._unbind),
            (UOp, "unbind_all", self._unbind),
        ]
        self._ours: dict[tuple[object, str], object] = {
            (owner, name): _method(wrapper, getattr(owner, name))
            for owner, name, wrapper in wrappers
        }
        self._ours[_Device, "DEFAULT"] = target.device
        # At its first call a TinyJit only calls its function, and has no use for its inputs.
        self._ours[jit._TinyJit, "cnt"] = property(_count_calls, _keep_count)
        self._ours[jit, "_prepare_jit_inputs"] = lambda *_: (None,) * 4
        self._theirs = {
            (owner, name): vars(owner).get(name, _INHERITED) for owner, name in self._ours
        }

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
        for (owner, name), value in (self._ours if on else self._theirs).items():
            if value is not _INHERITED:
                setattr(owner, name, value)
            elif name in vars(owner):
                delattr(owner, name)

    def _canonicalize(self, original: Callable[..., str], devices: object, name: str | None) -> str:
        name = original(devices, name)
        if name.startswith(HOST_DEVICES):
            return name
        return device_name(self._target.device, device_number(name))

    def _open_device(self, original: Callable[..., Any], devices: _Device, name: str) -> Any:
        """A model may ask its device which types it has, or wait for it."""
        if (name := devices.canonicalize(name)).startswith(HOST_DEVICES):
            return original(devices, name)
        renderer, arch = self._target.renderer(), self._target.arch
        return SimpleNamespace(device=name, arch=arch, renderer=renderer, synchronize=lambda: None)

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

    def _unbind(self, original: Callable[..., Any], expression: UOp) -> Any:
        if not _is_called_from(_SCHEDULER):
            self._listener.read_size(expression)
        return original(expression)

    def _compare(self, original: Callable[..., Any], expression: UOp, other: object) -> Any:
        if isinstance(other, int) and not _is_called_from(("tinygrad.", "asmgen.")):
            self._listener.compare_size(expression, other)
        return original(expression, other)


def _is_called_from(modules: tuple[str, ...]) -> bool:
    """For a wrapper: whether its method's caller is in a module whose name starts like one."""
    return str(sys._getframe(3).f_globals.get("__name__")).startswith(modules)


def _method(wrapper: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def method(*positional: Any, **keywords: Any) -> Any:
        return wrapper(original, *positional, **keywords)

    return method


def _count_calls(jitted: jit._TinyJit[Any]) -> int:
    if jitted.fxn is None:
        raise ExportError("a TinyJit that was loaded from a pickle has no function to export")
    return 0


def _keep_count(jitted: jit._TinyJit[Any], count: int) -> None:
    vars(jitted).setdefault("cnt", count)
