"""Parses PTX text by recursive descent. What the names and instructions mean comes later."""

import re
import struct
from collections.abc import Callable
from typing import TypeVar

from asmgen.errors import CompileError
from asmgen_targets.ptx.simulator.datatypes import DECLARABLE, TYPES
from asmgen_targets.ptx.simulator.syntax import (
    Address,
    Body,
    Declaration,
    Entry,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Number,
    Operand,
    error_at,
)

MAX_CHARACTERS = 16 << 20
MAX_INSTRUCTIONS = 200_000
MAX_NESTING = 64

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TOKEN = re.compile(
    r"""[A-Za-z_$%][\w$]*              # a name
      | \.\w+(?:::\w+)*                # a directive or a modifier
      | \d[\d.]*[eE][+-]\d+ | \d[\w.]* # a number
      | "[^"]*" | \S""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$%]")
_INTEGER = re.compile(
    r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,20})U?", re.ASCII
)
_HEX_FLOAT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)
_DECIMAL_FLOAT = re.compile(r"\d+(\.\d*|(\.\d*)?[eE][+-]?\d+)", re.ASCII)
_TUNING = (".reqntid", ".maxntid", ".minnctapersm", ".maxnctapersm", ".maxnreg")
_END = "the end of the text"

_Item = TypeVar("_Item")


def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        line = text.count("\n", 0, MAX_CHARACTERS) + 1
        raise error_at(line, f"the simulator reads at most {MAX_CHARACTERS} characters of PTX")
    return _Parser(text).module()


def _without_comments(text: str) -> str:
    def replace(match: re.Match[str]) -> str:
        found = match[0]
        if found.startswith("/*") and not found[2:].endswith("*/"):
            raise error_at(text.count("\n", 0, match.start()) + 1, "this comment never ends")
        return found if found.startswith('"') else " " + "\n" * found.count("\n")

    return _COMMENT_OR_STRING.sub(replace, text)


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens: list[str] = []
        self.lines: list[int] = []
        # An editor may put a byte order mark first, and a C string ends in a zero.
        source = _without_comments(text.removeprefix("\ufeff").rstrip("\0"))
        for number, line in enumerate(source.split("\n"), 1):
            found = _TOKEN.findall(line)
            self.tokens += found
            self.lines += [number] * len(found)
        self.tokens += [_END, _END]
        self.lines += [self.lines[-1] if self.lines else 1] * 2
        self.position = 0
        self.instructions = 0

    # Tokens

    @property
    def line(self) -> int:
        return self.lines[self.position]

    def peek(self) -> str:
        return self.tokens[self.position]

    def take(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        if self.tokens[self.position] != token:
            return False
        self.position += 1
        return True

    def expected(self, what: str) -> CompileError:
        token = self.peek()
        found = token if token is _END else ascii(token[:40])
        return error_at(self.line, f"expected {what}, found {found}")

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(repr(token))

    def name(self) -> str:
        if self.peek() is _END or not _NAME.match(self.peek()):
            raise self.expected("a name")
        return self.take()

    def unsigned(self) -> int:
        if not (match := _INTEGER.fullmatch(self.peek())):
            raise self.expected("an integer")
        digits = match[1]
        value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
        if value >> 64:
            raise self.expected("an integer of at most 64 bits")
        self.take()
        return value

    def integer(self) -> int:
        return -self.unsigned() if self.accept("-") else self.unsigned()

    def number(self) -> Number:
        negative, token = self.accept("-"), self.peek()
        if _HEX_FLOAT.fullmatch(token):
            value, bits = int(token[2:], 16), 4 * (len(token) - 2)
        elif _DECIMAL_FLOAT.fullmatch(token):
            value, bits = int.from_bytes(struct.pack("<d", float(token)), "little"), 64
        else:
            return Number(-self.unsigned() if negative else self.unsigned())
        self.take()
        return Number(value ^ negative << (bits - 1), bits)

    def several(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    # Directives

    def module(self) -> Module:
        self.header()
        module = Module()
        while self.peek() is not _END:
            if self.accept(".visible") or self.accept(".weak") or self.skip_annotation():
                continue
            if self.accept(".entry"):
                module.entries.append(self.entry())
            elif self.peek() in (".global", ".const", ".shared") or self.at_dynamic_shared():
                module.variables += self.declarations()
            elif self.peek() in (".func", ".extern"):
                raise error_at(self.line, f"the simulator does not support {self.peek()}")
            else:
                raise self.expected("a kernel or a variable")
        return module

    def header(self) -> None:
        self.expect(".version")
        if not re.fullmatch(r"\d+\.\d+", self.peek()):
            raise self.expected("a version such as 7.8")
        self.take()
        self.expect(".target")
        if not re.fullmatch(r"sm_\d+[af]?", self.peek()):
            raise self.expected("a target such as sm_89")
        self.several(self.name)
        self.expect(".address_size")
        self.expect("64")

    def skip_annotation(self) -> bool:
        """Skips a directive that only informs an optimiser or a debugger."""
        line = self.line
        if self.accept(".pragma"):
            while self.peek().startswith('"') or self.peek() == ",":
                self.take()
            self.expect(";")
        elif self.accept(".loc") or self.accept(".file"):
            while self.line == line and self.peek() is not _END:
                self.take()
        else:
            return False
        return True

    def entry(self) -> Entry:
        line, name = self.line, self.name()
        parameters = []
        if self.accept("(") and not self.accept(")"):
            parameters = self.several(self.parameter)
            self.expect(")")
        directives = {}
        while not self.accept("{"):
            if self.peek() in _TUNING:
                directive = self.take()[1:]
                directives[directive] = numbers = self.several(self.unsigned)
                if len(numbers) > 3 or 0 in numbers:
                    raise error_at(self.line, f".{directive} takes up to three positive numbers")
            elif not self.skip_annotation():
                raise self.expected("'{'")
        return Entry(line, name, parameters, directives, self.body(depth=1))

    def parameter(self) -> Declaration:
        if self.peek() != ".param":
            raise self.expected("'.param'")
        declare = self.declaration_head()
        # What a pointer points to is a promise to the optimiser. Each access is checked anyway.
        if self.accept(".ptr"):
            if self.peek() in (".global", ".const", ".shared", ".local"):
                self.take()
            self.alignment()
        return declare()

    def at_dynamic_shared(self) -> bool:
        return self.tokens[self.position : self.position + 2] == [".extern", ".shared"]

    def declarations(self) -> list[Declaration]:
        declared = self.several(self.declaration_head(is_dynamic=self.accept(".extern")))
        self.expect(";")
        return declared

    def alignment(self) -> int:
        alignment = self.unsigned() if self.accept(".align") else 1
        if alignment.bit_count() != 1:
            raise error_at(self.line, f"the alignment {alignment} is not a power of two")
        return alignment

    def declaration_head(self, is_dynamic: bool = False) -> Callable[[], Declaration]:
        """Parses a state space and a type, and gives the parser of the names that follow."""
        space, alignment = self.take()[1:], self.alignment()
        name = self.peek().removeprefix(".")
        if name == self.peek() or name not in DECLARABLE or (name == "pred" and space != "reg"):
            raise self.expected("a type")
        kind = TYPES[self.take()[1:]]
        alignment = max(alignment, kind.bits // 8)
        return lambda: self.declarator(
            Declaration(self.line, space, self.name(), kind, alignment, is_dynamic=is_dynamic)
        )

    def declarator(self, declaration: Declaration) -> Declaration:
        if declaration.space == "reg":
            if self.accept("<"):
                declaration.numbered = self.unsigned()
                self.expect(">")
            return declaration
        unsized = False
        while self.accept("["):
            unsized = self.peek() == "]"
            declaration.elements = min(declaration.elements * (unsized or self.unsigned()), 1 << 64)
            self.expect("]")
        if declaration.space in ("global", "const") and self.accept("="):
            braced = self.accept("{")
            declaration.initial = self.several(self.number) if braced else [self.number()]
            if braced:
                self.expect("}")
        if unsized and not declaration.is_dynamic:
            declaration.elements = len(declaration.initial)
        if not len(declaration.initial) <= declaration.elements > 0:
            raise error_at(declaration.line, f"{declaration.name} has too few elements")
        return declaration

    # Statements

    def body(self, depth: int) -> Body:
        if depth > MAX_NESTING:
            raise error_at(self.line, f"braces may nest at most {MAX_NESTING} deep")
        body = Body()
        while not self.accept("}"):
            token = self.peek()
            if token in (".reg", ".shared", ".local") or self.at_dynamic_shared():
                body.statements += self.declarations()
            elif self.accept("{"):
                body.statements.append(self.body(depth + 1))
            elif self.tokens[self.position + 1] == ":":
                body.statements.append(Label(self.line, self.name()))
                self.take()
            elif not (token[0] == "." and self.skip_annotation()):
                body.statements.append(self.instruction())
        return body

    def instruction(self) -> Instruction:
        line = self.line
        self.instructions += 1
        if self.instructions > MAX_INSTRUCTIONS:
            raise error_at(line, f"the simulator takes at most {MAX_INSTRUCTIONS} instructions")
        guard = None
        if self.accept("@"):
            negated = self.accept("!")
            guard = Name(self.name(), negated)
        if self.peek() is _END or not self.peek()[0].isalpha():
            raise self.expected("an instruction")
        opcode, modifiers = self.name(), []
        while self.peek()[0] == ".":
            modifiers.append(self.take()[1:])
        if opcode == "call":
            raise error_at(line, "the simulator does not support call")
        operands = [] if self.peek() == ";" else self.several(self.operand)
        self.expect(";")
        return Instruction(line, guard, opcode, modifiers, operands)

    def operand(self) -> Operand:
        if self.accept("{"):
            items = self.several(self.scalar)
            self.expect("}")
            return Group(tuple(items))
        if self.accept("["):
            base = Number(self.unsigned()) if self.peek()[0].isdigit() else Name(self.name())
            offset = self.integer() if self.accept("+") else 0
            self.expect("]")
            return Address(base, offset)
        first = self.scalar()
        return Group((first, self.scalar()), braced=False) if self.accept("|") else first

    def scalar(self) -> Name | Number:
        if self.peek()[0] in "-0123456789":
            return self.number()
        negated, name = self.accept("!"), self.name()
        if self.accept("+"):
            return Name(name, negated, offset=self.integer())
        if self.accept("["):
            element = self.integer()
            self.expect("]")
            return Name(name, negated, element=element)
        if self.peek() in (".x", ".y", ".z"):
            name += self.take()
        return Name(name, negated)
