"""Checks a finished code object against the rules that the hardware does not enforce.

A kernel that breaks one of them assembles, and may run well on an emulator, but gives wrong results
or hangs on a chip. The checker sees only the bytes and shares no logic with the code generator, so
it can judge LLVM's kernels as well as ours. docs/rdna-rules.md lists the rules and their sources.

Where the sources disagree, it makes a report that is not certain in the four cases that
tests/rdna/checker/test_llvm.py explains, and takes the more lenient side in these:

- What ends `sgpr-reuse`. ISA4 names only `s_wait_alu`. As in LLVM, scalar loads and SALU reads
  count too. ACO also credits vector memory, and a distance of 10 or 11 SALUs.
- A `d16_hi` load over a pending load of the lower half needs no wait on RDNA3, as in LLVM, since
  vector loads write their registers in order.
- An LDS load over a pending LDS load needs no wait, as in ACO. LLVM waits.
- A `v_nop` between `v_cmpx` and `v_permlane` is enough, as in the manuals and ACO.

A branch that skips code because EXEC is zero leaves unset only the SGPRs that the code writes.
Mistakes that still encode a valid instruction, such as a truncated offset, a second literal or a
16-bit operand above v127 in a short encoding, cannot be seen here. The assembler refuses them.
"""

import itertools

from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import hazards, layout, operands, unset, waits
from asmgen_targets.rdna.checker.flow import Kernel
from asmgen_targets.rdna.checker.report import Report, Rule

__all__ = ["MAX_REPORTS_PER_CHECK", "Report", "Rule", "check"]

# Tracing a report to its cause takes a search, so a kernel that is wrong all over needs a limit.
MAX_REPORTS_PER_CHECK = 100

_CHECKS = (
    layout.check_descriptor,
    layout.check_control_flow,
    layout.check_clauses,
    operands.check_operands,
    operands.check_dual_issue,
    unset.check_reads,
    waits.check_waits,
    waits.check_split_barriers,
    hazards.check_trans_use,
    hazards.check_sgpr_reuse,
    hazards.check_neighbours,
)


def check(data: bytes) -> list[Report]:
    """The rules that the kernel in `data` breaks. Raises CompileError if it cannot be read."""
    kernel = Kernel(read_code_object(data))
    reports = [
        report
        for each in _CHECKS
        for report in itertools.islice(each(kernel), MAX_REPORTS_PER_CHECK)
    ]
    return sorted(reports, key=lambda report: report.address)
