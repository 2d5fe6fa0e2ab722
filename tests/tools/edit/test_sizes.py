"""Edits that choose their own grid and block, and edits in an export."""

import re

import numpy as np
import pytest
from tinygrad import Device, Tensor, TinyJit, Variable

import asmgen
from asmgen.bridge.edit import warn_of_unused_files
from asmgen.errors import CompileError, LimitError
from asmgen.tools.capture import capture
from asmgen.tools.profile.session import Session
from tests.tools.edit.helpers import X, dump, edit, subtract


def model(x):
    return x + Tensor(X[:96]).realize()


def program():
    return model(Tensor(X[100:196]).realize())


def sixteen_at_a_time(thread, out, x, y):
    i = thread.block_index.x * 16 + thread.index.x
    out[i] = x[i] + y[i]


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The dump of `program`, in a folder of edits."""
    path = dump(program, tmp_path / "kernels")
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(path.parent))
    yield path
    warn_of_unused_files()


def rewrite(path, grid=6):
    """Put other code in the file, which has six blocks of 16."""
    kernel = asmgen.kernel(sixteen_at_a_time, grid=6, block=16, name=path.name.split(".")[0])
    capture(lambda: kernel(*(Tensor.empty(96) for _ in range(3))), (kernels := []).append)
    path.write_text(f"{kernels[0].assembly}\n// asmgen grid: {grid}\n// asmgen block: 16, 1\n")


def exported(function, folder):
    target = Device.default.renderer.target
    module = asmgen.export(function, X[:96], target=target.device.lower(), arch=target.arch)
    module.save(folder)
    return module, asmgen.load(folder)


@pytest.mark.slow
def test_an_edit_with_other_sizes_in_each_tool(each_target, path, tmp_path):
    assert "asmgen block: 16," not in path.read_text()
    rewrite(path)
    jitted = TinyJit(lambda x, y: (x + y).realize())
    for start in range(3):
        x, y = X[start : start + 96], X[:96]
        np.testing.assert_array_equal(jitted(Tensor(x), Tensor(y)).numpy(), x + y)
    (row,) = asmgen.compare(program, figures=False).kernels
    assert row.match and row.edit == str(path)
    (session := Session()).run(program)
    assert [(x.grid, x.block) for x in session.profile().kernels] == [((6, 1, 1), (16, 1, 1))]
    assert asmgen.explain(program, steps=5)._reports[0].trace is not None
    module, loaded = exported(model, tmp_path / "export")
    assert "grid [6, 1, 1] block [16, 1, 1]" in str(module)
    np.testing.assert_array_equal(loaded(X[1:97]), X[1:97] + X[:96])


@pytest.mark.slow
def test_a_grid_that_is_too_small_is_a_mismatch(path, tmp_path):
    rewrite(path, grid=5)
    (row,) = asmgen.compare(program, figures=False, reproducers=tmp_path).kernels
    assert "data0[80] is not written" in row.mismatch


def test_a_grid_may_follow_a_variable(tmp_path, monkeypatch):
    def symbolic(n=600):
        x = Tensor(X).realize()
        return (x[: Variable("n", 1, 640).bind(n)] * 2).contiguous()

    path = dump(symbolic, tmp_path)
    assert "asmgen grid" not in path.read_text()
    path.write_text(path.read_text() + "// asmgen grid: (n + 299) // 300\n")
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(tmp_path))
    for n, blocks in ((600, 2), (1, 1)):
        capture(lambda n=n: symbolic(n), (kernels := []).append)
        assert kernels[0].grid == (blocks, 1, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("block: 7", r"asks for a block of .* launched with \(7, 1, 1\)"),
        ("block: 2048", "has 2048 along x"),
        ("block: 0", r"line \d+: the block must be one to three whole numbers"),
        ("block: 32 x 4", "must be one to three"),
        ("block: open('x')", "must be one to three"),
        ("grid: 1", "the grid is given twice"),
    ],
)
def test_wrong_sizes_are_refused(each_target, path, line, cause):
    edit(path, "asmgen block.*", f"asmgen {line}")
    with pytest.raises((CompileError, LimitError), match=f"{re.escape(str(path))}.*{cause}"):
        program().realize()


def test_an_export_holds_an_edit_and_says_so(each_target, path, tmp_path, capsys):
    subtract(path)
    module, loaded = exported(model, tmp_path / "export")
    assert f"the export model holds {path}" in capsys.readouterr().err
    assert f"edit {path.name} in place of" in str(module)
    (text,) = (tmp_path / "export/kernels").glob(f"*{path.suffix}")
    assert f"Edited by hand: {path.name}" in text.read_text()
    np.testing.assert_array_equal(loaded(X[100:196]), program().numpy())
    assert (loaded(X[100:196]) != X[100:196] + X[:96]).any()


def test_an_export_that_holds_no_edit_warns_and_can_be_dumped(path, tmp_path, monkeypatch, capsys):
    subtract(path)
    monkeypatch.setenv("ASMGEN_DUMP", str(path.parent))
    asmgen.export(lambda x: x * 3, X[:8], name="other")
    assert "the export other holds no edit" in capsys.readouterr().err
    assert len(list(path.parent.iterdir())) == 2
