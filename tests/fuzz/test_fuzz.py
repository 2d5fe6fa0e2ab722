"""A short, seeded run of each kind of fuzzing. scripts/fuzz.py runs the same for longer."""

import numpy as np
import pytest
from tinygrad import Context, dtypes

from tests.frontend.lowering.test_minifloats import nearest, patterns
from tests.fuzz.cases import Case
from tests.fuzz.checks import CHECKS
from tests.fuzz.faults import FAULTS
from tests.fuzz.formats import MINIFLOATS, decode, encode
from tests.fuzz.search import search
from tests.programs import assert_same


def run(kind, count, device, part=0):
    outcome = search(CHECKS[kind], count, seed=f"{device} {part}")
    if outcome.failure is not None:
        outcome.error.add_note(f'scripts/fuzz.py --kind {kind} --replay "{tuple(outcome.failure)}"')
        raise outcome.error
    assert outcome.passed == count


@pytest.mark.parametrize("part", range(2))
def test_random_kernels(each_chip, part):
    run("kernels", 11, each_chip, part)


def test_random_tensor_programs(each_instruction_set):
    run("tensors", 8, each_instruction_set)


def test_random_programs_under_our_schedules(each_target):
    run("schedules", 6, each_target)


def test_random_products(each_target):
    run("products", 3, each_target)


@pytest.mark.slow
def test_a_wait_behind_more_loads_than_the_chip_counts():
    with Context(DEV="SIM+RDNA::gfx1100"):
        CHECKS["products"](Case(5872, (28, 15, 18)))


def test_a_thread_past_the_edge_does_not_divide_by_a_length_that_may_be_0():
    """A pool of a tensor with two symbolic lengths, which tinygrad merges into one axis."""
    CHECKS["schedules"](Case(370436455, (2,), (), None))


def test_ranges_and_uniformity_hold_at_run_time(each_target):
    run("analyses", 25, each_target)


def test_damaged_text_gives_an_error_with_a_line(each_instruction_set):
    run("parsers", 12, each_instruction_set)


def test_a_failure_shrinks_to_the_steps_that_cause_it():
    def check(case):
        assert not {3, 17} <= set(case.steps)

    outcome = search(check, 100)
    assert outcome.failure == Case(0, (3, 17))
    assert isinstance(outcome.error, AssertionError)


@pytest.mark.parametrize("dtype", MINIFLOATS, ids=lambda dtype: dtype.name)
def test_the_judge_rounds_as_exact_arithmetic_does(dtype):
    values = np.sort(decode(patterns(dtype), dtype))
    with np.errstate(invalid="ignore"):
        numbers = np.concatenate([values, (values[1:] + values[:-1]) / 2, values * 1.003])
    whole = np.array([2**60 + 2**52 + step for step in (-1, 0, 1)], dtypes.int64.fmt)
    for each in (numbers, whole):
        assert_same(decode(encode(each, dtype), dtype), nearest(each, dtype))


def test_each_planted_fault_still_fits_the_source():
    assert len(FAULTS) >= 20
    for fault in FAULTS:
        compile(fault.faulty_source(), fault.path, "exec")
