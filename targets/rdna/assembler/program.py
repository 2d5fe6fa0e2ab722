"""A whole text, with its labels and directives, to a code object.

One walk over the lines encodes the instructions. A branch has a fixed size, so no branch
relaxation is needed, and its distance is backpatched at the end.
A text holds one kernel. Of the sections other than code, only its descriptor is kept: there are
no relocations, so the code could not reach the rest.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler import metadata
from asmgen_targets.rdna.assembler.descriptor import Descriptor
from asmgen_targets.rdna.assembler.elf import ENTRY_ALIGNMENT, KernelSymbol, code_object
from asmgen_targets.rdna.assembler.encoder import Encoder, Instruction, encoder_for
from asmgen_targets.rdna.assembler.expressions import SYMBOL, Symbols, Tokens
from asmgen_targets.rdna.assembler.header import CODE_OBJECT_VERSION, TARGET_PREFIX
from asmgen_targets.rdna.assembler.macros import Expander, Line, split_statement
from asmgen_targets.rdna.assembler.operands import LABEL, REGISTER_FILES, constant, in_range
from asmgen_targets.rdna.assembler.syntax import NUMBERED_LABEL, parse_instruction
from asmgen_targets.rdna.chips import CHIPS, Chip

MAX_TEXT_CHARACTERS = 64 << 20
MAX_CODE_BYTES = 16 << 20
MAX_INSTRUCTION_CHARACTERS = 1000
_MOST_QUOTED_CHARACTERS = 200

_STRING_OR_COMMENT = re.compile(r'"[^"\n]*"|(?:;|//)[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_LABEL = re.compile(rf"({SYMBOL.pattern}|[0-9]{{1,9}})\s*:(?!:)\s*")
_ASSIGNMENT = re.compile(rf"({SYMBOL.pattern})\s*=(?!=)(.*)")
_BRANCHES = ("s_branch", "s_cbranch", "s_call")
_CODE_SECTION = re.compile(r"\.text($|\.)")
# These are for linkers and debuggers. The kernel and its descriptor are always exported.
_IGNORED = re.compile(
    r"\.(globa?l|protected|hidden|weak|local|type|ident|file|loc|addrsig(_sym)?|cfi_\w+|print)"
)
_DATA_BYTES = {
    **{".byte": 1, ".short": 2, ".2byte": 2, ".quad": 8, ".8byte": 8},
    **dict.fromkeys((".long", ".int", ".4byte"), 4),
}
_ALIGNMENTS = (".p2align", ".p2alignl", ".balign", ".balignl", ".align")
_FILLS = (".fill", ".zero", ".space", ".skip")
_OTHER_DATA = (".ascii", ".asciz", ".string", ".uleb128", ".sleb128", ".float", ".double")


def assemble(text: str, chip: Chip | None = None) -> bytes:
    """The code object for `text`, or a CompileError with the line and the rule that it breaks.

    `chip` is for a text that names none.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if len(text) > MAX_TEXT_CHARACTERS:
        line = text.count("\n", 0, MAX_TEXT_CHARACTERS) + 1
        raise CompileError(f"line {line}: the text goes past {MAX_TEXT_CHARACTERS} characters")
    program = _Program(text, chip)
    try:
        return program.assemble()
    except CompileError as error:
        line, origin = program.source.line, program.source.origin
        quoted = text.split("\n")[line - 1].strip()[:_MOST_QUOTED_CHARACTERS]
        rule = str(error)[: 4 * _MOST_QUOTED_CHARACTERS]
        raise CompileError(f"line {line}: {rule}\n    {quoted}{origin}".rstrip()) from None


def _blank(found: re.Match[str]) -> str:
    """A comment's line ends. One that is never closed stays, and is an error on its line."""
    is_open = found[0].startswith("/*") and not found[0][2:].endswith("*/")
    return found[0] if is_open or found[0][0] == '"' else " " + "\n" * found[0].count("\n")


