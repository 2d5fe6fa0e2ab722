"""Instructions that look across the lanes of a warp: shuffles, votes and reductions."""

from asmgen.simulator.codegen.atomics import UPDATES
from asmgen.simulator.program.blocks import ACTIVE, PRESENT, Ballot
from asmgen.simulator.program.values import (
    TRUE,
    Value,
    Variable,
    compare,
    constant,
    join,
    permute,
    resize,
    routine,
    select,
    shuffle,
)
from asmgen_targets.ptx.simulator.context import LANE, WARP_SIZE, Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import PREDICATE, U32

INSTRUCTIONS = InstructionTable()

_shuffle_lanes = routine(shuffle)


@INSTRUCTIONS.define("shfl")
def _shuffle(decoder: Decoder) -> None:
    decoder.required(("sync",))
    mode = decoder.required(("up", "down", "bfly", "idx"))
    value, step, limits, _members = decoder.sources(*[decoder.type(("b32",))] * 4)
    step, clamp, segment = step & 31, limits & 31, limits >> 8 & 31
    first = LANE & segment
    bound = first | clamp & ~segment
    source = {
        "up": LANE - step,
        "down": LANE + step,
        "bfly": LANE ^ step,
        "idx": first | step & ~segment,
    }[mode]
    valid = compare("sge" if mode == "up" else "sle", source, bound)
    decoder.result(_shuffle_lanes(value, select(valid, source, LANE)), valid)


def _ballot(decoder: Decoder, predicate: Value) -> Value:
    word = Variable(32)
    decoder.emit(Ballot(word, predicate & ACTIVE & PRESENT & (decoder.guard or TRUE)))
    return word


@INSTRUCTIONS.define("activemask")
def _active_mask(decoder: Decoder) -> None:
    decoder.type(("b32",))
    decoder.sources()
    decoder.result(_ballot(decoder, TRUE))


@INSTRUCTIONS.define("vote")
def _vote(decoder: Decoder) -> None:
    decoder.required(("sync",))
    mode = decoder.required(("all", "any", "uni", "ballot"))
    decoder.type(("b32",) if mode == "ballot" else ("pred",))
    predicate, members = decoder.sources(PREDICATE, U32)
    ayes, noes = (_ballot(decoder, each) & members for each in (predicate, ~predicate))
    none, every = compare("eq", ayes, 0), compare("eq", noes, 0)
    decoder.result({"all": every, "any": ~none, "uni": every | none, "ballot": ayes}[mode])


@INSTRUCTIONS.define("redux")
def _reduce(decoder: Decoder) -> None:
    decoder.required(("sync",))
    operation = decoder.required(("add", "min", "max", "and", "or", "xor"))
    kind = decoder.type(("u32", "s32") if operation in ("add", "min", "max") else ("b32",))
    value, members = decoder.sources(kind, U32)
    operation = kind.name[0] + operation if operation in ("min", "max") else operation
    decoder.result(_reduction(operation, value, _ballot(decoder, TRUE) & members))


@routine
def _reduction(operation: str, value: Value, members: Value) -> Value:
    """Each lane combines the values of its own `members`, which may be a part of the warp."""
    identities = {"and": -1, "umin": -1, "smin": (1 << 31) - 1, "smax": 1 << 31}
    total = constant(identities.get(operation, 0), 32)
    for lane in range(WARP_SIZE):
        combined = UPDATES[operation](total, permute(value, [lane] * WARP_SIZE))
        total = select(resize(members >> lane, 1), combined, total)
    return total


@INSTRUCTIONS.define("match")
def _match(decoder: Decoder) -> None:
    decoder.required(("sync",))
    mode = decoder.required(("any", "all"))
    value, members = decoder.sources(decoder.type(("b32", "b64")), U32)
    members &= _ballot(decoder, TRUE)
    equals = _lanes_with_same(value) & members
    if mode == "any":
        decoder.result(equals)
    else:
        all_equal = compare("eq", equals, members)
        decoder.result(select(all_equal, members, 0), all_equal)


@routine
def _lanes_with_same(value: Value) -> Value:
    others = (permute(value, [lane] * WARP_SIZE) for lane in range(WARP_SIZE))
    return join([compare("eq", value, other) for other in others])
