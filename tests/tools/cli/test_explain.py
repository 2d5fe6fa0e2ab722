"""`asmgen explain` and `asmgen.explain`, as a user calls them."""

import re

import pytest
from tinygrad import Tensor

import asmgen
from asmgen.tools.cli.main import main
from tests.tools.explain.programs import doubled, explained, padded

EXPRESSION = "x = Tensor.empty(32); x * 3"
SCRIPT = """\
import sys
from tinygrad import Tensor
print("from the script")
(Tensor.empty(int(sys.argv[1])) * 3).realize()
Tensor.empty(6).sum().realize()
assert "--fail" not in sys.argv
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(SCRIPT)
    return tmp_path / "model.py"


@pytest.fixture
def run(capfd, monkeypatch):
    monkeypatch.setattr("atexit.register", lambda function, *_, **__: function)
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        return main(["explain", *map(str, arguments)]), *capfd.readouterr()

    return run


def headings(text):
    return re.findall(r"^== ([^:\n]+)", text, re.MULTILINE)


def test_an_expression_is_shown_from_its_uops_to_its_registers(run):
    status, output, _ = run("--arch", "gfx1201", "-e", EXPRESSION)
    assert status == 0 and "RDNA gfx1201" in output and "\x1b" not in output
    shown = headings(output)
    assert shown[:5] == ["Schedule", "UOps", "C", "Passes", "lower"]
    assert shown[-2:] == ["Assembly", "Live registers"] and "insert waits" in shown
    assert re.search(r"global_store\S* .* write 16 bytes", output)


def test_stages_can_be_chosen(run):
    _, output, _ = run(
        "--target", "rdna", "--stage", "insert-waits", "--stage", "c", "-e", EXPRESSION
    )
    assert headings(output) == ["insert waits", "C"]
    assert re.search(r"^\+ s_waitcnt vmcnt\(0\)", output, re.MULTILINE)


def test_colour_adds_nothing_but_colour(run, monkeypatch):
    arguments = ("--target", "rdna", "--stage", "passes", "-e", EXPRESSION)
    _, plain, _ = run(*arguments)
    monkeypatch.setenv("FORCE_COLOR", "1")
    _, coloured, _ = run(*arguments)
    assert coloured != plain == re.sub(r"\x1b\[[\d;]+m", "", coloured)
    monkeypatch.setenv("NO_COLOR", "1")
    assert run(*arguments)[1] == plain


def test_a_script_gets_its_arguments_and_its_output_is_kept_apart(run, script):
    status, output, errors = run("--target", "rdna", "-o", "page.html", script, 5)
    assert (status, output, errors) == (0, "Wrote page.html: 2 kernels.\n", "from the script\n")
    assert re.findall("<h2>([Er]_.*)</h2>", script.with_name("page.html").read_text()) == [
        "E_5",
        "r_6",
    ]


def test_one_kernel_can_be_chosen(run, script):
    _, output, _ = run("--target", "rdna", "--kernel", "r_6", script, 5)
    assert output.startswith("r_6 for") and "E_5" not in output
    status, _, errors = run("--target", "rdna", "--kernel", "r_7", script, 5)
    assert status == 2 and "there are E_5, r_6" in errors


def test_the_kernels_before_a_script_fails_are_kept(run, script):
    status, _, errors = run("--target", "rdna", "-o", "page.html", script, 5, "--fail")
    assert status == 2 and "AssertionError" in errors
    assert "<h2>r_6</h2>" in script.with_name("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either a script, or -e"),
        (["-e", "1", "model.py"], "either a script, or -e"),
        (["absent.py"], "there is no script absent.py"),
        (["-e", "Tensor("], "not valid Python"),
        (["-e", "x = 1"], "must end with an expression"),
        (["-e", "Tensor.empty(3) + Tensor.empty(4)"], "the expression failed"),
        (["-e", "Tensor.empty(4).reshape(2, 2)"], "no kernel was launched"),
        (["--target", "vax", "-e", "1"], "there is no target 'vax'"),
        (["--target", "rdna", "--stage", "parse", "-e", EXPRESSION], "fold-offsets"),
        (["-o", "absent/page.html", "model.py"], "there is no folder absent"),
        (["-o", ".", "model.py"], "it is a folder"),
        (["-o", "model.py", "model.py"], "is a script"),
        (["-o", "page.html", "--steps", "-1", "model.py"], "from 0 to 100,000"),
        (["-o", "page.html", "--stage", "c", "model.py"], "--stage is for the terminal"),
        (["--steps", "5", "model.py"], "--steps is for the page"),
    ],
)
def test_a_mistake_is_named(run, script, arguments, cause):
    status, output, errors = run(*arguments)
    assert (status, output) == (2, "") and cause in errors
    assert script.read_text() == SCRIPT and not script.with_name("page.html").exists()


def test_own_inputs_are_for_an_expression_or_on_request(run, script):
    def has_own(*arguments):
        assert run("--target", "rdna", "-o", "page.html", *arguments)[0] == 0
        return '"hasOwnInputs":true' in script.with_name("page.html").read_text()

    assert has_own("-e", EXPRESSION) and has_own("--inputs", "own", script, 5)
    assert not has_own(script, 5) and not has_own("--inputs", "made-up", "-e", EXPRESSION)


def test_a_tensor_in_place_of_a_function_gets_advice():
    with pytest.raises(asmgen.AsmgenError, match="lambda"):
        asmgen.explain(Tensor.empty(4) + 1)


def test_a_name_cannot_steer_the_terminal():
    explanation = asmgen.explain(doubled, args=["a\x07\nb"], target="rdna", steps=0)
    assert explanation.kernels == ["a\x07\nb"]
    assert str(explanation).startswith(r"a\x07\nb for RDNA") and "\x07" not in str(explanation)


def test_an_edited_kernel_is_shown_as_generated_and_says_so(tmp_path):
    explained(padded, "rdna", ASMGEN_DUMP=str(tmp_path))
    (path,) = tmp_path.glob("*.s")
    path.write_text(path.read_text().replace("s_endpgm", "s_nop 7\n    s_endpgm"))
    text = explained(padded, "rdna", ASMGEN_OVERRIDE=str(tmp_path)).text()
    assert "Edited" in text and "s_nop" not in text and "== fold offsets" in text
