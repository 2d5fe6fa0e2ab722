"""The tensor cores, and the instructions that move their operands.

A warp holds a matrix as a *fragment*: some registers in each lane. One register across the warp is
a tile of 8 rows. Lanes work in groups of four: group g has row g, and each lane a quarter of it.
"""

import re
from collections.abc import Sequence

from asmgen.simulator.codegen import floats
from asmgen.simulator.program.blocks import SLOT
from asmgen.simulator.program.values import (
    Value,
    compare,
    intrinsic,
    join,
    permute,
    resize,
    routine,
    select,
    split,
)
from asmgen_targets.ptx.simulator.addressing import SHARED, Place, load, places, store
from asmgen_targets.ptx.simulator.context import WARP_SIZE, Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import U32, Type
from asmgen_targets.ptx.simulator.floating import elements, format_of
from asmgen_targets.ptx.simulator.syntax import Operand

INSTRUCTIONS = InstructionTable()

# The types of input that go together, with the types of their sums and their shapes.
_PRODUCTS = {
    ("f16",): (("f16", "f32"), ("m16n8k8", "m16n8k16")),
    ("bf16",): (("f32",), ("m16n8k8", "m16n8k16")),
    ("tf32",): (("f32",), ("m16n8k4", "m16n8k8")),
    ("f64",): (("f64",), ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16")),
    ("e4m3", "e5m2"): (("f16", "f32"), ("m16n8k16", "m16n8k32")),
    ("s8", "u8"): (("s32",), ("m8n8k16", "m16n8k16", "m16n8k32")),
    ("s4", "u4"): (("s32",), ("m8n8k32", "m16n8k32", "m16n8k64")),
}
_FAMILIES = {name: family for family in _PRODUCTS for name in family}
_LANES = range(WARP_SIZE)


def sides(shape: str) -> list[int]:
    """The m, n and k of a shape such as m16n8k8."""
    return [int(digits) for digits in re.findall(r"\d+", shape)]


def read_fragment(decoder: Decoder, operand: Operand, kind: Type, length: int) -> list[Value]:
    """Numbers that are narrower than a word are packed in untyped registers."""
    register = kind if kind.name in ("f32", "f64") else U32
    return [decoder.read(item, register) for item in decoder.vector(operand, length)]


@INSTRUCTIONS.define("mma")
def _matrix_multiply(decoder: Decoder) -> None:
    for modifier in ("sync", "aligned", "row", "col"):
        decoder.required((modifier,))
    if decoder.instruction.modifiers.index("col") < decoder.instruction.modifiers.index("row"):
        raise decoder.error("these shapes only have the layout .row.col")
    result, left = decoder.type(("f16", "f32", "f64", "s32")), decoder.type(_FAMILIES)
    right, (results, shapes) = decoder.type(_FAMILIES[left.name]), _PRODUCTS[_FAMILIES[left.name]]
    if result.name not in results:
        raise decoder.error(f"a product of .{left.name} is a .{results[-1]}")
    decoder.type((result.name,))
    decoder.option(("rn",) if result.name == "f64" else ())
    saturates = result.name == "s32" and decoder.flag("satfinite")
    rows, _, depth = sides(decoder.required(shapes))
    tiles, steps = rows // 8, depth * left.bits // (4 * max(left.bits, 32))
    sums = tiles if result.bits == 16 else 2 * tiles
    destination, a, b, c = decoder.operands(4)
    registers = [
        *read_fragment(decoder, a, left, tiles * steps),
        *read_fragment(decoder, b, right, steps),
        *read_fragment(decoder, c, result, sums),
    ]
    product = tensor_core((left, right, result, result), tiles, steps, saturates, *registers)
    decoder.assign(decoder.vector(destination, sums), product)


def _numbers(register: Value, kind: Type) -> list[Value]:
    if kind.form is None:
        return [resize(each, 32, kind.signed) for each in split(register, kind.bits)]
    # A tf32 is a single whose last 13 bits are ignored.
    return [register & -(1 << 13)] if kind.name == "tf32" else elements(register, kind, False)


@routine
def tensor_core(
    kinds: Sequence[Type],
    tiles: int,
    steps: int,
    saturates: bool,
    *registers: Value,
) -> list[Value]:
    """D = A x B + C, where A has `tiles` of 8 rows for each of `steps` along k, and B 8 columns.

    Group g holds column g of B, with k spread over its four lanes as it is for a row of A. Lane t
    of the group holds columns 2t and 2t + 1 of its rows of C and D. `kinds` has the four types.
    """
    left, right, addend, result = kinds
    a = [_numbers(each, left) for each in registers[: tiles * steps]]
    b = [_numbers(each, right) for each in registers[len(a) : len(a) + steps]]
    addends = [number for each in registers[len(a) + steps :] for number in _numbers(each, addend)]
    sums = [each & 0 for each in addends] if saturates else addends
    for step in range(steps):
        for holder in range(4):
            for index, total in enumerate(sums):
                tile, column = divmod(index, 2)
                in_row = [lane & ~3 | holder for lane in _LANES]
                in_column = [4 * (2 * (lane & 3) + column) + holder for lane in _LANES]
                for x, y in zip(a[tiles * step + tile], b[step], strict=True):
                    total = _multiply_add(permute(x, in_row), permute(y, in_column), total, result)
                sums[index] = total
    if saturates:
        return [intrinsic("sadd.sat", *pair) for pair in zip(sums, addends, strict=True)]
    if result.bits >= 32:
        return sums
    halves = [floats.narrow(total, format_of(result)) for total in sums]
    return [join(halves[at : at + 2]) for at in range(0, len(halves), 2)]


def _multiply_add(x: Value, y: Value, total: Value, kind: Type) -> Value:
    if kind.form is None:
        return x * y + total
    # A product of anything but doubles is exact in single precision, so fusing changes nothing.
    return intrinsic("fma" if kind.bits == 64 else "fmuladd", x, y, total)


def _tiles(decoder: Decoder, address: Operand) -> tuple[int, bool, Sequence[Place]]:
    """How many tiles of 8 by 8 halves move, whether transposed, and each lane's row in memory."""
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        decoder.required((modifier,))
    count, rows = int(decoder.required(("x1", "x2", "x4"))[1]), places(decoder, address, SHARED)
    if count < 4:
        rows = [place.only_if(compare("ult", SLOT & WARP_SIZE - 1, 8 * count)) for place in rows]
    return count, decoder.flag("trans"), rows


@INSTRUCTIONS.define("ldmatrix")
def _load_matrices(decoder: Decoder) -> None:
    destination, address = decoder.operands(2)
    count, transposes, rows = _tiles(decoder, address)
    tiles = _rows_to_tiles(count, transposes, SLOT, *load(decoder, rows, 32, 4))
    decoder.assign(decoder.vector(destination, count), tiles)


@INSTRUCTIONS.define("stmatrix")
def _store_matrices(decoder: Decoder) -> None:
    address, source = decoder.operands(2)
    count, transposes, rows = _tiles(decoder, address)
    tiles = read_fragment(decoder, source, U32, count)
    store(decoder, rows, _tiles_to_rows(transposes, SLOT, *tiles))


@INSTRUCTIONS.define("movmatrix")
def _transpose_matrix(decoder: Decoder) -> None:
    for modifier in ("sync", "aligned", "m8n8", "trans", "b16"):
        decoder.required((modifier,))
    decoder.result(_transposed(SLOT, *decoder.sources(U32)))


def _pick(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index % len(choices)]`, of a power of two of them."""
    if len(choices) == 1:
        return choices[0]
    even, odd = _pick(index >> 1, choices[::2]), _pick(index >> 1, choices[1::2])
    return select(resize(index, 1), odd, even)


@routine
def _rows_to_tiles(count: int, transposes: bool, slot: Value, *words: Value) -> list[Value]:
    """Lane 8i + r has the four words of row r of tile i."""
    holders = ([8 * tile + lane // 4 for lane in _LANES] for tile in range(count))
    tiles = [_pick(slot, [permute(word, lanes) for word in words]) for lanes in holders]
    return [_transpose(slot, tile) for tile in tiles] if transposes else tiles


@routine
def _tiles_to_rows(transposes: bool, slot: Value, *tiles: Value) -> list[Value]:
    upright = [_transpose(slot, tile) for tile in tiles] if transposes else tiles
    holders = ([4 * (lane % 8) + word for lane in _LANES] for word in range(4))
    return [_pick(slot >> 3, [permute(tile, lanes) for tile in upright]) for lanes in holders]


def _transpose(slot: Value, tile: Value) -> Value:
    """Row g's columns 2t and 2t + 1 come from column g of the rows 2t and 2t + 1."""
    even, odd = (
        permute(tile, [4 * (2 * (lane % 4) + half) + lane // 8 for lane in _LANES])
        for half in range(2)
    )
    return _pick(slot >> 2, [even & 0xFFFF | odd << 16, even >> 16 | odd & 0xFFFF0000])


_transposed = routine(_transpose)
