"""Loads and stores of global memory, LDS and scratch.

Where the chip would silently drop the low bits of an address, or an access past the end of LDS,
the simulator faults: no compiler means either.
"""

from collections.abc import Sequence

from asmgen.simulator.program.blocks import Load, Space, Store
from asmgen.simulator.program.values import Value, Variable, resize
from asmgen_targets.rdna.simulator.step import Handlers, Step, with_half

HANDLERS = Handlers()

_SPACES = {"global": Space.GLOBAL, "ds": Space.SHARED, "scratch": Space.LOCAL}


def _site(step: Step, action: str, space: Space, bits: int, is_scalar: bool = False) -> int:
    size = bits // 8
    if space is Space.SHARED:
        alignment = 1 << (size - 1).bit_length()
    else:
        # Drivers turn on the mode in which the vector unit takes any global address.
        alignment = 1 if space is Space.GLOBAL and not is_scalar else min(size, 4)
    return step.site(action, space, size, alignment)


def _targets(bits: int) -> tuple[Variable, ...]:
    return tuple(Variable(min(bits, 32)) for _ in range(max(bits // 32, 1)))


def address_of(step: Step, space: Space, offset: int) -> tuple[Value, int]:
    """The 64-bit address of a vector access, and a constant that is still to be added."""
    sources = step.instruction.sources
    per_lane = step.read(sources[0])
    if space is Space.SHARED:
        if step.instruction.modifiers.get("gds"):
            raise step.error("the simulator has no global data share")
        return resize(per_lane + offset, 64), 0
    base = step.read(sources[-1])
    if space is Space.LOCAL and step.code.chip.generation == 4:
        return resize(per_lane + base + offset, 64, signed=True), 0
    return resize(base, 64) + resize(per_lane, 64), offset


def _load(step: Step, space: Space, bits: int, offset: int) -> Sequence[Value]:
    targets, site = _targets(bits), _site(step, "load", space, bits)
    step.emit(Load(targets, space, *address_of(step, space, offset), site, step.active))
    return targets


def _store(step: Step, space: Space, bits: int, offset: int, values: Sequence[Value]) -> None:
    site = _site(step, "store", space, bits)
    step.emit(Store(tuple(values), space, *address_of(step, space, offset), site, step.active))


@HANDLERS.define(r"s_load_([biu])(\d+)")
def _scalar_load(step: Step, kind: str, bits: str) -> None:
    base, offset = step.sources()
    targets, site = _targets(int(bits)), _site(step, "load", Space.GLOBAL, int(bits), True)
    address = base + resize(offset, 64)
    step.emit(Load(targets, Space.GLOBAL, address, step.instruction.modifiers["offset"], site))
    words = [resize(target, 32, kind == "i") for target in targets]
    step.write_words(step.instruction.destinations[0], words)


@HANDLERS.define(r"(global|ds|scratch)_load(_d16|_d16_hi)?_([biu])(\d+)(_d16|_d16_hi)?")
def _vector_load(step: Step, space: str, before: str, kind: str, bits: str, after: str) -> None:
    (destination,), half = step.instruction.destinations, before or after
    loaded = _load(step, _SPACES[space], int(bits), step.instruction.modifiers["offset"])
    words = [resize(each, 16 if half else 32, kind == "i") for each in loaded]
    if half:
        words = [with_half(step.vgpr(destination.index), words[0], half.endswith("hi"))]
    step.write_vgprs(destination.index, words)


@HANDLERS.define(r"(global|ds|scratch)_store(_d16_hi)?_b(\d+)(_d16_hi)?")
def _vector_store(step: Step, space: str, before: str, bits: str, after: str) -> None:
    words = step.words(step.instruction.sources[1])
    values = [resize(each >> 16 if before or after else each, min(int(bits), 32)) for each in words]
    _store(step, _SPACES[space], int(bits), step.instruction.modifiers["offset"], values)


@HANDLERS.define("ds_(load|store)_2addr(_stride64)?_b(32|64)")
def _access_two(step: Step, action: str, is_strided: str, width: str) -> None:
    instruction, bits = step.instruction, int(width)
    unit = bits // 8 * (64 if is_strided else 1)
    offsets = [unit * instruction.modifiers[name] for name in ("offset0", "offset1")]
    if action == "load":
        words = [word for offset in offsets for word in _load(step, Space.SHARED, bits, offset)]
        step.write_vgprs(instruction.destinations[0].index, words)
        return
    for offset, data in zip(offsets, instruction.sources[1:], strict=True):
        _store(step, Space.SHARED, bits, offset, step.words(data))
