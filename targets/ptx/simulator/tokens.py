"""The tokens of PTX text, and the constant expressions that they can form."""

import operator
import re
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from asmgen.errors import CompileError
from asmgen_targets.ptx.simulator.syntax import Number, error_at

MAX_NESTING = 64
END = "the end of the text"

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TOKEN = re.compile(
    r"""[A-Za-z_$%][\w$]*              # a name
      | \.\d+[eE][+-]\d+               # a number with no whole part
      | \.\w+(?:::\w+)*                # a directive, a modifier, or such a number
      | \d[\d.]*[eE][+-]\d+ | \d[\w.]* # a number
      | << | >> | [<>=!]= | && | \|\|
      | "[^"]*" | \S""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$%]")
_INTEGER = re.compile(
    r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,20})U?", re.ASCII
)
_HEX_FLOAT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)
_DECIMAL_FLOAT = re.compile(r"(\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+[eE][+-]?\d+", re.ASCII)
_WORD = 1 << 64


def _quotient(a: Any, b: Any) -> Any:
    """As in C, that of two integers is rounded towards zero."""
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (-1 if a * b < 0 else 1)


# From the loosest binding to the tightest.
_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda a, b: a % _WORD % (b % _WORD)},
]
_BINARY = {sign: (rank, level[sign]) for rank, level in enumerate(_LEVELS) for sign in level}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "~": lambda a: ~a % _WORD,
    "!": operator.not_,
}

_Item = TypeVar("_Item")


def _without_comments(text: str) -> str:
    def replace(match: re.Match[str]) -> str:
        found = match[0]
        if found.startswith("/*") and not found[2:].endswith("*/"):
            raise error_at(text.count("\n", 0, match.start()) + 1, "this comment never ends")
        return found if found.startswith('"') else " " + "\n" * found.count("\n")

    return _COMMENT_OR_STRING.sub(replace, text)


def _double(value: float) -> Number:
    return Number(int.from_bytes(struct.pack("<d", value), "little"), 64)


def _plain(number: Number) -> int | float:
    if number.float_bits is None:
        return number.value
    data = number.value.to_bytes(number.float_bits // 8, "little")
    return float(struct.unpack("<f" if number.float_bits == 32 else "<d", data)[0])


class Tokens:
    """A place in the tokens of a text."""

    def __init__(self, text: str) -> None:
        self.tokens: list[str] = []
        self.lines: list[int] = []
        # An editor may put a byte order mark first, and a C string ends in a zero.
        source = _without_comments(text.removeprefix("\ufeff").rstrip("\0"))
        for number, line in enumerate(source.split("\n"), 1):
            found = _TOKEN.findall(line)
            self.tokens += found
            self.lines += [number] * len(found)
        self.tokens += [END, END]
        self.lines += [self.lines[-1] if self.lines else 1] * 2
        self.position = 0

    @property
    def line(self) -> int:
        return self.lines[self.position]

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead]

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
        found = token if token is END else ascii(token[:40])
        return error_at(self.line, f"expected {what}, found {found}")

    def unsupported(self, what: str) -> CompileError:
        return error_at(self.line, f"the simulator does not support {what[:100]}")

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(repr(token))

    def limit_nesting(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise error_at(self.line, f"brackets and signs may nest at most {MAX_NESTING} deep")

    def several(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def at_name(self) -> bool:
        token = self.peek()
        return token is not END and token != "WARP_SZ" and _NAME.match(token) is not None

    def name(self) -> str:
        if not self.at_name():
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
        value, float_bits = self.number()
        if float_bits:
            raise error_at(self.line, "expected an integer, found a float")
        return value

    def number(self, depth: int = 0) -> Number:
        """A constant expression, with the operators of C."""
        value = self._operation(0, depth)
        if not self.accept("?"):
            return value
        if_true = self.number(depth + 1)
        self.expect(":")
        if_false = self.number(depth + 1)
        return if_true if value.value else if_false

    def _operation(self, least_rank: int, depth: int) -> Number:
        value = self._term(depth)
        while self.peek() in _BINARY and _BINARY[self.peek()][0] >= least_rank:
            rank, function = _BINARY[self.take()]
            value = self._apply(function, value, self._operation(rank + 1, depth + 1))
        return value

    def _term(self, depth: int) -> Number:
        self.limit_nesting(depth)
        token = self.peek()
        if token in _UNARY:
            return self._apply(_UNARY[self.take()], self._term(depth + 1))
        if self.accept("-"):
            if self.at_name():
                raise self.unsupported("a minus sign before a register")
            is_unsigned = self.peek().endswith("U")
            value, bits = self._term(depth + 1)
            if is_unsigned:
                return Number(-value % _WORD)
            return Number(value ^ 1 << bits - 1, bits) if bits else Number(-value)
        if self.accept("("):
            if self.peek() in (".s64", ".u64"):
                raise self.unsupported("casts in constant expressions")
            inner = self.number(depth + 1)
            self.expect(")")
            return inner
        if self.accept("WARP_SZ"):
            return Number(32)
        if _HEX_FLOAT.fullmatch(token):
            return Number(int(self.take()[2:], 16), 4 * (len(token) - 2))
        if _DECIMAL_FLOAT.fullmatch(token):
            return _double(float(self.take()))
        return Number(self.unsigned())

    def _apply(self, function: Callable[..., Any], *operands: Number) -> Number:
        try:
            result = function(*map(_plain, operands))
        except (TypeError, ZeroDivisionError):
            raise error_at(self.line, "this constant expression has no value") from None
        if isinstance(result, float):
            return _double(result)
        return Number(int(result) if -_WORD < result < _WORD else result % _WORD)
