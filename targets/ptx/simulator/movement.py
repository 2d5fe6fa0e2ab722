"""Instructions that move data: between registers, and to and from memory."""

from asmgen.simulator.program.blocks import Space
from asmgen.simulator.program.values import (
    Value,
    join,
    resize,
    split,
)
from asmgen_targets.ptx.simulator.addressing import (
    SHARED,
    SPACES,
    WINDOWS,
    is_in_window,
    load,
    operands_before_policy,
    places,
    skip_hints,
    store,
)
from asmgen_targets.ptx.simulator.context import Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import BITS, FLOATS, IN_MEMORY, INTEGERS, TYPES, Type
from asmgen_targets.ptx.simulator.symbols import Storage
from asmgen_targets.ptx.simulator.syntax import Address, Group, Name, Operand, names

INSTRUCTIONS = InstructionTable()

_PARAMETERS = ("param", "param::entry", "param::func")
_LOAD_CACHING = ("ca", "cg", "cs", "lu", "cv")
_STORE_CACHING = ("wb", "cg", "cs", "wt")


def _value_or_address(decoder: Decoder, operand: Operand, kind: Type) -> Value:
    if isinstance(operand, Name) and isinstance(found := decoder.scope.find(operand.text), Storage):
        declaration = found.declaration
        if declaration.space == "param":
            raise decoder.error("the simulator cannot take the address of a parameter")
        if kind.form or kind.bits < (32 if declaration.space in ("shared", "local") else 64):
            raise decoder.error(f"the address of {operand.text} is not a .{kind.name}")
        offset = operand.offset + operand.element * declaration.item_size
        return resize(found.address + offset, kind.bits)
    return decoder.read(operand, kind)


@INSTRUCTIONS.define("mov")
def _move(decoder: Decoder) -> None:
    kind = decoder.type(("pred", *BITS, *INTEGERS, *FLOATS))
    destination, source = decoder.operands(2)
    if vector := decoder.option(("v2", "v4")):
        targets, items = (decoder.vector(each, int(vector[1])) for each in (destination, source))
        decoder.assign(targets, [decoder.read(item, kind) for item in items])
        return
    destination, source = (decoder.in_braces(each) for each in (destination, source))

    def part_type(group: Group) -> Type:
        count = len(group.items)
        fits = count in (1, 2, 4) and kind.bits >= 8 * count
        if not (group.braced and kind.name in BITS and fits):
            raise decoder.error(f"a .{kind.name} cannot be made of {count} parts")
        return TYPES[f"b{kind.bits // count}"]

    if isinstance(source, Group):
        value = join([decoder.read(item, part_type(source)) for item in source.items])
    else:
        value = _value_or_address(decoder, source, kind)
    if isinstance(destination, Group):
        decoder.assign(destination.items, split(value, part_type(destination).bits))
    else:
        decoder.result(value)


@INSTRUCTIONS.define("cvta")
def _convert_address(decoder: Decoder) -> None:
    decoder.refuse(*_PARAMETERS)
    window = WINDOWS.get(SPACES[decoder.required(SPACES)], 0)
    address = _value_or_address(decoder, decoder.operands(2)[1], decoder.type(("u64",)))
    decoder.result(address + (-window if decoder.flag("to") else window))


@INSTRUCTIONS.define("isspacep")
def _is_in_space(decoder: Decoder) -> None:
    space = SPACES[decoder.required(("global", "local", *SHARED))]
    (address,) = decoder.sources(TYPES["u64"])
    inside = {each: is_in_window(address, each) for each in WINDOWS}
    decoder.result(inside.get(space) or ~(inside[Space.SHARED] | inside[Space.LOCAL]))


def _shape(decoder: Decoder) -> tuple[Type, int]:
    """The type and the number of an access's elements."""
    kind, vector = decoder.type(IN_MEMORY), decoder.option(("v2", "v4", "v8"))
    count = int(vector[1:]) if vector else 1
    if count * kind.bits > 256:
        raise decoder.error("an access has at most 256 bits")
    return kind, count


@INSTRUCTIONS.define("ld", "ldu")
def _load(decoder: Decoder) -> None:
    kind, count = _shape(decoder)
    destination, address = operands_before_policy(decoder, 2)
    registers = decoder.vector(destination, count)
    if decoder.option(_PARAMETERS) and not _is_of_call(decoder, address):
        decoder.assign(registers, _arguments(decoder, address, kind, count), extend=kind)
        return
    skip_hints(decoder, _LOAD_CACHING)
    decoder.flag("nc")
    loaded = load(decoder, places(decoder, address), kind.bits, count)
    decoder.assign(registers, loaded, extend=kind)


def _is_of_call(decoder: Decoder, address: Operand) -> bool:
    """Whether a parameter is a function's. Those are kept in local memory."""
    found = next(map(decoder.scope.find, names(address)), None)
    return isinstance(found, Storage) and found.declaration.space == "local"


def _arguments(decoder: Decoder, address: Operand, kind: Type, count: int) -> list[Value]:
    found = None
    if isinstance(address, Address) and isinstance(address.base, Name):
        found, offset = decoder.lookup(address.base), address.offset
    if not isinstance(found, Storage) or found.declaration.space != "param":
        raise decoder.error("the simulator reads a parameter only by its name")
    size, start = kind.bits // 8, found.address.detail + offset
    if not 0 <= offset <= found.declaration.size - count * size or start % (count * size):
        raise decoder.error(f"this read of {found.declaration.name} is outside it, or misaligned")
    program = decoder.translation.program
    return [program.argument(start + index * size, kind.bits) for index in range(count)]


@INSTRUCTIONS.define("st")
def _store(decoder: Decoder) -> None:
    kind, count = _shape(decoder)
    skip_hints(decoder, _STORE_CACHING)
    address, source = operands_before_policy(decoder, 2)
    if decoder.flag("const") or (decoder.option(_PARAMETERS) and not _is_of_call(decoder, address)):
        raise decoder.error("a kernel cannot write to that space")
    values = [decoder.read(item, kind, wider=True) for item in decoder.vector(source, count)]
    store(decoder, places(decoder, address), values)
