"""What the names in a kernel stand for: registers, variables in memory, and labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from asmgen.simulator.program.blocks import Block
from asmgen.simulator.program.values import Value, Variable
from asmgen_targets.ptx.simulator.datatypes import FLOATS, Type
from asmgen_targets.ptx.simulator.syntax import Declaration, Number, Targets, error_at


class Storage(NamedTuple):
    """A variable in memory, and its address in its own state space."""

    declaration: Declaration
    address: Value


class Vector(NamedTuple):
    """A vector register. Its elements have names of their own, such as `%v.x`."""

    elements: tuple[Variable, ...]


Meaning = Variable | Vector | Storage | Block | Targets
ELEMENT_NAMES = ("x", "y", "z", "w")


def _register(declaration: Declaration) -> Variable | Vector:
    elements = tuple(Variable(declaration.type.bits) for _ in range(declaration.width))
    return Vector(elements) if declaration.width > 1 else elements[0]


class Scope:
    """The names of one pair of braces."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self._names: dict[str, Meaning] = {}
        self._numbered: dict[str, Declaration] = {}

    def define(self, line: int, name: str, meaning: Meaning) -> None:
        if self._own(name) is not None:
            raise error_at(line, f"{name} is defined twice")
        self._names[name] = meaning

    def declare_registers(self, declaration: Declaration) -> None:
        name = declaration.name
        if declaration.numbered is None:
            self.define(declaration.line, name, _register(declaration))
        elif name in self._numbered:
            raise error_at(declaration.line, f"{name}<> is defined twice")
        else:
            self._numbered[name] = declaration

    def registers(self) -> list[tuple[str, Variable]]:
        return [(name, each) for name, each in self._names.items() if isinstance(each, Variable)]

    def find(self, name: str) -> Meaning | None:
        found = self._own(name)
        return self.parent.find(name) if found is None and self.parent else found

    def _own(self, name: str) -> Meaning | None:
        """A numbered register, or an element of a vector, gets its name when it is first used."""
        if (found := self._names.get(name)) is not None:
            return found
        whole, _, suffix = name.partition(".")
        if suffix and isinstance(vector := self._own(whole), Vector):
            element = dict(zip(ELEMENT_NAMES, vector.elements, strict=False)).get(suffix)
            return element and self._names.setdefault(name, element)
        for length in range(1, min(len(name), 21)):
            prefix, digits = name[:-length], name[-length:]
            if not digits.isdigit():
                break
            numbered = self._numbered.get(prefix)
            if numbered and int(digits) < (numbered.numbered or 0) and digits == str(int(digits)):
                return self._names.setdefault(name, _register(numbered))
        return None


def encode(line: int, number: Number, kind: Type) -> int:
    """The bits of a literal that is used as a `kind`."""
    value, bits = number
    if bits is None and kind.form is None:
        return bool(value) if kind.bits == 1 else value & ((1 << kind.bits) - 1)
    if bits == kind.bits and kind.name[0] in "bf":
        return value
    if bits and kind.name in FLOATS:
        real = np.frombuffer(value.to_bytes(bits // 8, "little"), f"<f{bits // 8}")
        with np.errstate(all="ignore"):
            return int.from_bytes(real.astype(f"<f{kind.bits // 8}").tobytes(), "little")
    raise error_at(line, f"{'a float' if bits else 'an integer'} cannot be a .{kind.name}")
