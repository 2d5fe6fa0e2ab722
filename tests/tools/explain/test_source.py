"""The statement that is shown for a kernel holds none of the data that is written out in it."""

import pytest

from asmgen.frontend.source_lines import Line
from asmgen.tools.explain.source import source_of


@pytest.mark.parametrize(
    ("text", "number", "shown"),
    [
        ("y = x.reshape((2, -1)).sum(0) * 0.5  # mine", 1, "y = x.reshape((2, -1)).sum(0) * 0.5"),
        ("y = Tensor([[-7, 8],\n  [9, 10]]) + f([a, b])", 2, "y = Tensor([...]) + f([a, b])"),
        ("y = f('key', b'k', f'{x}k', (1.5, 2))", 1, "y = f(..., ..., ..., (..., ...))"),
        ("for x in f([3]):\n  y = x + 1", 1, "for x in f([...]):"),
        ("for x in f([3]):\n  y = x + 1", 2, "y = x + 1"),
        ("a = 1; b = a", 1, "a = 1; b = a"),
        ("%timeit f([3])", 1, ""),
        ("", 5, ""),
    ],
)
def test_a_statement_is_shown_without_its_strings_and_lists(tmp_path, text, number, shown):
    (tmp_path / "model.py").write_text(text)
    assert source_of(Line(str(tmp_path / "model.py"), number))[:2] == (f"model.py:{number}", shown)
