"""The choices of `tiles/planning.py`, for a sum of products."""

import itertools
from collections.abc import Iterator

from tinygrad.dtype import dtypes
from tinygrad.helpers import ALLOW_TF32, USE_TC

from asmgen.frontend.schedule.cores import ACROSS, DOWN
from asmgen.frontend.schedule.description.words import Choice, Words, counted, name_of, spell_size
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen.frontend.schedule.layout import Space
from asmgen.frontend.schedule.nest import Nest, extent, is_access, largest, stride, volume
from asmgen.frontend.schedule.tiles.product import Factor
from asmgen.frontend.schedule.tiles.tiling import Tile, Tiling


class TileWords(Words):
    def __init__(self, nest: Nest, tiling: Tiling, chip: ChipFacts) -> None:
        super().__init__(nest)
        self.tiling, self.product, self.chip = tiling, tiling.product, chip

    def summary(self) -> str:
        tiles = f"tiles of {self.tiling.rows} by {self.tiling.columns}"
        return f"{tiles}, on the tensor cores" if self.product.core else tiles

    def choices(self) -> Iterator[Choice]:
        yield self.matrices()
        yield from self.parts()
        yield from (self.block(), self.warp(), self.arithmetic(), self.step())
        for tile in self.tiling.tiles:
            yield from self.staging(tile)
        yield from self.edges()

    def matrices(self) -> Choice:
        left, right, batch = self.product.left, self.product.right, self.product.batch
        what = (
            f"Its rows are {self.axis(*left.outputs)}, its columns {self.axis(*right.outputs)}, "
            f"and its terms {self.axis(*left.terms)}."
        )
        what += f" There is one for each {self.axis(*batch)}." if batch else ""
        why = (
            f"Each element of {_source(left)} serves {volume(right.outputs):,} columns, and each "
            f"of {_source(right)} {volume(left.outputs):,} rows, so both are worth keeping."
        )
        return Choice("A product", what, why)

    def parts(self) -> Iterator[Choice]:
        """A kernel does not say that it was split, but its strides show it."""
        left, right = self.product.left, self.product.right
        sources = [largest(factor.accesses) for factor in (left, right)]
        for axis, term in itertools.product(self.product.batch, left.terms):
            if all(stride(x, axis) == extent(term) * stride(x, term) > 0 for x in sources):
                what = (
                    f"{self.axis(axis)} goes on where {self.axis(term)} ends, so these are "
                    f"{extent(axis)} parts of one longer sum."
                )
                why = "asmgen cuts a sum that would have too few blocks. Its next launch adds them."
                yield Choice("Parts", what, why)

    def block(self) -> Choice:
        tiling = self.tiling
        what = (
            f"It has {tiling.threads} threads, for {tiling.rows} rows by {tiling.columns} columns."
        )
        why = (
            "A larger tile loads less for each result, and a smaller one leaves more blocks. This "
            f"has the least estimated time, with {counted(tiling.most_blocks, 'block')} for "
            f"{self.chip.multiprocessors} multiprocessors."
        )
        return Choice("A block", what, why)

    def warp(self) -> Choice:
        tiling = self.tiling
        rows, columns = tiling.rows // tiling.warps[DOWN], tiling.columns // tiling.warps[ACROSS]
        what = f"It has {rows} by {columns} results, so each thread keeps {tiling.sums} sums."
        why = (
            f"For one term it reads {rows + columns} numbers from shared memory, and does "
            f"{rows * columns:,} multiply-adds with them in registers."
        )
        return Choice("A warp", what, why)

    def arithmetic(self) -> Choice:
        if core := self.product.core:
            what = (
                f"A tensor core multiplies {core.rows} by {core.depth} numbers with "
                f"{core.depth} by {core.columns} in one instruction."
            )
            return Choice("Arithmetic", what, f"The chip has one for {core.factors}.")
        why = "No tensor core of this chip takes these types."
        if not USE_TC:
            why = "`TC=0` turns the tensor cores off."
        elif self.product.left.value.dtype == dtypes.float32 and not ALLOW_TF32:
            why = "Where tensor cores take float32 they round it, so that needs `ALLOW_TF32=1`."
        return Choice("Arithmetic", "Each lane does its own multiply-adds.", why)

    def step(self) -> Choice:
        tiling = self.tiling
        what = (
            f"It takes {tiling.depth} terms. Shared memory holds the tiles of "
            f"{counted(tiling.stages, 'step')}, in {tiling.shared_bytes:,} bytes."
        )
        why = "Each step costs a barrier. Later tiles are fetched while one is multiplied."
        return Choice("A step", what, why if tiling.stages > 1 else "One step covers the sum.")

    def staging(self, tile: Tile) -> Iterator[Choice]:
        factor, topic = (
            tile.factor,
            f"{'Left' if tile.factor is self.product.left else 'Right'} tile",
        )
        along = (factor.outputs, factor.terms)[factor.direction][0]
        what = (
            f"A thread brings {counted(tile.share, 'element')} of {_source(factor)} a step, "
            f"{tile.vector} at a time along {self.axis(along)}."
        )
        few, many = sorted(factor.sectors)
        why = (
            f"That way 32 neighbours lie in {counted(few, 'sector')}, and the other way in {many}."
        )
        yield Choice(topic, what, why)
        if tile.is_copied:
            why = "Nothing is computed from them, and the chip can copy asynchronously."
            yield Choice(topic, "They go straight to shared memory, past the registers.", why)
        elif not is_access(factor.value):
            why = "So that is done once for each element of a tile, and not for each use."
            yield Choice(topic, "The factor is computed from them on its way in.", why)
        if tile.is_turned:
            along = (factor.outputs, factor.terms)[tile.direction][0]
            why = f"The warps read it along {self.axis(along)}."
            yield Choice(topic, "It is stored transposed.", why)
        gap, period = tile.padding
        if gap:
            rows = "row" if period == 1 else f"{period} rows"
            what = f"It has {gap * tile.itemsize} bytes of padding after every {rows}."
            yield Choice(topic, what, "So lanes in different rows use different banks.")

    def edges(self) -> Iterator[Choice]:
        tiling, (left, right) = self.tiling, (self.product.left, self.product.right)
        for axes, side, what in (
            (left.outputs, tiling.rows, "The last block of rows stores only a part of its tile."),
            (right.outputs, tiling.columns, "The last block of columns stores only a part."),
            (left.terms, tiling.depth, "The last step is filled up with zeros."),
        ):
            if (count := Space(axes).count).const_factor() % side:
                verb = "does" if count.vmin == count.vmax else "may"
                yield Choice(
                    "A ragged edge", what, f"{side} {verb} not divide {spell_size(count)}."
                )


def _source(factor: Factor) -> str:
    return f"`{name_of(largest(factor.accesses))}`"
