"""Both launchers, and tinygrad's own CUDA device, run our code on the stand-in driver."""

import functools
import importlib.util
import json
import sys

import pytest

from tests.bridge.process import output_of, run
from tests.stand_in.library import stand_in_environment

EVERYWHERE = [
    "uses_our_renderer",
    "misaligned_views",
    "misaligned_views_under_jit",
    "an_input_that_becomes_misaligned",
    "a_slice_of_an_input_under_jit",
    "symbolic_sizes_under_jit",
    "a_kernel_beyond_the_limits",
    "a_symbolic_grid_that_becomes_empty",
    "a_block_chosen_at_launch",
    "odd_names",
    "dynamic_shared_memory",
    "a_kernel_that_hides_its_accesses",
]
ON_OUR_LAUNCHERS = [
    *EVERYWHERE,
    "several_devices",
    "a_missing_device",
    "a_profile",
    "scalar_arguments_and_timing",
    "a_launch_is_one_call_and_restores_the_context",
    "another_thread",
    "modules_and_memory_are_released",
    "out_of_memory",
    "a_jit_error_shows_the_log_and_the_line",
    "a_launch_beyond_the_limits",
    "the_simulator_is_never_swapped_for_the_gpu",
    "a_fault_is_reported",
]
SCENARIOS = {
    "PYCUDA+PTX": ON_OUR_LAUNCHERS,
    "CUDA+PTX": ["training", *ON_OUR_LAUNCHERS],
    "CUDA:ASMGEN": [*EVERYWHERE, "several_devices", "plain_cuda_keeps_its_renderer"],
}


@functools.cache
def run_scenarios(dev, *names):
    command = [sys.executable, "-m", "tests.ptx.runtime.scenarios", *(names or SCENARIOS[dev])]
    return run(*command, DEV=dev, **stand_in_environment())


@pytest.mark.parametrize(
    ("dev", "scenario"), [(dev, name) for dev, names in SCENARIOS.items() for name in names]
)
def test_scenario(dev, scenario):
    if dev.startswith("PYCUDA"):
        assert importlib.util.find_spec("pycuda"), "run: python scripts/install_pycuda.py"
    assert_passed(run_scenarios(dev), scenario)


@pytest.mark.slow
@pytest.mark.parametrize("dev", ["PYCUDA+PTX", "CUDA:ASMGEN"])
def test_training_on_the_other_launchers(dev):
    assert_passed(run_scenarios(dev, "training"), "training")


def assert_passed(result, scenario):
    assert result.stdout, result.stderr
    if failure := json.loads(result.stdout.splitlines()[-1])[scenario]:
        pytest.fail(failure + result.stderr, pytrace=False)


def test_tinygrads_device_ends_cleanly():
    result = run_scenarios("CUDA:ASMGEN")
    assert output_of(result)
    assert result.stderr == ""
