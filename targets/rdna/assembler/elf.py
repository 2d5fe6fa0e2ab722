"""The ELF file of a code object: a shared object with one kernel and no relocations.

ROCm's loader copies the PT_LOAD segments, and finds the descriptor by the symbol `<name>.kd`.
tinygrad's copies the sections to their addresses, and takes the start of `.rodata` for it. Every
address here equals its offset in the file, so both build the same image.
"""

import struct
from typing import NamedTuple

from asmgen.layout import lay_out
from asmgen_targets.rdna.assembler.descriptor import DESCRIPTOR_BYTES
from asmgen_targets.rdna.assembler.header import CODE_OBJECT_VERSION
from asmgen_targets.rdna.chips import Chip

ENTRY_ALIGNMENT = 256

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT_HEADER = struct.Struct("<IIQQQQQQ")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_DYNAMIC = struct.Struct("<12Q")
_SEGMENT_COUNT = 4

# 64 bits, little-endian, version 1, and the AMDHSA ABI, whose own version follows.
_IDENTITY = b"\x7fELF\x02\x01\x01\x40"
# Where a descriptor has its distance to the first instruction.
_ENTRY_OFFSET = 16
_ET_DYN, _EM_AMDGPU, _NT_AMDGPU_METADATA = 3, 224, 32
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PF_X, _PF_R = 1, 2, 4, 1, 4
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_STRTAB, _SHT_HASH = 1, 2, 3, 5
_SHT_DYNAMIC, _SHT_NOTE, _SHT_DYNSYM, _SHT_LOUSER = 6, 7, 11, 0x80000000
_SHF_ALLOC, _SHF_EXECINSTR = 2, 4
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_GLOBAL_OBJECT, _GLOBAL_FUNCTION, _STV_PROTECTED = 0x11, 0x12, 3


class _Section(NamedTuple):
    type: int
    flags: int
    alignment: int
    link: str = ""
    entry_size: int = 0


_SECTIONS = {
    ".note": _Section(_SHT_NOTE, _SHF_ALLOC, 4),
    ".dynsym": _Section(_SHT_DYNSYM, _SHF_ALLOC, 8, ".dynstr", _SYMBOL.size),
    ".hash": _Section(_SHT_HASH, _SHF_ALLOC, 4, ".dynsym", 4),
    ".dynstr": _Section(_SHT_STRTAB, _SHF_ALLOC, 1),
    ".dynamic": _Section(_SHT_DYNAMIC, _SHF_ALLOC, 8, ".dynstr", 16),
    ".rodata": _Section(_SHT_PROGBITS, _SHF_ALLOC, DESCRIPTOR_BYTES),
    ".text": _Section(_SHT_PROGBITS, _SHF_ALLOC | _SHF_EXECINSTR, ENTRY_ALIGNMENT),
    ".symtab": _Section(_SHT_SYMTAB, 0, 8, ".strtab", _SYMBOL.size),
    ".shstrtab": _Section(_SHT_STRTAB, 0, 1),
    ".strtab": _Section(_SHT_STRTAB, 0, 1),
    # For reports. Loaders pass over a section that is of no type they know, and has no address.
    ".asmgen.lines": _Section(_SHT_LOUSER, 0, 4, entry_size=4),
}
_INDEX = {name: index for index, name in enumerate(("", *_SECTIONS))}
_SECTION_NAMES = "".join(f"{name}\0" for name in _INDEX).encode()
# One bucket, whose chain holds both symbols.
_HASH_TABLE = struct.pack("<6I", 1, 3, 1, 0, 2, 0)


class KernelSymbol(NamedTuple):
    name: str
    offset: int  # In the code.
    size: int


