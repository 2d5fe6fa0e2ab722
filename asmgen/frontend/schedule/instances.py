"""The expressions of a nest, at given values of its axes."""

from typing import cast

from tinygrad.dtype import dtypes
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.frontend.schedule.layout import Point
from asmgen.frontend.schedule.nest import Nest, is_access, masked


class Instances:
    """Points share all that does not differ between them."""

    def __init__(self) -> None:
        # Each UOp of the nest, at each value of the axes that it depends on.
        self.known: dict[tuple[UOp, ...], UOp] = {}

    def value(self, root: UOp, point: Point) -> UOp:
        for uop in root.toposort(lambda uop: key(uop, point) not in self.known):
            sources = tuple(self.known[key(source, point)] for source in uop.src)
            if uop.op in (Ops.FLOORDIV, Ops.FLOORMOD) and uop.dtype == dtypes.weakint:
                # A thread past the edge computes an index even where a length to divide by is 0.
                sources = (sources[0], sources[1].maximum(1)) if sources[1].vmin == 0 else sources
            value = point[uop] if uop in point else uop.replace(src=sources)
            # tinygrad would add the load itself, but not for a shuffle.
            self.known[key(uop, point)] = value.load() if is_access(uop) else value
        return self.known[key(root, point)]

    def access(self, access: UOp, point: Point, condition: UOp) -> UOp:
        """The place that `access` has at `point`, for use only where `condition` holds."""
        buffer, index = access.src
        place, is_valid = self.value(index.get_idx(), point), self.value(index.get_valid(), point)
        return cast(UOp, buffer.index(masked(place, condition & is_valid)))

    def store(self, nest: Nest, point: Point, condition: UOp) -> UOp:
        return cast(
            UOp, self.access(nest.target, point, condition).store(self.value(nest.value, point))
        )


def key(uop: UOp, point: Point) -> tuple[UOp, ...]:
    return (uop, *(point.get(axis, axis) for axis in uop.ranges))
