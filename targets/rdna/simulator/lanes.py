"""Instructions that look across the lanes of a wave: lane moves and tensor cores."""

from collections.abc import Sequence

from asmgen.simulator.codegen import floats
from asmgen.simulator.program.values import (
    Value,
    compare,
    constant,
    intrinsic,
    join,
    permute,
    resize,
    routine,
    select,
    shuffle,
    split,
)
from asmgen_targets.rdna.binary import Instruction, Kind, Operand
from asmgen_targets.rdna.simulator.arithmetic import refuse_clamp
from asmgen_targets.rdna.simulator.registers import (
    LANE,
    WAVE_SIZE,
    Registers,
    Scalar,
    new_scalar_register,
)
from asmgen_targets.rdna.simulator.step import Handlers, Step, in_lane, with_half

HANDLERS = Handlers()

_ROW = 16  # The lanes of half a wave, and the side of a matrix.
_FORMATS = {"f32": floats.SINGLE, "f16": floats.HALF, "bf16": floats.BFLOAT}

_shuffle_lanes = routine(shuffle)


def _fixed_lane(operand: Operand) -> int | None:
    return operand.value % WAVE_SIZE if operand.kind in (Kind.INLINE, Kind.LITERAL) else None


def add_lane_views(instructions: Sequence[Instruction], registers: Registers) -> None:
    """Gives a scalar register to each lane of a VGPR that is read by its number."""
    for instruction in instructions:
        if instruction.mnemonic == "v_readlane_b32":
            source, selector = instruction.sources
            if source.kind is Kind.VGPR and (lane := _fixed_lane(selector)) is not None:
                registers.lanes.setdefault(source.index, {})[lane] = new_scalar_register()


@HANDLERS.define("v_readlane_b32")
def _read_lane(step: Step) -> None:
    source, selector = step.instruction.sources
    if source.kind is Kind.VGPR and (lane := _fixed_lane(selector)) is not None:
        view = step.registers.lanes[source.index][lane]
        step.write_scalars(step.instruction.destinations[0], [Scalar(*view)])
    else:
        step.result(_shuffle_lanes(*step.sources()))


@HANDLERS.define("v_writelane_b32")
def _write_lane(step: Step) -> None:
    """It ignores EXEC."""
    (destination,), (source, selector) = step.instruction.destinations, step.instruction.sources
    (scalar,), lane = step.scalars(source), step.read(selector) & WAVE_SIZE - 1
    register = step.vgpr(destination.index)
    step.assign(register, select(compare("eq", LANE, lane), scalar.word, register))
    for number, view in step.registers.lanes.get(destination.index, {}).items():
        is_chosen = compare("eq", lane, number)
        if is_chosen.opcode != "constant" or is_chosen.detail:
            word, bit = (select(is_chosen, *pair) for pair in zip(scalar, view, strict=True))
            step.set(view, Scalar(word, bit))


@HANDLERS.define("v_readfirstlane_b32")
def _read_first_lane(step: Step) -> None:
    """With no lane active the count is 32, which wraps to lane 0."""
    mask = step.registers.exec.word
    step.result(_shuffle_lanes(step.sources()[0], intrinsic("ctpop", ~mask & mask - 1)))


@HANDLERS.define("ds_bpermute_b32")
def _gather_lanes(step: Step) -> None:
    address, data = step.sources()
    lane = address + step.instruction.modifiers["offset"] >> 2
    step.result(_shuffle_lanes(select(step.active, data, 0), lane))


@HANDLERS.define("ds_permute_b32")
def _scatter_lanes(step: Step) -> None:
    address, data = step.sources()
    lane = (address + step.instruction.modifiers["offset"] >> 2) & WAVE_SIZE - 1
    step.result(_scatter(data, select(step.active, lane, WAVE_SIZE), LANE))


@routine
def _scatter(data: Value, target: Value, own: Value) -> Value:
    """Of the lanes that send to one lane, the highest wins. A lane that none sends to gets 0."""
    result = constant(0, 32)
    for sender in range(WAVE_SIZE):
        is_mine = compare("eq", in_lane(target, sender), own)
        result = select(is_mine, in_lane(data, sender), result)
    return result


@HANDLERS.define("ds_swizzle_b32")
def _swizzle(step: Step) -> None:
    pattern = step.instruction.modifiers["offset"]
    sources = [_swizzled(lane, pattern) % WAVE_SIZE for lane in range(WAVE_SIZE)]
    step.result(permute(select(step.active, step.sources()[0], 0), sources))


def _swizzled(lane: int, pattern: int) -> int:
    """The lane that `lane` reads. The modes are FFT, rotation, quads, and three masks."""
    mask, middle = pattern & 31, pattern >> 5 & 31
    if pattern >= 0xE000:
        return int(f"{lane:05b}"[::-1], 2) >> mask.bit_count() | lane & mask
    if pattern >= 0xC000:
        return lane & mask | lane + (-middle if pattern & 0x400 else middle) & ~mask
    if pattern >= 0x8000:
        return lane & ~3 | pattern >> 2 * (lane & 3) & 3
    return (lane & mask | middle) ^ pattern >> 10


