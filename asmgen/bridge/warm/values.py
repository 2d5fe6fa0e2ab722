"""The key of a value that holds UOps, and its bytes.

tinygrad's own `UOp.key` will not do. It leaves out tags, and trusts the `repr` of any argument.
Ours is a digest of the pickle, which has all that a copy needs.
"""

import enum
import hashlib
import io
import pickle
import types
from typing import Any

from tinygrad.dtype import DType
from tinygrad.uop.ops import UOp

# Whose classes a value may use. A pickle only names a class, so the key must cover its source.
_PACKAGES = ("builtins", "tinygrad", "asmgen", "asmgen_targets")


def key(value: object) -> str | None:
    """The same for equal values in every process, or None if a copy of `value` would differ."""
    try:
        return _Digester().digest(value).hex()[:40]
    except (pickle.PicklingError, RecursionError):
        return None


def dump(value: object) -> bytes:
    """The UOps go first, each after its sources, since pickle would recurse along a long chain."""
    pickler = _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dump((list(UOp.sink(*_roots(value)).toposort())[:-1], value))
    return file.getvalue()


def load(data: bytes) -> Any:
    return pickle.loads(data)[1]


def _roots(value: object) -> list[UOp]:
    if isinstance(value, tuple | list):
        return [root for each in value for root in _roots(each)]
    return [value] if isinstance(value, UOp) else []


class _Pickler(pickle.Pickler):
    """Refuses what a copy cannot stand for: a user's code, or an object that equals only itself."""

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, UOp):  # Its own way would take a buffer's contents along.
            return UOp, (thing.op, thing.dtype, thing.src, thing.arg, thing.tag)
        if isinstance(thing, type | types.BuiltinFunctionType):
            is_known = str(thing.__module__).partition(".")[0] in _PACKAGES
            if is_known and "<locals>" not in thing.__qualname__:
                return NotImplemented
        elif isinstance(thing, enum.Enum | DType) or type(thing).__eq__ is not object.__eq__:
            try:
                return thing.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            except TypeError:
                pass
        raise pickle.PicklingError(f"a {type(thing).__name__} cannot be kept")


class _KeyPickler(_Pickler):
    def __init__(self, file: io.BytesIO, digester: "_Digester") -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._digester = digester
        self.fast = True  # Otherwise the bytes would show which equal objects are one object.

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, UOp):
            return UOp, (self._digester.digest_uop(thing),)
        return super().reducer_override(thing)


class _Digester:
    def __init__(self) -> None:
        self._digests: dict[UOp, bytes] = {}

    def digest(self, value: object) -> bytes:
        _KeyPickler(file := io.BytesIO(), self).dump(value)
        return hashlib.sha256(file.getbuffer()).digest()

    def digest_uop(self, root: UOp) -> bytes:
        digests = self._digests
        for uop in root.toposort(gate=lambda each: each not in digests):
            sources = [digests[each] for each in uop.src]
            digests[uop] = self.digest((uop.op.name, repr(uop.dtype), sources, uop.arg, uop.tag))
        return digests[root]
