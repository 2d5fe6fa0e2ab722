"""The stand-ins catch a faulty host; else the tests that pass on them would prove nothing."""

import numpy as np
import pytest

import asmgen
from tests.aot.hosts.building import Host


@pytest.mark.parametrize(
    "target, right, wrong, symptom",
    [
        ("rdna", "+ 7) / 8 * 8", "+ 7) / 8 * 8 - 8", r"cannot launch E_\w+: .*\(1\)"),
        ("rdna", "(void)hipFree(POINTER(address));", "(void)address;", "allocations"),
        ("rdna", "AT(BUFFER_ARENA, 0)", "AT(BUFFER_ARENA, 99999)", "cannot finish the kernels"),
        ("ptx", "cuDevicePrimaryCtxRelease(device->gpu);", "(void)device;", "retained contexts"),
        ("ptx", "cuMemcpyHtoD(to, from, size)", "cuMemcpyHtoD(to, from, size + 1)", "overflow"),
    ],
)
def test_a_planted_fault_shows(target, right, wrong, symptom, tmp_path):
    x = np.float32([1, 2, 3])
    asmgen.export(lambda x: x + 1, x, target=target, name="net").save(tmp_path)
    source = tmp_path / "host/net.c"
    source.write_text(source.read_text().replace(right, wrong))
    with pytest.raises(AssertionError, match=symptom):
        Host(tmp_path, target).call(("forward", x, x.copy()))
