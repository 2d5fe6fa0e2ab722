"""Products on tiles give NumPy's values, under the sanitizer, and use what the chip has."""

from dataclasses import replace

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, Variable, dtypes
from tinygrad.codegen import to_program_cache

from asmgen.compiler.ir import ops
from asmgen.errors import SimulatorFaultError
from asmgen.frontend import language
from asmgen.frontend.lowering.kernels import lower
from asmgen.frontend.program import ProgramView
from asmgen.frontend.schedule import chip_for
from asmgen.frontend.schedule.nest import read_nest, simplified
from asmgen.frontend.schedule.tiles.planning import plan_tiles
from asmgen.frontend.schedule.tiles.product import products
from asmgen.frontend.schedule.tiles.windows import sum_over_taps
from tests.frontend.schedule.test_choices import programs
from tests.frontend.schedule.test_values import launched, whole_numbers
from tests.fuzz.products import convolve

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_programs():
    """These tests change what tinygrad's cache of programs does not know of."""
    to_program_cache.clear()
    yield
    to_program_cache.clear()


def use_facts(monkeypatch, **facts):
    renderer = Device.default.renderer
    monkeypatch.setattr(renderer, "chip_facts", replace(renderer.chip_facts, **facts))


def text_of(result):
    return "".join(ProgramView(program).text for program in programs(result))


def tiling_of(result):
    chip = chip_for(Device.default.renderer)
    nest = read_nest(sum_over_taps(simplified(result.linear_with_vars()[0].src[0].src[0])))
    return plan_tiles(*products(nest, chip), chip)


def pair(rows, terms, columns, dtype=np.float32):
    return whole_numbers(rows, terms, dtype=dtype), whole_numbers(terms, columns, dtype=dtype)


def test_halves_with_ragged_edges(each_chip, monkeypatch):
    use_facts(monkeypatch, multiprocessors=8)
    a, b = pair(41, 104, 72, np.float16)
    np.testing.assert_array_equal((Tensor(a) @ Tensor(b)).numpy(), a @ b)


def test_an_odd_product_with_both_ends_fused(each_target):
    (a, b), bias = pair(37, 77, 51), whole_numbers(51)
    tensors = [Tensor(each).realize() for each in (a, b, bias)]
    values, launches = launched((tensors[0].abs() @ tensors[1] + tensors[2]).relu())
    np.testing.assert_array_equal(values, np.maximum(abs(a) @ b + bias, 0))
    assert launches == 1


@slow
@pytest.mark.parametrize("dtype", ["float32", "half", "bfloat16", "int8"])
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_the_largest_tiles_in_each_layout(each_chip, monkeypatch, dtype, layout):
    use_facts(monkeypatch, multiprocessors=1)
    arrays, sums = pair(128, 144, 256), "int32" if dtype == "int8" else "float32"
    a, b = (
        Tensor(x.T.copy()).cast(dtype).realize().T
        if how == "t"
        else Tensor(x).cast(dtype).realize()
        for x, how in zip(arrays, layout, strict=True)
    )
    result = a.int() @ b.int() if dtype == "int8" else a.matmul(b, dtype=sums)
    np.testing.assert_array_equal(result.numpy(), arrays[0] @ arrays[1])


def test_what_lies_past_a_symbolic_edge_stays_out_of_the_sum():
    a, b = pair(20, 48, 24)
    a[:, 29:], b[29:] = np.nan, np.inf
    terms = Variable("terms", 0, 48).bind(29)
    result = Tensor(a).realize()[:, :terms].exp2() @ Tensor(b).realize()[:terms]
    np.testing.assert_allclose(result.numpy(), np.exp2(a[:, :29]) @ b[:29], atol=1e-3)


def test_a_mask_on_the_terms_still_hides_a_nan():
    (a, b), keep = pair(16, 12, 16), np.tril(np.ones((16, 12), bool))
    b[11] = np.nan
    terms = Tensor(a)[:, :, None] * Tensor(b)[None]
    expected = np.where(keep[:, :, None], a[:, :, None] * b[None], 0).sum(1)
    np.testing.assert_array_equal(Tensor(keep)[:, :, None].where(terms, 0).sum(1).numpy(), expected)


def test_a_product_of_bytes_wraps_unless_they_are_widened_first(each_target):
    a, b = (each * 30 for each in pair(16, 32, 16, np.int8))
    wrapped = Tensor(a).matmul(Tensor(b), dtype="int32")
    np.testing.assert_array_equal(wrapped.numpy(), (a[:, :, None] * b[None]).sum(1))
    widened = Tensor(a).realize().int() @ Tensor(b).realize().int()
    np.testing.assert_array_equal(widened.numpy(), a.astype(np.int32) @ b)
    assert tiling_of(Tensor(a).realize().int() @ Tensor(b).realize().int()).core.factors == "i8"


