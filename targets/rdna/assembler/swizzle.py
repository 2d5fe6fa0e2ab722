"""The pattern of `ds_swizzle_b32`, from its spelling as `offset:swizzle(MODE, ...)`.

Most modes are three masks of five bits: lane i reads lane `(i & keep | add) ^ flip`.
"""

import re

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.operands import Operand, in_range

_GROUPS = (2, 4, 8, 16, 32)


def swizzle_pattern(operand: Operand) -> int:
    match operand.value:
        case [("swizzle", ["QUAD_PERM", *lanes])] if len(lanes) == 4:
            picks = (in_range(lane, 0, 3, "a lane of a quad") for lane in lanes)
            return 0x8000 | sum(lane << 2 * at for at, lane in enumerate(picks))
        case [("swizzle", ["BITMASK_PERM", str(bits)])] if re.fullmatch('"[01pi]{5}"', bits):
            masks = ("".join("01"[bit in each] for bit in bits[1:-1]) for each in ("pi", "1", "i"))
            return _masks(*(int(mask, 2) for mask in masks))
        case [("swizzle", ["BROADCAST", int(size), lane])] if size in _GROUPS:
            return _masks(32 - size, in_range(lane, 0, size - 1, "the lane"), 0)
        case [("swizzle", ["SWAP", int(size)])] if 2 * size in _GROUPS:
            return _masks(31, 0, size)
        case [("swizzle", ["REVERSE", int(size)])] if size in _GROUPS:
            return _masks(31, 0, size - 1)
        case [("swizzle", ["FFT", mask])]:
            return 0xE000 | in_range(mask, 0, 31, "the mask")
        case [("swizzle", ["ROTATE", int(is_right), count])] if is_right in (0, 1):
            return 0xC000 | is_right << 10 | in_range(count, 0, 31, "the count") << 5
    raise CompileError(
        'swizzle takes QUAD_PERM and 4 lanes; BITMASK_PERM and a mask such as "01pip"; BROADCAST, '
        "a group's size and a lane; SWAP or REVERSE and a size; FFT and a mask; or ROTATE, 0 or 1 "
        "and a count. A size is a power of two"
    )


def _masks(keep: int, add: int, flip: int) -> int:
    return keep | add << 5 | flip << 10