@HANDLERS.define("v_permlane(x?)16(?:_var)?_b32")
def _permute_rows(step: Step, crosses: str) -> None:
    """Four bits for each lane of a row pick a lane of the same row, or with `x` of the other.

    They are in two scalars, or with `_var` in each lane's own VGPR.
    """
    (destination,), options = step.instruction.destinations, step.instruction.modifiers["op_sel"]
    data, *picks = step.sources()
    fetches_inactive, has_bound_control = options & 1, options & 2
    if len(picks) == 2:
        picks = [select(compare("eq", LANE & 8, 0), *picks) >> ((LANE & 7) << 2)]
    row = (~LANE if crosses else LANE) & _ROW
    lane = row | picks[0] & 15
    if not fetches_inactive:
        data = select(step.active, data, 0)
    result = _shuffle_lanes(data, lane)
    if not (fetches_inactive or has_bound_control):
        has_source = resize(step.registers.exec.word >> lane, 1)
        result = select(has_source, result, step.vgpr(destination.index))
    step.result(result)


@HANDLERS.define("v_wmma_(f32|f16|bf16|i32)_16x16x16_(f16|bf16|iu8)")
def _matrix_multiply(step: Step, result: str, factors: str) -> None:
    instruction, generation = step.instruction, step.code.chip.generation
    refuse_clamp(step)
    # For bytes, the first two bits of neg_lo say whether A and B are signed.
    signs = instruction.modifiers["neg_lo"]
    if instruction.modifiers["neg_hi"] or signs >> (2 if factors == "iu8" else 0):
        raise step.error("the simulator does not know modifiers on a matrix")
    a, b, c = instruction.sources
    if a.kind is not Kind.VGPR or b.kind is not Kind.VGPR:
        raise step.error("the factors of a matrix product must be VGPRs")
    sums = list(step.words(c))
    if c.kind is not Kind.VGPR:
        sums = [sums[0] if result.endswith("32") else join([resize(sums[0], 16)] * 2)] * c.count
    # RDNA3 gives each 16-bit sum a register, and uses the half that op_sel names.
    is_spread, high = generation == 3 and result.endswith("16"), instruction.modifiers["op_sel"] & 4
    if is_spread:
        sums = [split(word, 16)[bool(high)] for word in sums]
    words = _tensor_core(generation, result, factors, signs, *step.words(a), *step.words(b), *sums)
    (destination,) = instruction.destinations
    if is_spread:
        old = step.words(destination)
        words = [with_half(*pair, bool(high)) for pair in zip(old, words, strict=True)]
    step.write_vgprs(destination.index, words)


def _numbers(words: Sequence[Value], kind: str, signed: bool = False) -> list[Value]:
    """The elements of some registers, each as a single or a 32-bit integer."""
    if kind in _FORMATS:
        form = _FORMATS[kind]
        return [floats.widen(each, form) for word in words for each in split(word, form.bits)]
    bits = 8 if kind == "iu8" else 32
    return [resize(each, 32, signed) for word in words for each in split(word, bits)]


@routine
def _tensor_core(generation: int, result: str, kind: str, signs: int, *words: Value) -> list[Value]:
    """D = A x B + C, all 16 by 16. Lane l holds row l % 16 of A, and that column of the others.

    On RDNA3 a lane has all of its row of A and column of B, so the halves of the wave must hold
    the same, and they take turns with the rows of C. On RDNA4 each half has half of the terms of
    each sum, and eight neighbouring rows of C.
    """
    count = (4 if kind == "iu8" else 8) // (1 if generation == 3 else 2)
    a = _numbers(words[:count], kind, bool(signs & 1))
    b = _numbers(words[count : 2 * count], kind, bool(signs & 2))
    sums = _numbers(words[2 * count :], result)
    places = [divmod(lane, _ROW) for lane in range(WAVE_SIZE)]
    for holder in (None,) if generation == 3 else (0, _ROW):
        for x, y in zip(a, b, strict=True):
            if holder is not None:
                y = permute(y, [holder + column for _, column in places])
            for index, total in enumerate(sums):
                rows = [
                    half * _ROW + 2 * index + half if holder is None else holder + 8 * half + index
                    for half, _ in places
                ]
                # A product of floats is exact in single precision, so fusing changes nothing.
                factor = permute(x, rows)
                is_float = result in _FORMATS
                sums[index] = (
                    intrinsic("fmuladd", factor, y, total) if is_float else factor * y + total
                )
    if result.endswith("32"):
        return sums
    halves = [floats.narrow(total, _FORMATS[result]) for total in sums]
    return halves if generation == 3 else [join(halves[at : at + 2]) for at in range(0, 8, 2)]
