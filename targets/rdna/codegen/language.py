"""RDNA as an `AssemblyLanguage`. No compiler stands behind it: the chip runs what it prints."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from asmgen.compiler.ir import (
    BOOL,
    F64,
    I64,
    AssemblyInstruction,
    Kernel,
    Opcode,
    Register,
    Space,
    Type,
    ops,
)
from asmgen.compiler.ir.types import Minifloat
from asmgen.compiler.machine import RegisterFile
from asmgen.compiler.passes.offset_folding import fold_offsets
from asmgen.compiler.pipeline import Pass
from asmgen.frontend.language import AssemblyLanguage
from asmgen.settings import Settings, read_number
from asmgen_targets.rdna import chips
from asmgen_targets.rdna.codegen.addressing import fold_rdna_offsets
from asmgen_targets.rdna.codegen.dual_issue.joining import join_pairs
from asmgen_targets.rdna.codegen.dual_issue.planning import plan_pairs
from asmgen_targets.rdna.codegen.expansion import expand_for_rdna
from asmgen_targets.rdna.codegen.expansion.primitives import PICK_BITS
from asmgen_targets.rdna.codegen.finishing.branch_relaxation import relax_branches
from asmgen_targets.rdna.codegen.finishing.hazards import cure_hazards
from asmgen_targets.rdna.codegen.finishing.hints import form_clauses, insert_delays
from asmgen_targets.rdna.codegen.finishing.pseudo import expand_pseudo_instructions, lane_registers
from asmgen_targets.rdna.codegen.finishing.waits import insert_waits
from asmgen_targets.rdna.codegen.instructions import SGPRS, VGPRS, file_of
from asmgen_targets.rdna.codegen.lane_masks import carry_masks_in_lanes
from asmgen_targets.rdna.codegen.occupancy import most_vgprs, occupancy_steps
from asmgen_targets.rdna.codegen.printer import print_kernel
from asmgen_targets.rdna.codegen.scheduling import schedule_loads
from asmgen_targets.rdna.codegen.selection.floats import BYTE_FLOATS
from asmgen_targets.rdna.codegen.selection.integers import TESTS
from asmgen_targets.rdna.codegen.selection.memory import can_load_as_scalar
from asmgen_targets.rdna.codegen.selection.selector import RDNASelector
from asmgen_targets.rdna.codegen.staging import delay_staging

# These only move bits, so the scalar unit can do them on floats too.
_BIT_MOVES = frozenset((ops.ARGUMENT, ops.MOVE, ops.PHI, ops.SELECT, ops.BITCAST, ops.NEG, ops.ABS))
# A WMMA names 24 VGPRs at once. A cap must leave that many, beside those that hold spilled SGPRs.
_LEAST_WORKING_VGPRS, _LEAST_CAP = 28, 32


def _pass(name: str, run: Callable[..., None], *arguments: object, required: bool = False) -> Pass:
    """A pass that takes `arguments` after the kernel, in place of the machine."""
    return Pass(name, lambda kernel, _: run(kernel, *arguments), required, run.__doc__ or "")


class RDNALanguage(AssemblyLanguage):
    def __init__(self, chip: chips.Chip, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.chip = chip
        self.limits = replace(chips.LIMITS, chip=chip.name)
        self.waits_for_everything = bool(read_number("ASMGEN_WAIT_ALL"))

    def offset_range(self, space: Space) -> range:
        if space is Space.SHARED:
            return range(1 << 16)
        limit = 1 << self.chip.global_offset_bits - 1
        return range(-limit if space is Space.GLOBAL else 0, limit)

    def access_alignment(self, space: Space, size: int) -> int | None:
        # The drivers turn on unaligned access to global memory, and packed weights lie at even
        # addresses. LDS may drop the low bits.
        return 2 if space is Space.GLOBAL else super().access_alignment(space, size)

    def register_file(self, register: Register) -> RegisterFile:
        return file_of(register)

    def register_limit(self, kernel: Kernel, file: RegisterFile) -> int:
        if file is SGPRS:
            return chips.MAX_SGPRS - 1  # The last pass takes one.
        if file is not VGPRS:
            return 1
        limit, lanes = most_vgprs(kernel, self.chip), lane_registers(kernel)
        if self.settings.max_registers is not None:
            cap = max(self.settings.max_registers, _LEAST_CAP, _LEAST_WORKING_VGPRS + lanes)
            limit = min(limit, cap)
        return limit - lanes

    def register_goals(self, kernel: Kernel, file: RegisterFile) -> list[int]:
        steps = occupancy_steps(kernel, self.chip) if file is VGPRS else []
        return [step - lane_registers(kernel) for step in steps]

    def keeps_uniform(self, instruction: AssemblyInstruction) -> bool:
        op, output = instruction.op, instruction.outputs[0]
        if op in ops.MEMORY:
            return can_load_as_scalar(instruction)
        if op in _BIT_MOVES or not instruction.inputs:
            return True
        first = instruction.inputs[0].type
        if output.type is BOOL and op in TESTS and first is I64:
            return False
        return not (output.type.is_float or first.is_float or op in (ops.ROTATE, PICK_BITS))

    def is_native(self, op: Opcode, type_: Type) -> bool:
        if op is ops.MAX:
            # RDNA3's passes a signalling NaN on.
            return self.chip.generation == 4
        if op is ops.EXP2 or op is ops.LOG2:
            return type_ is not F64
        return op is not ops.SIN

    def converts(self, form: Minifloat) -> bool:
        return self.chip.generation == 4 and form in BYTE_FLOATS

    def passes(self) -> list[Pass]:
        chip, fast_math = self.chip, self.settings.fast_math
        vgpr_limit = partial(self.register_limit, file=VGPRS)
        before = {
            "number values": [_pass("expand for RDNA", expand_for_rdna, fast_math, required=True)],
            "select instructions": [_pass("carry masks", carry_masks_in_lanes, required=True)],
            "allocate registers": [
                _pass("delay staging", delay_staging),
                _pass("plan pairs", plan_pairs),
                _pass("schedule loads", schedule_loads, chip, vgpr_limit),
            ],
        }
        finishing = [
            _pass("expand pseudo-instructions", expand_pseudo_instructions, chip, required=True),
            _pass("join pairs", join_pairs, chip),
            _pass("insert waits", insert_waits, chip, self.waits_for_everything, required=True),
            _pass("cure hazards", cure_hazards, chip, required=True),
            _pass("form clauses", form_clauses),
            _pass("insert delays", insert_delays),
            _pass("relax branches", relax_branches, required=True),
        ]
        passes = []
        for each in super().passes():
            passes += before.get(each.name, [])
            run = fold_rdna_offsets if each.run is fold_offsets else each.run
            passes.append(each._replace(run=run))
        return passes + [each._replace(check=None) for each in finishing]

    def select(self, kernel: Kernel) -> None:
        RDNASelector(kernel, self.chip).run()

    def print(self, kernel: Kernel) -> str:
        return print_kernel(kernel, self.chip)
