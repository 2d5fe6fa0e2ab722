"""The names of the rules, and the report of a broken one."""

import enum
from dataclasses import dataclass

from asmgen_targets.rdna.binary import Instruction


class Rule(enum.StrEnum):
    USE_BEFORE_WAIT = "use-before-wait"
    OVERWRITE_BEFORE_WAIT = "overwrite-before-wait"
    WAIT_COUNT = "wait-count"
    BARRIER_BEFORE_WAIT = "barrier-before-wait"
    BARRIER_PAIR = "barrier-pair"
    EARLY_RELEASE = "early-release"

    TRANS_USE = "trans-use"
    SGPR_REUSE = "sgpr-reuse"
    WMMA_CHAIN = "wmma-chain"
    WMMA_OVERLAP = "wmma-overlap"
    MAD_OVERLAP = "mad-overlap"
    CMPX_PERMLANE = "cmpx-permlane"
    SCRATCH_SWIZZLE = "scratch-swizzle"

    UNSET_REGISTER = "unset-register"
    REGISTER_RANGE = "register-range"
    SGPR_ALIGNMENT = "sgpr-alignment"
    SCALAR_LIMIT = "scalar-limit"
    OPERAND_KIND = "operand-kind"
    DPP = "dpp"
    SCALAR_OFFSET = "scalar-offset"
    VOPD_BANKS = "vopd-banks"
    VOPD_PARITY = "vopd-parity"
    VOPD_OVERWRITE = "vopd-overwrite"

    DESCRIPTOR = "descriptor"
    USER_SGPRS = "user-sgprs"
    HIDDEN_ARGUMENTS = "hidden-arguments"
    SCRATCH_SIZE = "scratch-size"
    LDS_SIZE = "lds-size"
    ENTRY_ALIGNMENT = "entry-alignment"
    BRANCH_TARGET = "branch-target"
    MISSING_END = "missing-end"
    PADDING = "padding"
    CLAUSE = "clause"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Report:
    """One broken rule: the instruction at fault, if any, and the one that it collides with.

    It is not certain if it needs a path that no run may take, or if the sources disagree.
    """

    rule: Rule
    address: int
    message: str
    instruction: Instruction | None = None
    cause: Instruction | None = None
    is_certain: bool = True

    def __str__(self) -> str:
        lines = [f"{self.rule} at {self.address:#x}: {self.message}"]
        for label, instruction in (("after", self.cause), ("here", self.instruction)):
            if instruction:
                lines.append(f"  {label:5} {instruction.address:#06x}  {instruction}")
        return "\n".join(lines)


def fault(
    rule: Rule,
    instruction: Instruction,
    message: str,
    cause: Instruction | None = None,
    is_certain: bool = True,
) -> Report:
    return Report(rule, instruction.address, message, instruction, cause, is_certain)
