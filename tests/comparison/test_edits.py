"""A wrong edit is a mismatch, and a right one is not."""

import re
import subprocess
import sys

import numpy as np
import pytest
from tinygrad import Context, Tensor, Variable, dtypes

import asmgen
from asmgen.comparison import trial
from asmgen.errors import CompileError
from tests.editing.helpers import add, data, dump, edit, row_sums, stencil, subtract

ELEMENT = r"First wrong element: data0\[\d+\] is -?\d"
NEXT_FLOAT = r"add.rp.f32 \2, \2, 0f0D000000; \1"
# A program, a change to its kernel, and what the report must say.
WRONG = {
    "ptx operator": (add, r"add\.rn", "sub.rn", ELEMENT),
    "ptx offset": (stencil, r"\+12\]", "+16]", ELEMENT),
    "ptx predicate": (stencil, r"(setp\.lt\.s32 +%p\d+), 0,", r"\1, 1,", r"data0\[1\] is"),
    "ptx loop bound": (row_sums, r"setp\.lt(.*\n.*bra)", r"setp.le\1", ELEMENT),
    "ptx missing barrier": (row_sums, r"bar\.sync.*", "", "races with|unset memory"),
    "rdna operator": (add, "add_f32", "mul_f32", ELEMENT),
    "rdna offset": (stencil, "offset:12", "offset:16", ELEMENT),
    "rdna predicate": (stencil, r"(cmp_lt_i32\w* +(?:\w+, )?)0,", r"\g<1>1,", r"data0\[1\] is"),
    "rdna loop bound": (row_sums, r"s_cmp_lt(.*\n.*s_cbranch_scc1)", r"s_cmp_le\1", ELEMENT),
    "rdna missing wait": (stencil, r"s_waitcnt +vmcnt.*", "", r"line \d+: use-before-wait"),
    "ptx fault": (stencil, r"@%p\d+ ld", "ld", "out-of-bounds"),
    "ptx no store": (add, r"st\.global.*", "", r"data0\[0\] is not written"),
    "ptx store to an input": (add, "ret;", "st.global.u32 [%rd1+4], 7;", r"1\[1\] is an input"),
    "ptx rounding": (add, r"(?s)\.rn(.*?)\.rn(.*?)\.rn", r".rp\1.rp\2.rp", ELEMENT),
    "ptx endless loop": (add, "ret;", "again: bra again;", r"line \d+"),
    "rdna endless loop": (add, "s_endpgm", ".Lagain: s_branch .Lagain", r"line \d+"),
}  # fmt: skip


@pytest.fixture
def compare_edit(tmp_path, monkeypatch):
    def compare(target, program, pattern, replacement, **options):
        with Context(DEV=f"SIM+{target}"):
            path = dump(program, tmp_path / "kernels")
        edit(path, pattern, replacement)
        monkeypatch.setenv("ASMGEN_OVERRIDE", str(path.parent))
        options = {"figures": False, "reproducers": tmp_path, **options}
        (kernel,) = asmgen.compare(program, target=target, **options).kernels
        assert kernel.edit == str(path)
        return kernel

    monkeypatch.delenv("ASMGEN_CHECK")
    return compare


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_edit(name, compare_edit, monkeypatch):
    if "endless" in name:
        monkeypatch.setattr(trial, "_LEAST_SECONDS", 0.6)
    *change, report = WRONG[name]
    kernel = compare_edit(name.split()[0], *change)
    assert not kernel.match and kernel.reference == "right"
    assert re.search(report, kernel.mismatch), kernel.mismatch


@pytest.mark.parametrize(
    ("program", "pattern", "replacement"),
    [
        (stencil, r"fma\S+ +(\S+), (\S+), \w+, (\S+);", r"add.f32 \3,\3,\2; add.f32 \1,\3,\2;"),
        (lambda: data(4) / data(8)[4:], r"rcp\.rn", "rcp.approx.ftz"),
    ],
)  # fmt: skip
def test_an_edit_that_only_rounds_otherwise(program, pattern, replacement, compare_edit):
    kernel = compare_edit("ptx", program, pattern, replacement)
    assert kernel.match, kernel.mismatch


