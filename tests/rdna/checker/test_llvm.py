"""The checker passes LLVM's kernels for the small workloads, but for the reports explained here."""

import pytest

from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import Rule, check
from tests.rdna import llvm
from tests.workloads import WORKLOADS


def is_explained(report):
    instruction = report.instruction
    match report.rule:
        case Rule.VOPD_PARITY:
            # The RDNA3 manual (7.6) asks only for different banks, and LLVM 22 follows it. Mesa
            # asks for different parities too, for a fault that was recorded later.
            return True
        case Rule.VOPD_OVERWRITE:
            # The RDNA4 manual (7.8) forbids X to write a source of Y, and Mesa obeys. LLVM 22 pairs
            # them as on RDNA3, whose manual (7.6) says that the read gets the old value.
            x, y = instruction.halves
            return x.destinations[0].index in [each.index for each in y.reads if each.registers]
        case Rule.TRANS_USE:
            # LLVM tracks the halves of a VGPR apart. The manual does not describe this hazard, and
            # we follow Mesa in tracking whole registers.
            written = report.cause.destinations[0]
            same = [each for each in instruction.sources if each.registers == written.registers]
            return written.bits == 16 and all(
                each.bits == 16 and each.high != written.high for each in same
            )
        case Rule.UNSET_REGISTER | Rule.MAD_OVERLAP if "_u64_u32" in instruction.mnemonic:
            # LLVM has this compute a 32-bit a * b + c, and leaves the high half of c undefined. By
            # the manual's definition that half reaches only the high half of the result, so it
            # may hold garbage, or be overwritten early.
            a, b, c = instruction.sources
            if report.rule is Rule.UNSET_REGISTER:
                return f"is in v{c.registers[1]} on" in report.message
            high = f"v{c.registers[1]}"
            return f"shares {high} with" in report.message and high not in (str(a), str(b))
    return False


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1201"])
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.slow
def test_llvms_kernels_pass(name, chip):
    code_objects = llvm.workload_code_objects(name, chip)
    assert code_objects
    for data in code_objects:
        assert [str(report) for report in check(data) if not is_explained(report)] == []


@pytest.mark.parametrize(
    ("chip", "wait", "rules"),
    [
        ("gfx1100", "s_waitcnt", {Rule.USE_BEFORE_WAIT}),
        ("gfx1100", "s_waitcnt_depctr", {Rule.TRANS_USE}),
        ("gfx1201", "s_wait_loadcnt", {Rule.USE_BEFORE_WAIT}),
        ("gfx1201", "s_wait_kmcnt", {Rule.USE_BEFORE_WAIT}),
        ("gfx1201", "s_wait_alu", {Rule.SGPR_REUSE}),
    ],
)
def test_llvms_kernel_fails_without_any_one_wait(chip, wait, rules):
    (good,) = llvm.workload_code_objects("gelu", chip)
    code_object = read_code_object(good)
    start = good.index(code_object.code) - code_object.entry
    waits = [each for each in code_object.instructions() if each.mnemonic == wait]
    assert waits
    for each in waits:
        position = start + each.address
        broken = good[:position] + bytes.fromhex("000080bf") + good[position + 4 :]
        assert {report.rule for report in check(broken) if not is_explained(report)} >= rules, each
