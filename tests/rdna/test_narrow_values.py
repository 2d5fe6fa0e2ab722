"""Values that share a register: packed and mixed halves, fields of a word, and 8-bit floats."""

import random
import re

import numpy as np
import pytest
from tinygrad import Context, Tensor, dtypes
from tinygrad.uop.ops import Ops, UOp

from tests.programs import (
    Program,
    alu,
    assert_same,
    cast,
    const,
    edge_values,
    over,
    pairs,
    row,
    store_row,
)
from tests.vendors import compiled_sources

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LEFT, RIGHT = (each[:360] for each in pairs(edge_values(np.float16)))


@pytest.fixture(autouse=True, params=["gfx1100", "gfx1201"])
def chip(request):
    with Context(DEV=f"SIM+RDNA::{request.param}"):
        yield request.param


@pytest.mark.parametrize("seed", range(4))
def test_random_arithmetic_on_rows_of_halves(seed):
    """Each step shuffles or repeats its inputs, so that every choice of halves comes up."""
    rng, program = random.Random(seed), Program(90)
    pool = [(row(program, each, 4), each.reshape(-1, 4)) for each in (LEFT, RIGHT)]
    orders = [[0, 1, 2, 3], [0, 1, 2, 3], [1, 0, 3, 2], [1, 1, 2, 2], [0, 2, 1, 3]]
    for _ in range(10):
        (xs, a), (ys, b) = rng.choices(pool, k=2)
        order, numbers = rng.choice(orders), rng.choice([[2.5] * 4, [2.0] * 4, [0, 2, 0.5, -3]])
        ys, b = [ys[at] for at in order], b[:, order]
        make, value = rng.choice(
            [
                (lambda x, y, k: alu(Ops.ADD, x, y), a + b),
                (lambda x, y, k: alu(Ops.SUB, x, y), a - b),
                (lambda x, y, k: alu(Ops.ADD, alu(Ops.NEG, y), k), np.float16(numbers) - b),
                (lambda x, y, k: alu(Ops.TRUNC, alu(Ops.MUL, x, y)), np.trunc(a * b)),
                (
                    lambda x, y, k: alu(Ops.SUB, alu(Ops.TRUNC, x), k),
                    np.trunc(a) - np.float16(numbers),
                ),
            ]
        )
        pool.append(([program.add(x) for x in map(make, xs, ys, map(float, numbers))], value))
    outputs = {store_row(program, values): value for values, value in pool[2:]}
    results = program.run()
    assert "v_pk_" in program.text()
    for output, value in outputs.items():
        np.testing.assert_array_equal(results[output], value.reshape(-1))


def test_halves_stay_packed_from_load_to_store():
    program = Program(90)
    xs, ys = row(program, LEFT, 4), row(program, RIGHT, 4)
    output = store_row(program, [alu(Ops.MUL, x, y) for x, y in zip(xs, ys, strict=True)])
    text = program.text()
    assert text.count("v_pk_mul_f16") == 2 and "v_perm" not in text and "v_lshr" not in text
    assert_same(program.run()[output], LEFT * RIGHT)


@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (lambda h, x: h, lambda h, x: h),
        (lambda h, x: alu(Ops.ADD, x, h), lambda h, x: x + h),
        (lambda h, x: alu(Ops.SUB, x, h), lambda h, x: x - h),
        (lambda h, x: alu(Ops.MUL, alu(Ops.NEG, h), x), lambda h, x: -h * x),
        (lambda h, x: alu(Ops.MUL, h, 0.1), lambda h, x: h * np.float32(0.1)),
    ],
)
def test_a_half_is_widened_by_the_instruction_that_reads_it(make, reference):
    program, singles = Program(90), RIGHT.astype(np.float32)
    halves, xs = row(program, LEFT, 4), row(program, singles, 4)
    widened = [cast(each, dtypes.float32) for each in halves]
    output = store_row(program, list(map(make, widened, xs)))
    text = program.text()
    assert "v_fma_mix_f32" in text and "v_lshr" not in text
    assert_same(program.run()[output], reference(LEFT.astype(np.float32), singles))