def _statements(text: str) -> Iterator[Line]:
    """The lines that are not empty without their comments."""
    for number, line in enumerate(_STRING_OR_COMMENT.sub(_blank, text).split("\n"), 1):
        if line.lstrip()[:1] not in ("", "#"):
            yield number, line


class _Program:
    def __init__(self, text: str, chip: Chip | None) -> None:
        self.code = bytearray()
        # The line of each word of the code.
        self.word_lines: list[int] = []
        self.labels: dict[str, int] = {}
        self.numbered_labels = Counter[str]()
        self.symbols = Symbols({".amdgcn.next_free_vgpr": 0, ".amdgcn.next_free_sgpr": 0})
        self.counts_registers = ".amdgcn.next_free_" in text
        self.source = Expander(_statements(text), self.symbols, self.labels)
        self.statements = iter(self.source)
        self.ends: dict[str, str] = {}
        # The line of each, the offset after it, from which its distance counts, and its label.
        self.branches: list[tuple[int, int, str]] = []
        self.section = ".text"
        # The encoded instructions by their text: waits and the like recur.
        self.known: dict[str, bytes] = {}
        self.encoder: Encoder | None = None
        if chip is not None:
            self._set_chip(chip)
        self.kernel: tuple[int, str, list[Line]] | None = None
        self.metadata: tuple[int, Any] | None = None
        self.version = CODE_OBJECT_VERSION

    def assemble(self) -> bytes:
        for statement in self.statements:
            text = statement.strip()
            if (code := self.known.get(text)) is not None:
                self._append(code)
                continue
            if ":" in text:
                text = self._take_labels(text)
            if text == ".end":
                break
            if "=" in text and (assignment := _ASSIGNMENT.fullmatch(text)):
                text = f".set {assignment[1]}, {assignment[2]}"
            if text.startswith("."):
                self.known.clear()  # It may change a symbol, a macro or the section.
                if not self.source.take(text):
                    self._directive(*split_statement(text))
            elif text and not (self.source.macros and self.source.take(text)):
                self._instruction(text)
        return self._finish()

    def _take_labels(self, text: str) -> str:
        """Define the labels that `text` starts with, and return what follows them."""
        start = 0
        while found := _LABEL.match(text, start):
            label, start = found[1], found.end()
            if label.isdigit():
                self.numbered_labels[label] += 1
                label = self._numbered(f"{label}b")
            if label in self.labels:
                raise CompileError(f"{label} is defined twice")
            if _CODE_SECTION.match(self.section):
                self.labels[label] = len(self.code)
        return text[start:]

    def _numbered(self, reference: str) -> str:
        """A name of its own for the label that `1b` or `1f` means here."""
        number = reference[:-1]
        return f"{number} (number {self.numbered_labels[number] + reference.endswith('f')})"

    def _expect_target(self) -> Encoder:
        if self.encoder is None:
            raise CompileError(
                f'the text must first name a chip: .amdgcn_target "{TARGET_PREFIX}…"'
            )
        return self.encoder

    def _instruction(self, text: str) -> None:
        if self.section != ".text" and not _CODE_SECTION.match(self.section):
            raise CompileError(f"instructions belong in .text, not in {self.section}")
        encoder = self.encoder or self._expect_target()
        if len(text) > MAX_INSTRUCTION_CHARACTERS:
            raise CompileError(
                f"an instruction has at most {MAX_INSTRUCTION_CHARACTERS} characters"
            )
        if len(self.code) % 4:
            raise CompileError("the data before it is not a whole number of words")
        instruction = parse_instruction(text, self.symbols)
        operands = instruction.operands
        if self.counts_registers:
            self._count_registers(instruction)
        if operands and operands[-1].kind == LABEL and instruction.mnemonic.startswith(_BRANCHES):
            instruction.operands, label = [*operands[:-1], constant(0)], operands[-1].text
            self._append(encoder.encode(instruction))
            label = self._numbered(label) if NUMBERED_LABEL.fullmatch(label) else label
            self.branches.append((self.source.line, len(self.code), label))
        else:
            code = self.known[text] = encoder.encode(instruction)
            self._append(code)

    def _count_registers(self, instruction: Instruction) -> None:
        """Keep up the two symbols from which a descriptor can take its counts."""
        for prefix in "vs":
            (kind, base, size), name = REGISTER_FILES[prefix], f".amdgcn.next_free_{prefix}gpr"
            ends = (
                each.code - base + each.dwords for each in instruction.operands if each.kind == kind
            )
            self.symbols.values[name] = max(
                [self.symbols.evaluate(name), *(end for end in ends if end <= size)]
            )
        if instruction.partner:
            self._count_registers(instruction.partner)

    def _append(self, code: bytes) -> None:
        self.code += code
        self.word_lines += [self.source.line] * (len(self.code) // 4 - len(self.word_lines))

    def _directive(self, word: str, rest: str) -> None:
        name = word.lower()
        first, _, others = (part.strip() for part in rest.partition(","))
        match name:
            case ".amdgcn_target":
                self._set_target(rest)
            case ".amdhsa_code_object_version":
                self.version = in_range(self.symbols.evaluate(rest), 4, 6, "the version")
            case ".text" | ".rodata" | ".data" | ".bss":
                self.section = name
            case ".section":
                self.section = first.strip('"')
            case ".set" | ".equ" | ".equiv":
                self.symbols.define(first, others)
            case ".size":
                self.ends[first] = Tokens(others).peek()
            case ".error" | ".err":
                raise CompileError(f"the text stops itself with {name} {rest}")
            case ".amdhsa_kernel":
                self._read_descriptor(rest)
            case ".amdgpu_metadata":
                self._read_metadata()
            case _ if name in (*_DATA_BYTES, *_ALIGNMENTS, *_FILLS, *_OTHER_DATA):
                if _CODE_SECTION.match(self.section):
                    self._data(
                        name, [self.symbols.evaluate(each) for each in _operands(name, rest)]
                    )
            case _ if not _IGNORED.fullmatch(name):
                raise CompileError(f"asmgen knows no directive {word}")

    def _set_target(self, target: str) -> None:
        chip = CHIPS.get(target[1:-1].removeprefix(TARGET_PREFIX))
        if chip is None or target != f'"{TARGET_PREFIX}{chip.name}"':
            raise CompileError(
                f'the target must be "{TARGET_PREFIX}" and one of {", ".join(CHIPS)}'
            )
        if self.code and chip != self._expect_target().chip:
            raise CompileError("the target must be named before the code")
        self._set_chip(chip)

    def _set_chip(self, chip: Chip) -> None:
        self.encoder = encoder_for(chip)
        version = int(chip.name[3:5]), int(chip.name[5]), int(chip.name[6])
        for part, value in zip(("number", "minor", "stepping"), version, strict=True):
            self.symbols.values[f".amdgcn.gfx_generation_{part}"] = value

    def _data(self, directive: str, numbers: list[int]) -> None:
        """Data among the code, which is for padding and for instructions that we do not know."""
        if directive in _DATA_BYTES:
            self._fill(1, b"".join(_bytes(each, _DATA_BYTES[directive]) for each in numbers))
        elif directive == ".fill" and len(numbers) <= 3:
            count, size, value = (*numbers, *(1, 0)[len(numbers) - 1 :])
            self._fill(count, _bytes(value, in_range(size, 1, 4, "the size")))
        elif len(numbers) > 2:
            raise CompileError(f"asmgen's {directive} takes a size and a value, and no more")
        elif directive in _FILLS:
            self._fill(numbers[0], _bytes(sum(numbers[1:]), 1))
        else:
            self._align(directive, *numbers)

    def _align(self, directive: str, size: int, value: int = 0) -> None:
        if directive.startswith(".p2"):
            size = 1 << in_range(size, 0, 16, "the power of 2")
        if size < 1 or size & size - 1:
            raise CompileError("an alignment is a power of 2")
        self._fill(-len(self.code) % min(size, 4), b"\0")
        if directive.endswith("l"):
            word = _bytes(value, 4)
        elif value:
            word = _bytes(value, 1) * 4
        else:
            word = self._expect_target().encode(Instruction("s_nop", [constant(0)]))
        self._fill(-len(self.code) % size // 4, word)

    def _fill(self, count: int, data: bytes) -> None:
        self._append(data * in_range(count, 0, MAX_CODE_BYTES // len(data), "the count"))
        self._check_size()

    def _check_size(self) -> None:
        if len(self.code) > MAX_CODE_BYTES:
            raise CompileError(f"the code goes past {MAX_CODE_BYTES} bytes")

    def _block(self, end: str) -> Iterator[Line]:
        for statement in self.statements:
            if statement.strip() == end:
                return
            yield self.source.line, statement
        raise CompileError(f"the text ends before {end}")

    def _read_descriptor(self, name: str) -> None:
        if self.kernel is not None:
            raise CompileError(f"a text holds only one kernel, and {self.kernel[1]} came first")
        if not self.section.startswith(".rodata"):
            raise CompileError("the descriptor belongs in .rodata")
        self.kernel = self.source.line, name, []
        for line, statement in self._block(".end_amdhsa_kernel"):
            directive, value = split_statement(statement)
            # As a symbol, it has the value of now, or of the end if it names a later symbol.
            self.symbols.define(f".L{directive}" if SYMBOL.fullmatch(directive) else "", value)
            self.kernel[2].append((line, directive))

    def _read_metadata(self) -> None:
        if self.metadata is not None:
            raise CompileError("the metadata is given twice")
        start, lines = self.source.line, list(self._block(".end_amdgpu_metadata"))
        try:
            self.metadata = start, metadata.parse("\n".join(text for _, text in lines))
        except metadata.MetadataError as error:
            if error.line < len(lines):
                self.source.line = lines[error.line][0]
            raise

    def _finish(self) -> bytes:
        self._check_size()
        chip, source = self._expect_target().chip, self.source
        if self.kernel is None:
            raise CompileError("the text has no .amdhsa_kernel")
        for source.line, end, label in self.branches:
            self._backpatch(end, label)
        (start, name, directives), descriptor = self.kernel, Descriptor(chip)
        for source.line, directive in directives:
            descriptor.set(directive, self.symbols.evaluate(f".L{directive}"))
        source.line = start
        descriptor.finish()
        entry = self._address_of(name)
        if entry % ENTRY_ALIGNMENT:
            raise CompileError(f"{name} must start at a multiple of {ENTRY_ALIGNMENT}: .p2align 8")
        note = None
        if self.metadata is not None:
            source.line, document = self.metadata
            note = metadata.note(document, chip, name)
        end = self.labels.get(self.ends.get(name, ""), len(self.code))
        symbol = KernelSymbol(name, entry, max(end - entry, 0))
        lines = struct.pack(f"<{len(self.word_lines)}I", *self.word_lines)
        code = bytes(self.code)
        return code_object(chip, symbol, code, descriptor.pack(), note, lines, self.version)

    def _address_of(self, label: str) -> int:
        if label not in self.labels:
            raise CompileError(f"there is no label {label}")
        return self.labels[label]

    def _backpatch(self, end: int, label: str) -> None:
        words = (self._address_of(label) - end) // 4
        if not -0x8000 <= words <= 0x7FFF:
            raise CompileError(
                f"{label} is {words} words away, and a branch reaches from -32768 to 32767"
            )
        self.code[end - 4 : end - 2] = words.to_bytes(2, "little", signed=True)


def _operands(directive: str, text: str) -> list[str]:
    if directive in _OTHER_DATA:
        raise CompileError(f"asmgen takes no {directive} among the code")
    return text.split(",")


def _bytes(value: int, size: int) -> bytes:
    bits = 8 * size
    in_range(value, -(1 << bits - 1), (1 << bits) - 1, f"a value of {size} bytes")
    return (value % (1 << bits)).to_bytes(size, "little")
