"""Kernels in tinygrad's own notation for AMD's instructions run as they do with its renderers."""

import importlib

import numpy as np
import pytest
from tinygrad import Context, Tensor
from tinygrad.renderer.amd.dsl import NULL, s, ttmp, v
from tinygrad.uop.ops import KernelInfo, Ops, UOp

from asmgen.errors import SimulatorFaultError


def run(chip, size):
    """Each of 3 blocks of 32 threads stores its threads' numbers."""
    isa = importlib.import_module(f"tinygrad.runtime.autogen.amd.rdna{int(chip[4]) + 2}.ins")
    if chip == "gfx1100":
        block, wait = s[2], isa.s_waitcnt(0)
        store = isa.global_store_b32(addr=v[2], data=v[1], saddr=s[4:5])
    else:
        block, wait = ttmp[9], isa.s_wait_kmcnt(0)
        store = isa.global_store_b32(vaddr=v[2:3], vsrc=v[1], saddr=s[4:5])
    instructions = [
        isa.s_load_b64(sdata=s[4:5], sbase=s[0:1], soffset=NULL),
        isa.v_lshl_add_u32(v[1], block, 5, v[0]),
        isa.v_lshlrev_b32_e32(v[2], 2, v[1]),
        *(wait, store, isa.s_endpgm()),
    ]

    def kernel(out):
        sizes = UOp.special(3, "gidx0"), UOp.special(32, "lidx0")
        sink = UOp.sink(out.base, *sizes, arg=KernelInfo(name="count"))
        lines = tuple(UOp(Ops.INS, arg=each) for each in instructions)
        return UOp(Ops.PROGRAM, src=(sink, UOp(Ops.LINEAR, src=lines)))

    with Context(DEV=f"SIM+RDNA::{chip}"):
        return Tensor.custom_kernel(Tensor.empty(size, dtype="int32"), fxn=kernel)[0].numpy()


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
def test_a_list_of_instructions_runs(chip):
    np.testing.assert_array_equal(run(chip, 96), np.arange(96))


def test_its_fault_names_the_instruction():
    with pytest.raises(SimulatorFaultError, match=r"(?s)out-of-bounds.*global_store_b32"):
        run("gfx1100", 90)
