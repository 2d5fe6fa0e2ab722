"""Applies formulas to operands, with the modifiers, float modes and flags of the vector unit."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from asmgen.simulator.codegen import floats
from asmgen.simulator.program import integers
from asmgen.simulator.program.values import Value, binary, compare, join, resize, select, split
from asmgen_targets.rdna.binary import Operand
from asmgen_targets.rdna.binary.operand import EXEC
from asmgen_targets.rdna.simulator import division, floating, integer
from asmgen_targets.rdna.simulator.scalar import add_with_carry
from asmgen_targets.rdna.simulator.step import Formulas, Handlers, Step, is_float

HANDLERS = Handlers()
# These formulas take the step first, for the modes and flags that they depend on.
_MODAL = Formulas()

_BYTE_FORMATS = {"fp8": floats.E4M3, "bf8": floats.E5M2}
_SATURATING = re.compile(r"v_(add|sub)(rev)?_nc_([iu])(?:16|32)")


def apply_formula(step: Step, mnemonic: str) -> None:
    """Translates an instruction that has one result and no other effect."""
    formula, destination = _formula(step, mnemonic), step.instruction.destinations[0]
    sources = step.sources()
    if "_fmac_" in mnemonic:
        sources.append(step.flush_source(step.read(destination)))
    result = formula(*sources)
    step.result(_finish(step, result, is_float(destination) and result.bits == destination.bits))


def _formula(step: Step, mnemonic: str) -> Callable[..., Value]:
    if step.instruction.modifiers.get("clamp") and (match := _SATURATING.fullmatch(mnemonic)):
        return functools.partial(_saturating, match[1], bool(match[2]), match[3])
    for table in (integer.FORMULAS, floating.FORMULAS, division.FORMULAS):
        if found := table.find(mnemonic):
            return functools.partial(found[0], *found[1])
    if found := _MODAL.find(mnemonic):
        return functools.partial(found[0], step, *found[1])
    raise step.error("the simulator does not know this instruction")


def _finish(step: Step, value: Value, is_float: bool) -> Value:
    if not is_float:
        if not re.match("v_(pk_)?(add|sub)", step.instruction.mnemonic):
            refuse_clamp(step)
        return value
    if step.instruction.modifiers.get("clamp"):
        keeps_nan = step.code.chip.generation == 3 and not step.code.descriptor.dx10_clamp
        value = floating.clamp(value, keeps_nan)
    return step.flush_result(value)


def refuse_clamp(step: Step) -> None:
    if step.instruction.modifiers.get("clamp"):
        raise step.error("the simulator does not know `clamp` on this instruction")


def _saturating(name: str, is_reversed: bool, sign: str, *operands: Value) -> Value:
    a, b = (resize(each, 2 * each.bits, sign == "i") for each in operands)
    exact = binary(name, b, a) if is_reversed else binary(name, a, b)
    return integers.saturate(exact, True, operands[0].bits, sign == "i")


def _nans(step: Step, spelling: str) -> str:
    """Which NaNs win in a minimum or maximum. RDNA4 says it in the name, and RDNA3 in a mode."""
    if spelling == "imum":
        return "all"
    is_strict = step.code.chip.generation == 3 and step.code.descriptor.ieee_mode
    return "signalling" if is_strict else "none"


@_MODAL.define("[sv]_(min|max)(imum)?3?(?:(min|max)(?:imum)?)?(?:_num)?_f(?:16|32|64)")
def _extreme(step: Step, first: str, spelling: str, second: str, *operands: Value) -> Value:
    result = floating.extreme(first, _nans(step, spelling), *operands[:2])
    for third in operands[2:]:
        result = floating.extreme(second or first, _nans(step, spelling), result, third)
    return result


@_MODAL.define("v_med3(?:_num)?_f(?:16|32)")
def _median(step: Step, a: Value, b: Value, c: Value) -> Value:
    return floating.median(_nans(step, ""), a, b, c)


@_MODAL.define("v_div_fmas_f(?:32|64)")
def _last_step_of_division(step: Step, a: Value, b: Value, c: Value) -> Value:
    return division.last_step(a, b, c, step.registers.vcc.bit)


@HANDLERS.define("v_cmp(x?)_([a-z]+)_([iuf])(?:16|32|64)")
def _compare(step: Step, writes_exec: str, condition: str, kind: str) -> None:
    if condition == "class":
        holds = floating.in_classes(*map(step.read, step.instruction.sources))
    elif kind == "f":
        holds = floating.compare_numbers(condition, *step.sources())
    else:
        holds = integer.compare_integers(condition, kind, *step.sources())
    step.write(EXEC if writes_exec else step.instruction.destinations[0], holds)


@HANDLERS.define("v_(add|sub)(rev)?_co(?:_ci)?_u32")
def _add_with_carry(step: Step, name: str, is_reversed: str) -> None:
    a, b, *carries = step.sources()
    a, b = (b, a) if is_reversed else (a, b)
    result, carry = add_with_carry(name, a, b, carries[0] if carries else None)
    if step.instruction.modifiers.get("clamp"):
        result = select(carry, -1 if name == "add" else 0, result)
    step.result(result, carry)


@HANDLERS.define("v_mad(?:_co)?_([iu])64_[iu]32")
def _multiply_wide(step: Step, sign: str) -> None:
    """The flag is bit 64 of the exact result."""
    refuse_clamp(step)
    a, b, addend = step.sources()
    product = integers.multiply_wide(a, b, sign == "i")
    result, flag = add_with_carry("add", product, addend, None)
    if sign == "i":
        flag ^= compare("slt", product ^ addend, 0)
    step.result(result, flag)


@HANDLERS.define("v_div_scale_f(?:32|64)")
def _scale_for_division(step: Step) -> None:
    result, flag = division.scale(*step.sources())
    step.result(_finish(step, result, True), flag)


@HANDLERS.define("v_fma_mix(?:lo|hi)?_f(16|32)")
def _mixed_fma(step: Step, bits: str) -> None:
    single = floating.fma(*map(floating.widen, step.sources()))
    step.result(_finish(step, floats.narrow(single, floats.HALF) if bits == "16" else single, True))


def _halves(step: Step, position: int, operand: Operand, is_float: bool) -> list[Value]:
    """What the low and the high half of a packed instruction read from one source."""
    modifiers = {"op_sel_hi": -1, **step.instruction.modifiers}
    halves, chosen = split(step.read(replace(operand, bits=32)), 16), []
    for selection, negation in (("op_sel", "neg_lo"), ("op_sel_hi", "neg_hi")):
        half = halves[modifiers.get(selection, 0) >> position & 1]
        if modifiers.get(negation, 0) >> position & 1:
            half = floats.negate(half)
        chosen.append(step.flush_source(half) if is_float else half)
    return chosen


@HANDLERS.define(r"v_pk_(\w+)_([biuf]16)")
def _packed(step: Step, name: str, kind: str) -> None:
    instruction, is_float = step.instruction, kind == "f16"
    infix = "_nc" if name in ("add", "sub") and not is_float else ""
    formula = _formula(step, f"v_{name}{infix}_{kind}")
    operands = instruction.sources + (instruction.destinations if name == "fmac" else ())
    sources = [_halves(step, at, operand, is_float) for at, operand in enumerate(operands)]
    halves = [formula(*each) for each in zip(*sources, strict=True)]
    step.result(join([_finish(step, half, is_float) for half in halves]))


@HANDLERS.define("v_cndmask_b(?:16|32)")
def _choose(step: Step) -> None:
    """The dual form does not name its mask, which is VCC."""
    if_clear, if_set, mask, *_ = *step.sources(), step.registers.vcc.bit
    step.result(select(mask, if_set, if_clear))


@HANDLERS.define("v_dot2(acc)?_f32_(b?)f16")
def _dot_of_halves(step: Step, accumulates: str, is_bfloat: str) -> None:
    instruction, form = step.instruction, floats.BFLOAT if is_bfloat else floats.HALF
    a, b, c = instruction.sources + (instruction.destinations if accumulates else ())
    total = step.flush_source(step.read(c))
    if instruction.modifiers.get("neg_lo", 0) & 4:
        total = floats.negate(total)
    factors = [_halves(step, at, each, not is_bfloat) for at, each in enumerate((a, b))]
    for x, y in zip(*factors, strict=True):
        total = floating.fma(floats.widen(x, form), floats.widen(y, form), total)
    step.result(_finish(step, total, True))


@HANDLERS.define("v_dot[48]_[iu]32_i?u([48])")
def _dot_of_integers(step: Step, bits: str) -> None:
    """The first two bits of neg_lo say whether the factors are signed."""
    refuse_clamp(step)
    (a, b, total), signs = step.sources(), step.instruction.modifiers["neg_lo"]
    for at in range(0, 32, int(bits)):
        x, y = (
            integer.low_field("ui"[signs >> n & 1], int(bits), each >> at)
            for n, each in enumerate((a, b))
        )
        total += x * y
    step.result(total)


@HANDLERS.define("v_cvt(_pk)?_f32_(fp8|bf8)")
def _widen_bytes(step: Step, is_pair: str, kind: str) -> None:
    refuse_clamp(step)
    (source,), first = step.sources(), step.instruction.modifiers.get("byte_sel", 0)
    chosen = split(source, 8)[first : first + (2 if is_pair else 1)]
    step.result(join([floats.widen(each, _BYTE_FORMATS[kind]) for each in chosen]))


@HANDLERS.define("v_cvt_pk_(fp8|bf8)_f32")
def _narrow_to_bytes(step: Step, kind: str) -> None:
    """A number that is too large once rounded gives infinity, or NaN in the format with none."""
    refuse_clamp(step)
    step.result(join([floats.narrow(each, _BYTE_FORMATS[kind]) for each in step.sources()]))


@HANDLERS.define("v_swap_b(?:16|32)")
def _swap(step: Step) -> None:
    (first,), (second,) = step.instruction.destinations, step.instruction.sources
    step.write(first, step.read(second))
    step.write(second, step.read(first))
