"""A second run takes its kernels and programs from the disk, and never a stale one."""

import collections
import dataclasses
import importlib
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tinygrad
from tinygrad import Context, Device, Tensor, UOp, helpers
from tinygrad.codegen import to_program_cache
from tinygrad.schedule import schedule_cache
from tinygrad.uop.ops import KernelInfo, Ops

import asmgen
from asmgen import cache
from asmgen.bridge import beginning, scheduling
from asmgen.bridge.warm import circumstances, foreign, values
from asmgen.compiler import pipeline
from asmgen.frontend.program import ProgramView
from tests.bridge.process import output_of, python
from tests.test_layout import MODULES

X = np.arange(24, dtype=np.float32).reshape(6, 4)
EVERYTHING = {"graphs", "regrouped", "programs"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Computes as a new process would, and gives the sections of the cache that were written."""
    monkeypatch.setattr(helpers, "cache_dir", str(tmp_path))
    monkeypatch.setenv("ASMGEN_CHECK", "0")
    monkeypatch.setattr(circumstances, "_changes", {})

    def run(function=lambda: (Tensor(X) + 7).sum(axis=1).numpy()):
        to_program_cache.clear()
        schedule_cache.clear()
        scheduling._regroup.cache_clear()
        with mock.patch.object(cache, "write", wraps=cache.write) as write:
            np.testing.assert_array_equal(function(), (X + 7).sum(axis=1))
        return {call.args[-1] for call in write.mock_calls} & EVERYTHING

    yield run
    to_program_cache.clear()  # These were not checked.


def texts():
    return [ProgramView(program).text for program in to_program_cache.values()]


def test_a_second_run_gets_the_same_programs(each_target, run):
    assert run() == EVERYTHING
    first = dict(to_program_cache)
    assert run() == set()
    assert to_program_cache == first


def test_a_second_process_compiles_nothing_and_starts_no_worker(tmp_path):
    script = """
        import sys
        from tinygrad import Tensor, Variable
        from tinygrad.engine import worker
        x = Tensor([[1.0, 2], [3, 4], [5, 6]])[: Variable("n", 1, 3).bind(2)]
        print(((x * -0.5).contiguous().sum(axis=0) + float("inf")).reciprocal().tolist())
        print(worker.worker_pool is not None)
    """
    settings = {"XDG_CACHE_HOME": str(tmp_path), "ASMGEN_CHECK": "0", "PARALLEL": "1"}
    listings = []
    for has_pool in (True, False):
        assert output_of(python(script, DEV="SIM+PTX", **settings)).split("\n")[:2] == [
            "[0.0, 0.0]",
            str(has_pool),
        ]
        listings.append(set(tmp_path.glob("tinygrad/asmgen/*/*")))
    assert listings[0] == listings[1]
    assert {path.parent.name for path in listings[0]} >= EVERYTHING


def test_a_tiled_product_is_kept(each_target, run):
    def by_a_product():
        tall = Tensor(np.tile(X + 7, (11, 8)))
        return (tall @ Tensor(np.full((32, 64), 1 / 8, np.float32))).numpy()[:6, 0]

    assert [run(by_a_product), run(by_a_product)] == [EVERYTHING, set()]
    assert any("barrier" in text or "bar.sync" in text for text in texts())


def test_damage_costs_only_a_compilation(run, tmp_path):
    run()
    for entry in tmp_path.glob("asmgen/*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert [run(), run()] == [EVERYTHING, set()]


def test_each_setting_has_programs_of_its_own(run, monkeypatch):
    run()
    plain = texts()
    for variables in ({"DEV": "SIM+PTX::sm_75"}, {"NOOPT": 1}, {"TUPLE_ORDER": 0}):
        with Context(**variables):
            assert "programs" in run()
    with monkeypatch.context() as patch:
        patch.setenv("ASMGEN_MAX_REGISTERS", "40")
        assert "programs" in run() and ".maxnreg 40" in texts()[-1]
    with monkeypatch.context() as patch:
        renderer = Device.default.renderer
        facts = dataclasses.replace(renderer.chip_facts, multiprocessors=2)
        patch.setattr(renderer, "chip_facts", facts)
        assert run() == {"regrouped", "programs"}
    with Context(DEBUG=1):
        assert (run(), texts()) == (set(), plain)


def test_a_variable_that_tinygrad_may_have_read_stays_in_the_key(run, monkeypatch):
    keys = [circumstances.key()]
    monkeypatch.setenv("UNRELATED", "1")
    assert circumstances.key() == keys[0] is not None
    monkeypatch.setenv("ALLOW_HALF8", "1")
    keys.append(circumstances.key())
    monkeypatch.delenv("ALLOW_HALF8")
    assert len({*keys, circumstances.key()}) == 3


def test_tinygrads_compiler_reads_the_environment_only_by_literal_names():
    root = Path(tinygrad.__file__).parent
    for folder in ("codegen", "schedule", "uop", "mixin"):
        for path in (root / folder).rglob("*.py"):
            text = path.read_text(encoding="utf-8")
            assert not re.findall(r"""getenv\((?!"\w+")|environ(\.get|\[[^]]*\](?!,| =))""", text)


@pytest.fixture
def target(run, tmp_path, monkeypatch):
    """The one file of a package, which is taken for a target's."""
    (source := tmp_path / "package" / "__init__.py").parent.mkdir()
    source.write_text("first")
    module = mock.NonCallableMock(spec=[], __path__=[str(source.parent)])
    monkeypatch.setattr(beginning, "TIME", float("inf"))
    monkeypatch.setattr(circumstances, "is_patched", lambda target: False)
    monkeypatch.setitem(sys.modules, "package", module)
    yield source
    circumstances._source.cache_clear()


def test_the_key_follows_the_source(target):
    first = circumstances.key("package")
    target.write_text("other")
    circumstances._source.cache_clear()
    assert None not in (keys := {first, circumstances.key("package")}) and len(keys) == 2


def test_nothing_is_kept_once_the_source_has_changed_under_the_program(target, monkeypatch):
    key = circumstances.key("package")
    assert circumstances.still_hold(key, "package")
    monkeypatch.setattr(beginning, "TIME", target.stat().st_ctime)
    assert not circumstances.still_hold(key, "package")
    circumstances._source.cache_clear()
    assert circumstances.key("package") is None


def test_a_users_pass_runs_and_is_not_kept(run, monkeypatch):
    run()
    seen = []
    added = pipeline.Pass("mine", lambda kernel, machine: seen.append(kernel.name))
    monkeypatch.setattr(pipeline, "SHARED_PASSES", (added, *pipeline.SHARED_PASSES))
    assert run() == set() and seen


def test_none_of_our_modules_is_taken_for_patched():
    for name in MODULES.keys() - {"asmgen_targets.ptx.runtime.pycuda_driver"}:  # It needs a driver.
        if name.startswith(("asmgen.compiler", "asmgen.frontend", "asmgen_targets")):
            importlib.import_module(name)
    assert not foreign.is_patched("asmgen_targets")


def test_a_replaced_method_runs(run):
    run()
    renderer = Device.default.renderer
    for owner, name in ((renderer, "render"), (renderer.compiler, "compile")):
        with mock.patch.object(owner, name, wraps=getattr(owner, name)) as spy:
            assert run() == set() and spy.called


def test_whoever_watches_sees_a_compilation(run, monkeypatch, capsys):
    run()
    with Context(DEBUG=4):
        run()
    assert ".visible .entry" in capsys.readouterr().out
    with mock.patch.object(cache, "read", wraps=cache.read) as read:
        assert ".entry" in asmgen.explain(lambda: Tensor(X) + 7).text()
        with Context(CCACHE=0, SCACHE=0):
            run()
        monkeypatch.setenv("ASMGEN_CHECK", "1")
        run()
    assert EVERYTHING.isdisjoint(call.args[-1] for call in read.mock_calls)


def test_an_edit_replaces_a_kept_program_and_is_not_kept(run, tmp_path, monkeypatch):
    def add_seven():
        return (Tensor(X) + 7).numpy().sum(axis=1)

    for name in ("DUMP", "OVERRIDE"):
        monkeypatch.setenv(f"ASMGEN_{name}", str(tmp_path / "edits"))
    run(add_seven)
    (file,) = (tmp_path / "edits").glob("*.ptx")
    generated = file.read_text()
    file.write_text(generated.replace("0f40E00000", "0f41000000"))  # 7 becomes 8.
    assert run(lambda: add_seven() - 4) == set()
    file.write_text(generated)
    assert run(add_seven) == set()


def test_keys_tell_apart_what_tinygrads_do_not():
    sink = UOp.const(1).sink(arg=KernelInfo())
    assert sink.key == sink.rtag(1).key
    others = [sink, sink.rtag(1), UOp.const(0.0), UOp.const(-0.0), UOp.const(0), UOp.const(False)]
    assert len({None, *map(values.key, others)}) == 1 + len(others)
    # Which equal objects are one object depends on a value's history.
    assert values.key([text := "a b", text]) == values.key(["a b", " ".join("ab")])


@pytest.mark.parametrize("argument", [object(), lambda: 0, collections.namedtuple("Mine", "x")(1)])
def test_a_users_object_has_no_key(argument):
    assert values.key(UOp(Ops.CUSTOM, arg=argument)) is None


def test_a_long_chain_is_kept():
    chain = UOp.variable("x", 0, 1)
    for _ in range(2 * sys.getrecursionlimit()):
        chain = chain.replace(op=Ops.NOOP, src=(chain,), arg=None)
    assert values.key(chain) and values.load(values.dump([chain]))[0] is chain
