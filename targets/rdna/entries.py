"""What an RDNA text says of its kernel's launches, read without assembling it."""

import re

from asmgen.bridge.backend import Entry, EntryParameter

_COMMENT = re.compile(r"(?://|;)[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"\.amdhsa_kernel\s+\"?([\w$.]+)")
_SIZE = re.compile(r"(?<!\w)\.size:\s*([0-9]{1,9})")
_KIND = re.compile(r"\.value_kind:\s*(\w+)")
# YAML has a list in brackets, or with a dash before each item.
_REQUIRED_BLOCK = re.compile(r"\.reqd_workgroup_size:((?:[\s\[,-]+[0-9]{1,9}){3})")


def read_entries(text: str) -> list[Entry]:
    text = _COMMENT.sub(" ", text)
    arguments = zip(_SIZE.findall(text), _KIND.findall(text), strict=False)
    parameters = tuple(
        EntryParameter(int(size)) for size, kind in arguments if not kind.startswith("hidden_")
    )
    stated = _REQUIRED_BLOCK.search(text)
    block = Entry.block_of(stated[1]) if stated else None
    return [
        Entry(name, parameters or None, block, ".reqd_workgroup_size")
        for name in _KERNEL.findall(text)
    ]
