"""Programs that test_launchers runs on the stand-in driver, many to a process to save time.

`python -m tests.ptx.runtime.scenarios NAME...` prints, as JSON, the traceback of each or null.
"""

import collections
import contextlib
import gc
import io
import json
import re
import struct
import sys
import threading
import traceback

import numpy as np
import pytest
from tinygrad import Context, Device, Tensor, TinyJit, UOp, dtypes
from tinygrad.device import Buffer, TinyELF

from asmgen.errors import ConfigurationError, DriverError, LimitError
from asmgen.tools.cli import checks
from examples import train_convnet
from tests.bridge import test_device, test_features
from tests.bridge.test_alignment import view_of
from tests.ptx.runtime import test_shared_memory
from tests.stand_in.driver import DRIVER
from tests.stand_in.gpu import Event, Module

# Stores its scalars, which lie at offsets 8, 16 and 24 of the arguments.
STORE_SCALARS = """\
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 output, .param .s32 a, .param .s64 b, .param .s32 c)
{
    .reg .b32 %r<2>;
    .reg .b64 %d<2>;
    ld.param.u64 %d0, [output];
    ld.param.s32 %r0, [a];
    ld.param.s64 %d1, [b];
    ld.param.s32 %r1, [c];
    st.global.s64 [%d0], %d1;
    st.global.s32 [%d0+8], %r0;
    st.global.s32 [%d0+12], %r1;
    ret;
}
"""


def load(text=STORE_SCALARS, name="store"):
    kinds = (dtypes.uint8, dtypes.int32, dtypes.int64, dtypes.int32)
    signature = tuple((None, slot, kind, ()) for slot, kind in enumerate(kinds))
    device = Device.default
    return device.runtime(TinyELF(text.encode(), name, device.renderer.target, signature))


def new_buffer(size=16):
    return Buffer(Device.DEFAULT, size, dtypes.uint8).allocate()


@contextlib.contextmanager
def driver_calls():
    """A counter that holds, after the block, the calls that the driver got in it."""
    before, calls = DRIVER.calls.copy(), collections.Counter()
    yield calls
    calls.update(DRIVER.calls - before)


def has_graphs():
    return Device.default.graph is not None


def training():
    with contextlib.redirect_stdout(io.StringIO()) as output, driver_calls() as calls:
        train_convnet.main(["--steps", "12"])
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output.getvalue())]
    assert len(losses) == 12
    assert losses[-1] < 0.8 * losses[0], losses
    assert calls["cuLaunchKernel"]
    assert bool(calls["cuGraphLaunch"]) == has_graphs()


def uses_our_renderer():
    assert type(Device.default.renderer).__module__ == "asmgen_targets.ptx.codegen.renderer"
    assert Device.default.renderer.target.arch == "sm_89"


def misaligned_views():
    for comparison in checks.misaligned_views():
        comparison.verify()


def misaligned_views_under_jit():
    for comparison in checks.jit():
        comparison.verify()


def an_input_that_becomes_misaligned():
    function = TinyJit(lambda x: ((x + 1).contiguous() * 2).realize())
    a = np.arange(80, dtype=np.float32)
    graph_launches = []
    for start in (0, 4, 8, 1, 12):
        with driver_calls() as calls:
            result = function(view_of(a, start, start + 64)[0])
        np.testing.assert_array_equal(result.numpy(), (a[start : start + 64] + 1) * 2)
        graph_launches.append(calls["cuGraphLaunch"])
    assert graph_launches == ([0, 1, 1, 0, 1] if has_graphs() else [0] * 5)


def a_slice_of_an_input_under_jit():
    for start in (1, 4):
        function = TinyJit(lambda x, n=start: ((x[n:].contiguous() + 1).contiguous() * 2).realize())
        for step in range(4):
            a = np.arange(64 + start, dtype=np.float32) + step
            np.testing.assert_array_equal(function(Tensor(a)).numpy(), (a[start:] + 1) * 2)


def symbolic_sizes_under_jit():
    a = np.arange(40, dtype=np.float32).reshape(10, 4)
    function = TinyJit(lambda x, size: (x[:size] + 1).contiguous().sum().realize())
    for size in (3, 5, 10, 1):
        result = function(Tensor(a).realize(), UOp.variable("rows", 1, 10).bind(size))
        assert result.item() == (a[:size] + 1).sum()


def a_symbolic_grid_that_becomes_empty():
    test_features.test_a_jit_follows_a_symbolic_size_down_to_nothing()


def a_block_chosen_at_launch():
    test_device.test_the_block_can_be_chosen_at_launch()


def odd_names():
    test_features.named_kernel("2nd")


def dynamic_shared_memory():
    with driver_calls() as calls:
        test_shared_memory.test_launches_and_graphs_get_it()
    assert calls["cuFuncSetAttribute"] == 1
    assert bool(calls["cuGraphLaunch"]) == has_graphs()


