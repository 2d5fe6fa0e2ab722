"""Each exercise fails as it comes, passes when solved, and explains the likely mistakes.

Lesson 8's needs its package installed, so `test_lessons.py` alone covers it.
"""

import runpy
import sys

import pytest

from tests.course.lessons import COURSE

HELPERS = ("counts", "judge", "listing")


@pytest.fixture
def check(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(COURSE)
    monkeypatch.chdir(tmp_path)
    main = runpy.run_path(str(COURSE / "check.py"))["main"]
    yield lambda *arguments: (main([*map(str, arguments)]), capsys.readouterr().out)
    for name in [x for x in sys.modules if x.startswith("lesson") or x in HELPERS]:
        del sys.modules[name]


def solution(number):
    (path,) = (COURSE / "solutions").glob(f"{number}.*")
    return path


@pytest.mark.parametrize("number", range(1, 8))
def test_an_exercise_fails_until_it_is_solved(check, number):
    status, message = check(number)
    assert (status, message[:8]) == (1, "Not yet.")
    status, message = check(number, solution(number))
    assert (status, message[:7]) == (0, "Solved."), message


@pytest.mark.parametrize("number", [9, 10])
def test_a_kernel_that_is_right_and_fast_is_accepted(check, number):
    """`test_lessons.py` sees the exercise fail."""
    status, message = check(number, solution(number))
    assert (status, message[:7]) == (0, "Solved."), message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "right", "wrong", "message"),
    [
        (1, "sub.rn.f32", "subtract.f32", "answer.ptx, line"),
        (2, "ld.global.s8          %r4", "ld.global.u8 %r4", "b is negative"),
        (2, "cvt.s32.s8", "mov.b32", "passes 8 bits"),
        (3, "@%p0 bra              $done;", "", "n = 0"),
        (3, "setp.gt.s32", "setp.ge.s32", "n = 7"),
        (3, "@%p0 bra              $again;", "$x: bra $x;", "n = 7"),
        (4, "mov.f32               %f1, 0f00000000;", "", "when the predicate is false"),
        (4, "%r0, 30", "%r0, 31", "out-of-bounds"),
        (4, "@%p0 ld.global.f32    %f0, [%rd1+-4];",
         "@!%p0 bra $x;\nld.global.f32 %f0, [%rd1+-4];\n$x:", "no branch"),
        (5, "-factor, number", "factor, number", "x[99-i]"),
        (5, '"shl.b32"', '"unknown"', "can go too"),
        (6, "first < top < last", "False", "second trip"),
        (6, "ranges[other][1] >= start", "ranges[other][1] >= start - 4", "are enough"),
        (6, "return numbers", "return {}", "needs a number"),
        (7, "vmcnt(2)", "vmcnt(0)", "`v_rcp_f32` runs with 0"),
        (7, "vmcnt(1)", "0", "`v_mul_f32` runs with 0"),
        (7, "vmcnt(0)", "vmcnt(1)", "use-before-wait"),
        (7, "s_waitcnt_depctr   0xfff", "s_nop 7", "trans-use"),
        (9, "(16, 8, 4, 2, 1)", "(8, 4, 2, 1)", "results are wrong"),
        (9, "row < rows", "row <= rows", "out-of-bounds"),
        (9, "sums.store(row, total, where=lane == 0)",
         "sums.store(row, 0, where=lane == 0); sums.atomic_add(row, total, where=lane == 0)",
         "34 requests"),
        (9, "total += x[row, column]", "total = total + x[row, column]", "answer.py, line 13"),
        (9, "kernel = ", "other = ", "must set `kernel`"),
        (10, "(32, 36)", "(32, 32)", "bank conflicts"),
        (10, "thread.barrier()  # The tiles", "# The tiles", "answer.py"),
        (10, "thread.barrier()  # Every", "# Every", "race"),
        (10, "x_tile[down, at]", "x.load((top + down, start + at), where=(top + down < rows) "
         "& (start + at < depth))", "tiles of both operands"),
    ],
)  # fmt: skip
def test_a_mistake_is_explained(check, tmp_path, number, right, wrong, message):
    text, answer = solution(number).read_text(), tmp_path / f"answer{solution(number).suffix}"
    assert text.count(right) == 1
    answer.write_text(text.replace(right, wrong))
    status, output = check(number, answer)
    assert status == 1 and message in output, output


@pytest.mark.parametrize(("number", "encoding"), [(4, "utf-8-sig"), (7, "utf-16")])
def test_an_answer_saved_on_windows(check, tmp_path, number, encoding):
    (answer := tmp_path / "answer").write_text(
        solution(number).read_text(), encoding, newline="\r\n"
    )
    assert check(number, answer)[0] == 0


def test_the_reader_s_own_settings_do_not_count(check, monkeypatch):
    monkeypatch.setenv("ASMGEN_OVERRIDE", "nowhere")
    assert check(1, solution(1))[0] == 0
