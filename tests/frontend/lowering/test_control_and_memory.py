"""Loops, conditionals, accumulators and every kind of access, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tinygrad import Context, Device, Tensor, dtypes
from tinygrad.codegen import to_program
from tinygrad.dtype import AddrSpace
from tinygrad.uop.ops import AxisType, Ops, UOp

from asmgen.compiler.ir import ops
from tests.programs import Program, alu, bitcast, cast, const, dtype_of, over

pytestmark = pytest.mark.usefixtures("each_chip")

DATA = (np.arange(1024, dtype=np.int32) * 37) % 101 - 50


def accumulate(program, total, value):
    program.store(total, 0, alu(Ops.ADD, program.load(total, 0), value))


def accumulator(program, first=0, dtype=dtypes.int32):
    total = program.array(1, dtype)
    program.store(total, 0, first)
    return total


@pytest.mark.parametrize("trips", [0, 1, 2, 7, 127, 128, 257, 1000])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_loop_of_any_length(trips, is_symbolic):
    program = Program()
    data, total = program.buffer(DATA), accumulator(program, 5)
    with program.loop(program.scalar(trips, 0, 1024) if is_symbolic else trips) as i:
        accumulate(program, total, alu(Ops.MUL, program.load(data, i), i))
    output = program.output(program.load(total, 0))
    assert program.run()[output] == 5 + DATA[:trips] @ np.arange(trips)


def test_each_lane_has_its_own_trip_count():
    trips = np.int32([0, 3, 1, 0, 9] * 14)
    program, bound = over(trips)
    data, total = program.buffer(DATA), accumulator(program)
    with program.loop(bound) as i, program.loop(i) as j:
        accumulate(program, total, program.load(data, j))
    output = program.output(program.load(total, 0))
    right = [sum(DATA[:i].sum() for i in range(count)) for count in trips]
    assert_array_equal(program.run()[output], right)


def test_loop_that_ends_on_a_condition():
    starts = np.arange(1, 41, dtype=np.int32)
    program, start = over(starts)
    value, steps = accumulator(program, start), accumulator(program)
    header = program.effect(UOp(Ops.RANGE, src=(UOp(Ops.NOOP),), arg=(99, AxisType.WEAK)))
    tripled = alu(Ops.MUL, program.load(value, 0), 3)
    program.store(value, 0, tripled)
    accumulate(program, steps, 1)
    program.effect(UOp(Ops.END, src=(program.last_effect, header, alu(Ops.CMPLT, tripled, 100))))
    output = program.output(program.load(steps, 0))
    right = [next(n for n in range(1, 9) if first * 3**n >= 100) for first in starts]
    assert_array_equal(program.run()[output], right)


@pytest.mark.parametrize("trips", [1, 2, 3])
def test_accumulators_that_swap(trips):
    program = Program()
    pair, bound = program.array(2, dtypes.int32), program.scalar(trips, 1, 9)
    program.store(pair, 0, 10)
    program.store(pair, 1, 20)
    with program.loop(bound):
        first, second = program.load(pair, 0), program.load(pair, 1)
        program.store(pair, 0, second)
        program.store(pair, 1, first)
    outputs = [program.output(program.load(pair, at)) for at in (0, 1)]
    results = program.run()
    assert [results[output][0] for output in outputs] == [[10, 20], [20, 10]][trips % 2]


def test_conditional_with_a_body():
    program, x = over(DATA[:70])
    total, marks = accumulator(program, 1), program.buffer(np.zeros(70, np.int32))
    with program.when(alu(Ops.CMPLT, x, 10)):
        accumulate(program, total, x)
        with program.when(alu(Ops.CMPLT, -10, x)):
            accumulate(program, total, 1000)
            program.store(marks, program.place, 7)
    output = program.output(program.load(total, 0))
    results, a = program.run(), DATA[:70]
    assert_array_equal(results[output], 1 + a * (a < 10) + 1000 * (abs(a) < 10))
    assert_array_equal(results[marks], 7 * (abs(a) < 10))


@pytest.mark.parametrize(
    ("dtype", "count"),
    [
        ("bool", 1),
        ("int8", 4),
        ("uint16", 2),
        ("float16", 1),
        ("float16", 2),
        ("float16", 8),
        ("int32", 3),
        ("float32", 4),
        ("int64", 1),
        ("float64", 4),
    ],
)
def test_masked_access_is_one_instruction_and_stays_in_bounds(dtype, count):
    values = DATA[: 30 * count].astype(dtype)
    program = Program(40)
    source, target = program.buffer(values), program.buffer(np.zeros(40 * count, dtype))
    head = program.buffer(np.zeros(30 * count, dtype))
    inside, start = alu(Ops.CMPLT, program.thread, 30), alu(Ops.MUL, program.thread, count)
    vector = program.load(source, start, inside, const(1, dtype_of(values)), count)
    program.store(target, start, vector, count)
    with program.when(inside):
        program.store(head, start, vector, count)
    results = program.run()
    assert_array_equal(results[target], np.append(values, np.ones(10 * count, dtype)))
    assert_array_equal(results[head], values)
    assert all(instruction.op is not ops.IF for instruction in program.compile().instructions)


def test_a_store_converts_among_integers_and_among_floats():
    program, whole, real = over(DATA[:8] * 9, DATA[:8] / np.float32(3))
    byte = accumulator(program, whole, dtypes.int8)
    wide, half = (program.buffer(np.zeros(8, dtype)) for dtype in (np.int64, np.float16))
    program.store(wide, program.place, program.load(byte, 0))
    program.store(half, program.place, real)
    results = program.run()
    assert_array_equal(results[wide], (DATA[:8] * 9).astype(np.int8))
    assert_array_equal(results[half], (DATA[:8] / np.float32(3)).astype(np.float16))


@pytest.mark.parametrize(("narrow", "wide"), [("int8", "float32"), ("float16", "int64")])
def test_a_view_at_any_place_is_cast_to_a_wider_type(narrow, wide):
    values, program = DATA[:64].astype(narrow), Program(8)
    source, target = program.buffer(values), program.buffer(np.zeros(64, narrow))
    expected = {}
    for step in (4, 6, 5):
        start = alu(Ops.MUL, program.thread, step)
        views = (UOp(Ops.SHRINK, src=(each, start, const(4))) for each in (source, target))
        here, there = (bitcast(view, dtype_of(wide)) for view in views)
        word = program.load(here, 0)
        expected[program.output(word)] = values[np.arange(8)[:, None] * step + np.arange(4)]
    program.store(there, 0, word)
    results = program.run()
    for output, rows in expected.items():
        assert results[output].tobytes() == rows.tobytes()
    assert_array_equal(results[target][:40], values[:40] * (np.arange(40) % 5 < 4))


def test_a_vector_is_cast_to_elements_of_another_width():
    values, program = DATA[:8].astype(np.int16), Program()
    vector = program.load(program.buffer(values), 0, count=8)
    outputs = [program.buffer(np.zeros_like(values.view(t))) for t in (np.int8, np.uint64)]
    for output in outputs:
        program.store(output, 0, bitcast(vector, output.dtype), len(program.arrays[output]))
    results = program.run()
    assert [results[output].tobytes() for output in outputs] == [values.tobytes()] * 2


def test_shared_memory_crosses_warps_at_a_barrier():
    program = Program(96, 2)
    tile = program.array(96, dtypes.int32, AddrSpace.LOCAL)
    program.store(tile, program.thread, program.input(DATA[:192]))
    program.barrier()
    mirrored = program.output(program.load(tile, alu(Ops.SUB, 95, program.thread)))
    total = accumulator(program)
    with program.loop(program.scalar(96, 1, 96)) as i:
        accumulate(program, total, program.load(tile, i))
    summed = program.output(program.load(total, 0))
    results, rows = program.run(), DATA[:192].reshape(2, 96)
    assert_array_equal(results[mirrored], rows[:, ::-1].reshape(-1))
    assert_array_equal(results[summed], rows.sum(1).repeat(96))


def test_register_array_with_a_computed_index():
    picks = DATA[:40] % 6
    program, pick = over(picks)
    squares = program.array(6, dtypes.int32)
    with program.loop(6) as i:
        program.store(squares, i, alu(Ops.MUL, i, program.place))
    output = program.output(program.load(squares, pick))
    assert_array_equal(program.run()[output], picks * np.arange(40))


def test_vector_element_with_a_computed_index():
    picks = DATA[:8] % 4
    program, pick = over(picks)
    vector = program.load(program.buffer(DATA[:4]), 0, count=4)
    output = program.output(UOp(Ops.INDEX, src=(vector, pick)))
    assert_array_equal(program.run()[output], DATA[picks])


def test_scalar_arguments_of_every_width():
    program = Program()
    given = {dtypes.int8: -5, dtypes.int64: -(2**40), dtypes.uint16: 60000, dtypes.int32: -7}
    outputs = [
        program.output(cast(program.scalar(value, dtype.min, dtype.max, dtype), dtypes.int64))
        for dtype, value in given.items()
    ]
    results = program.run()
    assert [results[output][0] for output in outputs] == list(given.values())


def test_block_size_chosen_at_launch():
    a = DATA[:120].reshape(4, 5, 6)
    with Context(NOLOCALS=1):
        assert_array_equal((Tensor(a).permute(2, 0, 1) + 1).numpy(), a.transpose(2, 0, 1) + 1)


@pytest.mark.usefixtures("tinygrads_schedules")
def test_every_tensor_core():
    a, b = (DATA[:1024].reshape(32, 32) % modulus - 1 for modulus in (3, 4))
    with Context(ALLOW_TF32=1):
        renderer = Device.default.renderer
        assert renderer.tensor_cores
        for choice, core in enumerate(renderer.tensor_cores):
            left, right = (Tensor(each).cast(core.dtype_in).realize() for each in (a, b))
            with Context(TC_SELECT=choice):
                kernel = left.matmul(right, dtype=core.dtype_out).schedule_linear().src[-1].src[0]
                assert "mma" in to_program(kernel, renderer).src[2].arg, core
                product = left.matmul(right, dtype=core.dtype_out).realize()
            assert_array_equal(product.float().numpy(), a @ b, str(core))


def test_tf32_only_where_it_is_allowed():
    assert all(core.dtype_in != dtypes.float32 for core in Device.default.renderer.tensor_cores)


def test_a_kernel_with_nothing_to_do():
    program = Program()
    untouched = program.buffer(DATA[:3])
    assert_array_equal(program.run()[untouched], DATA[:3])
    assert Tensor.empty(0, 3).realize().sum(axis=1).realize().tolist() == []
