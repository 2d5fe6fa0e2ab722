"""Bytes, shorts and bfloat16s that are loaded as whole words."""

import ml_dtypes
import numpy as np
import pytest
from tinygrad import Context, Tensor, dtypes
from tinygrad.uop import Ops

from tests.programs import Program, alu, assert_same, cast, edge_values, row, store_row
from tests.vendors import compiled_sources

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def chip():
    with Context(DEV="SIM+PTX::sm_89"):
        yield


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_each_field_of_a_word_keeps_its_value(dtype):
    program = Program(64)
    numbers = np.random.default_rng(0).choice(edge_values(dtype), 256)
    words, wide = [cast(x, dtypes.int32) for x in row(program, numbers, 4)], numbers.astype("i4")
    outputs = {
        store_row(program, words): wide,
        store_row(program, [alu(Ops.SHL, x, 16) for x in words]): wide << 16,
        store_row(program, [alu(Ops.SHL, x, 15) for x in words]): wide << 15,
    }
    assert program.text().count("ld.global") == 1
    results = program.run()
    for output, expected in outputs.items():
        assert_same(results[output], expected)


def test_bfloats_become_singles_where_they_lie():
    program = Program(64)
    a, b = np.random.default_rng(0).integers(0, 1 << 16, (2, 256), np.uint16)
    xs, ys = (row(program, each, 4, dtypes.bfloat16) for each in (a, b))
    products = [cast(alu(Ops.MUL, x, y), dtypes.float32) for x, y in zip(xs, ys, strict=True)]
    output, text = store_row(program, products), program.text()
    # One shift for each lower half that was loaded, and none for a product that was rounded.
    assert "bfe" not in text and text.count("shl.b32") == 4
    expected = a.view(ml_dtypes.bfloat16) * b.view(ml_dtypes.bfloat16)
    assert_same(program.run()[output], expected.astype(np.float32))


@pytest.mark.usefixtures("no_compiled_kernels")
@pytest.mark.parametrize("dtype", [dtypes.bfloat16, dtypes.fp8e4m3], ids=str)
@pytest.mark.parametrize("is_in_rows", [True, False])
@pytest.mark.parametrize("schedule", ["asmgen", "tinygrad"])
def test_a_tensor_core_takes_the_words_that_were_loaded(dtype, is_in_rows, schedule, monkeypatch):
    monkeypatch.setenv("ASMGEN_SCHEDULE", schedule)
    a, b = np.random.default_rng(0).integers(-8, 9, (2, 32, 32)).astype(np.float32)
    left, right = (Tensor(x).cast(dtype).realize() for x in (a, b.T.copy() if is_in_rows else b))
    product = left.matmul(right.T if is_in_rows else right, dtype=dtypes.float32)
    assert_same(product.numpy(), a @ b)
    (text,) = (each for each in compiled_sources() if "mma.sync" in each)
    is_turned_by_ldmatrix = schedule == "asmgen" and dtype.itemsize == 2
    assert ("prmt" not in text) == (is_in_rows or is_turned_by_ldmatrix)
