"""Shuffles, votes and tensor cores."""

import numpy as np
import pytest

from tests.ptx.simulator.harness import per_thread, run
from tests.simulator.exact import FORMATS


@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize(
    ("mode", "source"),
    [
        ("up", lambda lane: lane - 3),
        ("down", lambda lane: lane + 3),
        ("bfly", lambda lane: lane ^ 3),
        ("idx", lambda lane: 3),
    ],
)
def test_shuffle(mode, source, width):
    """As CUDA's __shfl functions use it: within segments of `width` lanes."""
    limits = (32 - width) << 8 | (0 if mode == "up" else 31)
    body = f"shfl.sync.{mode}.b32 %r0|%p0, %index, 3, {limits}, -1; @!%p0 add.u32 %r0, %r0, 1000;"
    expected = [
        index - index % width + lane
        if 0 <= (lane := source(index % width)) < width
        else index + 1000
        for index in range(128)
    ]
    assert per_thread(body, 2, 64) == expected


def test_lanes_meet_again_before_a_shuffle():
    body = """
        mov.u32 %r0, 0; mov.u32 %r1, %laneid;
    count:
        add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %r1; @%p0 bra count;
        mov.u32 %r2, 16;
    halve:
        shfl.sync.bfly.b32 %r3, %r0, %r2, 31, -1; add.u32 %r0, %r0, %r3;
        shr.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra halve;"""
    assert per_thread(body, 1, 64) == [sum(range(1, 33))] * 64


def test_ballots_count_only_threads_that_exist_and_are_there():
    body = """
        setp.lt.u32 %p0, %thread, 4; @%p0 ret;
        and.b32 %r1, %thread, 1; setp.ne.u32 %p0, %r1, 0;
        activemask.b32 %r2; vote.sync.ballot.b32 %r0, !%p0, %r2;"""
    assert per_thread(body, 1, 39) == [-1] * 4 + [0x55555550] * 28 + [0x55] * 7


@pytest.mark.parametrize(
    ("mode", "by_warp"), [("all", (1, 0, 0)), ("any", (1, 1, 0)), ("uni", (1, 0, 1))]
)
def test_vote(mode, by_warp):
    body = f"""setp.lt.u32 %p0, %thread, 40; vote.sync.{mode}.pred %p1, %p0, -1;
        selp.u32 %r0, 1, 0, %p1;"""
    assert per_thread(body, 1, 96) == np.repeat(by_warp, 32).tolist()


# The manual's figures of fragments: the row and column of a lane's element i, where g is the
# lane's number over four and t is the remainder.
A_LAYOUTS = {
    (32, 8): lambda g, t, i: (g + 8 * (i in (1, 3)), t + 4 * (i >= 2)),
    (16, 8): lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2),
    (16, 16): lambda g, t, i: (g + 8 * (i in (2, 3, 6, 7)), 2 * t + i % 2 + 8 * (i >= 4)),
    (8, 32): lambda g, t, i: (g + 8 * (4 <= i < 8 or i >= 12), 4 * t + i % 4 + 16 * (i >= 8)),
}
B_LAYOUTS = {
    (32, 8): lambda g, t, i: (t + 4 * i, g),
    (16, 8): lambda g, t, i: (2 * t + i, g),
    (16, 16): lambda g, t, i: (2 * t + i % 2 + 8 * (i >= 2), g),
    (8, 32): lambda g, t, i: (4 * t + i % 4 + 16 * (i >= 4), g),
}


