"""Atomics give what some order of the threads would, on any number of host threads."""

import struct

import numpy as np
import pytest

from asmgen.errors import SimulatorFaultError
from asmgen.simulator.memory import Memory
from tests.ptx.simulator.harness import HEADER, entry, load, per_thread, run

UPDATES = {
    "add.u32": (np.uint32, lambda old, x: old + x),
    "add.u64": (np.uint64, lambda old, x: old + x),
    "min.s32": (np.int32, np.minimum),
    "max.u64": (np.uint64, np.maximum),
    "xor.b32": (np.uint32, np.bitwise_xor),
    "exch.b64": (np.uint64, lambda old, x: x),
    "inc.u32": (np.uint32, lambda old, x: np.where(old >= x, 0, old + 1)),
    "dec.u32": (np.uint32, lambda old, x: np.where((old == 0) | (old > x), x, old - 1)),
    "add.f64": (np.float64, np.add),
    "add.noftz.f16": (np.float16, np.add),
}


@pytest.mark.parametrize("name", UPDATES)
def test_each_update_and_its_result(name):
    dtype, update = UPDATES[name]
    old, operands = np.random.default_rng(0).integers(-3, 4, (2, 45)).astype(dtype)
    size, bits = old.itemsize, 8 * old.itemsize
    body = f""".reg .b{bits} x; mad.wide.u32 %d0, %index, {size}, %buffer0;
    mad.wide.u32 %d1, %index, {size}, %buffer1; ld.global.b{bits} x, [%d1];
    atom.relaxed.gpu.global.{name} x, [%d0], x; st.global.b{bits} [%d1], x;"""
    new, results = run(body, [old, operands], 15, 3)
    np.testing.assert_array_equal(new, update(old, operands))
    np.testing.assert_array_equal(results, old)


@pytest.mark.parametrize("block", [1, 13, 64])
def test_every_thread_draws_its_own_ticket(block):
    grid = 20_000 // block
    body = """atom.global.add.u32 %r0, [%buffer0], 1;
    mad.wide.u32 %d0, %index, 4, %buffer1; st.global.u32 [%d0], %r0;"""
    total, tickets = run(body, [np.zeros(1, "u4"), np.zeros(grid * block, "u4")], grid, block)
    assert total[0] == grid * block
    np.testing.assert_array_equal(np.sort(tickets), np.arange(grid * block))


def test_a_loop_of_compare_and_swap_loses_nothing():
    body = """ld.volatile.global.u32 %r1, [%buffer0];
    again: mov.u32 %r0, %r1; add.u32 %r2, %r0, %index; atom.cas.b32 %r1, [%buffer0], %r0, %r2;
    setp.ne.u32 %p0, %r0, %r1; @%p0 bra again;"""
    assert run(body, [np.zeros(1, "u4")], 100, 20)[0][0] == sum(range(2000))


def test_pairs_of_halves_and_subnormal_singles():
    body = "mov.b32 %r0, 0x40003c00; red.global.add.noftz.f16x2 [%buffer0], %r0;"
    body += "red.global.add.f32 [%buffer1], 0f00000001;"
    halves, single = run(body, [np.zeros(2, "f2"), np.zeros(1, "f4")], 3, 11)
    assert halves.tolist() == [33, 66] and single[0] == 0


def test_an_atomic_is_checked_like_a_store():
    with pytest.raises(SimulatorFaultError, match="out-of-bounds global atomic of 4 bytes"):
        run("red.global.add.u32 [%buffer0+8], 1;", [np.zeros(2, "u4")])


def test_a_trace_has_each_lanes_old_and_new_word_and_leaves_memory_alone():
    kernel, memory = load(HEADER + entry("red.global.add.u32 [%buffer0], 5;", 1))["test"], Memory()
    address = memory.allocate(4)
    memory.view(address, 4)[:] = bytes(4)
    trace = kernel.trace(memory, (1, 1, 1), (3, 1, 1), struct.pack("Q", address), [(address, 4)])
    transfers = [(each.is_store, each.values) for step in trace.steps for each in step.transfers]
    assert transfers == [(False, (0, 5, 10)), (True, (5, 10, 15))]
    assert not any(memory.view(address, 4))


HISTOGRAM = [
    ".shared .u32 bins[4]; and.b32 %r1, %thread, 3; shl.b32 %r2, %r1, 2;",
    "st.shared.u32 [%r2], 0;",
    "bar.sync 0;",
    "red.shared.add.u32 [%r2], %thread;",
    "bar.sync 0;",
    "ld.shared.u32 %r0, [%r2];",
]


def test_the_sanitizer_lets_atomics_meet(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "2")
    expected = [sum(range(thread % 4, 50, 4)) for thread in range(50)]
    assert per_thread("\n".join(HISTOGRAM), 2, 50) == 2 * expected


@pytest.mark.parametrize(
    ("left_out", "report"),
    [
        (1, "reads unset memory"),
        (2, "atomic of 4 bytes at 0x0 races with another thread's store"),
        (4, "load of 4 bytes at 0x0 races with another thread's atomic"),
    ],
)
def test_the_sanitizer_keeps_atomics_from_other_accesses(monkeypatch, left_out, report):
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    with pytest.raises(SimulatorFaultError, match=report):
        per_thread("\n".join(HISTOGRAM[:left_out] + HISTOGRAM[left_out + 1 :]), 2, 50)
