"""`CompiledModule`: several functions that share weights and state, declared as a class."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, overload

from tinygrad.tensor import Tensor

from asmgen.aot.errors import ExportError
from asmgen.aot.exported import ExportedModule, Source
from asmgen.aot.signature import Entry, check_name, name_inputs
from asmgen.aot.tracing.captures import Hints
from asmgen.aot.tracing.objects import named_tensors

_Function = TypeVar("_Function", bound=Callable[..., Any])
_RESERVED = ("arch", "from_functions", "name", "phase", "save", "target")


class _Declaration:
    def __init__(self, value: Any, *, prefix: str | None = None) -> None:
        self._value, self._prefix = value, prefix

    def _tensors(self, attribute: str) -> dict[str, Tensor]:
        is_single = isinstance(self._value, Tensor)
        prefix = attribute if self._prefix is None else self._prefix
        return named_tensors(self._value, prefix or attribute if is_single else prefix)


class Parameters(_Declaration):
    """Declares weights: a tensor, or a model, list or dict that holds tensors.

    They are stored under their state-dict names, after `prefix` and a dot. The prefix is the
    attribute's name unless another is given, such as "" for none.
    """


class State(_Declaration):
    """Declares tensors that functions may write, as `Parameters` declares those they only read.

    A tensor that is in both is state.
    """


class _Export(NamedTuple):
    name: str | None
    inputs: tuple[Any, ...]


@overload
def exported(function: _Function, /) -> _Function: ...
@overload
def exported(*inputs: Any, name: str | None = None) -> Callable[[_Function], _Function]: ...
def exported(*inputs: Any, name: str | None = None) -> Any:
    """Marks a method of a `CompiledModule` for export, under `name` or else its own.

    `inputs` has an `Input`, a Variable or an example for each of its parameters.
    """
    if len(inputs) == 1 and inspect.isfunction(inputs[0]):
        return exported(name=name)(inputs[0])
    if name is not None:
        check_name(name, "an exported function")

    def mark(function: Any) -> Any:
        function._asmgen_export = _Export(name, inputs)
        return function

    return mark


class CompiledModule(ExportedModule):
    """A subclass declares `Parameters`, `State` and `exported` methods. An instance is compiled.

    Its name is the class's in snake case, or the `name` given beside its base class.
    """

    __name: str

    def __init_subclass__(cls, *, name: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__name = snake_case(cls.__name__) if name is None else name
        for attribute, value in vars(cls).items():
            if attribute in _RESERVED and (isinstance(value, _Declaration) or _export_of(value)):
                raise ExportError(
                    f"{cls.__name__}.{attribute} would hide CompiledModule's own: rename it, "
                    f"and keep its name in the export with name= or prefix={attribute!r}"
                )

    def __init__(
        self, *, target: str = "ptx", arch: str | None = None, phase: str = "binary"
    ) -> None:
        members: dict[str, Any] = {}
        for owner in (*reversed(type(self).__mro__), self):
            members |= vars(owner)
        declared = {key: value for key, value in members.items() if isinstance(value, _Declaration)}
        vars(self).update({key: each._value for key, each in declared.items()})
        take_updates = functools.partial(_take_updates, self, declared)
        entries = []
        for attribute, member in members.items():
            if mark := _export_of(member):
                method = getattr(self, attribute)
                inputs = _inputs_of(method, mark.inputs, f"{type(self).__name__}.{attribute}")
                entries.append(Entry(mark.name or attribute, method, inputs, take_updates))
        if not entries:
            raise ExportError(f"{type(self).__name__} has no method marked with asmgen.exported")
        own = {key: value for key, value in members.items() if not key.startswith("__")}
        source = _source(self.__name, entries, declared, [self, own])
        super().__init__(source, target, arch, phase)

    @staticmethod
    def from_functions(
        name: str,
        functions: Mapping[str, Any],
        *,
        parameters: Any = None,
        state: Any = None,
        target: str = "ptx",
        arch: str | None = None,
        phase: str = "binary",
    ) -> ExportedModule:
        """Compile a dict of functions. Each value is a function, or a tuple of one and its inputs.

        The state dicts of `parameters` and `state` give the tensors their names.
        """
        entries = []
        for key, value in functions.items():
            check_name(key, "an exported function")
            function, *inputs = value if isinstance(value, tuple) and value else (value,)
            if not callable(function):
                raise ExportError(f"{key!r} must be a function, or a tuple of one and its inputs")
            if not inputs and (mark := _export_of(function)):
                inputs = list(mark.inputs)
            entries.append(Entry(key, function, _inputs_of(function, inputs, key)))
        if not entries:
            raise ExportError("the dict of functions is empty")
        declared = {
            "parameters": Parameters(parameters, prefix=""),
            "state": State(state, prefix=""),
        }
        roots = [parameters, state, *(entry.function for entry in entries)]
        return ExportedModule(_source(name, entries, declared, roots), target, arch, phase)


def _export_of(member: object) -> _Export | None:
    mark = getattr(getattr(member, "__func__", member), "_asmgen_export", None)
    return mark if isinstance(mark, _Export) else None


def _inputs_of(function: Callable[..., object], examples: Any, title: str) -> Any:
    try:
        return name_inputs(function, examples)
    except ExportError as error:
        raise ExportError(f"cannot export {title}: {error}") from None


def _source(
    name: str, entries: list[Entry], declared: Mapping[str, _Declaration], roots: list[object]
) -> Source:
    titles = [entry.name for entry in entries]
    if twice := [title for title in titles if titles.count(title) > 1]:
        raise ExportError(f"two functions of {name} are exported as {twice[0]!r}")
    hints, read_only = Hints({}), set[Tensor]()
    for attribute, declaration in declared.items():
        tensors = declaration._tensors(attribute)
        hints.names |= {t: n for t, n in names_by_tensor(tensors).items() if t not in hints.names}
        (hints.mutable if isinstance(declaration, State) else read_only).update(tensors.values())
    return Source(name, entries, hints, roots, read_only - hints.mutable)


def _take_updates(
    module: CompiledModule, declared: Mapping[str, _Declaration]
) -> list[tuple[Tensor, Tensor]]:
    """What `self.state = value` has asked for. The attribute is as it was afterwards."""
    updates = []
    for attribute, declaration in declared.items():
        value, vars(module)[attribute] = vars(module).get(attribute), declaration._value
        if value is declaration._value:
            continue
        if not isinstance(declaration, State):
            raise ExportError(f"self.{attribute} is assigned to; declare it with asmgen.State")
        old, new = named_tensors(declaration._value), named_tensors(value)
        if old.keys() != new.keys():
            raise ExportError(
                f"the new value of self.{attribute} must hold tensors as the old does"
            )
        updates += [(old[key], new[key]) for key in old if old[key] is not new[key]]
    return updates


def names_by_tensor(tensors: Mapping[str, Tensor]) -> dict[Tensor, str]:
    """A tensor with several names goes by the first."""
    names: dict[Tensor, str] = {}
    for name, tensor in tensors.items():
        names.setdefault(tensor, name)
    return names


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
