"""`wmma`, which loads, multiplies and stores whole fragments.

The manual does not say which lane has which element. Here a fragment is made of those of `mma`, as
on the chips from sm_80: one for each 8 columns of B and of the sums.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asmgen.simulator.program.blocks import SLOT
from asmgen.simulator.program.values import Value, constant, join, resize, split
from asmgen_targets.ptx.simulator.addressing import SHARED, Place, load, places, store
from asmgen_targets.ptx.simulator.context import Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import TYPES, U32, Type
from asmgen_targets.ptx.simulator.matrices import read_fragment, sides, tensor_core

INSTRUCTIONS = InstructionTable()

_DEEP = ("m16n16k16", "m32n8k16", "m8n32k16")
_FACTORS = {
    **dict.fromkeys(("f16", "bf16", "s8", "u8"), _DEEP),
    "tf32": ("m16n16k8",),
    "f64": ("m8n8k4",),
}
_SUMS = {"f16": _DEEP, "f32": (*_DEEP, "m16n16k8"), "s32": _DEEP, "f64": ("m8n8k4",)}
_SUM_OF = {"bf16": "f32", "tf32": "f32", "s8": "s32", "u8": "s32", "f64": "f64"}
_LAYOUTS = ("row", "col")
# A factor of halves always takes this many registers, in which its elements repeat.
_REGISTERS_OF_HALVES = 8


class _Fragment(NamedTuple):
    """One of the matrices a, b, c and d. B is taken transposed, which makes it like A."""

    name: str
    kind: Type
    shape: str

    @property
    def sides(self) -> tuple[int, int]:
        m, n, k = sides(self.shape)
        return {"a": (m, k), "b": (n, k)}.get(self.name, (m, n))

    @property
    def per_register(self) -> int:
        return max(32 // self.kind.bits, 1)

    @property
    def registers(self) -> int:
        rows, columns = self.sides
        return rows * columns // (32 * self.per_register)

    @property
    def operands(self) -> int:
        repeats = self.kind.name == "f16" and self.name in "ab"
        return _REGISTERS_OF_HALVES if repeats else self.registers

    @property
    def run(self) -> int:
        """How many neighbours in a row a lane has."""
        return self.per_register if self.name in "ab" else 2

    def corners(self) -> list[tuple[int, int]]:
        """The first row and column of each tile, in the order of the registers."""
        rows, columns = range(0, self.sides[0], 8), range(0, self.sides[1], 4 * self.run)
        corners = [(row, column) for column in columns for row in rows]
        return sorted(corners) if self.name == "b" else corners


def _fragment(decoder: Decoder, name: str) -> _Fragment:
    shapes = _FACTORS if name in "ab" else _SUMS
    kind = decoder.type(shapes)
    return _Fragment(name, kind, decoder.required(shapes[kind.name]))


@INSTRUCTIONS.define("wmma")
def _warp_matrix(decoder: Decoder) -> None:
    decoder.refuse("s4", "u4")
    action = decoder.required(("load", "store", "mma"))
    decoder.required(("sync",))
    decoder.flag("aligned")
    {"load": _load, "store": _store, "mma": _multiply}[action](decoder)


def _pieces(decoder: Decoder, fragment: _Fragment, at: int) -> Iterator[tuple[list[Place], int]]:
    """Each access that a lane makes, and its elements. Operand `at` is the address."""
    operands = decoder.operands(2 if len(decoder.instruction.operands) < 3 else 3)
    is_along_rows = (decoder.required(_LAYOUTS) == "row") != (fragment.name == "b")
    stride = constant(fragment.sides[is_along_rows], 32)
    stride = resize(decoder.read(operands[2], U32) if operands[2:] else stride, 64)
    where = places(decoder, operands[at], ("global", *SHARED))
    group, holder = resize(SLOT >> 2 & 7, 64), resize(SLOT & 3, 64)
    count = fragment.run if is_along_rows else 1
    for top, left in fragment.corners():
        for start in range(0, fragment.run, count):
            row, column = group + top, holder * fragment.run + (left + start)
            index = row * stride + column if is_along_rows else column * stride + row
            offset = index * (fragment.kind.bits // 8)
            yield [place._replace(base=place.base + offset) for place in where], count


def _load(decoder: Decoder) -> None:
    fragment = _fragment(decoder, decoder.required(("a", "b", "c")))
    numbers: list[Value] = []
    for where, count in _pieces(decoder, fragment, at=1):
        numbers += load(decoder, where, fragment.kind.bits, count)
    registers = [join(each) for each in _batches(numbers, fragment.per_register)]
    destination = decoder.vector(decoder.instruction.operands[0], fragment.operands)
    decoder.assign(destination, registers * (fragment.operands // fragment.registers))


def _store(decoder: Decoder) -> None:
    fragment = _fragment(decoder, decoder.required(("d",)))
    pieces, kind = list(_pieces(decoder, fragment, at=0)), fragment.kind
    registers = read_fragment(decoder, decoder.instruction.operands[1], kind, fragment.operands)
    numbers = (number for register in registers for number in split(register, kind.bits))
    for where, count in pieces:
        store(decoder, where, [next(numbers) for _ in range(count)])


def _multiply(decoder: Decoder) -> None:
    # The loads have already put the elements in their places.
    decoder.required(_LAYOUTS)
    decoder.required(_LAYOUTS)
    result, left, right = decoder.type(_SUMS), TYPES["f16"], TYPES["f16"]
    if sum(each in TYPES for each in decoder.instruction.modifiers) > 2:
        left = decoder.type([name for name, total in _SUM_OF.items() if total == result.name])
        right = decoder.type((left.name,))
    elif result.name not in ("f16", "f32"):
        raise decoder.error("expected the types of the factors")
    addend = decoder.type(("f16", "f32") if left.name == "f16" else (result.name,))
    shape = decoder.required(_FACTORS[left.name])
    saturates = result.name == "s32" and decoder.flag("satfinite")
    decoder.option(("rn",) if result.name == "f64" else ())

    destination, *sources = decoder.operands(4)
    fragments = [
        _Fragment(x, kind, shape) for x, kind in zip("abc", (left, right, addend), strict=True)
    ]
    a, b, c = (
        read_fragment(decoder, source, each.kind, each.operands)[: each.registers]
        for source, each in zip(sources, fragments, strict=True)
    )
    tiles, strips = (side // 8 for side in sides(shape)[:2])
    steps, kinds, sums = len(a) // tiles, (left, right, addend, result), []
    for columns, addends in zip(_batches(b, steps), _batches(c, len(c) // strips), strict=True):
        sums += tensor_core(kinds, tiles, steps, saturates, *a, *columns, *addends)
    decoder.assign(decoder.vector(destination, len(sums)), sums)


def _batches(values: Sequence[Value], size: int) -> list[Sequence[Value]]:
    return [values[at : at + size] for at in range(0, len(values), size)]
