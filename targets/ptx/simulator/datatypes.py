"""The types that PTX declarations and instructions name."""

from typing import NamedTuple

from asmgen.simulator.codegen import floats


class Type(NamedTuple):
    name: str
    bits: int
    # The format of a float type's elements. A packed type has two of them.
    form: floats.Format | None = None

    @property
    def signed(self) -> bool:
        return self.name.startswith("s")


_FORMATS = {"f16": floats.HALF, "bf16": floats.BFLOAT, "e4m3": floats.E4M3, "e5m2": floats.E5M2}
_ALL = [
    Type("pred", 1),
    *(Type(f"{kind}{bits}", bits) for kind in "bus" for bits in (8, 16, 32, 64)),
    Type("u4", 4),
    Type("s4", 4),
    *(Type(name, form.bits, form) for name, form in _FORMATS.items()),
    *(Type(f"{name}x2", 2 * form.bits, form) for name, form in _FORMATS.items()),
    Type("tf32", 32, floats.TENSOR_FLOAT),
    Type("f32", 32, floats.SINGLE),
    Type("f64", 64, floats.DOUBLE),
]
TYPES = {each.name: each for each in _ALL}
PREDICATE, U32 = TYPES["pred"], TYPES["u32"]

# Sets of names, for instructions to say what they accept.
BITS = ("b16", "b32", "b64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = ("u16", "u32", "u64", *SIGNED)
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
FLOATS = ("f32", "f64")
IN_MEMORY = ("b8", "u8", "s8", *BITS, *INTEGERS, *FLOATS)
DECLARABLE = ("pred", "f16", "f16x2", *IN_MEMORY)
