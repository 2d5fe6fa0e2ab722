"""A fuzzed case.

A case is a seed and a list of steps. Each step rolls its own dice, so dropping one leaves the
others much as they were. That is what lets hypothesis shrink a failure.
"""

import contextlib
from random import Random
from typing import NamedTuple

from tinygrad import Context

from asmgen.settings import Settings
from asmgen_targets.rdna.chips import CHIPS, DEFAULT_CHIP
from asmgen_targets.rdna.codegen.language import RDNALanguage

# RDNA has all of PTX's passes, and more.
_PASSES = RDNALanguage(CHIPS[DEFAULT_CHIP], Settings()).passes()
OPTIONAL_PASSES = tuple(each.name for each in _PASSES if not each.required)
MOST_STEPS = 32


class Case(NamedTuple):
    """All that it takes to make one program again, and to compile it in the same way."""

    seed: int
    steps: tuple[int, ...] = tuple(range(MOST_STEPS))
    left_out: tuple[str, ...] = ()
    max_registers: int | None = None

    def dice(self, purpose):
        return Random(f"{self.seed} {purpose}")


class NotOursError(Exception):
    """The case goes wrong without asmgen too, so it says nothing about asmgen."""


@contextlib.contextmanager
def blaming_tinygrad(run):
    """Set a failure aside if `run` fails in the same way on tinygrad's own CPU device."""
    try:
        yield
    except Exception as ours:
        try:
            with Context(DEV="CPU"):
                run()
        except Exception as theirs:
            if type(theirs) is type(ours):
                raise NotOursError(f"{theirs!r:.300}") from theirs
        raise