@pytest.mark.usefixtures("no_compiled_kernels", "tinygrads_schedules")
def test_scattered_halves_are_loaded_into_one_register():
    a, b = (np.resize(np.arange(-3, last), (32, 32)).astype(np.float16) for last in (2, 4))
    assert_same((Tensor(a).realize() @ Tensor(b).realize()).numpy(), a @ b)
    (text,) = compiled_sources()
    assert "global_load_d16_hi_b16" in text and "v_perm" not in text


@pytest.mark.usefixtures("no_compiled_kernels", "tinygrads_schedules")
@pytest.mark.parametrize("is_in_rows", [True, False])
def test_bytes_go_to_a_tensor_core_in_the_words_that_were_loaded(is_in_rows):
    a, b = np.random.default_rng(0).integers(-11, 12, (2, 32, 32), np.int8)
    right = Tensor(b.T.copy()).realize().T if is_in_rows else Tensor(b).realize()
    product = Tensor(a).realize().matmul(right, dtype=dtypes.int32).numpy()
    assert_same(product, a.astype(np.int32) @ b)
    (text,) = compiled_sources()
    assert "v_wmma_i32" in text and ("v_perm" not in text) == is_in_rows


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_narrow_integers_are_read_where_they_lie_in_a_word(dtype):
    program, numbers = Program(32), np.resize(edge_values(dtype), 128)
    xs = row(program, numbers, 4)
    words, wide = [cast(x, dtypes.int32) for x in xs], numbers.astype(np.int32)
    outputs = {
        store_row(program, words): wide,
        store_row(program, [alu(Ops.AND, x, 15) for x in words]): wide & 15,
        store_row(program, [alu(Ops.SHR, x, 3) for x in words]): wide >> 3,
        store_row(program, [alu(Ops.SHL, x, 16) for x in words]): wide << 16,
        store_row(program, [cast(x, dtypes.float32) for x in xs]): wide.astype(np.float32),
    }
    assert program.text().count("global_load") == 1
    results = program.run()
    for output, expected in outputs.items():
        assert_same(results[output], expected)


@pytest.mark.parametrize(("dtype", "count"), [(np.int8, 2), (np.int8, 4), (np.uint16, 4)])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_masked_row_of_narrow_integers_is_copied_in_words(dtype, count, is_reversed):
    program, numbers = Program(32), np.resize(edge_values(dtype), (32, count))
    source, target = program.buffer(numbers), program.buffer(np.zeros_like(numbers))
    start, is_on = alu(Ops.MUL, program.thread, count), alu(Ops.CMPLT, program.thread, 20)
    fallback = UOp(Ops.STACK, src=tuple(const(at - 3, source.dtype) for at in range(count)))
    loaded = program.load(source, start, is_on, fallback, count)
    order = range(count)[:: -1 if is_reversed else 1]
    parts = tuple(UOp(Ops.INDEX, src=(loaded, const(at))) for at in order)
    program.store(target, start, UOp(Ops.STACK, src=parts), count)
    text = program.text()
    assert text.count("global_load") == text.count("global_store") == 1
    assert is_reversed or count == 2 or "v_perm" not in text
    numbers[20:] = (np.arange(count) - 3).astype(dtype)
    assert_same(program.run()[target], numbers[:, order].reshape(-1))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float16])
def test_a_transpose_picks_its_values_from_the_words_that_were_loaded(dtype):
    program, numbers = Program(32), np.resize(edge_values(dtype), (4, 32, 4))
    rows = [row(program, each, 4) for each in numbers]
    output = store_row(program, [value for column in zip(*rows, strict=True) for value in column])
    assert not re.search(r"v_(bfe|and|[al]shrrev)", program.text())
    assert_same(program.run()[output], numbers.transpose(1, 2, 0).reshape(-1))


@pytest.mark.parametrize(("dtype", "name"), [(dtypes.fp8e4m3, "fp8"), (dtypes.fp8e5m2, "bf8")])
def test_rdna4_converts_8_bit_floats_itself(chip, dtype, name):
    """The values are tested with the other chips', in `test_minifloats.py`."""
    program, x = over(np.float32([1.0, 1.3, -1e9]))
    output = program.output(cast(cast(x, dtype), dtypes.float32))
    for mnemonic in (f"v_cvt_pk_{name}_f32", f"v_cvt_f32_{name}"):
        assert (mnemonic in program.text()) == (chip == "gfx1201")
    assert_same(program.run()[output], np.float32([1, 1.25, -448 if name == "fp8" else -57344]))
