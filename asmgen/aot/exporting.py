"""`asmgen.export`: one function as a module."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tinygrad.engine.jit import _TinyJit

from asmgen.aot.errors import ExportError
from asmgen.aot.exported import ExportedModule, Source
from asmgen.aot.module import CompiledModule, names_by_tensor, snake_case
from asmgen.aot.signature import Entry, name_inputs
from asmgen.aot.tracing.captures import Hints
from asmgen.aot.tracing.objects import named_tensors


def export(
    fn: Any,
    *example_inputs: Any,
    target: str = "ptx",
    arch: str | None = None,
    name: str | None = None,
    phase: str = "binary",
) -> ExportedModule:
    """Compile a function, or an object with `forward` or `__call__`, into a module to `save`.

    An example is a Tensor or a NumPy array, whose values do not matter, an `Input`, or a tinygrad
    Variable. `target` is "ptx", "rdna" or "c", and `arch` one of its chips. The module has one
    function, "forward", and is called `name`. `phase` is where compilation stops: "uops",
    "instructions", "assembly" or "binary".
    """
    if isinstance(fn, type) and issubclass(fn, CompiledModule):
        if example_inputs or name is not None:
            raise ExportError("a CompiledModule declares its own inputs and its own name")
        return fn(target=target, arch=arch, phase=phase)
    if isinstance(fn, type):
        raise ExportError(f"{fn.__name__} is a class; export an instance of it")
    function = fn if callable(fn) else getattr(fn, "forward", None)
    if not callable(function):
        raise ExportError(f"a {type(fn).__name__} is not a function, and has no `forward`")
    owner, plain = _unwrap(function)
    inputs = name_inputs(plain, example_inputs)
    source = Source(
        name=_name_of(owner) if name is None else name,
        entries=[Entry("forward", function, inputs)],
        hints=Hints(names_by_tensor(named_tensors(owner))),
        roots=[owner, plain],
        keep_devices=False,
    )
    return ExportedModule(source, target, arch, phase)


def _unwrap(function: Any) -> tuple[object, Callable[..., object]]:
    """The object whose state dict names the weights, and a callable with the true signature."""
    if isinstance(function, _TinyJit) and function.fxn is not None:
        return _unwrap(function.fxn)
    if isinstance(function, functools.partial):
        owner, inner = _unwrap(function.func)
        # This is how a TinyJit, or a `tinygrad.function`, becomes a method.
        if function.args and inspect.isfunction(owner):
            owner = function.args[0] if named_tensors(function.args[0]) else owner
        return owner, functools.partial(inner, *function.args, **function.keywords)
    if inspect.ismethod(function):
        if isinstance(function.__self__, _TinyJit):
            return _unwrap(function.__self__)
        return function.__self__, function
    if inspect.isroutine(function):
        return function, function
    call = function.__call__
    if getattr(call, "__func__", None) and _only_passes_on(call) and hasattr(function, "forward"):
        call = function.forward
    return function, _unwrap(call)[1] if isinstance(call, functools.partial) else call


def _only_passes_on(method: Callable[..., object]) -> bool:
    """Whether it is like `__call__(self, *arguments)`, whose parameters `forward` names."""
    kinds = [parameter.kind for parameter in inspect.signature(method).parameters.values()]
    return kinds[:1] == [inspect.Parameter.VAR_POSITIONAL]


def _name_of(owner: object) -> str:
    name = owner.__name__ if inspect.isroutine(owner) else snake_case(type(owner).__name__)
    return "module" if name == "<lambda>" else name
