"""Lesson 8's target is right, and the course needs only what is public."""

import ast
import re
import sys

import pytest

import asmgen
from asmgen import targeting
from tests.bridge.process import fake_distribution, output_of, python, run
from tests.course.lessons import COURSE

REFERENCE = (COURSE.parent / "targets.md").read_text()
# These come only to a target that sets one of the private hooks.
PRIVATE_OPS = {"OFFSET", "TO_MINIFLOAT", "FROM_MINIFLOAT", "MMA", "SHUFFLE"}
PRIVATE_OPS |= {"LOAD_MATRICES", "LOAD_TRANSPOSED", "SETTLE"}

EDIT_AND_EXPLAIN = """
import os, pathlib, sys
import asmgen
from tinygrad import Tensor

def program():
    return Tensor([1.0, 2.0, 3.0]).exp() + 1

assert "r0 = param.i64 0" in asmgen.explain(program, target="toy").html()
os.environ["ASMGEN_DUMP"] = os.environ["ASMGEN_OVERRIDE"] = os.environ["FOLDER"]
print(asmgen.compare(program, target="toy").match)
(dump,) = pathlib.Path(os.environ["FOLDER"]).glob("*.toy")
dump.write_text(dump.read_text().replace("add.f32", "sub.f32"))
print(asmgen.compare(program, target="toy", reproducers=dump.parent.parent).match)
"""


@pytest.fixture
def with_toy(tmp_path):
    fake_distribution(tmp_path, "toy", "1.0", "[asmgen.targets]\nTOY = toy_target:ToyBackend\n")
    return {"PYTHONPATH": f"{tmp_path}:{COURSE / 'lesson8'}", "DEV": "TOY"}


@pytest.mark.slow
def test_it_passes_the_selftest(with_toy):
    report = output_of(run(sys.executable, "-m", "asmgen", "selftest", **with_toy))
    assert "as toy1" in report and re.search(r"(\d\d) of \1 checks passed", report)


@pytest.mark.slow
def test_its_kernels_can_be_explained_edited_and_compared(with_toy, tmp_path):
    result = python(EDIT_AND_EXPLAIN, FOLDER=str(tmp_path / "kernels"), **with_toy)
    assert output_of(result).split() == ["True", "False"]


def test_the_reference_has_every_name_and_operation():
    operations = {x for x, op in vars(targeting.ops).items() if isinstance(op, targeting.Opcode)}
    names = {*targeting.__all__, *operations - PRIVATE_OPS}
    assert names - set(re.findall(r"`(\w+)", REFERENCE)) == set()


def test_the_course_uses_only_public_names():
    used = set()
    for path in COURSE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                used |= {f"{node.module}.{each.name}" for each in node.names}
            elif isinstance(node, ast.Import):
                used |= {each.name for each in node.names}
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                used.add(f"{node.value.id}.{node.attr}")
    public = {f"asmgen.{name}" for name in asmgen.__all__}
    public |= {f"asmgen.targeting.{name}" for name in targeting.__all__}
    ours = {name for name in used if name.startswith(("asmgen.", "asmgen_"))}
    assert ours and ours - public == set()