def test_a_change_within_the_bounds_is_noted(compare_edit):
    kernel = compare_edit("ptx", lambda: data(64).exp2(), r"(st\.global.*\{(%f\d+))", NEXT_FLOAT)
    assert kernel.match and "changes the results by up to" in kernel.notes[0]


def test_an_undefined_result_stays_so_in_a_wider_type(compare_edit):
    def quotient():
        a, b = (Tensor(np.uint32([value])).realize() for value in (7, 0))
        return (a // b).cast(dtypes.int64) + 5

    kernel = compare_edit("ptx", quotient, r", 5;", ", 4;")
    assert not kernel.match and "the generated kernel gives" in kernel.mismatch


def test_an_edit_that_is_right_only_at_the_first_size(compare_edit):
    def growing():
        for size in (1, 2):
            total = data(640).reshape(16, 40)[:, : Variable("n", 1, 40).bind(size)].sum().realize()
        return total

    kernel = compare_edit("ptx", growing, r"@%p\d+ bra\S* +\$reduce\w+;", "")
    assert not kernel.match and kernel.mismatch.endswith("The launch has n = 2.")


def test_an_edit_that_is_as_wrong_as_the_c(compare_edit):
    def wrapping():
        a, b = (Tensor(np.uint8([200, 9, 100])).realize() for _ in range(2))
        return (a + b).cast(dtypes.int32)

    kernel = compare_edit("ptx", wrapping, r", (255|0xff);", ", 1023;")
    assert (kernel.match, kernel.reference) == (False, "wrong")


def test_what_only_the_simulator_takes_is_an_error(compare_edit):
    with pytest.raises(CompileError, match=r"(?s)\.ptx: .*line \d+"):
        compare_edit("ptx", add, r"\.version \S+", ".version 6.0")


def test_an_edit_beside_ones_own_c(compare_edit, tmp_path):
    (tmp_path / "mine.c").write_text(
        "void mine(float *out, float *a, float *b) {\n"
        "  for (int i = 0; i < 4; i++) out[i] = i ? a[i] + b[i] : a[i] - b[i];\n}"
    )
    assert compare_edit("ptx", add, r"add\.rn", "sub.rn", reference=tmp_path / "mine.c")


def test_a_program_that_a_wrong_edit_breaks(tmp_path, monkeypatch):
    def checked():
        assert min(add().tolist()) > 5, "too small"

    subtract(dump(add, tmp_path))
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(tmp_path))
    result = asmgen.compare(checked, figures=False, reproducers=tmp_path / "saved")
    assert not result and "stopped early, perhaps for that reason: too small" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("size", [96, 4096])
def test_terms_missing_from_a_large_product(size, compare_edit):
    generator = np.random.default_rng(0)
    a, b = (generator.normal(size=shape).astype(np.float32) for shape in ((64, size), (size, 64)))
    kernel = compare_edit(
        "ptx",
        lambda: Tensor(a) @ Tensor(b),
        r"fma\.rn\.f32 +(%f\d+), \S+ \S+ (%f\d+);",
        r"mov.f32 \1, \2;",
    )
    assert not kernel.match and "First wrong element" in kernel.mismatch


@pytest.mark.parametrize(
    "name",
    [
        "ptx loop bound",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("rdna offset", "rdna missing wait", "ptx fault", "ptx store to an input")
        ),
    ],
)
def test_a_reproducer_runs_alone(name, compare_edit, tmp_path):
    def run(path):
        command = [sys.executable, path]
        return subprocess.run(command, env={"PATH": ""}, cwd="/", capture_output=True, text=True)

    program, pattern, replacement, _ = WRONG[name]
    kernel = compare_edit(name.split()[0], program, pattern, replacement)
    result = run(kernel.reproducer)
    assert result.returncode == 1 and result.stderr.startswith(f"{kernel.name}: "), result.stderr
    if name == "rdna offset":
        mended = tmp_path / "mended.py"
        with open(kernel.reproducer) as file:
            mended.write_text(file.read().replace(replacement, pattern, 1))
        assert run(mended).returncode == 0
