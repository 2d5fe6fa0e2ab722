"""The state that a wave starts in, and code objects that cannot be run."""

import signal
import struct
from unittest import mock

import numpy as np
import pytest

from asmgen.errors import CompileError, LimitError
from asmgen.simulator.runtime import executable
from tests.rdna.simulator.harness import RDNA3, RDNA4, load, per_thread
from tests.simulator.harness import launch

ALL_AXES = {"system_sgpr_workgroup_id_y": 1, "system_sgpr_workgroup_id_z": 1}


def is_garbage(words):
    """Whether they would spoil both a float and an index."""
    words = np.array(words, np.int32)
    return np.isnan(words.view(np.float32)).all() and (words > 2**30).all()


@pytest.mark.parametrize(
    ("chip", "ids", "directives"),
    [
        (RDNA3, "s_mov_b32 s20, s2; s_mov_b32 s21, s3; s_mov_b32 s22, s4", {}),
        (
            RDNA3,
            "s_mov_b32 s20, s13; s_mov_b32 s21, s14; s_mov_b32 s22, s15",
            {"user_sgpr_count": 13},
        ),
        (
            RDNA4,
            "s_mov_b32 s20, ttmp9; s_and_b32 s21, ttmp7, 0xffff; s_lshr_b32 s22, ttmp7, 16",
            {},
        ),
    ],
)
@pytest.mark.parametrize("block", [(1, 1, 1), (3, 2, 7)])
def test_indices(chip, ids, directives, block):
    body = f"""{ids}; s_load_b64 s[0:1], s[0:1], 0
        v_and_b32 v1, 0x3ff, v0; v_bfe_u32 v2, v0, 10, 10; v_lshrrev_b32 v3, 20, v0
        v_mov_b32 v4, s22; v_mad_u32_u24 v4, v4, 3, s21; v_mad_u32_u24 v4, v4, 5, s20
        v_mad_u32_u24 v4, v4, {block[2]}, v3; v_mad_u32_u24 v4, v4, {block[1]}, v2
        v_mad_u32_u24 v4, v4, {block[0]}, v1; v_lshlrev_b32 v5, 2, v4
        global_store_b32 v5, v4, s[0:1]"""
    kernel = load(body, chip, system_vgpr_workitem_id=2, **ALL_AXES, **directives)
    count = 30 * np.prod(block)
    (result,) = launch(kernel, [np.full(count, -1, np.int32)], (5, 3, 2), block)
    np.testing.assert_array_equal(result, np.arange(count))


def test_an_index_that_is_not_asked_for_is_missing(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "0")  # The sanitizer would object to the garbage.
    body = "s_load_b64 s[0:1], s[0:1], 0; v_mov_b32 v1, s3; v_mov_b32 v2, 0"
    kernel = load(f"{body}; global_store_b64 v2, v[0:1], s[0:1]")
    ((thread, block),) = launch(kernel, [np.zeros(2, np.int32)], (1, 2, 1), (1, 4, 1))
    assert thread == 0 and is_garbage([block])


def test_the_dispatch_packet_and_scalar_arguments():
    body = """s_load_b128 s[8:11], s[0:1], 4; s_load_b64 s[4:5], s[2:3], 0
        s_add_u32 s2, s2, 8; s_addc_u32 s3, s3, 0; s_load_b64 s[6:7], s[2:3], 0
        v_mov_b32 v0, 0; global_load_u16 v7, v0, s[0:1] offset:6
        v_mov_b32 v1, s8; v_mov_b32 v2, s9; v_mov_b32 v3, s10; v_mov_b32 v4, s11
        v_mov_b32 v5, s6; v_mov_b32 v6, s7
        global_store_b128 v0, v[1:4], s[4:5]; global_store_b96 v0, v[5:7], s[4:5] offset:16"""
    kernel = load(body, user_sgpr_dispatch_ptr=1)
    (result,) = launch(kernel, [np.zeros(7, np.int32)], (5, 6, 1), (2, 3, 4), struct.pack("i", -9))
    assert result[[0, 1, 2, 3, 4, 6]].tolist() == [2 | 3 << 16, 4, 10, 18, -9, 3]
    assert is_garbage(result[5:6])


def test_exec_has_a_bit_for_each_thread():
    assert per_thread("v_mov_b32 v1, exec_lo", block=37) == [-1] * 32 + [31] * 5


@pytest.mark.parametrize(
    "body",
    [
        "v_mov_b32 v1, v9",
        "v_mov_b32 v1, s30",
        "v_mov_b32 v1, vcc_lo",
        "v_mov_b32 v1, ttmp7",
        "v_lshlrev_b32 v1, 2, v0; ds_load_b32 v1, v1",
        "scratch_load_b32 v1, off, off offset:12",
    ],
)
def test_what_was_never_written_is_garbage(body, monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "0")  # The sanitizer would object to the garbage.
    sizes = {"group_segment_fixed_size": 128, "private_segment_fixed_size": 16}
    assert is_garbage(per_thread(body, chip=RDNA4, enable_private_segment=1, **sizes))


@pytest.mark.parametrize(
    ("body", "directives", "message"),
    [
        ("s_nop 0; v_lerp_u8 v1, v2, v3, v4", {}, "does not know this.*\n  at 0x4: v_lerp_u8 v1"),
        ("ds_append v0", {}, "does not know this instruction"),
        ("s_denorm_mode 0", {}, "does not know this instruction"),
        ("v_add_f32 v0, v0, v0 mul:2", {}, "output modifiers"),
        ("v_mad_u32_u24 v0, v0, v0, v0 clamp", {}, "`clamp`"),
        ("v_mov_b32 v8, 0", {"next_free_vgpr": 8}, "only 8 VGPRs"),
        ("s_branch 100", {}, "not an instruction of the kernel"),
        ("s_nop 0", {"float_round_mode_32": 3}, "round to nearest"),
    ],
)
def test_refusals(body, directives, message):
    with pytest.raises(CompileError, match=f"cannot simulate kernel test: .*{message}"):
        load(body, **directives)


def test_a_second_load_comes_from_the_disk_cache():
    body = "v_mov_b32 v1, 12345"
    assert per_thread(body) == [12345] * 32
    with mock.patch.object(executable, "compile_program", side_effect=AssertionError):
        assert per_thread(body) == [12345] * 32


def test_a_signal_stops_an_endless_kernel():
    """Like Ctrl-C's handler, this one raises KeyboardInterrupt. Its timer counts processor time."""
    kernel = load("again:; s_cbranch_execnz again")
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
            launch(kernel, [], 4, 40)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_limits():
    with pytest.raises(LimitError, match="65540 bytes of LDS"):
        load("s_nop 0", group_segment_fixed_size=65540)
    with pytest.raises(LimitError, match="1 to 1024 threads"):
        launch(load("s_nop 0"), [], block=1025)
