"""What integer instructions compute, apart from flags. The two units share most of it."""

from asmgen.simulator.program import integers
from asmgen.simulator.program.values import (
    Value,
    binary,
    compare,
    constant,
    intrinsic,
    join,
    resize,
    routine,
    select,
    split,
)
from asmgen_targets.rdna.simulator.registers import LANE
from asmgen_targets.rdna.simulator.step import Formulas

FORMULAS = Formulas()

_CONDITIONS = {"eq": "eq", "ne": "ne", "lg": "ne"}


def compare_integers(condition: str, sign: str, a: Value, b: Value) -> Value:
    if condition in ("f", "t"):
        return constant(condition == "t", 1)
    return compare(_CONDITIONS.get(condition, ("s" if sign == "i" else "u") + condition), a, b)


def shift(name: str, value: Value, count: Value) -> Value:
    """Only as many bits of the count matter as it takes to number the value's."""
    opcode = "shl" if name == "lshl" else name
    return binary(opcode, value, resize(count & value.bits - 1, value.bits))


def extreme(name: str, sign: str, a: Value, b: Value) -> Value:
    return intrinsic(("s" if sign == "i" else "u") + name, a, b)


def field(sign: str, value: Value, start: Value, width: Value) -> Value:
    """`width` bits from `start` on. Past the top of the value come copies of its sign, or zeros."""
    moved = shift("ashr" if sign == "i" else "lshr", value, start)
    mask = integers.low_bits(width, value.bits)
    if sign != "i":
        return moved & mask
    top = mask ^ mask >> 1
    return (moved & mask ^ top) - top


def low_field(sign: str, bits: int, value: Value) -> Value:
    """The low bits of a word, extended."""
    if sign == "i":
        return binary("ashr", value << 32 - bits, 32 - bits)
    return value & (1 << bits) - 1


def _halves(which: str, value: Value) -> Value:
    return split(value, 16)[which == "h"]


def _or_minus_one(value: Value, count: Value) -> Value:
    return select(compare("eq", value, 0), -1, resize(count, 32))


def _leading_zeros(value: Value) -> Value:
    return _or_minus_one(value, intrinsic("ctlz", value))


def _count_ones(value: Value) -> Value:
    return resize(intrinsic("ctpop", value), 32)


def _median(sign: str, a: Value, b: Value, c: Value) -> Value:
    low, high = extreme("min", sign, a, b), extreme("max", sign, a, b)
    return extreme("max", sign, low, extreme("min", sign, high, c))


def _funnel(high: Value, low: Value, count: Value) -> Value:
    return intrinsic("fshr", high, low, resize(count, 32))


