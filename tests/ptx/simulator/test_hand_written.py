"""What people write by hand or in CUDA C, and our code generator does not. ptxas takes it all."""

import numpy as np
import pytest

from asmgen.errors import SimulatorFaultError
from asmgen_targets.ptx.vendor.nvrtc import NVRTCCompiler
from tests.ptx.simulator.harness import HEADER, entry, load, per_thread, run
from tests.simulator.harness import launch


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4 - -1", 15),
        ("(1 << 4 | 3) & ~1", 18),
        ("-7 / 2", -3),
        ("(~0 >> 60) + (-1U >> 62) + (-8 >> 1)", 14),
        (".5 < .75e+0 ? 1 : 2", 1),
        ("WARP_SZ > 8 && !0 ? 100 % 7 : 9", 2),
        ("%thread + 5", 5),
    ],
)
def test_constant_expressions(expression, value):
    assert per_thread(f"add.s32 %r0, 0, {expression};", block=1) == [value]


def test_vector_registers_arrays_and_sums_in_addresses():
    table = ".const .u32 table[2][2] = {{1, 2}, {3, 2 * 2}};\n"
    body = """.reg .v4 .u32 %v<2>; .reg .v2 .b32 %pair; .shared .v4 .u32 rows[2];
    prefetch.global.L2 [%buffer0+4096]; ld.global.v4.u32 %v0, [%buffer0+8+8];
    mov.v4.u32 %v1, %v0; add.u32 %v1.x, %v0.y, %v0.a; ld.const.u32 %v1.z, table[3];
    st.shared.v4.u32 rows[1], %v1; membar.cta; fence.acq_rel.gpu;
    ld.shared.v2.u32 %pair, [rows+4*6]; mov.b64 %d0, %pair;
    st.global.v2.u32 [%buffer0], {%v1.x, %v1.y}; st.global.u64 [%buffer0+8], %d0;"""
    (result,) = run(body, [10 * np.arange(8, dtype="u4")], variables=table)
    assert result[:4].tolist() == [120, 50, 4, 70]


def test_a_kernel_has_only_the_shared_variables_that_it_names():
    text = HEADER + ".shared .b8 small[4]; .shared .b8 large[40000];"
    assert load(text + entry("st.shared.u8 [small], 0;", 0))["test"].shared_bytes == 4


def test_dot_products_of_bytes():
    operands = "%r0, 0x01FF0280, 0xFD04FE05, 1000;"
    assert per_thread(f"dp4a.s32.s32 {operands}", block=1) == [1000 - 3 - 4 - 4 - 640]
    assert per_thread(f"dp4a.u32.s32 {operands}", block=1) == [1000 - 3 + 1020 - 4 + 640]
    assert per_thread(f"dp2a.hi.u32.s32 {operands}", block=1) == [1000 + 0x280 * 4 - 0x1FF * 3]


# The first warp makes three numbers for the second, one at a time. The third waits for the end.
PIPELINE = """.shared .u32 slot; mov.u32 %r0, 0; mov.u32 %r1, 1; mov.u32 %r2, %warpid;
setp.eq.u32 %p0, %r2, 2; @%p0 bra end; setp.eq.u32 %p0, %r2, 0;
setp.eq.u32 %p2, %thread, 0;
again: @%p2 st.shared.u32 [slot], %r1; @%p0 bar.arrive 1, 64;
@!%p0 bar.sync 1, 64; @!%p0 ld.shared.u32 %r3, [slot]; @!%p0 mad.lo.u32 %r0, %r0, 10, %r3;
bar.sync 2, 64; add.u32 %r1, %r1, 1; setp.le.u32 %p1, %r1, 3; @%p1 bra again;
end: bar.sync 0; setp.eq.u32 %p0, %r2, 2; @%p0 ld.shared.u32 %r0, [slot];"""


def test_barriers_for_some_warps():
    assert per_thread(PIPELINE, 2, 96) == 2 * ([0] * 32 + [123] * 32 + [3] * 32)


def test_a_barrier_for_all_does_not_wait_for_warps_that_end():
    body = "mov.u32 %r0, 1; bar.sync 1, 64; setp.ge.u32 %p0, %thread, 32; @%p0 ret; bar.sync 0;"
    assert per_thread(body, 1, 64) == [1] * 32 + [-1] * 32


