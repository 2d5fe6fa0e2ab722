"""The walk of selection: it hands each instruction to its family, and selects control flow.

A region whose condition is uniform is a scalar branch. Any other turns lanes off through EXEC,
which is saved before the region and put back after it.
"""

from asmgen.compiler.ir import BOOL, I32, AssemblyInstruction, Kernel, Label, Operand, Register, ops
from asmgen.compiler.ir.opcode import CONTROL
from asmgen.compiler.passes.dead_code import remove_dead_code
from asmgen.compiler.passes.uniformity import divergent_regions
from asmgen_targets.rdna.chips import Chip
from asmgen_targets.rdna.codegen.instructions import Unit, machine_op
from asmgen_targets.rdna.codegen.selection import integers
from asmgen_targets.rdna.codegen.selection.atomics import select_atomic
from asmgen_targets.rdna.codegen.selection.emitter import Emitter
from asmgen_targets.rdna.codegen.selection.fields import Fields
from asmgen_targets.rdna.codegen.selection.floats import select_float
from asmgen_targets.rdna.codegen.selection.halves import Halves
from asmgen_targets.rdna.codegen.selection.memory import MemorySelector
from asmgen_targets.rdna.codegen.selection.shuffles import select_shuffle
from asmgen_targets.rdna.codegen.selection.start import Start

_SAVE_EXEC = machine_op("s_mov_b32", Unit.SCALAR, (1,), "{0}, exec_lo", CONTROL)
_RESTORE_EXEC = machine_op("s_mov_b32", Unit.SCALAR, (1,), "exec_lo, {0}", CONTROL)
_STARTS = (ops.ARGUMENT, ops.BASE, ops.THREAD_INDEX, ops.BLOCK_INDEX, ops.BLOCK_SIZE)


class RDNASelector(Emitter):
    def __init__(self, kernel: Kernel, chip: Chip) -> None:
        super().__init__(kernel, chip)
        self.halves = Halves(self)
        self.fields = Fields(self)
        self.memory = MemorySelector(self, self.halves, self.fields)
        self.start = Start(self)
        self.divergent = set(divergent_regions(kernel))
        self.phis = kernel.phis()
        # The EXEC that each divergent region saved, and the region that has just ended.
        self.saved: dict[Label | None, Register] = {}
        self.ended: Label | None = None

    def run(self) -> None:
        super().run()
        # Selection folds instructions into their readers, and leaves the originals to die.
        remove_dead_code(self.kernel)

    def select(self, instruction: AssemblyInstruction) -> None:
        self._end_phis()
        op, outputs = instruction.op, instruction.outputs
        if op is ops.LOAD or op is ops.READ:
            self.memory.load(instruction)
        elif op is ops.STORE:
            self.memory.store(instruction)
            self.memory.lone_loads.clear()
        elif op in ops.ATOMICS:
            select_atomic(self.memory, instruction)
            self.memory.lone_loads.clear()
        elif op is ops.MMA:
            self.memory.mma(instruction)
        elif op is ops.BARRIER:
            self.memory.lone_loads.clear()
            self.builder.append(instruction)
        elif op in _STARTS:
            self.selected[outputs[0]] = self.start.select(instruction)
        elif words := select_shuffle(self, instruction) or self.fields.select(instruction):
            self.selected[outputs[0]] = words
        elif op in integers.ANY_TYPE_RULES:
            self.selected[outputs[0]] = integers.ANY_TYPE_RULES[op](self, instruction)
        elif outputs[0].type.is_float or instruction.inputs[0].type.is_float:
            words = self.halves.select(instruction) or select_float(self, instruction)
            self.selected[outputs[0]] = words
        elif op is not ops.OFFSET:  # That is part of the access that uses it.
            self.selected[outputs[0]] = integers.RULES[op](self, instruction)

    def keep(self, instruction: AssemblyInstruction) -> None:
        op = instruction.op
        if op is ops.PHI:
            self._phi(instruction)
            return
        self._end_phis()
        if op is ops.MOVE:
            self.selected[instruction.outputs[0]] = self.words(instruction.inputs[0])
            return
        self.memory.lone_loads.clear()
        self.halves.block = instruction
        label = instruction.label
        if op in ops.OPENERS and label in self.divergent:
            self.saved[label] = self.builder.emit(_SAVE_EXEC, BOOL)
        for phi in self.phis[label] if op is ops.END_LOOP else ():
            words, followings = self.words(phi.outputs[0]), self.words(phi.inputs[1])
            for word, following in zip(words, followings, strict=True):
                assert isinstance(word, Register)
                self.builder.carry(word, following)
        if instruction.inputs:
            instruction.inputs = (self._condition(instruction.inputs[0]),)
        self.builder.append(instruction)
        self.ended = label if op in ops.CLOSERS else None
        if op is ops.END_LOOP:
            self._end_phis()

    def _condition(self, condition: Operand) -> Operand:
        if condition.uniform:
            return self.scalar_test(*integers.scalar_condition(self, condition))
        return self.word(condition)

    def _end_phis(self) -> None:
        """Turn the lanes of the region that has just ended on again. Phis must come first."""
        if self.ended in self.saved:
            self.builder.append(AssemblyInstruction(_RESTORE_EXEC, (), (self.saved[self.ended],)))
        self.ended = None

    def _phi(self, phi: AssemblyInstruction) -> None:
        (output,), (before, after) = phi.outputs, phi.inputs
        type_ = BOOL if output.type is BOOL else I32
        firsts = self.words(before)
        seconds = self.words(after) if self.ended else firsts
        words = [
            self.builder.emit(ops.PHI, type_, *pair) for pair in zip(firsts, seconds, strict=True)
        ]
        for word in words:
            word.uniform = output.uniform
        self.selected[output] = tuple(words)
