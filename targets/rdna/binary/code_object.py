"""Reads an AMDHSA code object, relocatable or linked, that holds one kernel.

The image is laid out as tinygrad's loader does it: a section that has an address goes there, the
others follow in order, and the descriptor is the start of `.rodata`.
"""

import functools
import struct
from dataclasses import dataclass
from typing import Any

import msgpack

from asmgen.errors import CompileError
from asmgen_targets.rdna.binary.decoder import decode
from asmgen_targets.rdna.binary.descriptor import DESCRIPTOR_BYTES, Descriptor
from asmgen_targets.rdna.binary.instruction import Instruction
from asmgen_targets.rdna.chips import CHIPS, Chip

MAX_IMAGE_BYTES = 256 << 20

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian.
_HEADER = struct.Struct("<18xH20xQI8xHH")
_SECTION = struct.Struct("<IIQQQQI4xQ8x")
_SYMBOL = struct.Struct("<I2xHQ8x")
_RELOCATION = struct.Struct("<QIIq")
_NOTE_HEADER_BYTES = 20
_EM_AMDGPU = 224
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA, _SHT_NOBITS, _SHT_DYNSYM = 1, 2, 4, 8, 11
_SHF_EXECINSTR = 4
_R_AMDGPU_REL64 = 5
# The low byte of the header's flags, EF_AMDGPU_MACH.
_CHIP_NUMBERS = {
    0x41: "gfx1100",
    0x46: "gfx1101",
    0x47: "gfx1102",
    0x44: "gfx1103",
    0x43: "gfx1150",
    0x4A: "gfx1151",
    0x48: "gfx1200",
    0x4E: "gfx1201",
}
# The rule checker, the simulator and a listing often read one kernel in a row.
_decode_again = functools.lru_cache(maxsize=1)(decode)


@dataclass(frozen=True)
class CodeObject:
    """A loaded kernel. Addresses count from the start of `image`."""

    chip: Chip
    name: str
    image: bytes
    descriptor: Descriptor
    descriptor_address: int
    entry: int
    code: bytes  # From the entry to the end of its section, with the padding.
    # From asmgen's assembler: for each word of `code`, its line in the text, in 32 bits.
    lines: bytes = b""
    note: bytes = b""

    @functools.cached_property
    def hidden_arguments(self) -> dict[int, str]:
        """By its offset, each argument that the metadata asks ROCm's runtime to add."""
        if b"hidden_" not in self.note[_NOTE_HEADER_BYTES:]:
            return {}
        (size,) = struct.unpack_from("<4xI", self.note)
        try:
            (kernel,) = msgpack.unpackb(self.note[_NOTE_HEADER_BYTES:][:size])["amdhsa.kernels"]
            kinds = {int(each[".offset"]): each[".value_kind"] for each in kernel.get(".args", [])}
            return {at: kind for at, kind in kinds.items() if kind.startswith("hidden_")}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _damaged("its metadata does not describe one kernel's arguments") from None

    def line_at(self, address: int) -> int | None:
        """The line of the assembly text that the code at `address` came from, if that is known."""
        if not 0 <= (offset := address - self.entry) < len(self.lines):
            return None
        return int.from_bytes(self.lines[offset : offset + 4], "little")

    def instructions(self) -> list[Instruction]:
        return list(_decode_again(self.code, self.chip.generation, self.entry))

    def encodings(self) -> list[bytes]:
        """The bytes of each instruction, without the padding that follows the last."""
        instructions = (each for each in self.instructions() if each.mnemonic != "s_code_end")
        return [self.image[each.address : each.address + each.size] for each in instructions]


@dataclass
class _Section:
    name_offset: int
    type: int
    flags: int
    address: int
    link: int
    alignment: int
    content: bytes
    name: str = ""


def read_code_object(data: bytes) -> CodeObject:
    """The kernel in `data`. Raises CompileError if it is damaged or is for another chip."""
    if data[: len(_MAGIC)] != _MAGIC:
        raise _damaged("it is not a 64-bit little-endian ELF file")
    machine, table, flags, count, names = _record(_HEADER, data, 0, "the ELF header")
    if machine != _EM_AMDGPU:
        raise _damaged(f"it is for ELF machine {machine}, not for an AMD GPU")
    if flags & 0xFF not in _CHIP_NUMBERS:
        raise _damaged(f"its chip, number {flags & 0xFF:#x}, is not one of {', '.join(CHIPS)}")

    sections = [_read_section(data, table + index * _SECTION.size) for index in range(count)]
    for section in sections:
        section.name = _string(_section_at(sections, names), section.name_offset)
    image = _lay_out(sections)
    for section in sections:
        if section.type == _SHT_RELA:
            _relocate(image, section, sections)

    rodata = _section_named(sections, ".rodata")
    if len(rodata.content) < DESCRIPTOR_BYTES:
        raise _damaged(".rodata is too short to hold a kernel descriptor")
    descriptor = Descriptor(bytes(image[rodata.address : rodata.address + DESCRIPTOR_BYTES]))
    entry = rodata.address + descriptor.entry_offset
    text = _code_section(sections, entry)
    lines = next((each.content for each in sections if each.name == ".asmgen.lines"), b"")
    return CodeObject(
        chip=CHIPS[_CHIP_NUMBERS[flags & 0xFF]],
        name=_kernel_name(sections),
        image=bytes(image),
        descriptor=descriptor,
        descriptor_address=rodata.address,
        entry=entry,
        code=bytes(image[entry : text.address + len(text.content)]),
        lines=lines[entry - text.address :],
        note=next((each.content for each in sections if each.name == ".note"), b""),
    )