def a_kernel_that_hides_its_accesses():
    test_shared_memory.test_launches_and_graphs_get_it(states_accesses=False)


def a_profile():
    test_features.test_a_profile_has_each_launch()


def several_devices():
    a = np.arange(32, dtype=np.float32).reshape(4, 8)
    devices = (Device.DEFAULT, f"{Device.DEFAULT}:1")
    function = TinyJit(lambda x: (x * 2).sum(axis=0).to(devices[0]).realize())
    for step in range(3):
        result = function(Tensor(a + step).shard(devices, axis=0).realize())
        np.testing.assert_array_equal(result.numpy(), 2 * (a + step).sum(axis=0))
    assert Device.default.count() == 2


def a_missing_device():
    with pytest.raises(ConfigurationError, match="PTX:2 needs NVIDIA GPU number 2"):
        Device["PTX:2"]


def scalar_arguments_and_timing():
    output, program = new_buffer(), load()
    assert program(output._buf, vals=(-2, 2**40 + 3, 7), wait=True) > 0
    assert struct.unpack("<qii", output.as_memoryview()) == (2**40 + 3, -2, 7)
    assert program(output._buf, vals=(1, 2, 3)) is None
    assert struct.unpack("<qii", output.as_memoryview()) == (2, 1, 3)
    assert DRIVER.count(Event) == 0


def a_launch_is_one_call_and_restores_the_context():
    output, program = new_buffer(), load()
    gc.collect()
    with driver_calls() as calls:
        program(output._buf, vals=(1, 2, 3))
    assert calls == {"cuCtxPushCurrent_v2": 1, "cuLaunchKernel": 1, "cuCtxPopCurrent_v2": 1}
    assert DRIVER.thread.contexts == []


def another_thread():
    output, program = new_buffer(), load()
    thread = threading.Thread(target=program, args=[output._buf], kwargs={"vals": (4, 5, 6)})
    thread.start()
    thread.join()
    assert struct.unpack("<qii", output.as_memoryview()) == (5, 4, 6)


def modules_and_memory_are_released():
    allocator = Device.default.allocator
    gc.collect()
    allocator.free_cache()
    modules = DRIVER.count(Module)
    with driver_calls() as calls:
        load(), new_buffer()
        allocator.free_cache()
    assert calls["cuModuleLoadDataEx"] == calls["cuMemAlloc_v2"] == calls["cuMemFree_v2"] == 1
    assert DRIVER.count(Module) == modules


def out_of_memory():
    with pytest.raises(MemoryError, match=r"2\.00 GB failed on PTX"):
        new_buffer(1 << 31)


def a_jit_error_shows_the_log_and_the_line():
    with pytest.raises(DriverError) as error:
        load(STORE_SCALARS.replace("st.global.s64", "stow.global.s64"))
    assert "cannot load store on PTX" in str(error.value)
    assert "ptxas application ptx input, line 12; error" in str(error.value)
    assert "12 | stow.global.s64 [%d0], %d1;" in str(error.value)
    with pytest.raises(DriverError, match="cannot load absent on PTX: cuModuleGetFunction"):
        load(name="absent")


def a_launch_beyond_the_limits():
    output = new_buffer()
    with pytest.raises(LimitError, match=r"store.*2048 threads"):
        load()(output._buf, local_size=(1024, 2, 1), vals=(1, 2, 3))
    bounded = load(STORE_SCALARS.replace("{", ".reqntid 32, 1, 1\n{"))
    with pytest.raises(DriverError, match=r"store with grid \(1, 1, 1\) and block \(64, 1, 1\)"):
        bounded(output._buf, local_size=(64, 1, 1), vals=(1, 2, 3))


def a_kernel_beyond_the_limits():
    test_device.test_a_kernel_beyond_the_chips_grid_is_refused()


def the_simulator_is_never_swapped_for_the_gpu():
    with Context(DEV="SIM+PTX"), pytest.raises(ConfigurationError, match="already open on a GPU"):
        (Tensor([1.0]) + 5).realize()


def plain_cuda_keeps_its_renderer():
    with Context(DEV="CUDA"):
        assert type(Device.default.renderer).__name__ == "CUDARenderer"


def a_fault_is_reported():
    """Ruins the context, as it does on a GPU, so it comes last."""
    output = new_buffer(8)
    load()(output._buf, vals=(1, 2, 3))
    with pytest.raises(DriverError, match="illegal address"):
        Device.default.synchronize()


def main(names):
    results = dict.fromkeys(names)
    for name in names:
        try:
            globals()[name]()
        except (Exception, pytest.fail.Exception):
            results[name] = traceback.format_exc()
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1:])
