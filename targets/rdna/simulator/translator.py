"""Turns a kernel's instructions into a program for the engine, and handles its control flow."""

import re

from asmgen.errors import CompileError
from asmgen.simulator.program.blocks import Block, Program, Record, Trap
from asmgen.simulator.program.values import TRUE, constant
from asmgen_targets.rdna.binary import CodeObject, Instruction
from asmgen_targets.rdna.simulator import arithmetic, atomics, lanes, memory, scalar
from asmgen_targets.rdna.simulator.costs import cost_of
from asmgen_targets.rdna.simulator.registers import GARBAGE, WAVE_SIZE
from asmgen_targets.rdna.simulator.step import Step

# Every instruction is complete before the next one starts, and there are no caches.
_NO_EFFECT = re.compile(
    r"(s|v|ds)_nop|s_wait(cnt)?(_\w+)?|s_delay_alu|s_clause|s_sleep|s_setprio|s_version|s_prefetch_\w+|"
    r"s_set_inst_prefetch_distance|s_barrier_signal|\w+_(inv|wb|wbinv)|v_permlane64_b32"
)
_BRANCH = re.compile("s_cbranch_(scc|vcc|exec)(0|1|z|nz)")
_DEALLOCATE_VGPRS = 3
_CODE_ADDRESS = 3 << 40
_HANDLERS = [each.HANDLERS for each in (scalar, arithmetic, memory, lanes, atomics)]


class Translator:
    """Translates the instructions that a wave can reach. `start` sets up the registers later."""

    def __init__(self, code: CodeObject, marks_steps: bool = False) -> None:
        descriptor = code.descriptor
        if not descriptor.wave32 or any(descriptor.round_modes) or descriptor.fp16_overflow:
            raise CompileError(
                f"cannot simulate kernel {code.name}: the simulator only runs waves of 32 lanes "
                "that round to nearest and overflow to infinity"
            )
        self.program = Program(code.name, shared_bytes=descriptor.lds_bytes, garbage=GARBAGE)
        self.program.local_bytes = descriptor.scratch_bytes if descriptor.scratch_enabled else 0
        self.program.threads_in_step = WAVE_SIZE
        self._marks_steps = marks_steps
        self._step = Step(code, self.program)
        self.registers = self._step.registers

        instructions = code.instructions()
        self.instructions = {each.address: each for each in instructions}
        lanes.add_lane_views(instructions, self.registers)
        self._labels = {each.target for each in instructions}
        self._blocks = {code.entry: self.program.entry}
        self._pending = [code.entry]
        if not instructions:
            raise CompileError(f"cannot simulate kernel {code.name}: it has no instructions")
        while self._pending:
            self._translate_block(self._pending.pop())

    def _block_at(self, address: int | None) -> Block:
        if address not in self.instructions:
            raise self._step.error("what follows it is not an instruction of the kernel")
        if address not in self._blocks:
            self._blocks[address] = Block()
            self._pending.append(address)
        return self._blocks[address]

    def _translate_block(self, address: int) -> None:
        block = self._step.block = self._blocks[address]
        while not block.successors:
            instruction = self._step.instruction = self.instructions[address]
            block.line = address
            if self._marks_steps:
                mask = TRUE if instruction.mnemonic == "v_writelane_b32" else self._step.active
                self._step.emit(Record(address, mask, starts_step=True, cost=cost_of(instruction)))
            address += instruction.size
            if not self._translate_control(instruction, block, address):
                for part in instruction.halves or (instruction,):
                    self._translate(part)
                self._step.commit()
                if address in self._labels or address not in self.instructions:
                    block.successors = (self._block_at(address),)

    def _translate_control(self, instruction: Instruction, block: Block, following: int) -> bool:
        """Ends the block, if this is an instruction that does."""
        mnemonic, registers = instruction.mnemonic, self.registers
        if mnemonic in ("s_endpgm", "s_trap", "s_code_end"):
            if mnemonic != "s_endpgm":
                action = "trap" if mnemonic == "s_trap" else "ran past the end of the code"
                self._step.emit(Trap(self._step.site(action)))
            block.successors = (self.program.exit,)
        elif mnemonic in ("s_barrier", "s_barrier_wait"):
            block.barrier, block.successors = True, (self._block_at(following),)
        elif branch := _BRANCH.fullmatch(mnemonic):
            conditions = {"scc": registers.scc, "vcc": registers.vcc.bit, "exec": self._step.active}
            ways = self._block_at(instruction.target), self._block_at(following)
            block.condition, block.per_thread = conditions[branch[1]], branch[1] == "scc"
            block.successors = ways if branch[2] in ("1", "nz") else ways[::-1]
        elif mnemonic in ("s_branch", "s_setpc_b64") and instruction.target is not None:
            block.successors = (self._block_at(instruction.target),)
        return bool(block.successors)

    def _translate(self, instruction: Instruction) -> None:
        step, mnemonic = self._step, instruction.mnemonic.replace("v_dual_", "v_")
        step.instruction = instruction
        if _NO_EFFECT.fullmatch(mnemonic):
            return
        if mnemonic == "s_sendmsg" and instruction.sources[0].value == _DEALLOCATE_VGPRS:
            return
        if instruction.modifiers.get("omod"):
            raise step.error("the simulator does not know output modifiers")
        if mnemonic == "s_getpc_b64":
            step.result(constant(_CODE_ADDRESS + instruction.address + instruction.size, 64))
        elif found := next(filter(None, (table.find(mnemonic) for table in _HANDLERS)), None):
            found[0](step, *found[1])
        else:
            arithmetic.apply_formula(step, mnemonic)
