"""A fuzzed case, and the search that hypothesis runs over them.

A case is a seed and a list of steps. Each step rolls its own dice, so dropping one leaves the
others much as they were. That is what lets hypothesis shrink a failure.
"""

import itertools
from random import Random
from typing import NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st

from asmgen.settings import Settings
from asmgen_targets.rdna.chips import CHIPS, DEFAULT_CHIP
from asmgen_targets.rdna.language import RDNALanguage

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


def _subsets(items):
    kept = st.tuples(*[st.booleans()] * len(items))
    return kept.map(lambda flags: tuple(itertools.compress(items, flags)))


CASES = st.builds(
    Case,
    seed=st.binary(min_size=4, max_size=4).map(lambda data: int.from_bytes(data, "little")),
    steps=_subsets(range(MOST_STEPS)),
    left_out=st.one_of(
        st.just(()), st.tuples(st.sampled_from(OPTIONAL_PASSES)), _subsets(OPTIONAL_PASSES)
    ),
    max_registers=st.sampled_from([None, 32, 41]),
)


class NotOursError(Exception):
    """The case goes wrong without asmgen too, so it says nothing about asmgen."""


class Outcome(NamedTuple):
    """How many cases passed, how many were not ours to pass, and the one that failed, if any."""

    passed: int
    set_aside: int
    failure: Case | None = None
    error: Exception | None = None


def search(check, count, seed=0, shrink=True):
    """Give `check` up to `count` cases, no two with one seed. It raises if a case fails."""
    passed, set_aside, failures = set(), set(), []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @hypothesis.given(CASES)
    def attempt(case):
        # hypothesis likes to vary a case that it has tried, and a new one finds more.
        hypothesis.assume(failures or not (case.seed in passed or case.seed in set_aside))
        try:
            check(case)
        except NotOursError:
            set_aside.add(case.seed)
            hypothesis.reject()
        except Exception as error:
            failures.append((case, error))
            raise
        if not failures:
            passed.add(case.seed)

    try:
        attempt()
    except Exception:
        if not failures:
            raise
        # The last that hypothesis runs is the smallest.
        return Outcome(len(passed), len(set_aside), *failures[-1])
    return Outcome(len(passed), len(set_aside))
