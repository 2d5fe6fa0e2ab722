"""The manifest as JSON text, and back.

The checksum covers the document's values and not its text, so an editor may resave the file.
"""

import dataclasses
import hashlib
import json
import reprlib
import types
import typing
from typing import Any, Literal

from asmgen.aot.format.manifest import FORMAT, MANIFEST_FILE, VERSION
from asmgen.errors import LoadError
from asmgen.frontend.symbolic.expressions import MAX_DEPTH, MAX_INTEGER, OPERAND_COUNTS, Expression

Document = dict[str, Any]
_JSON_TYPES = {
    int: "a whole number of at most 53 bits",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_LINE_LENGTH = 100


def dump(fields: Document, phase: str, version: int) -> bytes:
    """The text of a manifest. `fields` may hold the classes of `manifest`."""
    document = {"format": FORMAT, "version": version, "phase": phase, **fields}
    document = json.loads(json.dumps(document, default=vars))
    return (_lay_out(document | {"checksum": checksum(document)}, "") + "\n").encode()


def checksum(document: Document) -> str:
    values = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def is_intact(document: Document) -> bool:
    try:
        return document.get("checksum") == checksum(document)
    except RecursionError:
        return False


def _lay_out(value: Any, indent: str) -> str:
    """As `json.dumps` with an indent, but what fits on a line stays on one."""
    line, inner = json.dumps(value), indent + "  "
    if len(indent + line) <= _LINE_LENGTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, list):
        items = [_lay_out(item, inner) for item in value]
    else:
        items = [f"{json.dumps(key)}: {_lay_out(item, inner)}" for key, item in value.items()]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"


def parse(text: bytes) -> Document:
    """The document, if it is a manifest of a version that this release knows."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LoadError(f"{MANIFEST_FILE} is damaged or truncated: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise LoadError(f'{MANIFEST_FILE} is not an export\'s: its "format" is not "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _mistake("version", version, "a whole number from 1")
    if version > VERSION:
        raise LoadError(
            f"its format, version {version}, is newer than this asmgen's, version {VERSION}: "
            "upgrade asmgen"
        )
    return document


def _mistake(where: str, value: Any, expected: str) -> LoadError:
    return LoadError(
        f"{MANIFEST_FILE} is damaged: {where.lstrip('.')} is {reprlib.repr(value)}, "
        f"and should be {expected}"
    )


def decode(hint: Any, value: Any, where: str = "") -> Any:
    """JSON as the type `hint`, such as a class of `manifest`. `where` is its place, for errors."""
    if hint in _JSON_TYPES:
        if type(value) is not hint or (hint is int and abs(value) > MAX_INTEGER):
            raise _mistake(where, value, _JSON_TYPES[hint])
        return value
    if isinstance(hint, type):
        return _decode_record(hint, decode(dict, value, where), where)
    if hint == Expression:
        return _decode_expression(value, where)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        items = enumerate(decode(list, value, where))
        return tuple(decode(arguments[0], item, f"{where}[{index}]") for index, item in items)
    if origin is Literal:
        return _choose(arguments, value, where)
    if types.NoneType in arguments:
        return None if value is None else decode(arguments[0], value, where)
    kinds = {record.kind: record for record in arguments}  # A union of classes.
    kind = _choose(tuple(kinds), decode(dict, value, where).get("kind"), f"{where}.kind")
    return _decode_record(kinds[kind], value, where)


def _choose(choices: tuple[str, ...], value: Any, where: str) -> Any:
    if value not in choices:
        raise _mistake(where, value, " or ".join(map(repr, choices)))
    return value


def _decode_record(record: Any, given: Document, where: str) -> Any:
    values = {}
    for field in dataclasses.fields(record):
        place = f"{where}.{field.name}"
        if field.name in given:
            values[field.name] = decode(field.type, given[field.name], place)
        elif not field.metadata.get("optional"):
            raise LoadError(f"{MANIFEST_FILE} is damaged: {place.lstrip('.')} is missing")
    return record(**values)


def _decode_expression(value: Any, where: str, depth: int = 0) -> Any:
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        return decode(int, value, where)
    name, *operands = value or [None]
    if depth >= MAX_DEPTH or not isinstance(name, str) or OPERAND_COUNTS.get(name) != len(operands):
        raise _mistake(where, value, f"an operator and its operands, at most {MAX_DEPTH} deep")
    return (name, *(_decode_expression(each, where, depth + 1) for each in operands))
