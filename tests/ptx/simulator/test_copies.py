"""Asynchronous copies land at their wait and no sooner, and dynamic shared memory holds them."""

import struct

import numpy as np
import pytest

from asmgen.errors import SimulatorFaultError
from asmgen.simulator.memory import Memory
from asmgen_targets.ptx.runtime.listing import dynamic_shared_line
from tests.ptx.simulator.harness import HEADER, entry, load, run
from tests.simulator.harness import launch

THREADS = 40
SOURCE = np.arange(1, 1 + 4 * THREADS, dtype=np.uint32).reshape(THREADS, 4)
TILE = f"{dynamic_shared_line(16 * THREADS)}\n.extern .shared .align 16 .b8 tile[];\n"
# A thread's 16 bytes of the tile are at %r1, its source at %d0, and its result at %d1.
START = """mov.u32 %r1, tile; mad.lo.u32 %r1, %thread, 16, %r1;
mad.wide.u32 %d0, %thread, 16, %buffer0; mad.wide.u32 %d1, %index, 16, %buffer1;
st.shared.v4.u32 [%r1], {7, 7, 7, 7};\n"""
END = (
    "\nld.shared.v4.u32 {%r4, %r5, %r6, %r7}, [%r1]; st.global.v4.u32 [%d1], {%r4, %r5, %r6, %r7};"
)
COPY = "cp.async.cg.shared.global [%r1], [%d0], 16;"
COMMIT, WAIT, BARRIER = "cp.async.commit_group;", "cp.async.wait_group 0;", "bar.sync 0;"
NEIGHBOUR = f"mov.u32 %r1, tile; sub.u32 %r2, {THREADS - 1}, %thread; mad.lo.u32 %r1, %r2, 16, %r1;"


def copied(*lines, source=SOURCE):
    results = np.zeros((3, THREADS, 4), np.uint32)
    results = run(START + "\n".join(lines) + END, [source, results], 3, THREADS, TILE)[1]
    assert (results == results[0]).all()
    return results[0]


def test_groups_land_oldest_first_and_only_when_awaited(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "0")
    parts = [f"cp.async.ca.shared.global [%r1+{at}], [%d0+{at}], 4;" for at in (0, 4, 8, 12)]
    # The third group is empty, and the last copy is in none.
    lines = [parts[0], COMMIT, parts[1], COMMIT, COMMIT, parts[2], COMMIT, parts[3]]
    waits = {"": 0, "wait_group 3": 1, "wait_group 2": 2, "wait_group 0": 3, "wait_all": 4}
    for wait, landed in waits.items():
        result = copied(*lines, wait and f"cp.async.{wait};")
        np.testing.assert_array_equal(result, np.where(np.arange(4) < landed, SOURCE, 7))


def test_each_thread_has_its_own_groups(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "0")
    result = copied(COPY, "setp.lt.u32 %p0, %thread, 5; @%p0 " + COMMIT, WAIT)
    np.testing.assert_array_equal(result, np.where(np.arange(THREADS)[:, None] < 5, SOURCE, 7))


def test_a_short_source_is_filled_with_zeros_and_not_read_past_its_end():
    source = np.arange(1, 38, dtype=np.uint8)
    size = "mad.lo.s32 %r2, %thread, -16, 37; max.s32 %r2, %r2, 0; min.s32 %r2, %r2, 16;"
    copy = "cp.async.cg.shared.global.L2::128B [%r1], [%d0], 16, %r2; cp.async.wait_all;"
    expected = np.pad(source, (0, 16 * THREADS - 37))
    np.testing.assert_array_equal(copied(size, copy, source=source).view("u1").ravel(), expected)
    with pytest.raises(SimulatorFaultError, match=r"thread \(2, 0, 0\).*out-of-bounds global load"):
        copied(size, copy, source=source[:-1])


def test_an_ignored_source_with_a_cache_policy():
    result = copied(
        "createpolicy.fractional.L2::evict_last.b64 %d2, 1.0; setp.ge.u32 %p0, %thread, 3;",
        "cp.async.ca.shared::cta.global.L2::cache_hint [%r1], [%d0], 8, %p0, %d2;",
        "cp.async.wait_all;",
        source=SOURCE[:3],
    )
    np.testing.assert_array_equal(result[:, :2], np.pad(SOURCE[:3, :2], ((0, THREADS - 3), (0, 0))))
    assert (result[:, 2:] == 7).all()


def test_endless_copies_are_a_fault():
    with pytest.raises(SimulatorFaultError, match="1024 copies of a thread in flight"):
        copied("again:", COPY, "bra again;")


def test_the_sanitizer_takes_a_wait_and_then_a_barrier(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    np.testing.assert_array_equal(copied(COPY, COMMIT, WAIT), SOURCE)
    np.testing.assert_array_equal(copied(COPY, COMMIT, WAIT, BARRIER, NEIGHBOUR), SOURCE[::-1])


@pytest.mark.parametrize(
    ("lines", "report"),
    [
        ([COPY, COMMIT], "no wait covers it"),
        ([COPY, WAIT, BARRIER, NEIGHBOUR], "no wait covers it"),
        ([COPY, COMMIT, "cp.async.wait_group 1;", BARRIER, NEIGHBOUR], "no wait covers it"),
        ([COPY, COMMIT, WAIT, "xor.b32 %r1, %r1, 16;"], "no barrier follows the wait"),
        ([COPY, COMMIT, BARRIER, WAIT, NEIGHBOUR], "no barrier follows the wait"),
        ([NEIGHBOUR, COPY, COMMIT, WAIT], "races with another thread's|in flight|follows the wait"),
    ],
)
def test_the_sanitizer_names_what_is_missing(monkeypatch, lines, report):
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    with pytest.raises(SimulatorFaultError, match=report) as caught:
        copied(*lines)
    assert COPY in str(caught.value)


def test_a_launch_may_give_another_size():
    kernel = load(HEADER + TILE + entry(".shared .b8 odd[3];" + START + END, 2))["test"]
    assert (kernel.static_shared_bytes, kernel.shared_bytes) == (3, 16 + 16 * THREADS)
    with pytest.raises(SimulatorFaultError, match=r"thread \(2, 0, 0\).*out-of-bounds shared"):
        launch(kernel.with_dynamic_shared(32), [SOURCE, SOURCE], 1, THREADS)
    with pytest.raises(SimulatorFaultError, match="tile"):
        launch(kernel.with_dynamic_shared(0), [SOURCE, SOURCE], 1, THREADS)


def test_a_trace_shows_the_store_at_the_wait_and_a_sample_counts_both_halves():
    kernel = load(HEADER + TILE + entry("\n".join([START, COPY, COMMIT, WAIT]), 2))["test"]
    memory = Memory()
    address = memory.allocate(SOURCE.nbytes)
    memory.view(address, SOURCE.nbytes)[:] = SOURCE.tobytes()
    launched = (memory, (1, 1, 1), (THREADS, 1, 1), struct.pack("2Q", address, address))
    steps = {step.text: step for step in kernel.trace(*launched, [(address, SOURCE.nbytes)]).steps}
    assert [each.is_store for each in steps[COPY].transfers] == [False] * 4
    assert [each.values for each in steps[WAIT].transfers] == list(map(tuple, SOURCE[:32].T))
    requests = kernel.sample(*launched, [(0, 0, 0)])[0].requests
    copy = requests.where(requests.instruction == requests.instruction.max())
    assert sorted(copy.space) == ["global", "global", "shared", "shared"] and all(copy.size == 16)
