"""Shared memory past 48 KiB, which a kernel's text states and each launcher must ask for."""

import numpy as np
import pytest
from tinygrad import Context, Tensor, TinyJit, UOp
from tinygrad.helpers import Target
from tinygrad.uop.ops import KernelInfo, Ops

import asmgen
from asmgen.errors import CompileError, LimitError, LoadError
from asmgen_targets.ptx.codegen.renderer import ASMGENRenderer
from asmgen_targets.ptx.runtime.listing import dynamic_shared_bytes, dynamic_shared_line
from tests.aot.hosts.building import Host
from tests.aot.trips import manifest_of
from tests.tools.profile.test_session import profiled

# Reverses 32 floats through the last bytes of its dynamic shared memory.
REVERSE = """\
.version 7.0
.target sm_80
.address_size 64
{statement}
.extern .shared .align 16 .b8 tile[];
.visible .entry reverse(.param .u64 output, .param .u64 input)
{{
    .reg .b32 %r<5>;
    .reg .b64 %d<3>;
    .shared .align 16 .b8 other[16];
    ld.param.u64 %d0, [output];
    ld.param.u64 %d1, [input];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %d2, %r0, 4;
    add.u64 %d0, %d0, %d2;
    add.u64 %d1, %d1, %d2;
    mov.u32 %r1, tile;
    mad.lo.s32 %r2, %r0, 4, %r1;
    mad.lo.s32 %r3, %r0, -4, %r1;
    ld.global.b32 %r4, [%d1];
    st.shared.b32 [other], 0;
    st.shared.b32 [%r2+{first}], %r4;
    bar.sync 0;
    ld.shared.b32 %r4, [%r3+{last}];
    st.global.b32 [%d0], %r4;
    ret;
}}
"""
X = np.arange(32, dtype=np.float32)


def reversing_text(size):
    statement = dynamic_shared_line(size)
    return REVERSE.format(statement=statement, first=size - 128, last=size - 4)


def reverse(x, size=80 << 10, states_accesses=True):
    def body(output, source):
        lane = UOp.special(32, "lidx0")
        parts = (
            [output[lane].store(source[lane].load())] if states_accesses else [output, source, lane]
        )
        sink = UOp.sink(*parts, arg=KernelInfo(name="reverse"))
        text = UOp(Ops.SOURCE, arg=reversing_text(size))
        return UOp(Ops.PROGRAM, src=(sink, UOp(Ops.LINEAR, src=tuple(sink.toposort())), text))

    return Tensor.empty(32).custom_kernel(x, fxn=body)[0]


@pytest.fixture(autouse=True)
def on_the_simulator():
    with Context(DEV="SIM+PTX"):
        yield


def test_launches_and_graphs_get_it(states_accesses=True):
    function = TinyJit(lambda x: (reverse(x, states_accesses=states_accesses) + 1).realize())
    for step in range(3):
        result = function(Tensor(X + step).realize())
        np.testing.assert_array_equal(result.numpy(), X[::-1] + step + 1)


@pytest.mark.parametrize(
    "size", [100 << 10, 99 << 10]
)  # The second fits, but for the static array.
def test_more_than_the_chip_has_is_refused(size):
    with pytest.raises(LimitError, match=r"reverse needs 10\d{4} bytes .* sm_89 allows 101376"):
        reverse(Tensor(X), size).realize()


@pytest.mark.parametrize("statement", ["64 KiB", "-1 bytes", f"1 bytes\n{dynamic_shared_line(2)}"])
def test_an_unclear_statement_is_refused(statement):
    with pytest.raises(CompileError, match="needs one line such as"):
        dynamic_shared_bytes(f"// Dynamic shared memory: {statement}\n")


@pytest.mark.parametrize(
    ("dev", "kibibytes"),
    [
        ("PTX::sm_75", 64),
        ("PTX::sm_80", 99),  # It has 163, but its PTX also runs on sm_86.
        ("CUDA::sm_90", 99),
        ("NV::sm_120", 98),
        ("MOCK+NV::sm_89", 48),
    ],
)
def test_what_a_schedule_may_use(dev, kibibytes):
    assert ASMGENRenderer(Target.parse(dev)).chip_facts.shared_bytes == kibibytes << 10


def test_a_profile_counts_it():
    (kernel,) = profiled(lambda: reverse(Tensor(X))).kernels
    assert (kernel.shared_bytes, kernel.occupancy_limit) == (16 + (80 << 10), "shared memory")


def test_an_export_and_its_host_ask_for_it(tmp_path):
    asmgen.export(reverse, X, target="ptx").save(tmp_path)
    manifest = manifest_of(tmp_path)
    assert manifest["version"] == 2  # A reader of version 1 would launch it with none.
    assert 80 << 10 in [kernel["dynamic_shared_bytes"] for kernel in manifest["kernels"]]
    np.testing.assert_array_equal(asmgen.load(tmp_path)(X), X[::-1])
    Host(tmp_path, "ptx").call(("forward", X, result := np.zeros_like(X)))
    np.testing.assert_array_equal(result, X[::-1])


def test_an_export_without_it_is_for_older_readers_too(tmp_path):
    asmgen.export(lambda x: x + 1, X, target="ptx").save(tmp_path)
    assert manifest_of(tmp_path)["version"] == 1


def test_an_export_is_refused_on_a_later_chip_that_has_less(tmp_path):
    def large(x):
        return reverse(x, 160 << 10)

    asmgen.export(large, X, target="ptx", arch="sm_80").save(tmp_path)
    np.testing.assert_array_equal(asmgen.load(tmp_path)(X), X[::-1])
    with Context(DEV="SIM+PTX::sm_86"), pytest.raises(LoadError, match="sm_86 allows 101376"):
        asmgen.load(tmp_path)
    with pytest.raises(LimitError, match="sm_89 allows 101376"):
        asmgen.export(large, X, target="ptx", arch="sm_89")
