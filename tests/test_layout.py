"""The source keeps to its layers, and the core serves every target alike."""

import ast
import functools
import graphlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import asmgen
import asmgen_targets

CORE = sorted(Path(asmgen.__file__).parent.rglob("*.py"))
TARGET_WORDS = re.compile(r"ptx|rdna|cuda|nvidia|\bamd|gfx|sm_\d|asmgen_targets", re.IGNORECASE)
SHARED = ("compiler", "lowering", "simulator")


def words_in_code(path):
    """The names and strings of a module, without its comments and docstrings."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if node not in prose:
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


@pytest.mark.parametrize("package", SHARED)
def test_shared_code_names_no_target(package):
    paths = [path for path in CORE if package in path.parts]
    assert paths
    found = [
        (p.name, word) for p in paths for word in words_in_code(p) if TARGET_WORDS.search(word)
    ]
    assert found == []


# A layer may import those of a lower rank. Two of one rank do not import each other.
RANKS = {
    "asmgen.errors": 0,
    "asmgen.settings": 1,
    "asmgen.cache": 1,
    "asmgen.layout": 1,
    "asmgen.compiler": 2,
    "asmgen.simulator": 2,
    "asmgen.frontend": 3,
    "asmgen.bridge": 4,
    "asmgen.aot": 5,
    "asmgen.tools": 5,
    "asmgen.tools.cli": 6,
    "asmgen": 7,  # The public names.
    "asmgen_targets": 8,
}
MODULES = {
    ".".join((package.__name__, *path.relative_to(root).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for package in (asmgen, asmgen_targets)
    for root in package.__path__
    for path in Path(root).rglob("*.py")
}
STACK_WORDS = {"_getframe", "currentframe", "f_back", "walk_stack", "extract_stack"}


def layer_of(module):
    return max((name for name in RANKS if f"{module}.".startswith(f"{name}.")), key=len)


@functools.cache
def imports_of(module):
    """All that it imports, also late or only for type checks."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            members = (f"{node.module}.{each.name}" for each in node.names)
            found.update(each if each in MODULES else node.module for each in members)
    return found


def importers_of(*packages):
    return [m for m in MODULES if any(x.partition(".")[0] in packages for x in imports_of(m))]


def test_a_layer_imports_only_lower_ones():
    upward = [
        (module, imported)
        for module in MODULES
        for imported in imports_of(module) & MODULES.keys()
        if layer_of(imported) != layer_of(module)
        and RANKS[layer_of(imported)] >= RANKS[layer_of(module)]
    ]
    assert upward == []


def test_no_imports_form_a_circle():
    graphlib.TopologicalSorter({module: imports_of(module) for module in MODULES}).prepare()


def test_few_modules_beyond_the_front_end_and_the_bridge_import_tinygrad():
    layers = [layer_of(module) for module in importers_of("tinygrad")]
    assert "asmgen.frontend" in layers
    assert not {"asmgen.compiler", "asmgen.simulator"} & set(layers)
    assert sum(each not in ("asmgen.frontend", "asmgen.bridge") for each in layers) < 25


def test_shipped_code_uses_no_mocks():
    assert importers_of("unittest", "mock", "pytest") == []


def test_only_the_tracer_the_profiler_and_the_builder_look_at_the_stack():
    """`n == 1` must be an error in a model, and false inside tinygrad, on the very same object.

    And a profile names the user's lines, as does a mistake in a kernel that is built by hand.
    """
    users = [name for name, path in MODULES.items() if STACK_WORDS & set(words_in_code(path))]
    assert sorted(users) == [
        "asmgen.bridge.capture.lines",
        "asmgen.bridge.tracing.frames",
        "asmgen.frontend.handwritten.lines",
    ]


def test_a_program_that_merely_runs_imports_none_of_the_tools_libraries():
    """They would slow every start, and that of each of tinygrad's compile workers."""
    program = (
        "import sys, asmgen; from tinygrad import Tensor; x = Tensor.empty(16, 16);"
        "(x @ x).argmax().realize(); print(*sys.modules)"
    )
    environment = os.environ | {"DEV": "SIM+PTX", "PARALLEL": "0"}
    imported = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert {"ml_dtypes", "onnx"}.isdisjoint(imported.split())
