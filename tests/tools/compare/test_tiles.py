"""Verdicts on tiled products, as generated and as edited."""

import re

import numpy as np
import pytest
from tinygrad import Context, Tensor, dtypes
from tinygrad.uop import Ops

import asmgen
from asmgen.frontend.hints import UNROLLED
from tests.fuzz import formats as independent
from tests.tools.compare.test_exact import assert_holds, bounds_of, stored

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = {
    "f32": dtypes.float32,
    "f16": dtypes.float16,
    "bf16": dtypes.bfloat16,
    "i8": dtypes.int8,
    "tf32": dtypes.float32,
}
# No tile divides these. A float32 sum that is much longer would be split between two kernels.
SHAPES, F32_SHAPES = ((40, 208), (208, 56)), ((40, 52), (52, 56))


def factors(kind):
    if kind == "i8":
        return [np.random.default_rng(0).integers(-128, 128, x, np.int8) for x in SHAPES]
    dtype, shapes = TYPES[kind], F32_SHAPES if kind == "f32" else SHAPES
    numbers = (independent.decode(stored(shape, dtype), dtype) for shape in shapes)
    return [each.astype(np.float16 if kind == "f16" else np.float32) for each in numbers]


def product(kind):
    a, b = (Tensor(array) for array in factors(kind))
    if kind == "bf16":
        a, b = (each.cast(dtypes.bfloat16).realize() for each in (a, b))
    with Context(ALLOW_TF32=kind == "tf32"):
        return (a.int() @ b.int() if kind == "i8" else a.matmul(b, dtype="float32")).realize()


def cases(chips, quick):
    return [
        pytest.param(chip, kind, marks=() if (chip, kind) in quick else pytest.mark.slow)
        for chip in chips
        for kind in TYPES
        if kind != "tf32" or chip.startswith("sm_")
    ]


@pytest.mark.parametrize(
    ("chip", "kind"),
    cases(["sm_89", "gfx1100", "gfx1201"], [("sm_89", "f32"), ("gfx1201", "i8")]),
)
def test_the_bounds_hold_numpys_product(chip, kind):
    kernel, low, high = bounds_of(lambda: product(kind), arch=chip)
    assert any(uop.op is Ops.RANGE and uop.arg[-1] is UNROLLED for uop in kernel.uops)
    a, b = (each.astype(np.float64) for each in factors(kind))
    assert_holds(low, high, a @ b, width={"i8": 0, "tf32": 1}.get(kind, 0.01))


@pytest.fixture
def compare_edit(tmp_path, monkeypatch):
    def compare(chip, kind, change):
        with monkeypatch.context() as patch:
            patch.setenv("ASMGEN_DUMP", str(folder := tmp_path / "kernels"))
            with Context(DEV=f"SIM+{'PTX' if chip.startswith('sm_') else 'RDNA'}::{chip}"):
                product(kind)
        # The casts to bfloat16 are kernels too.
        path = max(folder.iterdir(), key=lambda each: each.stat().st_size)
        text = change(path.read_text())
        assert text != path.read_text()
        path.write_text(text)
        monkeypatch.setenv("ASMGEN_OVERRIDE", str(folder))
        result = asmgen.compare(product, [kind], arch=chip, figures=False, reproducers=tmp_path)
        (kernel,) = (each for each in result.kernels if each.edit == str(path))
        assert kernel.reference == "right"
        return kernel

    monkeypatch.delenv("ASMGEN_CHECK")
    return compare


def one_trip_less(text):
    """In the last loop, whose last trip has few terms."""
    branch = max(text.rfind("bra.uni"), text.rfind("s_cbranch_scc1"))
    *_, test = re.finditer(r"(?:setp\.lt\.s32 +\S+|s_cmp_lt_i32) +\S+, (\d+)", text[:branch])
    return f"{text[: test.start(1)]}{int(test[1]) - 1}{text[test.end() :]}"


def without_last(pattern):
    return lambda text: re.sub(rf"(?s)(.*){pattern}", r"\1", text, count=1)


@pytest.mark.parametrize(
    ("chip", "kind"), cases(["sm_89", "gfx1100", "gfx1201"], [("sm_89", "f16")])
)
def test_a_sum_that_ends_early(chip, kind, compare_edit):
    kernel = compare_edit(chip, kind, one_trip_less)
    assert not kernel.match and "First wrong element" in kernel.mismatch


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chip", "kind", "change", "report"),
    [
        ("sm_89", "f16", without_last(r"cp\.async\.wait_group +[1-9];"), "no wait covers it"),
        ("sm_89", "bf16", without_last(r"bar\.sync +0;"), "barrier|races with"),
        ("sm_89", "f16", without_last(r"\.trans"), "First wrong element"),
        ("sm_89", "i8", lambda text: text.replace(".s8.s8", ".u8.s8", 1), "First wrong element"),
        ("gfx1100", "f32", without_last(r"s_waitcnt +lgkmcnt\(0\)"), r"line \d+: "),
    ],
)
def test_a_fault_in_staging(chip, kind, change, report, compare_edit):
    kernel = compare_edit(chip, kind, change)
    assert not kernel.match and re.search(report, kernel.mismatch), kernel.mismatch


@pytest.mark.slow
@pytest.mark.parametrize("kind", TYPES)
def test_a_longer_wait_is_right(kind, compare_edit):
    kernel = compare_edit("sm_89", kind, lambda text: re.sub(r"(wait_group +)\d", r"\g<1>0", text))
    assert kernel.match, kernel


@pytest.mark.slow
def test_products_that_are_rounded_before_they_are_added_are_right(compare_edit):
    def unfused(text):
        steps = r"{ .reg .f32 t; mul.rn.f32 t, \2, \3; add.rn.f32 \1, t, \4; }"
        return re.sub(r"fma\.rn\.f32 +(\S+), (\S+), (\S+), (\S+);", steps, text)

    kernel = compare_edit("sm_89", "f32", unfused)
    assert kernel.match and "changes the results by up to" in kernel.notes[0], kernel
