"""Atomics, fences and asynchronous copies."""

from asmgen.simulator.codegen.atomics import UPDATES, Update, float_update
from asmgen.simulator.program.blocks import Assign, Atomic, Commit, LateStore, Load, Space, Wait
from asmgen.simulator.program.values import Value, Variable, compare, constant, select
from asmgen_targets.ptx.simulator.addressing import (
    L2_PRIORITIES,
    ORDERINGS,
    PREFETCH_SIZES,
    SCOPES,
    SHARED,
    add_site,
    operands_before_policy,
    places,
)
from asmgen_targets.ptx.simulator.context import Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import BITS, FLOATS, HALVES, PREDICATE, U32, Type
from asmgen_targets.ptx.simulator.syntax import Name, Number, Operand

INSTRUCTIONS = InstructionTable()

_WORDS = ("u32", "s32", "u64", "s64")
_ATOMIC_TYPES = {
    "add": ("u32", "s32", "u64", *FLOATS, *HALVES),
    **dict.fromkeys(("min", "max"), _WORDS),
    **dict.fromkeys(("and", "or", "xor", "exch"), ("b32", "b64")),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    "cas": BITS,
}


def _update(operation: str, kind: Type, space: Space) -> Update:
    if kind.form:
        return float_update(kind.form, flushes=kind.name == "f32" and space is Space.GLOBAL)
    return UPDATES[kind.name[0] + operation if operation in ("min", "max") else operation]


@INSTRUCTIONS.define("atom", "red")
def _atomic(decoder: Decoder) -> None:
    has_result = decoder.opcode == "atom"
    operation = decoder.required(
        [x for x in _ATOMIC_TYPES if has_result or x not in ("exch", "cas")]
    )
    kind, vector = decoder.type(_ATOMIC_TYPES[operation]), decoder.option(("v2", "v4", "v8"))
    if kind.name in HALVES:
        decoder.required(("noftz",))
    decoder.option(ORDERINGS)
    decoder.option(SCOPES)
    operands = operands_before_policy(decoder, has_result + (3 if operation == "cas" else 2))
    address, *sources = operands[has_result:]
    where = places(decoder, address, ("global", *SHARED))
    # Each element of a vector is an atomic of its own.
    count, size, results = int(vector[1:]) if vector else 1, kind.bits // 8, []
    for index, items in enumerate(zip(*(decoder.vector(x, count) for x in sources), strict=True)):
        values = tuple(decoder.read(item, kind) for item in items)
        results.append(Variable(kind.bits))
        for place in where:
            space, base, offset, guard = place
            old = results[-1] if place is where[0] else Variable(kind.bits)
            site, update = add_site(decoder, "atomic", space, size), _update(operation, kind, space)
            offset += index * size
            decoder.emit(
                Atomic(values, space, base, offset, site, guard, target=old, update=update)
            )
            if place is not where[0]:
                decoder.emit(Assign((results[-1],), (old,), guard))
    if has_result:
        decoder.assign(decoder.vector(operands[0], count), results)


@INSTRUCTIONS.define("membar", "fence")
def _fence(decoder: Decoder) -> None:
    """A thread's accesses are made in order, which is all that a fence could ask for."""
    decoder.operands(0)
    if decoder.opcode == "membar":
        decoder.required(("cta", "gl", "sys"))
    else:
        decoder.option(("sc", "acq_rel", "acquire", "release"))
        decoder.required(SCOPES)


@INSTRUCTIONS.define("prefetch", "prefetchu")
def _prefetch(decoder: Decoder) -> None:
    """It changes no result, and never faults."""
    decoder.required(("L1", "L2", *L2_PRIORITIES))
    places(decoder, decoder.operands(1)[0], ("global", "local"))


@INSTRUCTIONS.define("createpolicy")
def _create_policy(decoder: Decoder) -> None:
    """A cache policy is opaque, and the simulator has no cache."""
    decoder.required(("fractional", "range", "cvt"))
    for hints in (("global",), ("L2", *L2_PRIORITIES), L2_PRIORITIES):
        decoder.option(hints)
    decoder.type(("b64",))
    decoder.operands(max(len(decoder.instruction.operands), 1))
    decoder.result(constant(0, 64))


@INSTRUCTIONS.define("cp")
def _asynchronous_copy(decoder: Decoder) -> None:
    decoder.required(("async",))
    form = decoder.required(("ca", "cg", "commit_group", "wait_group", "wait_all"))
    if form in ("ca", "cg"):
        _start_copy(decoder, (16,) if form == "cg" else (4, 8, 16))
    elif form == "wait_group":
        decoder.emit(Wait(decoder.constant(*decoder.operands(1)), decoder.guard))
    else:
        decoder.operands(0)
        decoder.emit(Commit(decoder.guard))
        if form == "wait_all":
            decoder.emit(Wait(0, decoder.guard))


def _start_copy(decoder: Decoder, sizes: tuple[int, ...]) -> None:
    decoder.option(PREFETCH_SIZES)
    has_policy = "L2::cache_hint" in decoder.instruction.modifiers
    count = 3 if len(decoder.instruction.operands) - has_policy <= 3 else 4
    destination, source, size_operand, *limit = operands_before_policy(decoder, count)
    if (size := decoder.constant(size_operand)) not in sizes:
        raise decoder.error(f"it copies {' or '.join(map(str, sizes))} bytes, not {size}")
    if "global" not in decoder.instruction.modifiers or set(SHARED).isdisjoint(
        decoder.instruction.modifiers
    ):
        raise decoder.error("expected .shared.global")
    (target,), (origin,) = places(decoder, destination, SHARED), places(decoder, source, ["global"])
    length = _source_size(decoder, limit[0], size) if limit else constant(size, 32)
    space, base, offset, guard = origin.only_if(compare("ne", length, 0))
    words = tuple(Variable(32) for _ in range(size // 4))
    site = add_site(decoder, "load", space, size)
    decoder.emit(Load(words, space, base, offset, site, guard, length))
    space, base, offset, guard = target
    site = add_site(decoder, "asynchronous copy", space, size)
    decoder.emit(LateStore(words, space, base, offset, site, guard))


def _source_size(decoder: Decoder, operand: Operand, size: int) -> Value:
    """The bytes to read, given as a number or as a predicate that says to read none."""
    if isinstance(operand, Number) and operand.value > size:
        raise decoder.error(f"the source has more than the {size} bytes of the copy")
    found = decoder.scope.find(operand.text) if isinstance(operand, Name) else None
    if isinstance(found, Variable) and found.bits == 1:
        return select(decoder.read(operand, PREDICATE), 0, constant(size, 32))
    return decoder.read(operand, U32)
