"""The environment of every test, set before anything imports tinygrad.

Tests run on the simulator unless DEV says otherwise: `DEV=PTX pytest` uses a GPU if there is one.
"""

import gc
import os
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("DEV", "SIM+PTX::sm_89")
os.environ.setdefault("ASMGEN_CHECK", "1")
# The tests keep every core busy already, so tinygrad's compile workers would only add start-ups.
os.environ.setdefault("PARALLEL", "0")
# A compilation makes objects by the million, and Python looks for cycles after every 700.
gc.set_threshold(50_000)

# Compiled kernels go to a folder of this run, so that no test meets a stale one or leaves one in
# the user's cache. Models stay where they were, and are downloaded once.
_user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_user_cache / "huggingface"))
_test_cache = tempfile.TemporaryDirectory(prefix="asmgen-tests-", ignore_cleanup_errors=True)
os.environ["XDG_CACHE_HOME"] = _test_cache.name
os.environ.pop("CACHEDB", None)

from tests import toolchain  # noqa: E402  # It imports tinygrad, which reads the variables above.

toolchain.configure()
pytest.register_assert_rewrite("tests.compiler.listings")


def pytest_report_header():
    return f"device: DEV={os.environ['DEV']} ASMGEN_CHECK={os.environ['ASMGEN_CHECK']}"


def pytest_unconfigure():
    _test_cache.cleanup()


def pytest_runtest_setup():
    """Otherwise each collection of garbage looks through all that the earlier tests have cached."""
    gc.collect()
    gc.freeze()


# With the default DEV, the tests of generated code run on each of these.
SIMULATED = ["SIM+PTX::sm_89", "SIM+RDNA::gfx1100"]


def _devices(*more):
    return [*SIMULATED, *more] if os.environ["DEV"] == SIMULATED[0] else [os.environ["DEV"]]


def _use(spelling):
    from tinygrad import Context

    with Context(DEV=spelling):
        yield spelling


@pytest.fixture
def no_compiled_kernels():
    """tinygrad's cache of programs starts empty, so that it ends with just this test's."""
    from tinygrad.codegen import to_program_cache

    to_program_cache.clear()


@pytest.fixture
def tinygrads_schedules(monkeypatch):
    """For a test that counts on the loops and blocks that tinygrad chooses."""
    monkeypatch.setenv("ASMGEN_SCHEDULE", "tinygrad")


@pytest.fixture(params=_devices())
def each_target(request):
    """Each target's simulator in turn, as the default device."""
    yield from _use(request.param)


@pytest.fixture(params=_devices("SIM+RDNA::gfx1201"))
def each_instruction_set(request):
    """The same, with both generations of RDNA."""
    yield from _use(request.param)


@pytest.fixture(params=_devices("SIM+RDNA::gfx1201", "SIM+PTX::sm_75"))
def each_chip(request):
    """The same, with the oldest NVIDIA chip too."""
    yield from _use(request.param)
