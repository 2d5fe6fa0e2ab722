"""What a PTX text says of its kernels' launches, read without parsing their bodies."""

import re

from asmgen.bridge.backend import Entry, EntryParameter

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?([^{]*)")
_TYPE = re.compile(r"\.([bsuf])(8|16|32|64)\b[^\[]*(?:\[\s*([0-9]{1,9})\s*\])?")
_REQUIRED_BLOCK = re.compile(r"\.reqntid\s+([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)")
_IS_FLOAT = {"b": None, "s": False, "u": False, "f": True}


def read_entries(text: str) -> list[Entry]:
    entries = []
    for name, declarations, directives in _ENTRY.findall(_COMMENT.sub(" ", text)):
        types = filter(None, map(_TYPE.search, declarations.split(",")))
        parameters = tuple(
            EntryParameter(int(x[2]) // 8 * int(x[3] or 1), _IS_FLOAT[x[1]]) for x in types
        )
        block = _REQUIRED_BLOCK.search(directives)
        entries.append(
            Entry(name, parameters, Entry.block_of(block[1]) if block else None, ".reqntid")
        )
    return entries
