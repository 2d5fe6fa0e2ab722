"""The search that hypothesis runs over the cases, which shrinks one that fails."""

import itertools
from typing import NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st

from tests.fuzz.cases import MOST_STEPS, OPTIONAL_PASSES, Case, NotOursError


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


class Outcome(NamedTuple):
    """How many cases passed, those that were not ours to pass, and any one that failed."""

    passed: int
    set_aside: list[tuple[Case, NotOursError]]
    failure: Case | None = None
    error: Exception | None = None


def search(check, count, seed=0, shrink=True):
    """Give `check` up to `count` cases, no two with one seed. It raises if a case fails."""
    passed, set_aside, failures = set(), {}, []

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
        except NotOursError as cause:
            set_aside[case.seed] = case, cause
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
        return Outcome(len(passed), [*set_aside.values()], *failures[-1])
    return Outcome(len(passed), [*set_aside.values()])
