"""Macros, repetitions and conditions, which decide what statements the assembler gets to see.

    .macro clear first, count=2
      .irp n, 0, 1                        v_mov_b32 v[4+0], 0
        .if \\n < \\count                   v_mov_b32 v[4+1], 0
          v_mov_b32 v[\\first+\\n], 0
        .endif
      .endr
    .endm
    clear 4

They work on text. An expansion is pushed on a stack of sources, and read before what follows it.
"""

import itertools
import operator
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from asmgen.errors import CompileError
from asmgen_targets.rdna.assembler.expressions import Symbols

MAX_DEPTH = 20
MAX_ARGUMENT_CHARACTERS = 10_000
MAX_EXPANDED_LINES = 1 << 20
MAX_EXPANDED_CHARACTERS = 64 << 20

# A statement, and its number in the text.
Line = tuple[int, str]

_REPETITIONS = (".rept", ".rep", ".irp", ".irpc")
_MACRO_ENDS = (".endm", ".endmacro")
_COMPARISONS = {
    f".if{name}": getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]
}
_REFERENCE = re.compile(r"\\(\(\)|@|[\w$.]+)")
_PARAMETER = re.compile(r"([\w$.]+)(:req|:vararg)?(?:=(.*))?")
_KEYWORD = re.compile(r"([\w$.]+)=(?!=)(.*)")
# Spaces part arguments as commas do, but not beside an operator.
_PIECE = re.compile(r'"[^"]*"|\s*(?:[-+~/*=|^&!<>]+|,)\s*|\s+|.')


class _Macro(NamedTuple):
    # Each parameter's default, or None if it must be given.
    defaults: dict[str, str | None]
    last_takes_the_rest: bool
    body: list[Line]


@dataclass
class _Source:
    lines: Iterator[Line]
    # For an error message: how it came to be read.
    origin: str = ""
    # The line of each condition that is open in it.
    conditions: list[int] = field(default_factory=list)


def split_statement(statement: str) -> tuple[str, str]:
    """Its first word, and the rest."""
    first, *rest = statement.split(None, 1)
    return first, "".join(rest).strip()