@pytest.mark.parametrize(
    "options",
    [{"padding": 1}, pytest.param({"stride": 2, "dilation": 2, "groups": 2}, marks=slow)],
    ids=str,
)
def test_a_convolution_and_its_gradients(options):
    x, w = whole_numbers(2, 20, 9, 10), whole_numbers(24, 20 // options.get("groups", 1), 3, 3)
    tensors = Tensor(x).realize(), Tensor(w).realize()
    y = tensors[0].conv2d(tensors[1], **options)
    gradient = whole_numbers(*y.shape)
    results = y, *y.gradient(*tensors, gradient=Tensor(gradient).realize())
    for result, expected in zip(results, convolve(x, w, gradient, **options), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected)
    assert sum("bar.sync" in ProgramView(each).text for each in to_program_cache.values()) >= 3


@pytest.mark.parametrize(
    ("side", "options"), [(7, {"stride": 2, "padding": 1}), (3, {"padding": 1}), (5, {})]
)
def test_the_gradient_of_a_small_image_gets_tiles_too(side, options):
    x = Tensor.empty(8, 64, side, side)
    y = x.conv2d(Tensor.empty(64, 64, 3, 3), **options)
    assert tiling_of(y.gradient(x, gradient=Tensor.empty(y.shape))[0].contiguous()) is not None


def test_a_truncation_between_two_sums_stays():
    a, b = pair(6, 4, 3)
    x, inner = Tensor.empty(8), Tensor(a / 4).realize() @ Tensor(b).realize()
    (gradient,) = x.unfold(0, 3, 1).gradient(x, gradient=inner.int().float())
    expected = sum(np.pad(row, (at, 5 - at)) for at, row in enumerate(np.trunc(a / 4 @ b)))
    np.testing.assert_array_equal(gradient.numpy(), expected)


def test_factors_that_have_no_type_of_their_own():
    a, b = pair(16, 32, 16)
    signs = [(Tensor(each).realize() > 0).where(1.0, -1.0) for each in (a, b)]
    expected = np.where(a > 0, 1, -1) @ np.where(b > 0, 1, -1)
    np.testing.assert_array_equal((signs[0] @ signs[1]).numpy(), expected)
    labels = np.arange(32, dtype=np.int32) * 7 % 10
    hot = Tensor(labels).realize().one_hot(10)
    np.testing.assert_array_equal((hot.T @ hot).numpy(), np.diag(np.bincount(labels)))


def test_a_long_sum_with_few_results_is_split():
    a, b = pair(12, 5003, 16)
    values, launches = launched(Tensor(a).realize() @ Tensor(b).realize())
    np.testing.assert_array_equal(values, a @ b)
    assert launches == 2


def test_two_products_in_one_kernel_each_get_tiles():
    (x, gate), up = pair(16, 24, 32), whole_numbers(32, 24).T
    tensors = [Tensor(each).realize() for each in (x, gate, up)]
    values, launches = launched((tensors[0] @ tensors[1]).relu() * (tensors[0] @ tensors[2]))
    np.testing.assert_array_equal(values, np.maximum(x @ gate, 0) * (x @ up))
    assert launches == 2


def test_ragged_rows_and_small_batches_use_tensor_cores(each_chip):
    weights = Tensor.empty(4096, 4096, dtype=dtypes.half)
    rows = Tensor.empty(512, 4096, dtype=dtypes.half)
    for count in (8, 500, Variable("rows", 1, 512).bind(3)):
        assert tiling_of(rows[:count] @ weights.T).core.factors == "f16"


def test_tensor_cores_follow_the_users_settings():
    def core(dtype):
        return tiling_of(Tensor.empty(64, 64, dtype=dtype) @ Tensor.empty(64, 64, dtype=dtype)).core

    assert core("float32").factors is None
    with Context(ALLOW_TF32=1):
        assert core("float32").factors == "f32"
    with Context(TC=0):
        assert core("half").factors is None


def test_a_large_product_of_halves_on_nvidia():
    a, b = (Tensor.empty(2048, 2048, dtype=dtypes.half) for _ in range(2))
    text = text_of(a @ b)
    for expected in ("cp.async.cg", "wait_group  1", "x4.shared", "x4.trans", ".extern .shared"):
        assert expected in text
    assert "ld.shared" not in text and "st.shared" not in text
    # Four lanes then cover a sector.
    assert text.count("st.global") == text.count("st.global.v2.b32") > 0


@pytest.mark.parametrize(
    ("device", "op", "report"),
    [
        ("SIM+PTX::sm_89", ops.SETTLE, "no wait covers it"),
        ("SIM+PTX::sm_89", ops.BARRIER, "barrier"),
        ("SIM+RDNA::gfx1100", ops.BARRIER, "barrier|reads unset memory"),
    ],
)
def test_the_sanitizer_names_what_is_missing_from_the_loop(monkeypatch, device, op, report):
    def lower_without(uops):
        kernel = lower(uops)
        kernel.instructions.remove([each for each in kernel.instructions if each.op is op][-1])
        return kernel

    monkeypatch.setattr(language, "lower", lower_without)
    with Context(DEV=device):
        use_facts(monkeypatch, multiprocessors=1, launch_terms=1 << 30)
        a, b = (Tensor(each).realize() for each in pair(64, 512, 64, np.float16))
        assert tiling_of((a @ b).float()).threads > 32  # One warp would need no barrier.
        with pytest.raises(SimulatorFaultError, match=report):
            (a @ b).numpy()
