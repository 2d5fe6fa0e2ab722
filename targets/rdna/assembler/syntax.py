"""One instruction in LLVM's syntax, to an `Instruction`.

After the mnemonic come operands, which commas or spaces part, and then modifiers:

    ds_load_b64 v[tile:tile+1], v2 offset:8*row
"""

import functools
import re
from dataclasses import replace
from typing import Any

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.encoder import Instruction
from asmgen_targets.rdna.assembler.expressions import (
    FUNCTIONS,
    SYMBOL,
    Symbols,
    Tokens,
    misplaced,
)
from asmgen_targets.rdna.assembler.operands import (
    ANY_WIDTH,
    EXEC_LO,
    FIELDS,
    LABEL,
    M0,
    NULL,
    OFF,
    REGISTER_FILES,
    SCC,
    SGPR,
    VCC_LO,
    Operand,
    constant,
    register,
)

_NAMED = {
    operand.text: operand
    for operand in (
        Operand("vcc", SGPR, VCC_LO, dwords=2),
        Operand("vcc_lo", SGPR, VCC_LO),
        Operand("vcc_hi", SGPR, VCC_LO + 1),
        Operand("exec", SGPR, EXEC_LO, dwords=2),
        Operand("exec_lo", SGPR, EXEC_LO),
        Operand("exec_hi", SGPR, EXEC_LO + 1),
        Operand("m0", SGPR, M0),
        Operand("null", SGPR, NULL, ANY_WIDTH),
        Operand("scc", SGPR, SCC, ANY_WIDTH),
        Operand("src_scc", SGPR, SCC, ANY_WIDTH),
        Operand("off", OFF),
    )
}
_APERTURE = re.compile("(src_)?(shared|private)_(base|limit)")
_REGISTER = re.compile(r"(v|s|ttmp)([0-9]{1,9})(\.[lh])?")
_FLOAT = re.compile(r"(?:0?\.[0-9]+|0\.|[1-9][0-9]*(?:\.[0-9]*|(?=[eE])))(?:[eE][-+]?[0-9]+)?")
_FLAGS = re.compile("(no)?(glc|slc|dlc|gds|clamp|tfe|lds|idxen|offen)|row_(half_)?mirror")
# `1b` is the last `1:` before the branch, and `1f` the next.
NUMBERED_LABEL = re.compile("[0-9]{1,9}[bf]")
_BRACKETED_COMMA = re.compile(r"\(|\[[^\]]*,")
_NO_SYMBOLS = Symbols()

_Parts = tuple[tuple[Operand, ...], tuple[tuple[str, Any], ...]]


def parse_instruction(text: str, symbols: Symbols = _NO_SYMBOLS) -> Instruction:
    """`text` has no label, no comment, and no space at its ends."""
    if "::" in text:
        first, _, second = text.partition("::")
        if not first or not second or "::" in second:
            raise CompileError("`::` joins two v_dual instructions")
        pair = parse_instruction(first.rstrip(), symbols)
        pair.partner = parse_instruction(second.lstrip(), symbols)
        return pair
    mnemonic, *tail = text.split(None, 1)
    rest = "".join(tail)
    operands: list[Operand] = []
    modifiers: list[tuple[str, Any]] = []
    # Operands recur, so it pays to read them one by one where no comma can be inside brackets.
    is_plain = not _BRACKETED_COMMA.search(rest)
    for piece in rest.split(",") if is_plain and rest else [rest]:
        if rest and (not piece or piece.isspace()):
            raise CompileError("it has a comma too many")
        parts = _without_symbols(piece) or _Parser(piece, symbols).parts()
        if modifiers and parts[0]:
            raise CompileError(f"{parts[0][0].text} must come before the modifiers")
        operands += parts[0]
        modifiers += parts[1]
    by_name = dict(modifiers)
    if len(by_name) < len(modifiers):
        raise CompileError("a modifier is given twice")
    return Instruction(mnemonic.lower(), operands, by_name)


@functools.lru_cache(maxsize=8192)
def _without_symbols(text: str) -> _Parts | None:
    """What `text` says, unless it is wrong or may depend on the symbols."""
    parser = _Parser(text, Symbols())
    try:
        parts = parser.parts()
    except CompileError:
        return None
    return None if parser.has_met_a_name else parts


