"""Parses PTX text by recursive descent. What the names and instructions mean comes later."""

import re
from collections.abc import Callable

from asmgen.errors import CompileError
from asmgen_targets.ptx.simulator.datatypes import DECLARABLE, TYPES
from asmgen_targets.ptx.simulator.syntax import (
    Address,
    Body,
    Declaration,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Number,
    Operand,
    Targets,
    error_at,
)
from asmgen_targets.ptx.simulator.tokens import END, Tokens

MAX_CHARACTERS = 16 << 20
MAX_INSTRUCTIONS = 200_000

_TUNING = (".reqntid", ".maxntid", ".minnctapersm", ".maxnctapersm", ".maxnreg")
_LINKAGES = (".visible", ".weak", ".common", ".extern")
# The elements of a vector register have a second set of names.
_COLOURS = {".r": ".x", ".g": ".y", ".b": ".z", ".a": ".w"}


def parse(text: str) -> Module:
    if len(text) > MAX_CHARACTERS:
        line = text.count("\n", 0, MAX_CHARACTERS) + 1
        raise error_at(line, f"the simulator reads at most {MAX_CHARACTERS} characters of PTX")
    return _Parser(text).module()


class _Parser(Tokens):
    instructions = 0

    def stray(self, wanted: str) -> CompileError:
        """The error for a token that is out of place. A directive may well be valid PTX."""
        is_directive = re.fullmatch(r"\.[a-z]\w*", self.peek(), re.ASCII)
        return self.unsupported(f"{self.peek()} here") if is_directive else self.expected(wanted)

    # Directives

    def module(self) -> Module:
        self.header()
        module = Module()
        while self.peek() is not END:
            if self.skip_annotation():
                continue
            is_external = self.peek() in _LINKAGES and self.take() == ".extern"
            if self.peek() in (".entry", ".func"):
                is_kernel = self.take() == ".entry"
                if (function := self.function(is_kernel)) and is_kernel:
                    module.entries.append(function)
                elif function:
                    module.functions[function.name] = function
            elif self.peek() in (".global", ".const", ".shared"):
                module.variables += self.declarations(is_external)
            else:
                raise self.stray("a kernel or a variable")
        return module

    def header(self) -> None:
        self.expect(".version")
        if not re.fullmatch(r"\d+\.\d+", self.peek()):
            raise self.expected("a version such as 7.8")
        self.take()
        self.expect(".target")
        if not re.fullmatch(r"(sm|compute)_\d+[af]?", self.peek()):
            raise self.expected("a target such as sm_89")
        self.several(self.name)
        if not (self.accept(".address_size") and self.accept("64")):
            raise self.unsupported("32-bit addresses: add .address_size 64")

    def skip_annotation(self) -> bool:
        """Skips a directive that only informs an optimiser or a debugger."""
        line = self.line
        if self.accept(".pragma"):
            while self.peek().startswith('"') or self.peek() == ",":
                self.take()
            self.expect(";")
        elif self.accept(".loc") or self.accept(".file"):
            while self.line == line and self.peek() is not END:
                self.take()
        elif self.accept(".section"):
            while not self.accept("}"):
                if self.peek() is END:
                    raise self.expected("'}'")
                self.take()
        else:
            return False
        return True

    def function(self, is_kernel: bool) -> Function | None:
        """None if it is only declared."""
        line, results = self.line, [] if is_kernel else self.parameters(is_kernel)
        name, parameters, directives = self.name(), self.parameters(is_kernel), {}
        while not self.accept("{"):
            if self.accept(";"):
                return None
            if self.peek() in _TUNING:
                directive = self.take()[1:]
                directives[directive] = numbers = self.several(self.unsigned)
                if len(numbers) > 3 or 0 in numbers:
                    raise error_at(self.line, f".{directive} takes up to three positive numbers")
            elif not (self.accept(".noreturn") or self.skip_annotation()):
                raise self.stray("'{'")
        return Function(line, name, parameters, directives, self.body(depth=1), results)

    def parameters(self, is_kernel: bool) -> list[Declaration]:
        if not self.accept("(") or self.accept(")"):
            return []
        parameters = self.several(lambda: self.parameter(is_kernel))
        self.expect(")")
        return parameters

    def parameter(self, is_kernel: bool) -> Declaration:
        if self.peek() not in ((".param",) if is_kernel else (".param", ".reg")):
            raise self.expected("'.param'")
        declare = self.declaration_head()
        # What a pointer points to is a promise to the optimiser. Each access is checked anyway.
        if self.accept(".ptr"):
            if self.peek() in (".global", ".const", ".shared", ".local"):
                self.take()
            self.alignment()
        return declare()

    def declarations(self, is_external: bool) -> list[Declaration]:
        if is_external and self.peek() != ".shared":
            raise self.unsupported(f".extern {self.peek()}")
        declared = self.several(self.declaration_head(is_dynamic=is_external))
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
        width = int(self.take()[2]) if self.peek() in (".v2", ".v4") else 1
        name = self.peek().removeprefix(".")
        if name == self.peek() or name not in DECLARABLE or (name == "pred" and space != "reg"):
            raise self.stray("a type")
        kind = TYPES[self.take()[1:]]
        alignment = max(alignment, width * kind.bits // 8)

        def declare() -> Declaration:
            declaration = Declaration(self.line, space, self.name(), kind, alignment, width)
            declaration.is_dynamic, declaration.width = is_dynamic, width
            return self.declarator(declaration)

        return declare

    def declarator(self, declaration: Declaration) -> Declaration:
        if self.accept("<"):
            if declaration.space != "reg":
                raise self.unsupported(f"numbered variables in .{declaration.space}")
            declaration.numbered = self.unsigned()
            self.expect(">")
        if declaration.space == "reg":
            if self.peek() == "[":
                raise self.unsupported("arrays of registers")
            return declaration
        lengths, is_unsized = [], False
        while self.accept("["):
            is_unsized |= self.peek() == "]"
            lengths.append(1 if self.peek() == "]" else max(self.integer(), 0))
            self.expect("]")
            self.limit_nesting(len(lengths))
        # The scalars in an item at each depth of braces. A dimension of no size counts as one.
        sizes = [1]
        for length in [declaration.width] * (declaration.width > 1) + lengths[::-1]:
            sizes.append(min(sizes[-1] * length, 1 << 64))
        declaration.elements = sizes[-1]
        if declaration.space in ("global", "const") and self.accept("="):
            declaration.initial = self.initialiser(sizes[:-1])
        if is_unsized and not declaration.is_dynamic:
            declaration.elements = len(declaration.initial)
        if not len(declaration.initial) <= declaration.elements > 0:
            raise error_at(declaration.line, f"{declaration.name} has too few elements")
        return declaration

    def initialiser(self, sizes: list[int]) -> list[Number]:
        """`sizes` has the scalars in an item at each depth of braces, the outermost last."""
        if not sizes:
            if self.at_name() or (self.peek()[0].isdigit() and self.peek(1) == "("):
                raise self.unsupported("an address as an initial value")
            return [self.number()]
        self.expect("{")
        items = [] if self.peek() == "}" else self.several(lambda: self.initialiser(sizes[:-1]))
        if any(len(item) != sizes[-1] for item in items):
            raise self.unsupported("an inner initialiser that does not fill its array")
        self.expect("}")
        return [number for item in items for number in item]

    # Statements

    def body(self, depth: int) -> Body:
        self.limit_nesting(depth)
        body = Body()
        while not self.accept("}"):
            token = self.peek()
            if token in (".reg", ".shared", ".local", ".param", ".extern"):
                body.statements += self.declarations(self.accept(".extern"))
            elif self.accept("{"):
                body.statements.append(self.body(depth + 1))
            elif self.peek(1) == ":":
                body.statements.append(self.label())
            elif not (token[0] == "." and self.skip_annotation()):
                body.statements.append(self.instruction())
        return body

    def label(self) -> Label | Targets:
        line, name = self.line, self.name()
        self.take()
        if not self.accept(".branchtargets"):
            return Label(line, name)
        labels = self.several(self.name)
        self.expect(";")
        return Targets(line, name, labels)

    def instruction(self) -> Instruction:
        line = self.line
        self.instructions += 1
        if self.instructions > MAX_INSTRUCTIONS:
            raise error_at(line, f"the simulator takes at most {MAX_INSTRUCTIONS} instructions")
        guard = None
        if self.accept("@"):
            negated = self.accept("!")
            guard = Name(self.name(), negated)
        if self.peek() is END or not self.peek()[0].isalpha():
            raise self.stray("an instruction")
        opcode, modifiers = self.name(), []
        while self.peek()[0] == ".":
            modifiers.append(self.take()[1:])
        operand = self.call_operand if opcode == "call" else self.operand
        operands = [] if self.peek() == ";" else self.several(operand)
        self.expect(";")
        return Instruction(line, guard, opcode, modifiers, operands)

    def call_operand(self) -> Operand:
        if not self.accept("("):
            return Name(self.name())
        items = [] if self.peek() == ")" else self.several(self.scalar)
        self.expect(")")
        return Group(tuple(items), braced=False)

    def operand(self) -> Operand:
        if self.accept("{"):
            items = self.several(self.scalar)
            self.expect("}")
            return Group(tuple(items))
        if self.accept("["):
            base = self.scalar()
            if self.peek() == ",":
                raise self.unsupported("textures, surfaces and tensor maps")
            self.expect("]")
            if isinstance(base, Number):
                return Address(base, 0)
            return Address(base._replace(offset=0), base.offset)
        first = self.scalar()
        return Group((first, self.scalar()), braced=False) if self.accept("|") else first

    def scalar(self) -> Name | Number:
        negated = self.accept("!")
        if not self.at_name():
            self.position -= negated
            return self.number()
        name = self.take()
        if self.peek() in ("+", "-"):
            return Name(name, negated, offset=self.integer())
        if self.accept("["):
            if self.at_name():
                raise self.unsupported("a register as an array's index")
            element = self.integer()
            self.expect("]")
            return Name(name, negated, element=element)
        if self.peek()[0] == ".":
            suffix = self.take()
            name += _COLOURS.get(suffix, suffix)
        return Name(name, negated)
