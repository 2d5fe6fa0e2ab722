"""llvm-mc as the judge of our assembler."""

import re
import struct

from asmgen_targets.rdna.assembler import assemble
from tests.toolchain import ToolError, run_llvm

# The descriptor's distance to the code, which llvm-mc leaves to a linker.
ENTRY_OFFSET = slice(16, 24)


def _llvm_mc(chip, text, *options):
    target = ("-triple=amdgcn-amd-amdhsa", f"-mcpu={chip}")
    return run_llvm("llvm-mc", *target, *options, stdin=text.encode())


def sections_of(elf):
    """The contents of each section of an ELF file, by its name."""
    (table,) = struct.unpack_from("<Q", elf, 40)
    count, names_index = struct.unpack_from("<HH", elf, 60)
    headers = [struct.unpack_from("<I20xQQ", elf, table + 64 * index) for index in range(count)]
    names = elf[headers[names_index][1] :]
    return {
        names[name : names.index(0, name)].decode(): elf[offset : offset + size]
        for name, offset, size in headers
    }


def assert_same_as_llvm(text):
    """Both assemblers make the same code, descriptor and metadata of `text`. Returns our file."""
    chip = re.search(r'\.amdgcn_target "amdgcn-amd-amdhsa--(\w+)"', text)[1]
    result = _llvm_mc(chip, text, "-filetype=obj", "-o", "-")
    if result.returncode or result.stderr:
        raise ToolError(f"llvm-mc objects:\n{result.stderr.decode()}")
    binary = assemble(text)
    ours, theirs = sections_of(binary), sections_of(result.stdout)
    assert ours[".text"] == theirs[".text"], _first_difference(chip, ours[".text"], theirs[".text"])
    descriptor = bytearray(ours[".rodata"])
    descriptor[ENTRY_OFFSET] = bytes(8)
    assert descriptor == theirs[".rodata"], f"{descriptor.hex()} != {theirs['.rodata'].hex()}"
    assert ours[".note"] == theirs.get(".note", b""), f"{ours['.note']} != {theirs.get('.note')}"
    assert binary[48:52] == result.stdout[48:52], "the ELF flags, which name the chip, differ"
    return binary


def _first_difference(chip, ours, theirs):
    def listing(code):
        text = " ".join(f"{byte:#x}" for byte in code)
        return _llvm_mc(chip, text, "--disassemble", "-show-encoding").stdout.decode().splitlines()

    pairs = zip(listing(ours), listing(theirs), strict=False)
    return next((f"ours: {a}\nLLVM's: {b}" for a, b in pairs if a != b), "the lengths differ")


def llvm_encodings(chip, lines, *options):
    """For each instruction, its bytes, or llvm-mc's reason to refuse it. It takes one run."""
    result = _llvm_mc(chip, "\n".join(lines) + "\n", "-show-encoding", *options)
    assert result.returncode in (0, 1), result.stderr.decode()[-2000:]
    errors = re.findall(r"^<stdin>:(\d+):\d+: error: (.*)", result.stderr.decode(), re.MULTILINE)
    refused = {int(number) - 1: reason for number, reason in errors}
    encodings = re.findall(r"encoding: \[(.*)\]", result.stdout.decode())
    assert len(refused) + len(encodings) == len(lines)
    accepted = (bytes.fromhex(listed.replace("0x", "").replace(",", "")) for listed in encodings)
    return [refused[index] if index in refused else next(accepted) for index in range(len(lines))]