class _Parser:
    def __init__(self, text: str, symbols: Symbols) -> None:
        self.tokens, self.symbols = Tokens(text), symbols
        self.has_met_a_name = False

    def parts(self) -> _Parts:
        tokens, operands, modifiers = self.tokens, [], []
        while name := tokens.peek():
            if SYMBOL.fullmatch(name) and tokens.peek(1) == ":":
                tokens.take()
                tokens.take()
                modifiers.append((name, self._modifier_value()))
            elif _FLAGS.fullmatch(name):
                if not tokens.take().startswith("no"):
                    modifiers.append((name, None))
            elif modifiers:
                raise misplaced(name, "a modifier")
            else:
                operands.append(self._operand())
            tokens.skip(",")
        return tuple(operands), tuple(modifiers)

    def _is_name(self) -> bool:
        """Whether the next token is a word such as a label, and no part of an expression."""
        token, following = self.tokens.peek(), self.tokens.peek(1)
        is_alone = following in ("", ",", ")") or SYMBOL.fullmatch(following)
        is_name = bool(SYMBOL.fullmatch(token) and is_alone) and token not in self.symbols.values
        self.has_met_a_name |= is_name
        return is_name

    def _number_or_name(self) -> int | str:
        if self._is_name() or self.tokens.peek().startswith('"'):
            return self.tokens.take()
        return self.symbols.expression(self.tokens)

    def _list(self, end: str) -> tuple[int | str, ...]:
        items = [self._number_or_name()]
        while self.tokens.skip(","):
            items.append(self._number_or_name())
        self.tokens.expect(end)
        return tuple(items)

    def _modifier_value(self) -> Any:
        if self.tokens.skip("["):
            return self._list("]")
        return self._fields() if self.tokens.peek() == "swizzle" else self._number_or_name()

    def _is_at_field(self) -> bool:
        name = self.tokens.peek()
        return self.tokens.peek(1) == "(" and bool(SYMBOL.fullmatch(name)) and name not in FUNCTIONS

    def _fields(self) -> Operand:
        """A list such as `vmcnt(0) & lgkmcnt(1)`."""
        fields = []
        while self._is_at_field():
            name, _ = self.tokens.take(), self.tokens.take()
            fields.append((name, self._list(")")))
            if self.tokens.peek(2) == "(":
                self.tokens.skip("&", "|", ",")
        return Operand(f"{fields[0][0]}()" if fields else "", FIELDS, value=tuple(fields))

    def _operand(self) -> Operand:
        tokens = self.tokens
        # A minus before a number is its sign.
        following = tokens.peek(1)
        if tokens.peek() == "-" and (following in ("|", "abs") or self._is_at_register(1)):
            tokens.take()
            return _modified(self._magnitude(), "-{}", negated=True)
        if self._skip_call("neg"):
            operand = self._magnitude()
            tokens.expect(")")
            return _modified(operand, "neg({})", negated=True)
        return self._magnitude()

    def _skip_call(self, name: str) -> bool:
        return self.tokens.peek(1) == "(" and self.tokens.skip(name) and self.tokens.skip("(")

    def _magnitude(self) -> Operand:
        end = "|" if self.tokens.skip("|") else ")" if self._skip_call("abs") else ""
        operand = self._plain_operand(in_bars=end == "|")
        if not end:
            return operand
        self.tokens.expect(end)
        return _modified(operand, "|{}|", absolute=True)

    def _plain_operand(self, in_bars: bool) -> Operand:
        tokens = self.tokens
        if self._is_at_register():
            return self._register()
        if tokens.skip("["):
            return self._register_list()
        if _APERTURE.fullmatch(tokens.peek()):
            raise CompileError(f"asmgen has no flat addresses, and so no {tokens.peek()}")
        if _FLOAT.fullmatch(tokens.peek(tokens.peek() == "-")):
            return constant(-float(tokens.take()) if tokens.skip("-") else float(tokens.take()))
        if self._is_name() or NUMBERED_LABEL.fullmatch(tokens.peek()):
            return Operand(tokens.take(), LABEL)
        if self._is_at_field():
            if tokens.peek() in ("lit", "sext"):
                raise CompileError(f"asmgen has no {tokens.peek()}()")
            return self._fields()
        return constant(self.symbols.term(tokens) if in_bars else self.symbols.expression(tokens))

    def _is_at_register(self, ahead: int = 0) -> bool:
        name = self.tokens.peek(ahead)
        is_range = name in REGISTER_FILES and self.tokens.peek(ahead + 1) == "["
        return is_range or name in _NAMED or bool(_REGISTER.fullmatch(name))

    def _register(self) -> Operand:
        tokens = self.tokens
        if (name := tokens.take()) in _NAMED:
            return _NAMED[name]
        if match := _REGISTER.fullmatch(name):
            operand, half = register(match[1], int(match[2])), match[3]
        elif name in REGISTER_FILES and tokens.skip("["):
            first = self.symbols.expression(tokens)
            last = self.symbols.expression(tokens) if tokens.skip(":") else first
            tokens.expect("]")
            operand = register(name, first, last - first + 1)
            half = tokens.take() if tokens.peek() in (".l", ".h") else None
        else:
            raise misplaced(name, "a register")
        return replace(operand, text=f"{operand.text}.h", high=True) if half == ".h" else operand

    def _register_list(self) -> Operand:
        """`[v0, v1]` is `v[0:1]`."""
        members = [self._register()]
        while self.tokens.skip(","):
            members.append(self._register())
        self.tokens.expect("]")
        first = _REGISTER.fullmatch(members[0].text)
        if not first or members != [
            register(first[1], int(first[2]) + at) for at in range(len(members))
        ]:
            raise CompileError("a list of registers must count up in one of v, s and ttmp")
        return register(first[1], int(first[2]), len(members))


def _modified(operand: Operand, spelling: str, **changes: Any) -> Operand:
    if operand.kind in (OFF, LABEL, FIELDS):
        raise CompileError(f"{operand.text!r} is neither a register nor a number")
    return replace(operand, text=spelling.format(operand.text), **changes)
