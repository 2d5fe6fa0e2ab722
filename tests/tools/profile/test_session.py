"""Whole programs: their launches, the lines that made them, and what is said of them."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from tinygrad import Context, Tensor, TinyJit, Variable

from asmgen.bridge.vendor import MissingToolError
from asmgen.tools.profile.advice import advise
from asmgen.tools.profile.session import Session
from tests.tools.edit.helpers import dump, edit

CARDS = pytest.mark.parametrize("gpu", ["rtx4090", "rx9070xt"])


@pytest.fixture(autouse=True)
def on_the_simulator():
    with Context(DEV="SIM+PTX"):
        yield


def profiled(program, gpu="rtx4090", runs_kernels=True):
    session = Session(runs_kernels=runs_kernels)
    session.run(program, gpu=gpu)
    return session.profile()


def two_layers():
    x, first, second = Tensor.empty(4, 8), Tensor.empty(8, 8), Tensor.empty(8, 8)
    hidden = x @ first  # here
    hidden = hidden.relu()
    result = hidden @ second  # here
    return result + 1


def elementwise():
    scaled = Tensor.empty(8, 3) * 2
    grown = scaled.exp()  # here
    turned = grown.T
    return turned.contiguous()


def transposed():
    x = Tensor.empty(8, 3)
    return x.T.contiguous()  # here


def split_sum():
    squares = Tensor.empty(1 << 18).square()
    total = squares.sum()  # here
    return total.reshape(1)


def gathered():
    table, rows = Tensor.empty(10, 4), Tensor([1, 7])
    found = table[rows]  # here
    return found.contiguous()


def gradient():
    x, weights = Tensor.empty(5, 8), Tensor.empty(8, 3)
    product = x @ weights  # here
    loss = (product * Tensor.empty(5, 3)).sum()
    return loss.gradient(weights)


@pytest.mark.parametrize(
    "program", [two_layers, elementwise, transposed, split_sum, gathered, gradient]
)
def test_a_kernel_has_the_line_of_its_main_operation(program):
    lines, start = inspect.getsourcelines(program)
    marked = {f"test_session.py:{start + at}" for at, line in enumerate(lines) if "# here" in line}
    kernels = profiled(program, runs_kernels=False).kernels
    assert {each.source for each in kernels} == marked
    assert {each.path for each in kernels} == {__file__}


def test_a_line_in_a_function_comes_with_its_caller():
    (kernel,) = profiled(lambda: transposed(), runs_kernels=False).kernels
    assert kernel.caller == f"test_session.py:{inspect.currentframe().f_lineno - 1}"


@CARDS
def test_every_launch_is_counted_and_the_program_computes_as_ever(gpu):
    results = []

    def program():
        x = Tensor(np.arange(40, dtype=np.float32)).realize()
        step = TinyJit(lambda: x.assign(x * 2).realize())
        for _ in range(5):
            step()
        results.append((x - 1).numpy())

    profile = profiled(program, gpu)
    np.testing.assert_array_equal(results[0], np.arange(40) * 32 - 1)
    often, once = profile.kernels
    assert (often.launches, once.launches, often.share + once.share) == (5, 1, pytest.approx(1))
    assert often.bytes_needed == once.bytes_needed == 2 * 40 * 4
    assert often.bound == "launch" and "launch" in often.advice
    assert often.measured_seconds is None and not profile.measured_on


@CARDS
def test_a_dry_run_takes_any_size(gpu):
    (kernel,) = profiled(lambda: Tensor.empty(1 << 28) + 1, gpu, runs_kernels=False).kernels
    assert kernel.bytes_needed == kernel.dram_bytes == 2 * 4 << 28
    assert (kernel.flops, kernel.lanes, kernel.bound) == (1 << 28, 1, "DRAM")
    assert kernel.sectors_per_request == kernel.fewest_sectors_per_request
    assert 1 < kernel.over_light < 1.3 and "near the speed of light" in kernel.advice


def test_each_launch_is_estimated_at_its_own_size():
    def sums(*lengths):
        def program():
            for length in lengths:
                x = Tensor.empty(4096, 4096)[: Variable("n", 1, 4096).bind(length)]
                (x * 3).sum(0).realize()

        kernels = profiled(program, runs_kernels=False).kernels
        return sum(each.estimated_seconds for each in kernels), max(x.bytes_needed for x in kernels)

    (short, _), (long, needed), (both, _) = sums(16), sums(2048), sums(16, 2048)
    assert needed == pytest.approx(2048 * 4096 * 4, rel=0.05)
    assert long > 5 * short and both == pytest.approx(short + long, rel=0.02)


@pytest.mark.parametrize(("megabytes", "stays"), [(8, True), (256, False)])
def test_what_fits_stays_in_the_cache_for_the_next_kernel(megabytes, stays):
    def program():
        return (Tensor.empty(megabytes << 18) + 1).realize() * 3

    from_dram = [each.dram_bytes >> 20 for each in profiled(program, runs_kernels=False).kernels]
    assert from_dram == [2 * megabytes, megabytes if stays else 2 * megabytes]


@pytest.mark.parametrize(
    ("gpu", "device", "pattern", "replacement"),
    [
        ("rtx4090", "SIM+PTX::sm_89", r" *add\.rn\.f32.*\n", r"\g<0>\g<0>"),
        ("rx7900xtx", "SIM+RDNA::gfx1100", r" *v_add_f32.*\n", r"\g<0>\g<0>"),
    ],
)
def test_an_edited_kernel_is_counted_as_edited(
    gpu, device, pattern, replacement, tmp_path, monkeypatch
):
    def program():
        return Tensor.empty(1) + Tensor.empty(1)

    with Context(DEV=device):
        edit(dump(program, tmp_path), pattern, replacement)
    (plain,) = profiled(program, gpu).kernels
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(tmp_path))
    (edited,) = profiled(program, gpu).kernels
    assert (plain.edited, edited.edited, edited.source) == (False, True, plain.source)
    assert edited.flops == 2 * plain.flops > 0


def test_a_kernel_that_faults_in_its_sample_is_named(tmp_path, monkeypatch):
    def program():
        return Tensor.empty(1) + Tensor.empty(1)

    with Context(DEV="SIM+PTX::sm_89"):
        edit(dump(program, tmp_path), r"(ld\.global.*)\]", r"\1+64]")
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(tmp_path))
    profile = profiled(program, runs_kernels=False)
    assert not profile.kernels and "out-of-bounds global load" in profile.notes[0]


def test_without_ptxas_the_registers_are_unknown(monkeypatch):
    def missing(*_):
        raise MissingToolError("ptxas is not installed")

    monkeypatch.setattr("asmgen_targets.ptx.vendor.toolkit.ptxas", missing)
    profile = profiled(transposed)
    assert profile.kernels[0].registers is None and "ptxas is not installed" in profile.notes[0]


def test_an_interrupt_during_a_sample_leaves_a_profile(monkeypatch):
    def program():
        transposed().realize()
        monkeypatch.setattr("asmgen.tools.profile.session.count_launch", interrupt)
        return elementwise()

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        (session := Session()).run(program)
    assert len(session.profile().kernels) == 1


def test_each_shard_is_a_launch():
    (kernel,) = profiled(lambda: Tensor.empty(64, device=("PTX", "PTX:1")) + 1).kernels
    assert (kernel.launches, kernel.bytes_needed) == (2, 2 * 64 * 4)


def test_kernels_on_other_devices_are_named():
    profile = profiled(lambda: Tensor([1.0, 2.0], device="PYTHON") + 1)
    assert not profile.kernels and "left out" in profile.notes[0]


def issuing(multiplying):
    seconds = {"instructions": 1, "float32 units": multiplying}
    return {"bound": "instructions", "resource_seconds": seconds}


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ({"bound": "shared memory", "shared_requests": 10, "bank_conflicts": 310}, "banks"),
        ({"bound": "L1 cache", "sectors_per_request": 32}, "32 sectors where 4"),
        ({"bound": "latency", "grid": (2, 1, 1)}, "2 of the 128 multiprocessors"),
        ({"bound": "instructions", "block": (1, 1, 1), "lanes": 1 / 32}, "3% of the lanes"),
        ({"bound": "latency", "occupancy": 0.25, "most_occupancy": 0.25}, "limit on registers"),
        ({"bound": "float64 units"}, "float32"),
        ({"bound": "DRAM", "sectors_per_request": 8, "dram_bytes": 10**12}, "8 sectors where 4"),
        ({"bound": "DRAM", "sectors_per_request": 8, "dram_bytes": 1}, "loads in flight"),
        ({"bound": "tensor cores", "grid": (130, 1, 1)}, "idle at the end"),
        (issuing(multiplying=0.9), "float32 units set the pace"),
        (issuing(multiplying=0.5), "do less for each element"),
    ],
)
def test_advice_names_the_fault(faults, words):
    profile = profiled(transposed)
    sound = {"grid": (4096, 1, 1), "block": (256, 1, 1), "lanes": 1, "occupancy_limit": "registers"}
    sound |= {"sectors_per_request": 4, "fewest_sectors_per_request": 4, "estimated_seconds": 1}
    assert words in advise(replace(profile.kernels[0], **sound | faults), profile.cards[0])
