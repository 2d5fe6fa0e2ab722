"""What all accesses to memory share: state spaces, addresses, and hints that change no result."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from asmgen.simulator.program.blocks import Assign, Load, Site, Space, Store
from asmgen.simulator.program.values import TRUE, Value, Variable, compare, constant, resize
from asmgen_targets.ptx.simulator.context import Decoder
from asmgen_targets.ptx.simulator.datatypes import TYPES
from asmgen_targets.ptx.simulator.symbols import Storage
from asmgen_targets.ptx.simulator.syntax import Address, Name, Number, Operand

SHARED = ("shared", "shared::cta")
SPACES = {
    "global": Space.GLOBAL,
    "const": Space.GLOBAL,
    **dict.fromkeys(SHARED, Space.SHARED),
    "local": Space.LOCAL,
}
# Where the other spaces appear among generic addresses. Global ones are generic as they stand.
_WINDOW_BITS = 32
WINDOWS = {Space.SHARED: 1 << 40, Space.LOCAL: 2 << 40}

# These only concern caches, or the order in which other threads see accesses.
ORDERINGS = ("weak", "volatile", "relaxed", "acquire", "release", "acq_rel")
SCOPES = ("cta", "cluster", "gpu", "sys")
_PRIORITIES = ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
L2_PRIORITIES = tuple(f"L2::{name}" for name in _PRIORITIES)
PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")
_L1_PRIORITIES = tuple(f"L1::{name}" for name in _PRIORITIES)


class Place(NamedTuple):
    """Where an access goes in the lanes in which `guard` holds."""

    space: Space
    base: Value
    offset: int
    guard: Value | None

    def only_if(self, condition: Value) -> "Place":
        return self._replace(guard=(self.guard or TRUE) & condition)


def skip_hints(decoder: Decoder, caching: Collection[str]) -> None:
    for hints in (ORDERINGS, SCOPES, (*caching, *_L1_PRIORITIES), L2_PRIORITIES, PREFETCH_SIZES):
        decoder.option(hints)


def operands_before_policy(decoder: Decoder, count: int) -> list[Operand]:
    """The instruction's `count` operands, and not the cache policy that may follow them."""
    if not decoder.flag("L2::cache_hint"):
        return decoder.operands(count)
    *operands, policy = decoder.operands(count + 1)
    decoder.read(policy, TYPES["b64"])
    return operands


def is_in_window(address: Value, space: Space) -> Value:
    return compare("eq", address >> _WINDOW_BITS, WINDOWS[space] >> _WINDOW_BITS)


def places(decoder: Decoder, operand: Operand, spaces: Collection[str] = SPACES) -> list[Place]:
    """A place for each space that an address may reach. The instruction may name `spaces`."""
    if isinstance(operand, Name) and isinstance(decoder.scope.find(operand.text), Storage):
        operand = Address(operand._replace(offset=0), operand.offset)
    if not isinstance(operand, Address):
        raise decoder.error("expected an address in brackets")
    name, allowed = decoder.option(spaces), {SPACES[each] for each in spaces}
    space, (written, offset) = SPACES[name] if name else None, operand
    if not -(1 << 31) <= offset < 1 << 31:
        raise decoder.error("an offset has at most 32 bits")
    found = constant(written.value, 64) if isinstance(written, Number) else decoder.lookup(written)
    if isinstance(found, Storage):
        own = SPACES.get(found.declaration.space)
        offset += found.declaration.item_size * (
            written.element if isinstance(written, Name) else 0
        )
        if own is None or own not in allowed or space not in (own, None):
            raise decoder.error(f"{found.declaration.name} is in .{found.declaration.space}")
        return [Place(own, found.address, offset, decoder.guard)]
    if isinstance(written, Name) and (written.element or written.negated):
        raise decoder.error("expected a register and an offset")
    if not isinstance(found, Value) or found.bits < (32 if space in WINDOWS else 64):
        raise decoder.error("this is not an address of the right width")
    if space in WINDOWS:
        return [Place(space, resize(resize(found, 32) + offset, 64), 0, decoder.guard)]
    if space is None and allowed == {Space.SHARED}:
        return [Place(Space.SHARED, found - WINDOWS[Space.SHARED], offset, decoder.guard)]

    windows, elsewhere = [], Place(Space.GLOBAL, found, offset, decoder.guard)
    reachable = {SPACES.get(each) for each in decoder.translation.generic_spaces if space is None}
    for other, window in WINDOWS.items():
        if other in reachable & allowed:
            inside = is_in_window(found + offset, other)
            windows.append(Place(other, found - window, offset, decoder.guard).only_if(inside))
            elsewhere = elsewhere.only_if(~inside)
    return [*windows, elsewhere]


def add_site(decoder: Decoder, action: str, space: Space, size: int) -> int:
    return decoder.translation.program.add_site(Site(decoder.instruction.line, action, space, size))


def load(decoder: Decoder, where: Sequence[Place], bits: int, count: int) -> Sequence[Value]:
    """Reads `count` consecutive elements."""
    loaded = tuple(Variable(bits) for _ in range(count))
    for index, (space, base, offset, guard) in enumerate(where):
        targets = tuple(Variable(bits) for _ in range(count)) if index else loaded
        site = add_site(decoder, "load", space, count * bits // 8)
        decoder.emit(Load(targets, space, base, offset, site, guard))
        if index:
            decoder.emit(Assign(loaded, targets, guard))
    return loaded


def store(decoder: Decoder, where: Sequence[Place], values: Sequence[Value]) -> None:
    for space, base, offset, guard in where:
        site = add_site(decoder, "store", space, len(values) * values[0].bits // 8)
        decoder.emit(Store(tuple(values), space, base, offset, site, guard))
