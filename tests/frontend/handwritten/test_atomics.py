"""Atomics on the simulators, from built kernels and from tinygrad's embedding."""

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, TinyJit, nn
from tinygrad.codegen import to_program_cache

import asmgen
from asmgen.bridge import registry
from tests.frontend.handwritten.test_built import RANDOM, launch, slow
from tests.vendors import assert_vendor_agrees_so_far

UPDATES = {
    "atomic_add": np.add,
    "atomic_max": np.maximum,
    "atomic_min": np.minimum,
    "atomic_and": np.bitwise_and,
    "atomic_or": np.bitwise_or,
    "atomic_xor": np.bitwise_xor,
}
TOKENS = np.array([[3, 0, 3, 7], [7, 3, 1, 3]], "i")


@pytest.mark.parametrize("dtype", ["int32", *slow("uint32", "int64", "uint64")])
def test_each_update_in_global_and_shared_memory(each_instruction_set, dtype):
    def update(thread, out, x):
        i, tile = thread.index.x, thread.shared(out.shape[1:], out.dtype)
        with thread.when(i < tile.size):
            tile[i] = out[i]
        thread.barrier()
        for row, name in enumerate(UPDATES):
            getattr(out, name)((0, row, i % 4), x[i], where=i != 5)
            getattr(tile, name)((row, i % 4), x[i], where=i != 5)
        thread.barrier()
        out.store(tile.size + i, tile.load(i, where=i < tile.size), where=i < tile.size)

    x = (RANDOM.integers(-99, 99, 64) << 8 * np.dtype(dtype).itemsize - 8 | 0x55).astype(dtype)
    start, kept = np.full((2, len(UPDATES), 4), 0x7F, dtype), np.arange(64) != 5
    expected = start[0].copy()
    for row, function in zip(expected, UPDATES.values(), strict=True):
        function.at(row, np.arange(64)[kept] % 4, x[kept])
    np.testing.assert_array_equal(launch(update, start, x, block=64)[0], [expected] * 2)


@pytest.mark.parametrize("dtype", ["float32", *slow("int32", "int64")])
def test_each_thread_gets_its_own_old_value(each_instruction_set, dtype):
    def take_turns(thread, out, cells):
        i, tile = thread.index.x, thread.shared(3, out.dtype)
        tile.store(i, 0, where=i < 3)
        thread.barrier()
        for at, memory in enumerate((cells, tile)):
            out[at, 0, i] = memory.atomic_add(0, 1, where=i >= 4)
            out[at, 1, i] = memory.exchange(1, i + 1)
            out[at, 2, i] = memory.compare_exchange(2, 0, i + 1)

    out, cells = launch(take_turns, np.zeros((2, 3, 64), dtype), np.zeros(3, dtype), block=64)
    for tickets, chain, claims in out:
        assert sorted(tickets) == [0] * 4 + list(range(60)) and not tickets[:4].any()
        assert len(set(chain)) == 64 and 0 in chain
        (winner,) = np.flatnonzero(claims == 0)
        assert set(claims) == {0, winner + 1}
    assert cells[0] == 60 and sorted([*out[0, 1], cells[1]]) == list(range(65))


def test_a_maximum_of_floats_by_compare_exchange(each_target):
    def largest(thread, out, x):
        mine = x[thread.block_index.x, thread.index.x]
        seen = thread.variable(float("-inf"))
        for _ in thread.while_(lambda: seen < mine):
            seen.set(out.compare_exchange(0, seen, mine))

    x = RANDOM.normal(size=(3, 32)).astype("f")
    assert launch(largest, np.full(1, -np.inf, "f"), x, grid=3)[0] == x.max()


def gradient(tokens, upstream):
    embedding = nn.Embedding(1, 1)
    embedding.weight = Tensor.zeros(8, upstream.shape[-1], dtype=upstream.dtype).contiguous()
    with Context(USE_ATOMICS=1):
        return (embedding(tokens) * upstream).sum().gradient(embedding.weight)[0]


def case(width, dtype="f"):
    upstream, expected = RANDOM.normal(size=(*TOKENS.shape, width)), np.zeros((8, width))
    np.add.at(expected, TOKENS, upstream.astype(dtype))
    return upstream.astype(dtype), pytest.approx(expected, abs=8 * float(np.finfo(dtype).eps))


def test_an_embeddings_gradient(each_target, no_compiled_kernels):
    upstream, expected = case(300)
    assert gradient(Tensor(TOKENS), Tensor(upstream)).numpy() == expected
    (info,) = (x.arg for x in to_program_cache.values() if x.arg.name == "embedding_bwd")
    assert info.outs == (0,), "a GPU's graph would not wait for it"


@pytest.mark.slow
@pytest.mark.parametrize(
    "device", [f"SIM+{each.name}::{chip}" for each in registry.backends() for chip in each.chips]
)
def test_an_embeddings_gradient_on_every_chip(device, no_compiled_kernels):
    with Context(DEV=device):
        upstream, expected = case(5, "e")
        assert gradient(Tensor(TOKENS), Tensor(upstream)).numpy() == expected
        if device.endswith(("sm_89", "gfx1100")):
            assert_vendor_agrees_so_far()


@pytest.mark.slow
def test_an_embeddings_gradient_is_replayed_compared_and_explained(each_target):
    jitted = TinyJit(lambda tokens, upstream: gradient(tokens, upstream).realize())
    for _ in range(4):
        upstream, expected = case(40)
        assert jitted(Tensor(TOKENS), Tensor(upstream)).numpy() == expected

    def program():
        return gradient(Tensor(TOKENS), Tensor(upstream))

    result = asmgen.compare(program)
    assert result.match and "embedding_bwd" in [each.name for each in result.kernels], result
    assert "atomic_add" in asmgen.explain(program, kernel="embedding_bwd").text("lower")


@pytest.mark.slow
def test_a_sharded_embeddings_gradient(each_target):
    devices = (Device.DEFAULT, f"{Device.DEFAULT}:1")
    (upstream, expected), embedding = case(5), nn.Embedding(8, 5)
    embedding.weight.shard_(devices, axis=0)
    with Context(USE_ATOMICS=1):
        loss = (embedding(Tensor(TOKENS).shard(devices)) * Tensor(upstream).shard(devices)).sum()
        assert loss.gradient(embedding.weight)[0].numpy() == expected


@pytest.mark.slow
def test_a_wrong_atomic_is_a_mismatch(tmp_path, monkeypatch):
    upstream, _ = case(40)

    def program():
        return gradient(Tensor(TOKENS), Tensor(upstream))

    monkeypatch.setenv("ASMGEN_DUMP", str(tmp_path))
    program().realize()
    (path,) = tmp_path.glob("embedding_bwd*")
    path.write_text(path.read_text().replace("red.global.add.f32", "st.global.f32"))
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(tmp_path))
    (row,) = asmgen.compare(program, kernel="embedding_bwd", reproducers=tmp_path / "r").kernels
    assert row.mismatch


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ptx", "rdna", "c"])
def test_an_embeddings_gradient_is_exported(target, tmp_path):
    upstream, expected = case(40)
    asmgen.export(gradient, TOKENS, upstream, target=target).save(tmp_path / "gradient")
    assert asmgen.load(tmp_path / "gradient")(TOKENS, upstream) == expected
