"""`TinyJit` follows an argument that is a view, or refuses it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tinygrad import Device, Tensor, TinyJit
from tinygrad.engine.jit import JitError

from tests.known_faults import load, ramp

A = ramp(6, 3, 5)
VIEWS = {
    "row": (lambda x, i: x[i].contiguous(), lambda i: A[i]),
    "realized": (lambda x, i: x[i].contiguous().realize(), lambda i: A[i]),
    "transposed": (lambda x, i: x[i].contiguous().T, lambda i: A[i].T),
    "bit cast": (lambda x, i: x[i].bitcast("int32"), lambda i: A[i].view(np.int32)),
    "whole bit cast": (lambda x, i: load(A[i]).bitcast("int32"), lambda i: A[i].view(np.int32)),
}


def two_kernels(x):
    return ((x + 1).contiguous() * 2).realize()


@pytest.mark.parametrize("name", VIEWS)
def test_views(name):
    view, right = VIEWS[name]
    x, step = load(A), TinyJit(two_kernels)
    for i in range(len(A)):
        assert_array_equal(step(view(x, i)).numpy(), (right(i) + 1) * 2)


def test_views_in_containers_and_by_name():
    x, step = load(A), TinyJit(lambda pair, *, named: (pair[0] * pair[1] + named["x"]).realize())
    for i in range(4):
        first, second, third = (x[i + j].contiguous() for j in range(3))
        result = step([first, second], named={"x": third})
        assert_array_equal(result.numpy(), A[i] * A[i + 1] + A[i + 2])


def test_a_write_reaches_the_tensor_that_was_sliced():
    x, step = load(A.copy()), TinyJit(lambda row: row.assign(row * 3).realize())
    for i in range(len(A)):
        step(x[i].contiguous())
    assert_array_equal(x.numpy(), A * 3)


def test_an_output_that_was_never_written():
    fill = TinyJit(lambda output, x: output.assign(x + 1).realize())
    for i in range(4):
        fill(output := Tensor.empty(3, 5), load(A[i]))
        assert_array_equal(output.numpy(), A[i] + 1)


def test_a_slice_of_its_own_result():
    @TinyJit
    def step(x):
        doubled = (x * 2).repeat(2).realize()
        return doubled, (x + doubled[:8]).realize()

    a = ramp(8)
    x = load(a)
    for _ in range(5):
        doubled, tripled = step(x)
        assert_array_equal(tripled.numpy(), a * 3)
        x, a = doubled[8:].contiguous(), a * 2


def test_a_view_stays_a_view_of_its_tensor():
    x = load(A.copy())
    TinyJit(two_kernels)(row := x[1].contiguous())
    assert_array_equal((row * row).sum().gradient(x)[0][1].numpy(), 2 * A[1])
    x[1].assign(7.0)
    assert (row.numpy() == 7).all()


@pytest.mark.parametrize("make", [load, Tensor], ids=["realized", "lazy"])
@pytest.mark.parametrize("is_explicit", [False, True])
def test_gradients_reach_the_tensor_that_was_sliced(make, is_explicit):
    x = make(A.copy())

    @TinyJit
    def step(row):
        x.grad, loss = None, (row * row).sum() + x.sum()
        if is_explicit:
            return loss.gradient(x)[0] + 1
        loss.backward()
        return x.grad + 1

    for i in range(4):
        expected = np.full_like(A, 2)
        expected[i] += 2 * A[i]
        assert_array_equal(step(x[i].contiguous()).numpy(), expected)


def test_training_on_slices_of_data_is_replayed():
    data, weights, calls = load(A), load(A[0]), []

    @TinyJit
    def step(batch):
        calls.append(None)
        weights.grad = None
        (batch * weights).sum().backward()
        return weights.grad.clone()

    for i in range(4):
        assert_array_equal(step(data[i].contiguous()).numpy(), A[i])
    assert len(calls) == 2


@pytest.mark.parametrize("axis", [None, 1])
def test_shards_are_followed_and_a_view_of_them_is_refused(axis):
    a, devices = ramp(4, 6), (Device.DEFAULT, f"{Device.DEFAULT}:1")
    x, on_rows, on_wholes = load(a).shard(devices, axis), *map(TinyJit, [two_kernels] * 2)
    for i in range(4):
        assert_array_equal(on_wholes(load(a + i).shard(devices, axis)).numpy(), (a + i + 1) * 2)
        assert_array_equal(on_rows(x.realize()[i].clone()).numpy(), (a[i] + 1) * 2)
    with pytest.raises(JitError, match="pass its clone"):
        TinyJit(two_kernels)(x[1].contiguous())


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:]], ids=["whole", "part"])
@pytest.mark.parametrize("reads_first", [False, True])
def test_an_argument_that_is_the_functions_own_state(view, reads_first):
    start = ramp(4, 64)
    state = load(start)

    @TinyJit
    def step(x):
        result = x.sum(1, keepdim=True) + Tensor.arange(2)
        updated = state.assign(state * 2)
        Tensor.realize(*((result, updated) if reads_first else (updated, result)))
        return result

    for _ in range(3):
        step(view(load(start)))
    for power in (3, 4):
        argument = view(state)
        expected = (start[-len(argument) :] * 2**power).sum(1, keepdims=True) + np.arange(2)
        assert_array_equal(step(argument).numpy(), expected)
    assert_array_equal(state.numpy(), start * 32)
