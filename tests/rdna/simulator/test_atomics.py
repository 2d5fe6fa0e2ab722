"""Atomics, in kernels that LLVM compiles from its `atomicrmw` and `cmpxchg`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from asmgen_targets.rdna.assembler import assemble
from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import check
from asmgen_targets.rdna.simulator import load_kernel
from tests.rdna import llvm
from tests.rdna.assembler.kernels import text_around
from tests.rdna.simulator.harness import RDNA3, RDNA4, run
from tests.simulator.harness import launch

pytestmark = pytest.mark.parametrize("chip", [RDNA3, RDNA4])

THREADS = 40


def signed(function):
    return lambda a, b: function(a.view(f"i{a.itemsize}"), b.view(f"i{a.itemsize}")).view(a.dtype)


# By LLVM's language reference.
INTEGERS = {
    "xchg": lambda a, b: b,
    **{"add": np.add, "sub": np.subtract, "and": np.bitwise_and, "or": np.bitwise_or},
    **{"xor": np.bitwise_xor, "umin": np.minimum, "umax": np.maximum},
    **{"min": signed(np.minimum), "max": signed(np.maximum)},
    "uinc_wrap": lambda a, b: np.where(a >= b, 0, a + 1),
    "udec_wrap": lambda a, b: np.where((a == 0) | (a > b), b, a - 1),
    "cmpxchg": lambda a, b: np.where(a == 1, b, a),
}
FLOATS = {"fadd": np.add, "fmin": np.fmin, "fmax": np.fmax}


def source(kind, space, names):
    """Each thread applies each operation to a word of its own, and keeps the old and new words."""
    pointer, order = f"ptr addrspace({space})", 'syncscope("agent") monotonic'
    hints = "!amdgpu.no.fine.grained.memory !0, !amdgpu.ignore.denormal.mode !0"
    steps = []
    for row, name in enumerate(names):
        atomic = (
            f"%old{row} = atomicrmw volatile {name} {pointer} %word, {kind} %b {order}, {hints}"
        )
        if name == "cmpxchg":
            atomic = f"""%pair = cmpxchg {pointer} %word, {kind} 1, {kind} %b {order} monotonic
                %old{row} = extractvalue {{{kind}, i1}} %pair, 0"""
        steps.append(f"""store volatile {kind} %a, {pointer} %word
            {atomic}
            %new{row} = load volatile {kind}, {pointer} %word
            %to{row} = getelementptr {kind}, ptr addrspace(1) %first, i32 {THREADS * (2 * row + 2)}
            %next{row} = getelementptr {kind}, ptr addrspace(1) %to{row}, i32 {THREADS}
            store {kind} %old{row}, ptr addrspace(1) %to{row}
            store {kind} %new{row}, ptr addrspace(1) %next{row}
            """)
    return f"""
@words = internal addrspace(3) global [{THREADS} x {kind}] poison
define amdgpu_kernel void @test(ptr addrspace(1) %rows) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %first = getelementptr {kind}, ptr addrspace(1) %rows, i32 %lane
  %second = getelementptr {kind}, ptr addrspace(1) %first, i32 {THREADS}
  %word = getelementptr {kind}, {pointer} {"%rows" if space == 1 else "@words"}, i32 %lane
  %a = load {kind}, ptr addrspace(1) %first
  %b = load {kind}, ptr addrspace(1) %second
  {"".join(steps)}
  ret void
}}
!0 = !{{}}"""


@pytest.mark.parametrize("space", [1, 3], ids=["global", "LDS"])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("i32", "u4"), pytest.param("i64", "u8", marks=pytest.mark.slow), ("float", "f4")],
)
def test_each_operation(chip, space, kind, dtype):
    operations = FLOATS if kind == "float" else INTEGERS
    binary = llvm.renderer(chip).compiler.compile(source(kind, space, operations))
    mnemonics = {each.mnemonic for each in read_code_object(binary).instructions()}
    assert sum("_atomic_" in each or "_rtn_" in each for each in mnemonics) == len(operations)
    assert [str(report) for report in check(binary) if report.is_certain] == []
    rows = np.zeros((2 + 2 * len(operations), THREADS), dtype)
    a, b = rows[:2] = np.random.default_rng(0).integers(-3, 4, (2, THREADS)).astype(dtype)
    (rows,) = launch(load_kernel(binary), [rows], 1, THREADS)
    for (name, function), old, new in zip(operations.items(), rows[2::2], rows[3::2], strict=True):
        assert_array_equal([old, new], [a, function(a, b)], name)


def test_threads_of_many_blocks_meet_at_one_word(chip):
    """Every second thread draws a ticket, and adds to a sum with no result."""
    returns = "glc" if chip == RDNA3 else "th:TH_ATOMIC_RETURN"
    body = f"""v_and_b32 v1, 1, v0; v_cmpx_eq_u32 1, v1; v_mov_b32 v2, 0; v_mov_b32 v3, 0.5
        global_atomic_add_u32 v4, v2, v1, s[4:5] {returns}; global_atomic_add_f32 v2, v3, s[6:7]
        v_lshlrev_b32 v4, 2, v4; global_store_b32 v4, v1, s[8:9]"""
    arrays = [np.zeros(1, np.int32), np.zeros(1, np.float32), np.zeros(50 * 20, np.int32)]
    count, total, tickets = run(body, arrays, 50, THREADS, chip)
    assert (count, total, tickets.sum()) == (1000, 500, 1000)


def test_the_result_must_be_waited_for(chip):
    returns = "glc" if chip == RDNA3 else "th:TH_ATOMIC_RETURN"
    for atomic in (
        f"global_atomic_add_u32 v1, v0, v0, s[0:1] {returns}",
        "ds_add_rtn_u32 v1, v0, v0",
    ):
        text = text_around(f"{atomic}\nv_mov_b32 v2, v1\ns_endpgm", chip, lds_bytes=4)
        assert [report.rule for report in check(assemble(text))] == ["use-before-wait"]
