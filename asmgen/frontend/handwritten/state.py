"""A record of what a Python name leads to, which shows later whether anything there has changed.

sums = [0.0, x[i]]        "sums": the list    "len(sums)": 2    "sums[0]": 0.0    "sums[1]": x[i]
"""

import contextlib
import numbers
import operator
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

# Each thing, by the expression that reaches it.
State = dict[str, object]

_LIBRARIES = {"asmgen", "tinygrad", "numpy", *sys.stdlib_module_names}


def state_of(name: str, root: object, module: dict[str, Any]) -> State:
    """Only the functions that have the globals `module` are followed."""
    state: State = {}
    pending, seen = deque([(name, root)]), set()
    while pending:
        path, thing = pending.popleft()
        state[path] = thing
        if id(thing) not in seen:
            seen.add(id(thing))
            pending += _parts(path, thing, module)
    return state


def globals_of(code: CodeType, module: dict[str, Any]) -> dict[str, object]:
    return {name: module[name] for name in code.co_names if name in module}


def is_same(old: object, new: object) -> bool:
    is_plain = isinstance(old, numbers.Number | str | bytes) and type(old) is type(new)
    return old is new or (is_plain and old == new)


def _parts(path: str, thing: object, module: dict[str, Any]) -> Iterator[tuple[str, object]]:
    if isinstance(thing, list | set | deque | Iterator):
        yield f"len({path})", operator.length_hint(thing)
    if isinstance(thing, list | tuple | deque | dict):
        items = thing.items() if isinstance(thing, dict) else enumerate(thing)
        # None marks a place that is yet to be filled, as in `[None] * 8`.
        yield from ((f"{path}[{key!r}]", each) for key, each in items if each is not None)
    elif isinstance(thing, np.ndarray):
        yield f"{path}[...]", thing.tobytes()
    elif isinstance(thing, MethodType):
        yield f"{path}.__self__", thing.__self__
    elif isinstance(thing, FunctionType) and thing.__globals__ is module:
        yield from globals_of(thing.__code__, module).items()
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The name is not bound yet.
                yield name, cell.cell_contents
    elif type(thing) is SimpleNamespace or type(thing).__module__.split(".")[0] not in _LIBRARIES:
        yield from ((f"{path}.{key}", each) for key, each in getattr(thing, "__dict__", {}).items())
