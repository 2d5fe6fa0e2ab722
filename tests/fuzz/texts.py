"""Damaged assembly text. Whatever it says, a parser gives a result or an error with a line."""

import re
from functools import cache

from tinygrad import Device

from asmgen.errors import CompileError
from asmgen_targets.ptx.simulator import load_module
from asmgen_targets.rdna.assembler import assemble
from tests.fuzz.cases import Case
from tests.fuzz.kernels import Writer

ORIGINALS = 8
_TOKEN = re.compile(r"[A-Za-z_]+|\d\w*|\s+|.")
_ODDITIES = [
    *"-+!|,;:.%@#\"'[]{}()<>=\n\r\0\\\N{SUPERSCRIPT TWO}\N{ARABIC-INDIC DIGIT THREE}\ud800",
    *("", "0", "-1", "08", "0x", "0f", "0b2", "1e999", "1.5", "nan", "/*", "//", "::", "..."),
    *(str(2**bits) for bits in (7, 8, 16, 31, 32, 64)),
    *("9" * 5000, "0x" + "f" * 5000, "(" * 2000, "{" * 2000, "[" * 2000, "-" * 2000),
]


@cache
def _original(renderer, number):
    case = Case(number, tuple(range(8)))
    return renderer.render(Writer(case).program.uops).split("\n")


def check_parser(case):
    """Each step damages a fresh copy, since a parser stops at the first mistake."""
    renderer = Device.default.renderer
    parse = load_module if renderer.target.arch.startswith("sm_") else assemble
    for step in case.steps:
        dice, lines = case.dice(step), list(_original(renderer, case.seed % ORIGINALS))
        changed = [_damage(lines, dice) for _ in range(dice.choice([1, 1, 2, 3]))]
        text = "\n".join(lines)
        try:
            parse(text)
        except CompileError as error:
            line = re.match(r"line (\d+): \S", str(error))
            assert line and 1 <= int(line[1]) <= len(re.split(r"\r\n?|\n", text)), (
                f"{error}, for {changed}"
            )
        except Exception as error:
            error.add_note(f"the damaged lines: {changed!r:.500}")
            raise


def _damage(lines, dice):
    """Change one line, and give what it has become."""
    at, donor = dice.randrange(len(lines)), dice.choice(lines)
    tokens = _TOKEN.findall(lines[at]) or [""]
    place = dice.choice([n for n, token in enumerate(tokens) if token.strip()] or [0])
    match dice.randrange(12):
        case 0:
            tokens = [dice.choice(["", donor, f"{lines[at]}\n{donor}"])]
        case 1:
            del tokens[place:], lines[at + 1 :]
        case 2:
            del tokens[place : place + dice.randint(1, 4)]
        case 3:
            tokens.insert(place, dice.choice(_ODDITIES))
        case 4 | 5 | 6:
            tokens[place] = dice.choice(_ODDITIES)
        case _:
            # A word for a word, or a number for a number, gets past the syntax to the meaning.
            start = tokens[place][:1]
            others = _TOKEN.findall("\n".join(dice.choices(lines, k=9)))
            alike = [each for each in others if _kind(each[0]) == _kind(start)]
            tokens[place] = dice.choice(alike or [""])
    lines[at] = "".join(tokens)
    return lines[at]


def _kind(character):
    return character.isalpha(), character.isdigit(), character.isspace()
