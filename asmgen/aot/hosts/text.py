"""C text: the templates, and the forms in which a model's names can safely appear."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from importlib import resources
from string import Template

_LONGEST_NAME = 64
_PRINTABLE = frozenset(range(0x20, 0x7F)) - set(b'"\\?')  # Two question marks start a trigraph.

# Keywords of C and C++, and the lower-case macros and types of their usual headers.
_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum errno explicit export extern false far
    float for friend goto i386 if imaginary inline int interface linux long math_errhandling mips
    mutable namespace near new noexcept noreturn not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof small
    sparc static static_assert static_cast stderr stdin stdout struct sun switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned
    using virtual void volatile while xor xor_eq
    """.split()  # noqa: SIM905
)


@functools.cache
def template(name: str, package: str = __package__) -> str:
    """The text of `templates/<name>.in` in a package."""
    return (resources.files(package) / "templates" / f"{name}.in").read_text(encoding="utf-8")


def fill(name: str, **fields: object) -> str:
    """A template with each `$field` replaced."""
    return Template(template(name)).substitute(fields)


class Scope:
    """Gives out identifiers that differ from each other, from `taken` and from C's own words.

    They are in lower case, since macros are not: `KVCache` becomes `kv_cache`.
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*taken}

    def add(self, name: str, fallback: str) -> str:
        """A new identifier like `name`, or like `fallback` if `name` has no ASCII letters."""
        plain = unicodedata.normalize("NFKD", name)
        plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
        plain = re.sub("(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", plain)
        plain = re.sub("(?<=[A-Z])(?=[A-Z][a-z])", "_", plain)
        stem = "_".join(re.findall("[A-Za-z0-9]+", plain)).lower()[:_LONGEST_NAME].rstrip("_")
        if not stem[:1].isalpha():
            stem = f"{fallback}_{stem}".rstrip("_")
        identifier, count = stem, 1
        # Names that end in `_t` are those of types.
        while identifier in self._taken or identifier in _RESERVED or identifier.endswith("_t"):
            count += 1
            identifier = f"{stem}_{count}"
        self._taken.add(identifier)
        return identifier


def string(text: str | bytes) -> str:
    """A string literal, in ASCII, of these bytes or of this text's UTF-8."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    return '"' + "".join(map(_escape, data)) + '"'


def _escape(byte: int) -> str:
    short = {ord("\n"): r"\n", ord("\t"): r"\t", ord('"'): r"\""}
    return chr(byte) if byte in _PRINTABLE else short.get(byte, f"\\{byte:03o}")


def remark(text: str) -> str:
    """`text` as it can stand inside a comment: on one line, and neither opening nor closing one."""
    return string(text)[1:-1].replace("*/", r"*\057").replace("/*", r"\057*")