def code_object(
    chip: Chip,
    kernel: KernelSymbol,
    code: bytes,
    descriptor: bytes,
    metadata: bytes | None = None,
    lines: bytes = b"",
    version: int = CODE_OBJECT_VERSION,
) -> bytes:
    """`lines` has the line of the text for each word of `code`, in 32 bits."""
    strings = f"\0{kernel.name}\0{kernel.name}.kd\0".encode()
    # The sections that hold addresses start as blanks of the right size.
    contents = {
        ".note": b"" if metadata is None else _note(metadata),
        ".dynsym": bytes(3 * _SYMBOL.size),
        ".hash": _HASH_TABLE,
        ".dynstr": strings,
        ".dynamic": bytes(_DYNAMIC.size),
        ".rodata": bytes(DESCRIPTOR_BYTES),
        ".text": code,
        ".symtab": bytes(3 * _SYMBOL.size),
        ".shstrtab": _SECTION_NAMES,
        ".strtab": strings,
        ".asmgen.lines": lines,
    }
    headers = _FILE_HEADER.size + _SEGMENT_COUNT * _SEGMENT_HEADER.size
    sections = [(len(contents[name]), section.alignment) for name, section in _SECTIONS.items()]
    (_, *starts), end = lay_out([(headers, 1), *sections])
    offsets = dict(zip(_SECTIONS, starts, strict=True))
    end += -end % 8

    entry = offsets[".text"] + kernel.offset
    distance = (entry - offsets[".rodata"]).to_bytes(8, "little")
    contents[".rodata"] = descriptor[:_ENTRY_OFFSET] + distance + descriptor[_ENTRY_OFFSET + 8 :]
    contents[".dynsym"] = contents[".symtab"] = _symbols(kernel, entry, offsets[".rodata"])
    contents[".dynamic"] = _DYNAMIC.pack(
        *(_DT_SYMTAB, offsets[".dynsym"], _DT_SYMENT, _SYMBOL.size, _DT_HASH, offsets[".hash"]),
        *(_DT_STRTAB, offsets[".dynstr"], _DT_STRSZ, len(strings), 0, 0),
    )

    file = bytearray(_file_header(chip, version, end) + _segment_headers(offsets, contents))
    for name, content in contents.items():
        file += bytes(offsets[name] - len(file)) + content
    return bytes(file.ljust(end, b"\0")) + _section_headers(offsets, contents)


def _note(metadata: bytes) -> bytes:
    header = struct.pack("<III8s", len("AMDGPU\0"), len(metadata), _NT_AMDGPU_METADATA, b"AMDGPU")
    return header + metadata + bytes(-len(metadata) % 4)


def _symbols(kernel: KernelSymbol, entry: int, descriptor_address: int) -> bytes:
    function = (1, _GLOBAL_FUNCTION, _STV_PROTECTED, _INDEX[".text"], entry, kernel.size)
    descriptor = (len(kernel.name) + 2, _GLOBAL_OBJECT, 0, _INDEX[".rodata"], descriptor_address)
    return (
        bytes(_SYMBOL.size) + _SYMBOL.pack(*function) + _SYMBOL.pack(*descriptor, DESCRIPTOR_BYTES)
    )


def _file_header(chip: Chip, version: int, section_headers_offset: int) -> bytes:
    return _FILE_HEADER.pack(
        _IDENTITY + bytes([version - 2]),
        *(_ET_DYN, _EM_AMDGPU, 1, 0, _FILE_HEADER.size, section_headers_offset),
        *(chip.elf_machine, _FILE_HEADER.size, _SEGMENT_HEADER.size, _SEGMENT_COUNT),
        *(_SECTION_HEADER.size, len(_INDEX), _INDEX[".shstrtab"]),
    )


def _segment_headers(offsets: dict[str, int], contents: dict[str, bytes]) -> bytes:
    extents = {name: (offsets[name], len(content)) for name, content in contents.items()}
    segments = (
        (_PT_LOAD, _PF_R, (0, offsets[".rodata"] + DESCRIPTOR_BYTES), ENTRY_ALIGNMENT),
        (_PT_LOAD, _PF_R | _PF_X, extents[".text"], ENTRY_ALIGNMENT),
        (_PT_DYNAMIC, _PF_R, extents[".dynamic"], 8),
        (_PT_NOTE, _PF_R, extents[".note"], 4),
    )
    return b"".join(
        _SEGMENT_HEADER.pack(kind, flags, start, start, start, size, size, alignment)
        for kind, flags, (start, size), alignment in segments
    )


def _section_headers(offsets: dict[str, int], contents: dict[str, bytes]) -> bytes:
    headers, name_offset = [bytes(_SECTION_HEADER.size)], 1
    for name, (kind, flags, alignment, link, entry_size) in _SECTIONS.items():
        address = offsets[name] if flags & _SHF_ALLOC else 0
        first_global = int(kind in (_SHT_SYMTAB, _SHT_DYNSYM))
        headers.append(
            _SECTION_HEADER.pack(
                *(name_offset, kind, flags, address, offsets[name], len(contents[name])),
                *(_INDEX[link], first_global, alignment, entry_size),
            )
        )
        name_offset += len(name) + 1
    return b"".join(headers)