def _damaged(reason: str) -> CompileError:
    return CompileError(f"cannot read the code object: {reason}")


def _record(layout: struct.Struct, data: bytes, offset: int, what: str) -> tuple[Any, ...]:
    if offset + layout.size > len(data):
        raise _damaged(f"{what} is cut short")
    return layout.unpack_from(data, offset)


def _read_section(data: bytes, position: int) -> _Section:
    name, kind, flags, address, offset, size, link, alignment = _record(
        _SECTION, data, position, "the section table"
    )
    if kind == _SHT_NOBITS:
        size = 0
    elif offset + size > len(data):
        raise _damaged("a section is cut short")
    return _Section(name, kind, flags, address, link, alignment, data[offset : offset + size])


def _section_at(sections: list[_Section], index: int) -> _Section:
    if not 0 < index < len(sections):
        raise _damaged(f"it refers to section {index}, which it does not have")
    return sections[index]


def _section_named(sections: list[_Section], name: str) -> _Section:
    for section in sections:
        if section.name == name and section.type == _SHT_PROGBITS:
            return section
    raise _damaged(f"it has no section {name!r}")


def _string(table: _Section, offset: int) -> str:
    return table.content[offset:].partition(b"\0")[0].decode(errors="replace")


def _lay_out(sections: list[_Section]) -> bytearray:
    """Give every section of the image its address, and copy it there."""
    loaded = [section for section in sections if section.type == _SHT_PROGBITS]
    end = max((each.address + len(each.content) for each in loaded if each.address), default=0)
    for section in loaded:
        if not section.address:
            section.address = end + -end % max(section.alignment, 1)
            end = section.address + len(section.content)
    if end > MAX_IMAGE_BYTES:
        raise _damaged(f"its image takes {end} bytes, and the limit is {MAX_IMAGE_BYTES}")
    image = bytearray(end)
    for section in loaded:
        image[section.address : section.address + len(section.content)] = section.content
    return image


def _relocate(image: bytearray, table: _Section, sections: list[_Section]) -> None:
    patched = _section_named(sections, table.name.removeprefix(".rela"))
    symbols = _section_at(sections, table.link).content
    for position in range(0, len(table.content), _RELOCATION.size):
        offset, kind, symbol, addend = _record(_RELOCATION, table.content, position, table.name)
        if kind != _R_AMDGPU_REL64:
            raise _damaged(f"it has a relocation of type {kind}; only R_AMDGPU_REL64 is loaded")
        if offset + 8 > len(patched.content):
            raise _damaged(f"a relocation lies outside {patched.name}")
        _, home, value = _record(_SYMBOL, symbols, symbol * _SYMBOL.size, "the symbol table")
        place = patched.address + offset
        distance = _section_at(sections, home).address + value + addend - place
        struct.pack_into("<Q", image, place, distance % 2**64)


def _kernel_name(sections: list[_Section]) -> str:
    """The name of the descriptor's symbol without its `.kd`, or "" if symbols were left out."""
    names = set()
    for table in sections:
        if table.type in (_SHT_SYMTAB, _SHT_DYNSYM):
            for position in range(0, len(table.content), _SYMBOL.size):
                offset, _, _ = _record(_SYMBOL, table.content, position, "the symbol table")
                names.add(_string(_section_at(sections, table.link), offset))
    kernels = [name.removesuffix(".kd") for name in names if name.endswith(".kd")]
    if len(kernels) > 1:
        raise _damaged(f"it holds {len(kernels)} kernels, and only one can be loaded")
    return kernels[0] if kernels else ""


def _code_section(sections: list[_Section], entry: int) -> _Section:
    for section in sections:
        end = section.address + len(section.content)
        is_code = section.type == _SHT_PROGBITS and section.flags & _SHF_EXECINSTR
        if is_code and section.address <= entry < end:
            return section
    raise _damaged(f"the descriptor puts the entry at {entry:#x}, where there is no code")
