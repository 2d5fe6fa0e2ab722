"""Notices code from elsewhere, such as a user's pass or a mock, among the compiler's.

No key covers such code. A hit would pass it by, and a later run would be served what it made.
"""

import functools
import operator
import sys
import types
from collections.abc import Iterator

from tinygrad.uop.ops import PatternMatcher

_COMPILING = (
    *(f"tinygrad.{part}" for part in ("codegen", "renderer", "schedule", "uop")),
    *(f"asmgen.{part}" for part in ("compiler", "frontend")),
)
# What those import. `google` has ONNX's protocol buffers, and `unittest` the mocks.
_LIBRARIES = {"tinygrad", "asmgen", "numpy", "llvmlite", "onnx", "google"}
_LIBRARIES |= sys.stdlib_module_names - {"unittest"}

# For each module: its members when they were last examined, and the packages of their code.
_examined: dict[str, tuple[list[object], set[str]]] = {}


def is_patched(target: str | None) -> bool:
    """`target` names a target's package, which is examined too."""
    prefixes = (*_COMPILING, target) if target else _COMPILING
    names = [name for name in list(sys.modules) if name.startswith(prefixes)]
    others = set().union(*map(_packages_in, names)) - _LIBRARIES
    return not others <= {prefix.partition(".")[0] for prefix in prefixes}


def _packages_in(name: str) -> set[str]:
    members = list(getattr(sys.modules.get(name), "__dict__", {}).values())
    for kind in [each for each in members if isinstance(each, type) and each.__module__ == name]:
        members += vars(kind).values()
    before, packages = _examined.get(name, ([], set()))
    if len(before) != len(members) or not all(map(operator.is_, before, members)):
        packages = {home.partition(".")[0] for each in members for home in _homes(each)}
        _examined[name] = members, packages
    return packages


def _homes(thing: object) -> Iterator[str]:
    """The name of the module that defines `thing` if it is code, or each piece of code in it."""
    if isinstance(thing, types.FunctionType):
        # Python writes some methods itself. `__module__` would mislead, since `wraps` copies it.
        if thing.__code__.co_filename != "<string>" or not thing.__name__.startswith("__"):
            yield thing.__globals__.get("__name__", "")
    elif isinstance(thing, PatternMatcher):
        yield from _homes([function for _, function in thing.patterns])
    elif isinstance(thing, tuple | list):
        for each in thing:
            yield from _homes(each)
    elif isinstance(thing, staticmethod | classmethod):
        yield from _homes(thing.__func__)
    elif isinstance(thing, property):
        yield from _homes(thing.fget)
    elif isinstance(thing, functools.partial):
        yield from _homes(thing.func)
    elif callable(thing):
        yield (thing if isinstance(thing, type) else type(thing)).__module__
