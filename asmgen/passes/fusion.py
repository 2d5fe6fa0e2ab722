"""Fusion of two or three instructions into one that the target has.

Needs: single assignment and no dead code, since it counts uses.
Guarantees: integers keep their values. A fused float product is not rounded before its sum, as
C compilers for GPUs also arrange. `s + (a*b + c*d)` is summed from the left, as tinygrad's C
spells it, so that each product has a sum to join. A negated product negates a factor instead, which
is free. No dead code is left.

    %2 = mul %0, %1
    %4 = add %3, %2               %4 = mad %0, %1, %3

    %1 = shl %0, 13
    %2 = shr %0, 19
    %3 = or %1, %2                %3 = rotate %0, 13
"""

from collections import Counter

from asmgen.ir import I32, AssemblyInstruction, Constant, Kernel, Operand, ops
from asmgen.ir.builder import Builder
from asmgen.machine import Machine
from asmgen.passes.dead_code import remove_dead_code

_SUMS = (ops.ADD, ops.SUB)
_JOINS = (ops.ADD, ops.OR, ops.XOR)


def fuse(kernel: Kernel, machine: Machine) -> None:
    _Fuser(kernel, machine).run()
    remove_dead_code(kernel)


class _Fuser:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.machine = machine
        self.builder = Builder(kernel)
        # How often each value is added or subtracted, and the values that have other uses.
        self.sums: Counter[Operand] = Counter()
        self.needed: Counter[Operand] = Counter()
        for instruction in kernel.instructions:
            (self.sums if instruction.op in _SUMS else self.needed).update(instruction.inputs)
        # Sums of nothing but products, whose first product is still a plain multiplication.
        self.dot_products: set[Operand] = set()

    def run(self) -> None:
        for instruction in self.builder.walk():
            if instruction.op in _JOINS and instruction.outputs[0].type is I32:
                _fuse_rotation(instruction, self.machine)
            if instruction.op in _SUMS and self.machine.is_native(
                ops.MAD, instruction.outputs[0].type
            ):
                self._fuse_sum(instruction)
            elif instruction.op is ops.NEG and instruction.outputs[0].type.is_float:
                self._fuse_negation(instruction)
            self.builder.append(instruction)

    def _is_spare(self, value: Operand) -> bool:
        """Whether fusing can make `value` dead. If it is computed anyway, fusing gains nothing."""
        return value not in self.needed and value.depth == self.builder.depth

    def _is_product(self, value: Operand) -> bool:
        definition = value.definition
        return definition is not None and definition.op is ops.MUL and self._is_spare(value)

    def _is_dot_product(self, value: Operand) -> bool:
        return value in self.dot_products and self._is_spare(value) and self.sums[value] == 1

    def _fuse_sum(self, total: AssemblyInstruction) -> None:
        left, right = total.inputs
        if total.op is ops.ADD and self._is_dot_product(right):
            self._accumulate(total, left, right)
            return
        products = [value for value in (right, left) if self._is_product(value)]
        if not products:
            return
        product = min(products, key=self.sums.__getitem__)
        assert product.definition is not None
        (a, b), addend = product.definition.inputs, left if product is right else right
        if total.op is ops.SUB:
            # Negating a float is free on the chips, as a flag of the instruction that reads it.
            if not product.type.is_float:
                return
            if product is right:
                a = self.builder.compute(ops.NEG, a)
            else:
                addend = self.builder.compute(ops.NEG, addend)
        elif len(products) == 2 or self._is_dot_product(addend):
            self.dot_products.add(total.outputs[0])
        total.op, total.inputs = ops.MAD, (a, b, addend)

    def _fuse_negation(self, negation: AssemblyInstruction) -> None:
        """`-(a * b)` becomes `-a * b`, where the sign is a flag of the multiplication."""
        (value,) = negation.inputs
        product, uses = value.definition, self.needed[value] + self.sums[value]
        if product and product.op is ops.MUL and uses == 1 and value.depth == self.builder.depth:
            a, b = product.inputs
            negation.op, negation.inputs = ops.MUL, (self.builder.compute(ops.NEG, a), b)

    def _accumulate(self, total: AssemblyInstruction, start: Operand, dot_product: Operand) -> None:
        """Compute `start + dot_product` by adding each product to `start` in turn."""
        factors = []
        link = dot_product.definition
        while link is not None:
            factors.append(link.inputs[:2])
            link = link.inputs[2].definition if link.op is ops.MAD else None
        for a, b in factors[:0:-1]:
            start = self.builder.compute(ops.MAD, a, b, start)
        total.op, total.inputs = ops.MAD, (*factors[0], start)


def _fuse_rotation(join: AssemblyInstruction, machine: Machine) -> None:
    shifts = {each.definition.op: each.definition for each in join.inputs if each.definition}
    if ops.SHL not in shifts or ops.SHR not in shifts:
        return
    (value, left), (same, right) = shifts[ops.SHL].inputs, shifts[ops.SHR].inputs
    if not isinstance(left, Constant) or not isinstance(right, Constant) or value is not same:
        return
    if 0 < left.value == 32 - right.value < 32 and machine.is_native(ops.ROTATE, I32):
        join.op, join.inputs = ops.ROTATE, (value, left)
