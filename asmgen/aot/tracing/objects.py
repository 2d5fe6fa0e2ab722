"""The Python objects around a function: the tensors in them, and what a call changes in them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from tinygrad.device import Buffer
from tinygrad.tensor import Tensor
from tinygrad.uop.ops import UOp

_OPAQUE = (Tensor, UOp, Buffer, ModuleType, type, str, bytes, int, float)
_ABSENT = object()
# The search for changes stops here. A large model has some ten thousand objects.
_MOST_WATCHED = 100_000


def named_tensors(model: object, prefix: str = "") -> dict[str, Tensor]:
    """As tinygrad's `get_state_dict`, but an object may refer back to its owner."""
    found: dict[str, Tensor] = {}
    pending, seen = [(prefix, model)], set[int]()
    while pending:
        path, value = pending.pop()
        if isinstance(value, Tensor):
            while path in found:  # The key "a.b" beside an `a` that has a `b`.
                path += "_"
            found[path] = value
        elif not isinstance(value, _OPAQUE) and id(value) not in seen:
            seen.add(id(value))
            members = _members(value).items()
            pending += reversed([(_join(path, key), member) for key, member in members])
    return found


def _join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _members(value: Any) -> Mapping[Any, object]:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, CellType):
        with contextlib.suppress(ValueError):  # It is empty.
            return {"": value.cell_contents}
    return dict(getattr(value, "__dict__", {}))


class _Snapshot:
    """The members of a container as they were, or only those with certain `keys`."""

    def __init__(self, path: str, container: Any, keys: set[str] | None = None) -> None:
        self.path, self.container, self.keys = path, container, keys
        self.before = self.members()

    def members(self) -> Mapping[Any, object]:
        if self.keys is None:
            return _members(self.container)
        return {key: self.container[key] for key in self.keys if key in self.container}

    def changes(self) -> dict[Any, object]:
        now = self.members()
        values = {key: now.get(key, _ABSENT) for key in {**self.before, **now}}
        return {key: new for key, new in values.items() if new is not self.before.get(key, _ABSENT)}

    def replaced(self) -> list[Any]:
        """To fill an empty place, as a cache does, does not count."""
        return [key for key in self.changes() if self.before.get(key) is not None]

    def restore(self, keys: Iterable[Any]) -> None:
        container = self.container
        for key in keys:
            if isinstance(container, list):
                container[:] = self.before.values()
                return
            if isinstance(container, CellType):
                container.cell_contents = self.before.get(key)
                return
            members = container if isinstance(container, dict) else vars(container)
            if key in self.before:
                members[key] = self.before[key]
            else:
                del members[key]


class Watch:
    """Remembers the attributes, items, closures and globals that lead on from `roots`."""

    def __init__(self, roots: list[object]) -> None:
        self._snapshots: list[_Snapshot] = []
        pending, seen = [("", root) for root in roots], dict[int, object]()
        for path, value in pending:
            if isinstance(value, _OPAQUE) or id(value) in seen or len(seen) > _MOST_WATCHED:
                continue
            seen[id(value)] = value
            snapshots = [_Snapshot(path, value)]
            if isinstance(value, FunctionType):
                snapshots.append(_Snapshot("", value.__globals__, set(_names_in(value.__code__))))
                pending += zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            elif isinstance(value, MethodType):
                pending += [(path, value.__self__), (path, value.__func__)]
            elif isinstance(value, functools.partial):
                pending += [(path, value.func), (path, value.args), (path, value.keywords)]
            for each in snapshots:
                members = each.before.items()
                pending += [(self._path(each, key), new) for key, new in members if _leads_on(new)]
            self._snapshots += snapshots

    @staticmethod
    def _path(snapshot: _Snapshot, key: object) -> str:
        return snapshot.path if key == "" else _join(snapshot.path, key)

    def changed(self) -> list[str]:
        return [self._path(each, key) for each in self._snapshots for key in each.changes()]

    def take_back_replacements(self) -> None:
        for each in self._snapshots:
            each.restore(each.replaced())

    def take_back_tensors(self) -> None:
        """Restore each container that was given a tensor."""
        for each in self._snapshots:
            if (changes := each.changes()) and named_tensors(changes):
                each.restore(changes)


def _leads_on(value: object) -> bool:
    return value is not None and not isinstance(value, _OPAQUE)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