@FORMULAS.define("v_perm_b32")
def _permute_bytes(high: Value, low: Value, selectors: Value) -> Value:
    if selectors.opcode != "constant":
        return _permute_by_variable(high, low, selectors)
    result = constant(0, 32)
    for at, selector in enumerate(selectors.detail.to_bytes(4, "little")):
        if selector < 8:
            byte = (low, high)[selector // 4] >> selector % 4 * 8
        elif selector < 12:
            byte = binary("ashr", (low, high)[selector // 2 % 2] << 16 * (1 - selector % 2), 31)
        else:
            byte = constant(-(selector > 12), 32)
        result |= (byte & 0xFF) << 8 * at
    return result


@routine
def _permute_by_variable(high: Value, low: Value, selectors: Value) -> Value:
    """Selectors 0 to 7 pick a byte, 8 to 11 the sign of a half, 12 zero, and the rest all ones."""
    data, picked = join([low, high]), []
    for selector in split(selectors, 8):
        wide = resize(selector, 64)
        byte = resize(data >> (wide & 7) * 8, 8)
        sign = -(resize(data >> (wide & 3) * 16 + 15, 8) & 1)
        fixed = resize(compare("ne", selector, 12), 8, signed=True)
        special = select(compare("ult", selector, 12), sign, fixed)
        picked.append(select(compare("ult", selector, 8), byte, special))
    return join(picked)


FORMULAS.update(
    {
        "v_mov_b(?:16|32)": lambda a: a,
        "v_(and|or|xor)_b(?:16|32)": binary,
        "v_(or|xor)3_b32": lambda name, a, b, c: binary(name, binary(name, a, b), c),
        "v_not_b(?:16|32)": lambda a: ~a,
        "v_xnor_b32": lambda a, b: ~(a ^ b),
        "v_and_or_b32": lambda a, b, c: a & b | c,
        "[sv]_(add|sub)_nc_[iu](?:16|32|64)": binary,
        "v_subrev_nc_u32": lambda a, b: b - a,
        "v_add3_u32": lambda a, b, c: a + b + c,
        "v_xad_u32": lambda a, b, c: (a ^ b) + c,
        # Shifts and fields.
        "v_(lshl|lshr|ashr)rev_[bi](?:16|32|64)": lambda name, count, a: shift(name, a, count),
        "v_lshl_(add|or)_[ub]32": lambda name, a, b, c: binary(name, shift("lshl", a, b), c),
        "v_add_lshl_u32": lambda a, b, c: shift("lshl", a + b, c),
        "v_alignbit_b32": _funnel,
        "v_alignbyte_b32": lambda a, b, c: _funnel(a, b, c << 3),
        "v_bfe_([iu])32": lambda sign, a, start, width: field(sign, a, start, width & 31),
        "v_bfi_b32": lambda mask, a, b: mask & a | ~mask & b,
        "[sv]_bfm_b32": lambda width, at: shift("lshl", integers.low_bits(width & 31, 32), at),
        "s_sext_i32_i(8|16)": lambda bits, a: low_field("i", int(bits), resize(a, 32)),
        "v_cvt_([iu])32_[iu]16": lambda sign, a: resize(resize(a, 16), 32, sign == "i"),
        "s_pack_([lh])([lh])_b32_b16": lambda x, y, a, b: join(
            [_halves(x, resize(a, 32)), _halves(y, resize(b, 32))]
        ),
        "v_cvt_pk_([iu])16_[iu]32": lambda sign, *words: join(
            [integers.saturate(word, sign == "i", 16, sign == "i") for word in words]
        ),
        # Counting bits.
        "v_bfrev_b32|s_brev_b(?:32|64)": lambda a: intrinsic("bitreverse", a),
        "[sv]_clz_i32_u(?:32|64)": _leading_zeros,
        "[sv]_ctz_i32_b(?:32|64)": lambda a: _or_minus_one(a, _count_ones(~a & a - 1)),
        "[sv]_cls_i32(?:_i64)?": lambda a: _leading_zeros(a ^ binary("ashr", a, a.bits - 1)),
        "v_bcnt_u32_b32": lambda a, b: _count_ones(a) + b,
        "v_mbcnt_lo_u32_b32": lambda a, b: _count_ones(a & integers.low_bits(LANE, 32)) + b,
        "v_mbcnt_hi_u32_b32": lambda a, b: b,
        # Products.
        "v_mul_lo_u(?:16|32)|s_mul_(?:i32|u64)": lambda a, b: a * b,
        "[sv]_mul_hi_([iu])32": lambda sign, a, b: integers.multiply_high(a, b, sign == "i"),
        "v_mul_([iu])32_[iu]24": lambda sign, a, b: low_field(sign, 24, a) * low_field(sign, 24, b),
        "v_mul_hi_([iu])32_[iu]24": lambda sign, a, b: integers.multiply_high(
            low_field(sign, 24, a), low_field(sign, 24, b), sign == "i"
        ),
        "v_mad_([iu])32_[iu]24": lambda sign, a, b, c: (
            low_field(sign, 24, a) * low_field(sign, 24, b) + c
        ),
        "v_mad_([iu])32_[iu]16": lambda sign, a, b, c: (
            integers.multiply_wide(a, b, sign == "i") + c
        ),
        "v_mad_[iu]16": lambda a, b, c: a * b + c,
        # Order.
        "v_(min|max)_([iu])(?:16|32)": extreme,
        "v_(min|max)3_([iu])(?:16|32)": lambda name, sign, a, b, c: extreme(
            name, sign, extreme(name, sign, a, b), c
        ),
        "v_(min|max)(min|max)_([iu])32": lambda first, second, sign, a, b, c: extreme(
            second, sign, extreme(first, sign, a, b), c
        ),
        "v_med3_([iu])(?:16|32)": _median,
    }
)
