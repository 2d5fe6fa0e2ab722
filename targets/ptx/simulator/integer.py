"""Instructions on integers, bits and predicates."""

from asmgen.simulator.program import integers
from asmgen.simulator.program.blocks import Assign
from asmgen.simulator.program.integers import low_bits, shift
from asmgen.simulator.program.values import (
    FALSE,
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
from asmgen_targets.ptx.simulator.context import Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import BITS, INTEGERS, SIGNED, TYPES, U32, Type

INSTRUCTIONS = InstructionTable()

_WORDS = ("u32", "u64", "s32", "s64")
# For each mode of prmt, the selectors that the low two bits of its last operand stand for.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _sum(decoder: Decoder, opcode: str, kind: Type, left: Value, right: Value) -> None:
    """Writes a sum or a difference, with the instruction's saturation and carries."""
    takes_carry, gives_carry = decoder.opcode.endswith("c"), decoder.flag("cc")
    carry = decoder.translation.carry
    if not (takes_carry or gives_carry):
        if kind.name == "s32" and decoder.flag("sat"):
            exact = binary(opcode, resize(left, 64, True), resize(right, 64, True))
            decoder.result(integers.saturate(exact, True, 32, True))
        else:
            decoder.result(binary(opcode, left, right))
        return
    wide = [resize(each, 2 * left.bits) for each in (left, right, carry if takes_carry else FALSE)]
    low, high = split(binary(opcode, binary(opcode, wide[0], wide[1]), wide[2]), left.bits)
    targets = (decoder.register(decoder.instruction.operands[0], low.bits), carry)
    decoder.emit(Assign(targets, (low, resize(high, 1) if gives_carry else carry), decoder.guard))


@INSTRUCTIONS.define("add", "sub", "addc", "subc")
def _add(decoder: Decoder) -> None:
    kind = decoder.type(INTEGERS)
    _sum(decoder, decoder.opcode[:3], kind, *decoder.sources(kind, kind))


@INSTRUCTIONS.define("mul", "mad", "madc", "mul24", "mad24")
def _multiply(decoder: Decoder) -> None:
    short = decoder.opcode.endswith("24")
    kind = decoder.type(("u32", "s32") if short else INTEGERS)
    part = decoder.required(("lo", "hi") if short or kind.bits == 64 else ("lo", "hi", "wide"))
    result = TYPES[f"{kind.name[0]}{2 * kind.bits}"] if part == "wide" else kind
    left, right, *addend = decoder.sources(kind, kind, *[result] * decoder.opcode.startswith("mad"))
    if short:
        left, right = (resize(resize(each, 24), 64, kind.signed) for each in (left, right))
        product = resize(left * right >> (16 if part == "hi" else 0), 32)
    elif part == "lo":
        product = left * right
    else:
        multiply = integers.multiply_high if part == "hi" else integers.multiply_wide
        product = multiply(left, right, kind.signed)
    if addend:
        _sum(decoder, "add", result, product, *addend)
    else:
        decoder.result(product)


@INSTRUCTIONS.define("div", "rem")
def _divide(decoder: Decoder) -> None:
    kind = decoder.type(INTEGERS)
    decoder.result(integers.divide(kind.name[0] + decoder.opcode, *decoder.sources(kind, kind)))


@INSTRUCTIONS.define("abs", "neg")
def _sign(decoder: Decoder) -> None:
    (value,) = decoder.sources(decoder.type(SIGNED))
    decoder.result(-value if decoder.opcode == "neg" else intrinsic("smax", value, -value))


@INSTRUCTIONS.define("min", "max")
def _extreme(decoder: Decoder) -> None:
    kind = decoder.type(INTEGERS)
    value = intrinsic(kind.name[0] + decoder.opcode, *decoder.sources(kind, kind))
    relu = kind.name == "s32" and decoder.flag("relu")
    decoder.result(intrinsic("smax", value, 0) if relu else value)


@INSTRUCTIONS.define("and", "or", "xor")
def _logic(decoder: Decoder) -> None:
    kind = decoder.type(("pred", *BITS))
    decoder.result(binary(decoder.opcode, *decoder.sources(kind, kind)))


@INSTRUCTIONS.define("not")
def _not(decoder: Decoder) -> None:
    decoder.result(~decoder.sources(decoder.type(("pred", *BITS)))[0])


@INSTRUCTIONS.define("cnot")
def _logical_not(decoder: Decoder) -> None:
    (value,) = decoder.sources(decoder.type(BITS))
    decoder.result(resize(compare("eq", value, 0), value.bits))


@INSTRUCTIONS.define("lop3")
def _look_up(decoder: Decoder) -> None:
    *inputs, table = decoder.sources(*[decoder.type(("b32",))] * 4)
    if table.opcode != "constant" or table.detail > 0xFF:
        raise decoder.error("the table must be a constant of 8 bits")

    def expand(rows: int, inputs: list[Value]) -> Value:
        """The first input chooses between the two halves of the table."""
        if not inputs:
            return constant(-(rows & 1), 32)
        clear, is_set = (expand(rows >> at, inputs[1:]) for at in (0, 1 << len(inputs) - 1))
        return clear ^ (inputs[0] & (clear ^ is_set))

    decoder.result(expand(table.detail, inputs))


@INSTRUCTIONS.define("shl", "shr")
def _shift(decoder: Decoder) -> None:
    left = decoder.opcode == "shl"
    kind = decoder.type(BITS if left else BITS + INTEGERS)
    opcode = "shl" if left else "ashr" if kind.signed else "lshr"
    decoder.result(shift(opcode, *decoder.sources(kind, U32)))


@INSTRUCTIONS.define("shf")
def _funnel_shift(decoder: Decoder) -> None:
    left = decoder.required(("l", "r")) == "l"
    low, high, amount = decoder.sources(*[decoder.type(("b32",))] * 3)
    value = intrinsic("fshl" if left else "fshr", high, low, amount)
    if decoder.required(("clamp", "wrap")) == "clamp":
        value = select(compare("uge", amount, 32), low if left else high, value)
    decoder.result(value)


@INSTRUCTIONS.define("popc", "clz", "brev")
def _count(decoder: Decoder) -> None:
    name = {"popc": "ctpop", "clz": "ctlz", "brev": "bitreverse"}[decoder.opcode]
    value = intrinsic(name, *decoder.sources(decoder.type(("b32", "b64"))))
    decoder.result(value if decoder.opcode == "brev" else resize(value, 32))


@INSTRUCTIONS.define("bfind")
def _find_bit(decoder: Decoder) -> None:
    kind = decoder.type(_WORDS)
    (value,) = decoder.sources(kind)
    if kind.signed:
        value ^= binary("ashr", value, kind.bits - 1)
    zeros = resize(intrinsic("ctlz", value), 32)
    found = zeros if decoder.flag("shiftamt") else kind.bits - 1 - zeros
    decoder.result(select(compare("eq", value, 0), -1, found))


@INSTRUCTIONS.define("bfe")
def _extract_field(decoder: Decoder) -> None:
    kind = decoder.type(_WORDS)
    value, start, length = decoder.sources(kind, U32, U32)
    start, length = start & 0xFF, length & 0xFF
    mask = low_bits(length, kind.bits)
    field = shift("ashr" if kind.signed else "lshr", value, start) & mask
    if kind.signed:
        negative = resize(shift("ashr", value, start + length - 1), 1) & compare("ne", length, 0)
        field = select(negative, field | ~mask, field)
    decoder.result(field)


@INSTRUCTIONS.define("bfi")
def _insert_field(decoder: Decoder) -> None:
    kind = decoder.type(("b32", "b64"))
    field, base, start, length = decoder.sources(kind, kind, U32, U32)
    mask = shift("shl", low_bits(length & 0xFF, kind.bits), start & 0xFF)
    decoder.result(base & ~mask | shift("shl", field, start & 0xFF) & mask)


def _pick_bytes(low: Value, high: Value, selectors: Value) -> Value:
    picked = []
    for nibble in range(0, 16, 4):
        selector = selectors >> nibble
        word = select(compare("eq", selector & 4, 0), low, high)
        byte = word >> (selector & 3) * 8 & 0xFF
        picked.append(resize(select(compare("eq", selector & 8, 0), byte, -(byte >> 7)), 8))
    return join(picked)


_pick_any_bytes = routine(_pick_bytes)


@INSTRUCTIONS.define("prmt")
def _permute_bytes(decoder: Decoder) -> None:
    low, high, selectors = decoder.sources(*[decoder.type(("b32",))] * 3)
    if mode := decoder.option(_PERMUTE_MODES):
        table = join([constant(each, 16) for each in _PERMUTE_MODES[mode]])
        selectors = resize(table >> resize(selectors & 3, 64) * 16, 32)
    pick = _pick_any_bytes if selectors.variables else _pick_bytes
    decoder.result(pick(low, high, selectors))


@INSTRUCTIONS.define("dp4a", "dp2a")
def _dot_product(decoder: Decoder) -> None:
    half = decoder.required(("lo", "hi")) if decoder.opcode == "dp2a" else None
    left, right = decoder.type(("u32", "s32")), decoder.type(("u32", "s32"))
    a, b, total = decoder.sources(left, right, U32)
    for x, y in zip(split(a, 16 if half else 8), split(b, 8)[2 * (half == "hi") :], strict=False):
        total += resize(x, 32, left.signed) * resize(y, 32, right.signed)
    decoder.result(total)


@INSTRUCTIONS.define("sad")
def _sum_of_absolute_difference(decoder: Decoder) -> None:
    kind = decoder.type(INTEGERS)
    a, b, total = decoder.sources(kind, kind, kind)
    decoder.result(total + select(compare("slt" if kind.signed else "ult", a, b), b - a, a - b))
