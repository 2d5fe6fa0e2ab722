"""An update in place is as if every input were read before any output is written."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tinygrad import Context, Device, Tensor, TinyJit, Variable, nn
from tinygrad.engine import realize
from tinygrad.uop import Ops

from tests.bridge.process import output_of, python
from tests.bridge.test_alignment import view_of
from tests.known_faults import load, ramp

# Each is the same expression in tinygrad and in NumPy.
UPDATES = {
    "column": lambda x: x - x[:, :1],
    "row": lambda x: x * x[3],
    "element": lambda x: x + x[0, 1],
    "transpose": lambda x: x + x.T,
    "product": lambda x: x @ x,
    "product with a part": lambda x: x + x[:, :8] @ x[:8],
    "strides": lambda x: x + x.reshape(-1)[::48],
}


@pytest.fixture
def copies(monkeypatch):
    """The copies within a device that have run."""
    found, track = [], realize.track_stats

    def note(context, call, *rest):
        if call.src[0].op is Ops.COPY and call.src[1].device == call.src[2].device:
            found.append(call)
        track(context, call, *rest)

    monkeypatch.setattr(realize, "track_stats", note)
    return found


@pytest.mark.parametrize("name", UPDATES)
def test_from_its_own_views(name, each_target):
    a = ramp(48, 48)
    x = load(a.copy())
    assert_array_equal(x.assign(UPDATES[name](x)).numpy(), UPDATES[name](a))


def test_from_a_shifted_and_a_gathered_self(copies):
    a = np.random.default_rng(0).permutation(512).astype(np.int32)
    x = load(a.copy())
    assert_array_equal(x.assign(x[:-1].pad((1, 0)) + x).numpy(), np.pad(a[:-1], (1, 0)) + a)
    assert len(copies) == 1
    x = load(a.copy())
    assert_array_equal(x.assign(x[x[x]]).numpy(), a[a[a]])


@pytest.mark.parametrize("is_argument", [False, True])
def test_in_a_captured_function(is_argument):
    a = ramp(64, 40)
    state = load(a.copy())

    @TinyJit
    def step(x=state):
        x.assign(x * 2 - x[:, :1]).realize()
        return (x + 1).realize(), (x.sum(0)).realize()

    for _ in range(4):
        step(state) if is_argument else step()
        a = a * 2 - a[:, :1]
        assert_array_equal(state.numpy(), a)


def test_on_shards():
    a = ramp(64, 40)
    x = load(a.copy()).shard((Device.DEFAULT, f"{Device.DEFAULT}:1"), axis=0).realize()
    assert_array_equal(x.assign(x - x[:, :1]).numpy(), a - a[:, :1])


@pytest.mark.parametrize("shift", [-1024, -4, -1, 0, 1, 4, 1024])
def test_from_a_view_that_overlaps(shift):
    a = np.arange(8192, dtype=np.float32)
    x = load(a.copy())
    x[2048:6144].assign(x[2048 + shift : 6144 + shift].contiguous().realize() * 2).realize()
    a[2048:6144] = a[2048 + shift : 6144 + shift] * 2
    assert_array_equal(x.numpy(), a)


def test_an_argument_that_comes_to_overlap_in_a_graph():
    a = np.arange(8192, dtype=np.float32)
    state = load(a.copy())

    @TinyJit
    def step(x):
        state[4096:].assign(x + 1).realize()
        return state.max().realize()

    for start in (None, None, None, 4092, 0):
        source = a[:4096].copy() if start is None else a[start : start + 4096].copy()
        step(load(source) if start is None else state[start : start + 4096].contiguous())
        a[4096:] = source + 1
        assert_array_equal(state.numpy(), a)


def test_an_optimiser_and_a_cache_pay_no_copy(copies, monkeypatch):
    monkeypatch.setattr("asmgen.bridge.guard.copy_call", None)
    weights, cache = load(ramp(8, 8)), load(np.zeros((2, 16, 8), np.float32))
    for optimiser in (nn.optim.Adam([weights]), nn.optim.SGD([weights], momentum=0.9)):
        with Context(TRAINING=1):
            optimiser.zero_grad()
            (weights @ weights).sum().backward()
            optimiser.step()
    position = Variable("position", 0, 15).bind(5)
    cache[:, position : position + 1].assign(load(ramp(2, 1, 8))).realize()
    cache[1, 7] = 3.0
    assert_array_equal(cache.numpy()[:, 5:6], ramp(2, 1, 8))
    whole, _ = view_of(ramp(64), 0)
    whole.assign(whole + 1).realize()
    assert not copies


@pytest.mark.parametrize("shape", [(16,), (4, 4), (2, 2, 4)])
@pytest.mark.parametrize(
    "statement",
    ["x[::2] = 7", "x[..., ::2] += 1", "x[::2] = x[1::2] * x[::2]", "x.reshape(2, -1)[1] = 7"],
)
def test_a_write_through_a_reshape(shape, statement):
    a = ramp(*shape)
    x = load(a.copy())
    for each in (x, a):
        exec(statement, {"x": each})
    assert_array_equal(x.numpy(), a)


@pytest.mark.parametrize("make", [load, Tensor], ids=["realized", "lazy"])
@pytest.mark.parametrize(
    "statement",
    [
        "x.reshape(-1)[:] = 1",
        "x[None][0] = 1",
        "flat = x.reshape(-1); flat += 1; row = x[1]; row *= 2",
        "x.reshape(-1)[[1, 6]] = 1",
        "x[0][1] = 50; x.T[1:][0] = 60",
        "flat = x.reshape(-1); flat[:] = 1; flat[2:] += 2; flat[:] = flat * 3",
        "row = x[1]; x.reshape(-1)[:] = 1; x[0] = row + 1",
    ],
)
def test_a_write_to_a_view_reaches_its_tensor(statement, make):
    a = ramp(3, 4)
    x = make(a.copy())
    for each in (x, a):
        exec(statement, {"x": each})
    assert_array_equal(x.numpy(), a)


def test_a_write_to_a_view_spares_earlier_results_and_copies():
    a = ramp(3, 4)
    x = load(a.copy())
    earlier = x + 1
    x.flatten().assign(x.flatten() * 2)
    Tensor.realize(x, earlier)
    assert_array_equal(earlier.numpy(), a + 1)
    doubled = x * 1.5
    doubled.T.flatten()[1] = doubled.pad((1, 1))[1] = 99
    assert_array_equal(doubled.numpy(), a * 3)


def test_gradients_pass_a_write_to_a_view():
    x = load(ramp(2, 2))
    doubled = x * 2
    doubled.T[0][1] = 0
    assert doubled.sum().gradient(x)[0].tolist() == [[2, 2], [0, 2]]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:].contiguous(),
        lambda x: x[1:].contiguous().realize(),
        lambda x: x[1:].bitcast("uint32").contiguous().bitcast("int32"),
        lambda x: x[1:].to(f"{Device.DEFAULT}:1"),
    ],
    ids=["slice", "realized", "bit cast", "copy"],
)
def test_a_view_is_read_before_a_later_write(view):
    a = ramp(4, 8, dtype=np.int32)
    x = load(a.copy())
    earlier = (view(x) + 1).contiguous() * 2
    Tensor.realize(x.assign(x * 10), earlier)
    assert_array_equal(earlier.numpy(), (a[1:] + 1) * 2)
    assert_array_equal(x.numpy(), a * 10)


def test_in_the_first_schedule_of_a_device_that_only_the_program_names():
    program = """
        import numpy as np
        from tinygrad import Tensor

        a = np.arange(1, 6401, dtype=np.float32).reshape(100, 64)
        t = Tensor(a.copy(), device="PTX")
        t -= t[:, :1]
        print((t.numpy() == a - a[:, :1]).all())
    """
    assert output_of(python(program)) == "True"
