"""What loads and stores reach: buffers, shared memory and each thread's arrays."""

from dataclasses import dataclass

import numpy as np

from asmgen.frontend.exact.bounds import Bounds, UndecidedError, choose, unknown
from asmgen.frontend.numpy_types import Array, NumPyType, converted, is_float, widened

# The threads that take part, or None for all.
Mask = Array | None
_LOST_STORE = "the place of a store is in doubt, or outside its buffer"


@dataclass
class Memory:
    """Two copies of some bytes, for the two bounds of each element. One that is only read has one.

    An unknown float is kept as a NaN below a zero, since not every type has infinities.
    """

    low: Array
    high: Array
    dtype: NumPyType
    # The bytes that a thread can reach, and where they start for each thread.
    size: int
    starts: Array | int = 0

    @classmethod
    def unset(cls, dtype: NumPyType, count: int, rows: Array) -> "Memory":
        """`count` unknown elements for each row. `rows` has each thread's."""
        size = -(-count * dtype.itemsize // 16) * 16
        elements = size // dtype.itemsize * (int(rows[-1]) + 1)
        low, high = (np.tile(end, elements) for end in _encode(unknown(dtype), dtype))
        return cls(low.view(np.uint8), high.view(np.uint8), dtype, size, rows * size)

    def load(self, offset: Bounds, dtype: NumPyType, mask: Mask) -> Bounds:
        """The element at an offset in bytes. In a thread that is masked off, any."""
        is_lost = (offset.low < 0) | (offset.low > self.size - dtype.itemsize)
        if not offset.is_exact:
            is_lost = is_lost | ~offset.is_point()
        value = self.read((offset.low + self.starts) // dtype.itemsize, dtype)
        return value.forgetting(is_lost if mask is None else is_lost & mask)

    def read(self, places: Array, dtype: NumPyType) -> Bounds:
        low = widened(_view(self.low, dtype).take(places, mode="clip"))
        if self.low is self.high:
            return Bounds.exactly(low)
        high = widened(_view(self.high, dtype).take(places, mode="clip"))
        is_lost = low > high
        if is_float(dtype):
            is_lost |= np.isnan(low) != np.isnan(high)
        if dtype != self.dtype:
            is_lost |= low < high
        return Bounds(low, high).forgetting(is_lost).narrowed()

    def store(self, offset: Bounds, value: Bounds, dtype: NumPyType, mask: Array) -> None:
        places = checked_offsets(offset, self.size - dtype.itemsize, mask)
        places = (places + np.broadcast_to(self.starts, mask.shape)[mask]) // dtype.itemsize
        for data, end in zip((self.low, self.high), _encode(value, dtype), strict=True):
            _view(data, dtype)[places] = np.broadcast_to(end, mask.shape)[mask]


def checked_offsets(offset: Bounds, last: int, mask: Array) -> Array:
    """Where the threads of `mask` store."""
    low, high = (np.broadcast_to(end, mask.shape)[mask] for end in (offset.low, offset.high))
    if ((low != high) | (low < 0) | (low > last)).any():
        raise UndecidedError(_LOST_STORE)
    offsets: Array = low
    return offsets


def _view(data: Array, dtype: NumPyType) -> Array:
    return data[: len(data) - len(data) % dtype.itemsize].view(dtype)


def _encode(value: Bounds, dtype: NumPyType) -> tuple[Array, Array]:
    low, high = value.low, value.high
    if is_float(dtype) and not value.is_exact:
        is_unknown = value.is_unknown()
        low, high = np.where(is_unknown, np.nan, low), np.where(is_unknown, 0, high)
    return converted(low, dtype), converted(high, dtype)


class CollisionError(Exception):
    """Two trips of a loop, which were run side by side, store to the same register."""


class Registers:
    """A thread's array, whose indices are the same in all threads. It does not round its values.

    Where the trips of loops run side by side, offsets and values have an axis for each loop.
    """

    def __init__(self, dtype: NumPyType, count: int) -> None:
        self.unset, self.count = unknown(dtype), count
        self.values: dict[int, Bounds] = {}

    def load(self, offset: Bounds, dtype: NumPyType, mask: Mask) -> Bounds:
        if not offset.is_exact:
            return self.unset
        places = (offset.low // dtype.itemsize).ravel().tolist()
        values = [self.values.get(place, self.unset) for place in places]
        if offset.low.ndim == 1:
            return values[0]
        shape = (*offset.low.shape[:-1], -1)
        low = _stacked([value.low for value in values]).reshape(shape)
        if all(value.is_exact for value in values):
            return Bounds.exactly(low)
        return Bounds(low, _stacked([value.high for value in values]).reshape(shape))

    def store(self, offset: Bounds, value: Bounds, dtype: NumPyType, mask: Mask) -> None:
        if mask is not None and not mask.any():
            return
        (place,) = self._places(offset, dtype)
        plain = Bounds(value.low, value.high)  # A sum ends with its expression.
        old = self.values.get(place, self.unset)
        self.values[place] = plain if mask is None else choose(mask, plain, old)

    def store_each(self, offset: Bounds, value: Bounds, dtype: NumPyType, trips: int) -> None:
        """The stores of so many trips. If it fails, it has changed nothing."""
        if len(set(places := self._places(offset, dtype))) < trips:
            raise CollisionError
        shape = np.broadcast_shapes(offset.low.shape, value.low.shape, value.high.shape)
        ends = [list(np.broadcast_to(end, shape).reshape(trips, -1)) for end in value.ends]
        self.values.update(zip(places, map(Bounds, ends[0], ends[-1]), strict=True))

    def _places(self, offset: Bounds, dtype: NumPyType) -> list[int]:
        places: list[int] = (offset.low // dtype.itemsize).ravel().tolist()
        if not offset.is_exact or min(places) < 0 or max(places) >= self.count:
            raise UndecidedError(_LOST_STORE)
        return places


def _stacked(arrays: list[Array]) -> Array:
    is_even = len(set(map(len, arrays))) == 1
    return np.concatenate(arrays if is_even else np.broadcast_arrays(*arrays))
