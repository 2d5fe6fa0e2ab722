"""No state of a cache changes a result, and a change of settings is never served from one."""

import concurrent.futures
import errno
import os
import signal
import sys

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, helpers
from tinygrad.codegen import to_program, to_program_cache
from tinygrad.codegen.opt import Opt, OptOps, search
from tinygrad.engine.realize import lower_and_compile
from tinygrad.engine.worker import terminate_worker_pool
from tinygrad.helpers import Target

from asmgen import cache
from asmgen.bridge import caches
from asmgen.frontend.program import ProgramView
from asmgen_targets.ptx.runtime.compiler import CubinCompiler, compiler_for
from tests.bridge.process import output_of, python
from tests.ptx.runtime.test_compiler import EMPTY_KERNEL

FINDING = [Opt(OptOps.UPCAST, 0, 2)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(helpers, "cache_dir", str(tmp_path / "tinygrad"))
    return tmp_path / "tinygrad" / "asmgen"


def beam_key(dev):
    with Context(DEV=dev):
        renderer = Device.default.renderer
    return {"ast": b"", "amt": 1, "device": renderer.target.device, "suffix": renderer.suffix}


def test_beam_searches_once_and_again_after_damage(each_target, folder, monkeypatch):
    monkeypatch.setattr(search, "actions", [*FINDING, Opt(OptOps.GROUP, 0, 4)])
    timed, time_program, compiled_before = [], search._time_program, set(to_program_cache)

    def counted(*arguments, **options):
        timed.append(time_program(*arguments, **options))
        return timed[-1]

    def searches():
        timed.clear()
        for key in to_program_cache.keys() - compiled_before:
            del to_program_cache[key]
        a = np.arange(24, dtype=np.float32).reshape(6, 4)
        with Context(BEAM=1, PARALLEL=0):
            np.testing.assert_array_equal(Tensor(a).sum(axis=1).numpy(), a.sum(axis=1))
        return bool(timed)

    monkeypatch.setattr(search, "_time_program", counted)
    assert [searches(), searches()] == [True, False]
    (entry,) = (folder / "beam").iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert [searches(), searches()] == [True, False]


@pytest.mark.parametrize(
    ("dev", "other_chip", "variables"),
    [
        ("SIM+PTX", "sm_75", ["FAST_MATH", "MAX_REGISTERS"]),
        ("SIM+RDNA", "gfx1201", ["FAST_MATH", "MAX_REGISTERS", "WAIT_ALL"]),
    ],
)
def test_beams_key_covers_the_chip_the_settings_and_the_source(
    folder, monkeypatch, dev, other_chip, variables
):
    key = beam_key(dev)
    search.diskcache_put("beam_search", key, FINDING)
    assert search.diskcache_get("beam_search", beam_key(f"{dev}::{other_chip}")) is None
    for variable in variables:
        with monkeypatch.context() as patch:
            patch.setenv(f"ASMGEN_{variable}", "1")
            assert search.diskcache_get("beam_search", key) is None
    assert search.diskcache_get("beam_search", key) == FINDING
    monkeypatch.setattr(caches, "_version", lambda backend: "edited")
    assert search.diskcache_get("beam_search", key) is None


def test_other_renderers_keep_tinygrads_beam_cache(folder):
    key = beam_key("SIM+PTX") | {"device": "CUDA", "suffix": "PTX"}
    search.diskcache_put("beam_search", key, FINDING)
    assert helpers.diskcache_get("beam_search", key) == FINDING
    assert search.diskcache_get("beam_search", key) == FINDING
    assert not folder.exists()


def test_a_changed_setting_reaches_compiled_kernels_and_workers(monkeypatch):
    def capped():
        linear = (Tensor.empty(3) + 41).schedule_linear(Tensor.empty(5) + 43)
        return [".maxnreg 40" in call.src[0].src[2].arg for call in lower_and_compile(linear).src]

    with Context(DEV="SIM+PTX", PARALLEL=1):
        assert capped() == [False, False]
        monkeypatch.setenv("ASMGEN_MAX_REGISTERS", "40")
        assert capped() == [True, True]
    terminate_worker_pool()


@pytest.mark.slow
def test_workers_that_began_for_another_target_get_todays_settings():
    script = """
        import os
        from tinygrad import Context, Tensor
        from tinygrad.engine.realize import lower_and_compile
        for device in ("SIM+RDNA", "SIM+PTX"):
            with Context(DEV=device):
                linear = (Tensor.empty(3) + 41).schedule_linear(Tensor.empty(5) + 43)
                texts = [call.src[0].src[2].arg for call in lower_and_compile(linear).src]
            os.environ["ASMGEN_MAX_REGISTERS"] = "40"
        print([".maxnreg 40" in text for text in texts])
    """
    assert output_of(python(script, PARALLEL="1")).strip() == "[True, True]"


def test_a_cubin_is_linked_once_for_each_chip_from_any_thread(folder, monkeypatch):
    linked, link = [], CubinCompiler.compile
    monkeypatch.setattr(CubinCompiler, "compile", lambda *both: linked.append(1) or link(*both))

    def cubin(chip="sm_89"):
        return compiler_for(Target("NV", arch=chip)).compile_cached(EMPTY_KERNEL)

    first = cubin()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert (pool.submit(cubin).result(), len(linked)) == (first, 1)
    (entry,) = (folder / "cubins").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert (cubin(), len(linked)) == (first, 2)
    assert cubin("sm_90") != first


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC], ids=["read-only", "full"])
def test_a_folder_that_takes_no_writes_is_still_read(folder, monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    cache.write("old", b"kept")
    for function in ("open", "utime", "mkdir"):
        monkeypatch.setattr(os, function, refuse)
    cache.write("new", b"lost")
    assert (cache.read("old"), cache.read("new")) == (b"kept", None)


def test_processes_share_an_entry_and_one_is_killed_in_mid_write(folder):
    # Past RLIMIT_FSIZE, a write is cut short and the process is killed.
    program = """
        import os, resource, signal
        from asmgen import cache

        cache.MAX_SECTION_BYTES = 1 << 20  # So that they also prune at once.
        payloads = [bytes([number]) * 50_000 for number in range(2)]
        child = os.fork()
        for _ in range(100):
            cache.write("shared", payloads[bool(child)])
            assert cache.read("shared") in payloads
        if not child:
            os._exit(0)
        assert os.wait()[1] == 0
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        cache.write("shared", bytes([9]) * 50_000)
    """
    result = python(program, XDG_CACHE_HOME=str(folder.parent.parent))
    assert result.returncode == -signal.SIGXFSZ, result.stderr
    assert [path.stat().st_size for path in folder.glob("*/*.part")] == [1000]
    assert cache.read("shared") in (bytes([0]) * 50_000, bytes([1]) * 50_000)


def test_a_section_stays_small_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_SECTION_BYTES", 32 * 4096)
    cache.write("used", b"often")
    for number in range(100):
        cache.write(f"once{number}", bytes(1000))
        os.utime(folder / "simulator" / f"once{number}", (number, number))
        assert cache.read("used") == b"often"
    assert 32 <= len(list((folder / "simulator").iterdir())) < 48
    assert cache.read("once0") is None
    assert cache.read("once99") == bytes(1000)


def test_two_threads_compile_at_once(each_target):
    """From linearized UOps on: tinygrad's own stages are not made for threads."""
    device, renderer = Device.default, Device.default.renderer
    inputs = [np.arange(size, dtype=np.float32) for size in (37, 41)]
    jobs = []
    for a in inputs:
        source = Tensor(a).realize()
        (call,) = (source * source).sum().schedule_linear().src
        buffers = [each.buffer.ensure_allocated() for each in call.src[1:]]
        jobs.append((to_program(call.src[0], renderer), buffers))

    def work(job):
        program, buffers = job
        elf = program.to_elf()
        assert (
            renderer.compiler.compile_cached(renderer.render(list(ProgramView(program).uops)))
            == elf.lib
        )
        grid, block = program.arg.launch_dims({})
        device.runtime(elf)(*(each._buf for each in buffers), global_size=grid, local_size=block)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(work, jobs))
    finally:
        sys.setswitchinterval(interval)
    assert [buffers[0].numpy()[0] for _, buffers in jobs] == [(a * a).sum() for a in inputs]