@pytest.mark.parametrize("block", [32, 96])
def test_a_count_that_is_never_reached(block):
    with pytest.raises(SimulatorFaultError, match=r"(?s)deadlock.*bar\.sync 1, 128"):
        per_thread("mov.u32 %r0, 0;\nbar.sync 1, 128;", 2, block)


def test_a_race_between_barriers_for_some_warps(monkeypatch):
    monkeypatch.setenv("ASMGEN_CHECK", "1")
    with pytest.raises(SimulatorFaultError, match="races with"):
        per_thread(
            PIPELINE.replace("@%p0 bar.arrive 1, 64;", "").replace("@!%p0 bar.sync 1, 64;", ""),
            1,
            96,
        )


def test_functions_with_registers_and_a_table_of_branches():
    function = """.func (.reg .u32 twice) double(.reg .u32 x) { add.u32 twice, x, x; ret; }
    .extern .func (.param .b32 count) vprintf(.param .b64 form, .param .b64 values);\n"""
    body = """mov.u32 %r0, 5; cases: .branchtargets none, once, again; brx.idx %thread, cases;
    again: call (%r0), double, (%r0);
    once: call.uni (%r0), double, (%r0);
    none: mad.wide.u32 %d0, %thread, 4, %buffer0; st.global.u32 [%d0], %r0;"""
    assert run(body, [np.zeros(3, "u4")], 1, 3, function)[0].tolist() == [5, 10, 20]


def cuda(source, *options):
    compiler = NVRTCCompiler("sm_80")
    compiler.options += options
    return load(compiler.compile(source).decode())["test"]


@pytest.mark.parametrize("option", ["-lineinfo", pytest.param("-G", marks=pytest.mark.slow)])
def test_the_functions_of_cuda_c(option):
    source = """extern "C" __global__ void test(double *x) {
        x[threadIdx.x] = pow(2.5, sin(x[threadIdx.x]));
    }"""
    x = np.geomspace(1e-3, 1e200, 20)
    (result,) = launch(cuda(source, option), [x], 1, 20)
    np.testing.assert_allclose(result, 2.5 ** np.sin(x), rtol=1e-14)


@pytest.mark.parametrize(
    ("shape", "factor", "total", "layouts"),
    [
        ((16, 16, 16), "half", "float", "row row row"),
        pytest.param((32, 8, 16), "half", "half", "col col col", marks=pytest.mark.slow),
        pytest.param((8, 32, 16), "half", "half", "row col row", marks=pytest.mark.slow),
        pytest.param((8, 32, 16), "signed char", "int", "col row col", marks=pytest.mark.slow),
        pytest.param((16, 16, 16), "signed char", "int", "row col row", marks=pytest.mark.slow),
        pytest.param((8, 8, 4), "double", "double", "row col row", marks=pytest.mark.slow),
    ],
)
def test_wmma(shape, factor, total, layouts):
    (m, n, k), layouts = shape, layouts.split()
    dtypes = {"half": "f2", "float": "f4", "double": "f8", "signed char": "i1", "int": "i4"}
    source = f"""#include <mma.h>
    using namespace nvcuda::wmma;
    extern "C" __global__ void test({factor} *a, {factor} *b, {total} *c) {{
        fragment<matrix_a, {m}, {n}, {k}, {factor}, {layouts[0]}_major> left;
        fragment<matrix_b, {m}, {n}, {k}, {factor}, {layouts[1]}_major> right;
        fragment<accumulator, {m}, {n}, {k}, {total}> sums;
        load_matrix_sync(left, a, 32);
        load_matrix_sync(right, b, 32);
        load_matrix_sync(sums, c, 32, mem_{layouts[2]}_major);
        mma_sync(sums, left, right, sums);
        store_matrix_sync(c, sums, 32, mem_{layouts[2]}_major);
    }}"""
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 32, 32))
    arrays = [
        (matrix if layout == "row" else matrix.T).astype(dtypes[kind], order="C")
        for matrix, layout, kind in zip((a, b, c), layouts, (factor, factor, total), strict=True)
    ]
    result = launch(cuda(source), arrays, 1, 32)[2]
    c[:m, :n] += a[:m, :k] @ b[:k, :n]
    np.testing.assert_array_equal(result if layouts[2] == "row" else result.T, c)
