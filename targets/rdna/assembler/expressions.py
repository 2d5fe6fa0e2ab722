"""Constant expressions and symbols, as LLVM's assembler reads them.

Values are signed integers of 64 bits. The precedence is the GNU assembler's and not C's: shifts
bind as tightly as products, and `&`, `|` and `^` more tightly than sums. A comparison that holds
gives -1.

    .set row, 4
    1 + row << 2        17
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping

from asmgen.errors import CompileError

MAX_NESTING = 64
SYMBOL = re.compile(r"[A-Za-z_.$][A-Za-z0-9_.$]*")
_TOKEN = re.compile(
    rf"""{SYMBOL.pattern}(?:@[\w@]+)?|[0-9][0-9.]*[eE][-+][0-9]+|[0-9][\w.]*"""
    r"""|"[^"]*"|'[ -~]'|<<|>>|<>|[<>=!]=|&&|\|\||\S"""
)
_INTEGER = re.compile(
    r"(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,64}|(0[0-7]{0,22})|[1-9][0-9]{0,19})U?L?L?"
)


class UndefinedSymbolError(CompileError):
    """A symbol has no value, though a later line may give it one."""


class Tokens:
    """The words and signs of a text, to be read from left to right. "" stands for its end."""

    def __init__(self, text: str) -> None:
        self._rest: list[str] = _TOKEN.findall(text)[::-1]

    def peek(self, ahead: int = 0) -> str:
        return self._rest[-1 - ahead] if ahead < len(self._rest) else ""

    def take(self) -> str:
        return self._rest.pop() if self._rest else ""

    def skip(self, *tokens: str) -> bool:
        """Takes the next token if it is one of these."""
        return self.peek() in tokens and bool(self.take())

    def expect(self, token: str) -> None:
        if (found := self.take()) != token:
            raise misplaced(found, repr(token) if token else "nothing more")


def misplaced(token: str, wanted: str) -> CompileError:
    return CompileError(
        f"it needs {wanted} " + (f"in place of {token!r}" if token else "at its end")
    )


def _quotient(a: int, b: int) -> int:
    if b == 0:
        raise CompileError("it divides by zero")
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_Binary = Callable[[int, int], int]
# From the loosest to the tightest.
_LEVELS: tuple[dict[str, _Binary], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {
        **{"==": lambda a, b: -(a == b), "<": lambda a, b: -(a < b), ">": lambda a, b: -(a > b)},
        **{"<=": lambda a, b: -(a <= b), ">=": lambda a, b: -(a >= b)},
        **dict.fromkeys(("!=", "<>"), lambda a, b: -(a != b)),
    },
    {"+": operator.add, "-": operator.sub},
    {"|": operator.or_, "&": operator.and_, "^": operator.xor, "!": lambda a, b: a | ~b},
    {
        **{"*": operator.mul, "/": _quotient, "%": lambda a, b: a - b * _quotient(a, b)},
        **{"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a % 2**64 >> b % 64},
    },
)
_BINARY = {sign: (level, each[sign]) for level, each in enumerate(_LEVELS) for sign in each}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
# With these, LLVM counts the registers of a kernel.
FUNCTIONS: dict[str, Callable[[list[int]], int]] = {
    "max": max,
    "or": lambda values: functools.reduce(operator.or_, values),
    "totalnumvgprs": max,
}


class Symbols:
    """What `.set` has defined. A value that names a later symbol is kept as its text."""

    def __init__(self, values: Mapping[str, int] | None = None) -> None:
        self.values: dict[str, int | str] = dict(values or {})
        self._depth = 0

    def define(self, name: str, text: str) -> None:
        if not SYMBOL.fullmatch(name):
            raise misplaced(name, "the name of a symbol")
        try:
            self.values[name] = self.evaluate(text)
        except UndefinedSymbolError:
            self.values[name] = text

    def evaluate(self, text: str) -> int:
        tokens = Tokens(text)
        value = self.expression(tokens)
        tokens.expect("")
        return value

    def expression(self, tokens: Tokens, least_level: int = 0) -> int:
        """Reads as many tokens as make an expression, by precedence climbing."""
        value = self.term(tokens)
        while tokens.peek() in _BINARY and _BINARY[tokens.peek()][0] >= least_level:
            level, function = _BINARY[tokens.take()]
            value = _wrapped(function(value, self.expression(tokens, level + 1)))
        return value

    def term(self, tokens: Tokens) -> int:
        """An expression with no binary operator outside brackets."""
        if self._depth == MAX_NESTING:
            raise CompileError(f"an expression and its symbols nest at most {MAX_NESTING} deep")
        self._depth += 1
        try:
            return _wrapped(self._term(tokens))
        finally:
            self._depth -= 1

    def _term(self, tokens: Tokens) -> int:
        token = tokens.take()
        if number := _INTEGER.fullmatch(token):
            if (value := int(number[1], 8 if number[2] else 0)) >> 64:
                raise CompileError(f"{token} does not fit in 64 bits")
            return value
        if token in _UNARY:
            return _UNARY[token](self.term(tokens))
        if token == "(":
            value = self.expression(tokens)
            tokens.expect(")")
            return value
        if len(token) == 3 and token[0] == "'":
            return ord(token[1])
        if not SYMBOL.match(token):
            raise misplaced(token, "a whole number")
        if "@" in token:
            raise CompileError(
                f"asmgen has no relocations such as {token}: inline a function, and pass a table "
                "in a buffer"
            )
        return self._call(token, tokens) if tokens.skip("(") else self._value_of(token)

    def _call(self, name: str, tokens: Tokens) -> int:
        if name not in FUNCTIONS:
            raise CompileError(f"asmgen knows no function {name}() in this place")
        arguments = [self.expression(tokens)]
        while tokens.skip(","):
            arguments.append(self.expression(tokens))
        tokens.expect(")")
        return FUNCTIONS[name](arguments)

    def _value_of(self, name: str) -> int:
        if name not in self.values:
            raise UndefinedSymbolError(
                f"{name} is no symbol that an earlier line sets, and only a branch can use a label"
            )
        if isinstance(value := self.values[name], str):
            value = self.values[name] = self.evaluate(value)
        return value


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63
