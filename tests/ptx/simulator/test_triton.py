"""Triton's PTX gives NumPy's results, so the simulator reads the manual as its authors do."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from asmgen.errors import SimulatorFaultError
from asmgen_targets.ptx.runtime.listing import dynamic_shared_line
from asmgen_targets.ptx.simulator import load_module
from tests.simulator.harness import launch

USUAL = ["add@89", "softmax@89", "layer_norm@89", "float16@80", "float16@89"]
OTHER_PRODUCTS = ["float16 transposed@80", "float32@89", "int8@80", "int8 transposed@89"]
random = np.random.default_rng(0)


def compile_all(names, cache):
    program = Path(__file__).with_name("triton_kernels.py")
    environment = os.environ | {"TRITON_CACHE_DIR": str(cache)}
    output = subprocess.check_output([sys.executable, program, *names], env=environment)
    compiled = json.loads(output).items()
    return {
        name: f"{each['text']}\n{dynamic_shared_line(each['shared'])}" for name, each in compiled
    }


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return compile_all(USUAL, tmp_path_factory.mktemp("triton"))


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    return compile_all([*OTHER_PRODUCTS, "histogram@89"], tmp_path_factory.mktemp("triton"))


def run(text, arrays, grid, *sizes):
    """The first array afterwards. Triton adds parameters for scratch memory, unused here."""
    (kernel,) = load_module(text).values()
    scalars = struct.pack(f"{len(sizes)}i", *sizes) + bytes(32)
    return launch(kernel, arrays, grid, kernel.required_block, scalars)[0]


def test_vector_add(usual):
    assert ".section" in usual["add@89"]
    x, y = random.normal(size=(2, 1000)).astype("f4")
    np.testing.assert_array_equal(run(usual["add@89"], [0 * x, x, y], 4, 1000), x + y)


def test_softmax(usual):
    x = random.normal(size=(5, 300)).astype("f4")
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(run(usual["softmax@89"], [0 * x, x], 5, 300), expected, rtol=1e-5)


def test_layer_norm(usual):
    x, (gain, bias) = (random.normal(size=(rows, 300)).astype("f4") for rows in (5, 2))
    normal = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    result = run(usual["layer_norm@89"], [0 * x, x, gain, bias], 5, 300)
    np.testing.assert_allclose(result, normal * gain + bias, atol=1e-5)


def product_error(text, name):
    """Every edge is ragged. Small integers make each sum exact."""
    m, n, k, dtype = 70, 80, 144, np.dtype(re.match(r"\w+", name)[0])
    a, b = (random.integers(-9, 10, shape).astype(dtype) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), "i4" if dtype.kind == "i" else "f4")
    result = run(text, [c, a, b.T.copy() if "transposed" in name else b], (2, 2, 1), m, n, k)
    return np.abs(result - a.astype("f8") @ b).max()


@pytest.mark.parametrize("name", ["float16@80", "float16@89"])
def test_matmul(usual, name):
    assert all(each in usual[name] for each in ("cp.async.cg", "ldmatrix", ".trans", "mma.sync"))
    assert product_error(usual[name], name) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_PRODUCTS)
def test_matmul_of_other_types_and_layouts(others, name):
    assert "mma.sync" in others[name]
    assert product_error(others[name], name) == 0


@pytest.mark.slow
def test_atomics(others):
    keys, weights = random.integers(0, 7, (2, 1000)).astype("i4")
    bins = run(others["histogram@89"], [np.zeros(7, "f4"), keys, weights.astype("f4")], 8, 1000)
    np.testing.assert_array_equal(bins, np.bincount(keys, weights))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "kept", "report"),
    [
        (r"cp\.async\.wait_group\s+\d+;", "", "no wait covers it"),
        (
            r"(cp\.async\.wait_group\s+\d+;)\s+bar(rier)?\.sync\s+0;",
            r"\1",
            "no barrier follows the wait",
        ),
    ],
)
def test_matmul_with_a_planted_fault(usual, monkeypatch, pattern, kept, report):
    text, count = re.subn(pattern, kept, usual["float16@80"])
    assert count
    monkeypatch.setenv("ASMGEN_CHECK", "0")
    assert product_error(text, "float16") != 0
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    with pytest.raises(SimulatorFaultError, match=report):
        product_error(text, "float16")