def fragments(matrix, layout, kind):
    form = FORMATS["f32" if kind == "tf32" else kind]
    places = [
        [layout(lane // 4, lane % 4, i) for i in range(matrix.size // 32)] for lane in range(32)
    ]
    return form.array([[form.encode(float(matrix[at])) for at in row] for row in places])


@pytest.mark.parametrize(
    ("kind", "depth", "result"),
    [
        ("f16", 8, "f16"),
        ("f16", 8, "f32"),
        ("f16", 16, "f16"),
        ("f16", 16, "f32"),
        ("bf16", 16, "f32"),
        ("tf32", 8, "f32"),
        ("e4m3", 32, "f32"),
        ("e5m2", 32, "f32"),
    ],
)
def test_matrix_multiply(kind, depth, result):
    random = np.random.default_rng(depth)
    a, b, c = (random.integers(-4, 5, shape) / 2 for shape in ((16, depth), (depth, 8), (16, 8)))
    shape = (32 if kind == "tf32" else FORMATS[kind].bits, depth)
    arrays = [fragments(a, A_LAYOUTS[shape], kind), fragments(b, B_LAYOUTS[shape], kind)]
    arrays.append(fragments(c, A_LAYOUTS[16, 8], result))
    if kind == "tf32":
        arrays[0] |= 0x1FFF  # Bits that a tf32 does not have.
    expected = fragments(a @ b + c + 0.0, A_LAYOUTS[16, 8], result)
    modifiers = f"m16n8k{depth}.row.col.{result}.{kind}.{kind}.{result}"
    np.testing.assert_array_equal(multiply(modifiers, arrays), expected)


def multiply(modifiers, arrays):
    """The fragments of D, given those of A, B and C."""
    body, operands = "", []
    for index, array in enumerate(arrays):
        size = array[0].nbytes
        operands.append(f"{{{', '.join(f'%r{4 * index + i}' for i in range(size // 4))}}}")
        vector = f".v{size // 4}" if size > 4 else ""
        body += f"mad.wide.u32 %d0, %index, {size}, %buffer{index};"
        body += f"ld.global{vector}.b32 {operands[-1]}, [%d0];"
    body += f"mma.sync.aligned.{modifiers} "
    body += f"{operands[2]}, {', '.join(operands)}; st.global{vector}.b32 [%d0], {operands[2]};"
    return run(body, arrays, 1, 32)[2]


@pytest.mark.parametrize(
    ("rows", "depth", "kinds"),
    [(16, 32, "s8.s8"), (16, 16, "u8.s8"), (8, 16, "s8.u8"), (16, 32, "s8.u8.satfinite")],
)
def test_matrix_multiply_of_bytes(rows, depth, kinds):
    random, (left, right, *saturates) = np.random.default_rng(depth), kinds.split(".")
    a, b = (
        random.integers(0, 256, shape).astype({"s8": "i1", "u8": "u1"}[kind])
        for shape, kind in (((rows, depth), left), ((depth, 8), right))
    )
    c = random.choice([0, 5, 2**31 - 9, 9 - 2**31], (rows, 8)).astype("i4")
    exact = a.astype("i8") @ b + c
    d = (exact.clip(-(2**31), 2**31 - 1) if saturates else exact).astype("i4")
    # The smaller shapes have the first registers of the largest.
    layouts = (A_LAYOUTS[8, 32], B_LAYOUTS[8, 32], A_LAYOUTS[16, 8], A_LAYOUTS[16, 8])
    *arrays, expected = (
        np.array(
            [[x[at(lane // 4, lane % 4, i)] for i in range(x.size // 32)] for lane in range(32)]
        )
        for x, at in zip((a, b, c, d), layouts, strict=True)
    )
    modifiers = ".".join([f"m{rows}n8k{depth}.row.col", *saturates, f"s32.{left}.{right}.s32"])
    np.testing.assert_array_equal(multiply(modifiers, arrays), expected)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("trans", ["", ".trans"])
def test_matrices_move_between_rows_and_fragments(count, trans):
    memory = np.arange(256, dtype=np.uint16).reshape(32, 8)
    registers = f"{{{', '.join(f'%r{8 + i}' for i in range(count))}}}"
    vector = f".v{count}" if count > 1 else ""
    # Lane i names row 31 - i. The lanes that name none have a wild address.
    body = f""".shared .align 16 .b8 rows[1024]; mov.u32 %r1, rows;
    mad.wide.u32 %d0, %thread, 16, %buffer0; ld.global.v4.u32 {{%r4, %r5, %r6, %r7}}, [%d0];
    mad.lo.u32 %r2, %thread, 16, %r1; st.shared.v4.u32 [%r2], {{%r4, %r5, %r6, %r7}};
    st.shared.v4.u32 [%r2+512], {{0, 0, 0, 0}}; bar.sync 0;
    mad.lo.s32 %r3, %thread, -16, %r1;
    setp.ge.u32 %p0, %thread, {8 * count}; @%p0 mov.u32 %r3, 9999;
    ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 {registers}, [%r3+496];
    mad.wide.u32 %d1, %thread, 16, %buffer1; st.global{vector}.u32 [%d1], {registers};
    stmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 [%r2+512], {registers}; bar.sync 0;
    ld.shared.v4.u32 {{%r4, %r5, %r6, %r7}}, [%r2+512];
    st.global.v4.u32 [%d0], {{%r4, %r5, %r6, %r7}};"""
    stored, held = run(body, [memory, np.zeros((32, 4, 2), np.uint16)], 1, 32)
    tiles = memory[::-1].reshape(4, 8, 8)[:count]
    np.testing.assert_array_equal(stored[: 8 * count], tiles.reshape(-1, 8))
    assert not stored[8 * count :].any()
    for index, tile in enumerate(tiles):
        np.testing.assert_array_equal(held[:, index].reshape(8, 8), tile.T if trans else tile)


def test_reductions_and_matches_of_half_warps():
    start = "setp.lt.u32 %p0, %thread, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p0;"
    start += "sub.s32 %r2, %thread, 20;"
    assert per_thread(start + "redux.sync.add.s32 %r0, %r2, %r1;") == [-200] * 16 + [56] * 16
    assert per_thread(start + "redux.sync.max.s32 %r0, %r2, %r1;") == [-5] * 16 + [11] * 16
    matches = per_thread("rem.u32 %r2, %thread, 3; match.any.sync.b32 %r0, %r2, -1;", block=6)
    assert matches == [0b001001, 0b010010, 0b100100] * 2


def test_matrix_multiply_of_nibbles():
    """In this shape, lane i has the i-th eight elements of A and of B's transpose."""
    random = np.random.default_rng(0)
    a, b = random.integers(-8, 8, (8, 32)), random.integers(0, 16, (8, 32))
    words = [((x.reshape(32, 8) & 15) << 4 * np.arange(8)).sum(1).astype("u4") for x in (a, b)]
    arrays = [*(each[:, None] for each in words), np.ones((32, 2), "i4")]
    result = multiply("m8n8k32.row.col.s32.s4.u4.s32", arrays)
    np.testing.assert_array_equal(result.reshape(8, 8), a @ b.T + 1)


def test_a_fragment_is_transposed():
    tile = np.arange(64, dtype=np.uint16).reshape(8, 8)
    body = """mad.wide.u32 %d0, %thread, 4, %buffer0; ld.global.u32 %r0, [%d0];
    movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0; st.global.u32 [%d0], %r0;"""
    np.testing.assert_array_equal(run(body, [tile], 1, 32)[0], tile.T)