class Expander:
    """Iterates over the statements of a text. Its reader offers each to `take` first."""

    def __init__(self, lines: Iterator[Line], symbols: Symbols, labels: Container[str]) -> None:
        self.line = 1  # The one that an error would be about.
        self.macros: dict[str, _Macro] = {}
        self._symbols, self._labels = symbols, labels
        self._sources = [_Source(lines)]
        self._calls = self._lines = self._characters = 0

    @property
    def origin(self) -> str:
        """The macros that the current statement came through, the innermost first."""
        return "".join(source.origin for source in reversed(self._sources))

    def __iter__(self) -> Iterator[str]:
        while self._sources:
            source = self._sources[-1]
            if (line := next(source.lines, None)) is not None:
                self.line, statement = line
                yield statement
            elif source.conditions:
                self.line = source.conditions[-1]
                raise CompileError("it has no .endif")
            else:
                self._sources.pop()

    def take(self, statement: str) -> bool:
        """Carries out the statement if it is one of ours."""
        word, rest = split_statement(statement)
        name, conditions = word.lower(), self._sources[-1].conditions
        if word in self.macros:
            self._call(word, rest)
        elif name == ".macro":
            self._define(rest)
        elif name == ".purgem" and rest in self.macros:
            del self.macros[rest]
        elif name == ".exitm" and len(self._sources) > 1:
            self._sources.pop()
        elif name in _REPETITIONS:
            self._repeat(name, rest)
        elif name.startswith(".if"):
            conditions.append(self.line)
            self._choose(name, rest)
        elif name in (".else", ".elseif", ".endif") and conditions:
            while name != ".endif":
                name, _ = self._skip_branch()
            conditions.pop()
        elif name in (".else", ".elseif", ".endif", ".endr", ".exitm", ".purgem", *_MACRO_ENDS):
            raise CompileError(f"there is nothing for {name} to end")
        else:
            return False
        return True

    def _body(self, opens: Callable[[str], bool], ends: Sequence[str]) -> Iterator[Line]:
        """The lines up to and with the first of `ends` that is not nested. The last closes."""
        depth = 0
        for line in self._sources[-1].lines:
            yield line
            name = split_statement(line[1])[0].lower()
            if name in ends and not depth:
                return
            depth += opens(name) - (name in ends and not name.startswith(".else"))
        raise CompileError(f"it has no {ends[0]}")

    # Conditions

    def _choose(self, name: str, rest: str) -> None:
        """Goes on to the first branch whose condition holds."""
        while name != ".else" and not self._holds(name.replace("else", ""), rest):
            name, rest = self._skip_branch()
            if name == ".endif":
                self._sources[-1].conditions.pop()
                return

    def _skip_branch(self) -> tuple[str, str]:
        body = self._body(lambda name: name.startswith(".if"), (".endif", ".else", ".elseif"))
        *_, (self.line, last) = body
        name, rest = split_statement(last)
        return name.lower(), rest

    def _holds(self, name: str, rest: str) -> bool:
        if name == ".if" or name in _COMPARISONS:
            return bool(_COMPARISONS.get(name, operator.ne)(self._symbols.evaluate(rest), 0))
        first, _, second = rest.partition(",")
        tests = {
            "def": rest in self._symbols.values or rest in self._labels,
            "b": not rest,
            **dict.fromkeys(("c", "eqs", "es"), first.strip() == second.strip()),
        }
        match = re.fullmatch(rf"\.if(n|not)?({'|'.join(tests)})", name)
        if match is None:
            raise CompileError(f"asmgen knows no directive {name}")
        return tests[match[2]] != bool(match[1])

    # Macros and repetitions

    def _define(self, text: str) -> None:
        name, *parameters = _arguments(text) or [""]
        matches = [_PARAMETER.fullmatch(each) for each in parameters]
        found = [match for match in matches if match]
        if not name or len(found) < len(matches):
            raise CompileError("write `.macro name a, b=default, c:req, d:vararg`")
        if name in self.macros:
            raise CompileError(f"the macro {name} is defined twice")
        defaults = {each[1]: None if each[2] == ":req" else each[3] or "" for each in found}
        *body, _ = self._body(".macro".__eq__, _MACRO_ENDS)
        self.macros[name] = _Macro(defaults, bool(found) and found[-1][2] == ":vararg", body)

    def _call(self, name: str, text: str) -> None:
        macro = self.macros[name]
        names, arguments, given = list(macro.defaults), _arguments(text), {}
        if macro.last_takes_the_rest:
            arguments[len(names) - 1 :] = [", ".join(arguments[len(names) - 1 :])]
        if len(arguments) > len(names):
            raise CompileError(f"the macro {name} takes {len(names)} arguments at most")
        for parameter, argument in zip(names, arguments, strict=False):
            keyword = _KEYWORD.fullmatch(argument)
            if keyword and keyword[1] not in names:
                raise CompileError(f"the macro {name} has no parameter {keyword[1]}")
            given[keyword[1] if keyword else parameter] = keyword[2] if keyword else argument
        values = {"@": str(self._calls)}
        for parameter, default in macro.defaults.items():
            if (value := given.get(parameter) or default) is None:
                raise CompileError(f"the macro {name} needs its argument {parameter}")
            values[parameter] = value.replace('"', "")
        self._calls += 1
        self._expand(macro.body, [values], 1, f"\n  in the macro {name}, from line {self.line}")

    def _repeat(self, name: str, text: str) -> None:
        *body, _ = self._body(_REPETITIONS.__contains__, (".endr",))
        if name in (".rept", ".rep"):
            if (count := self._symbols.evaluate(text)) < 0:
                raise CompileError("the count is negative")
            self._expand(body, [{}], count)
        else:
            parameter, *items = _arguments(text) or [""]
            values = "".join(items) if name == ".irpc" else items
            self._expand(body, [{parameter: each.replace('"', "")} for each in values], 1)

    def _expand(
        self, body: list[Line], rounds: Sequence[Mapping[str, str]], count: int, origin: str = ""
    ) -> None:
        """Pushes `count` times the body as each of `rounds` fills it in."""
        if len(self._sources) > MAX_DEPTH:
            raise CompileError(f"macros and repetitions nest at most {MAX_DEPTH} deep")
        self._spend((len(body) + 1) * len(rounds) * count, 0)
        filled = [
            (number, self._filled(text, values, count))
            for values in rounds
            for number, text in body
        ]
        lines = [(number, text) for number, text in filled if text.strip()]
        copies = itertools.chain.from_iterable(itertools.repeat(lines, count))
        self._sources.append(_Source(copies, origin))

    def _filled(self, text: str, values: Mapping[str, str], count: int) -> str:
        def value_of(reference: re.Match[str]) -> str:
            value = "" if reference[1] == "()" else values.get(reference[1], reference[0])
            self._spend(0, len(value) * count)
            return value

        self._spend(0, len(text) * count)
        return _REFERENCE.sub(value_of, text)

    def _spend(self, lines: int, characters: int) -> None:
        self._lines += lines
        self._characters += characters
        if self._lines > MAX_EXPANDED_LINES or self._characters > MAX_EXPANDED_CHARACTERS:
            raise CompileError(
                f"macros and repetitions expand to at most {MAX_EXPANDED_LINES} lines "
                f"and {MAX_EXPANDED_CHARACTERS} characters"
            )


def _arguments(text: str) -> list[str]:
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        raise CompileError(f"a list of arguments has at most {MAX_ARGUMENT_CHARACTERS} characters")
    arguments: list[list[str]] = [[]] if text else []
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece == "(") - (piece == ")")
        if not depth and piece.strip() in ("", ","):
            arguments.append([])
        else:
            arguments[-1].append(piece.strip() or " ")
    return list(map("".join, arguments))
