"""Instruction selection for PTX.

Needs: the optimised stream, in SSA form.
Guarantees: SSA form, with a `Mnemonic` for everything but control flow and moves.

    %3 = address %1, %2, 4        %7 = mul.wide.s32 %2, 4
                                  %3 = add.s64 %1, %7

Most operations are one instruction, from the tables in `mnemonics`. Accesses and tensor cores are
in `accesses`, and the rest are here.
"""

from collections.abc import Callable

from asmgen.compiler.ir import (
    BOOL,
    F16,
    F32,
    I32,
    I64,
    AssemblyInstruction,
    Axis,
    Kernel,
    Opcode,
    Parameter,
    Space,
    ops,
)
from asmgen.compiler.ir.types import BF16
from asmgen.compiler.passes.dead_code import remove_dead_code
from asmgen_targets.ptx.chips import MAX_STATIC_SHARED_BYTES
from asmgen_targets.ptx.codegen.accesses import ATOMICS, AccessSelector
from asmgen_targets.ptx.codegen.mnemonics import Mnemonic, mnemonic, plain_mnemonic, storage

DYNAMIC_SHARED = "dynamic_shared"
_SPECIAL_REGISTERS = {ops.THREAD_INDEX: "tid", ops.BLOCK_INDEX: "ctaid", ops.BLOCK_SIZE: "ntid"}
_APPROXIMATIONS = {ops.RECIPROCAL: "rcp", ops.SQRT: "sqrt", ops.EXP2: "ex2"}
_MUL_WIDE = mnemonic("mul.wide.s32", "a * b, as 64 bits")
_DYNAMIC_BASE = mnemonic("mov.u32", ops.BASE.meaning, f"{{0}}, {DYNAMIC_SHARED}")
_COMMIT = mnemonic("cp.async.commit_group", "end a phase of copies", None, ops.SETTLE.effects)


def parameter_type(parameter: Parameter) -> str:
    if parameter.type.is_float:
        return storage(parameter.type)
    return f"{'s' if parameter.signed else 'u'}{parameter.bits}"


def has_dynamic_shared(kernel: Kernel) -> bool:
    """Whether its shared buffers are too large to declare, and lie in what its launch asks for."""
    return kernel.lay_out(Space.SHARED)[1] > MAX_STATIC_SHARED_BYTES


class PTXSelector(AccessSelector):
    def run(self) -> None:
        super().run()
        if self.fields.wholes or self.fields.raised:
            remove_dead_code(self.kernel)  # A word that is only passed on need not be split.

    def select(self, instruction: AssemblyInstruction) -> None:
        if isinstance(instruction.op, Mnemonic):
            self.builder.append(instruction)
        else:
            _SPECIAL_CASES.get(instruction.op, PTXSelector.plain)(self, instruction)

    def keep(self, instruction: AssemblyInstruction) -> None:
        if instruction.op is ops.IF or instruction.op is ops.END_LOOP:
            instruction.inputs = (self.in_register(instruction.inputs[0]),)
        self.builder.append(instruction)

    def plain(self, instruction: AssemblyInstruction) -> None:
        inputs = instruction.inputs
        source = inputs[0].type
        if source is F16 or source is BOOL:
            # PTX has no literals of these types, except as bits that are only moved.
            moved = 1 if instruction.op is ops.SELECT else len(inputs)
            instruction.inputs = (*map(self.in_register, inputs[:moved]), *inputs[moved:])
        instruction.op = plain_mnemonic(instruction.op, instruction.outputs[0].type, source)
        self.builder.append(instruction)

    def function(self, instruction: AssemblyInstruction) -> None:
        """A reciprocal, root or power. An f32 approximation is ample for an f16 result."""
        op, (x,) = instruction.op, instruction.inputs
        approximation = f"{_APPROXIMATIONS[op]}.approx.ftz.f32"
        if x.type is F32 and self.settings.fast_math:
            self.become(instruction, approximation)
        elif x.type is F16:
            wide = self.helper(plain_mnemonic(ops.CONVERT, F32, F16), F32, self.in_register(x))
            result = self.helper(mnemonic(approximation, op.meaning), F32, wide)
            if op is ops.EXP2:
                # As in CUDA's hexp2: this nudge mends the few results that would round wrongly.
                nudge = self.kernel.constant(F32, 2.0**-24)
                result = self.helper(plain_mnemonic(ops.MAD, F32, F32), F32, result, nudge, result)
            instruction.op, instruction.inputs = ops.CONVERT, (result,)
            self.plain(instruction)
        else:
            self.plain(instruction)

    def to_minifloat(self, instruction: AssemblyInstruction) -> None:
        """PTX converts two at once, and the upper one is 0 here."""
        if (form := instruction.detail) is BF16:
            self.fields.round_to_bfloat(instruction)
        else:
            inputs = (self.kernel.constant(F32, 0), *instruction.inputs)
            convert = mnemonic(f"cvt.rn.satfinite.{form}x2.f32", instruction.op.meaning)
            instruction.op, instruction.inputs = ops.BITCAST, (self.helper(convert, F16, *inputs),)
            self.plain(instruction)

    def from_minifloat(self, instruction: AssemblyInstruction) -> None:
        """Each 8-bit float is exactly an f16."""
        to_half = plain_mnemonic(ops.BITCAST, F16, I32)
        pair = self.helper(to_half, F16, self.in_register(instruction.inputs[0]))
        convert = mnemonic(f"cvt.rn.f16x2.{instruction.detail}x2", instruction.op.meaning)
        half = self.helper(to_half, F16, self.helper(convert, I32, pair))
        instruction.op, instruction.inputs = ops.CONVERT, (half,)
        self.plain(instruction)

    def shift_left(self, instruction: AssemblyInstruction) -> None:
        if not self.fields.shift_in_place(instruction):
            self.plain(instruction)

    def sign_extend(self, instruction: AssemblyInstruction) -> None:
        value, bits = instruction.inputs
        instruction.inputs = (self.in_register(value),)
        self.become(instruction, f"cvt.s32.s{bits.low}")

    def special_register(self, instruction: AssemblyInstruction) -> None:
        assert isinstance(instruction.detail, Axis)
        name = f"%{_SPECIAL_REGISTERS[instruction.op]}.{instruction.detail.name.lower()}"
        self.become(instruction, "mov.u32", f"{{0}}, {name}")

    def argument(self, instruction: AssemblyInstruction) -> None:
        assert isinstance(instruction.detail, Parameter)
        self.become(
            instruction, f"ld.param.{parameter_type(instruction.detail)}", "{0}, [{detail}]"
        )

    def base(self, instruction: AssemblyInstruction) -> None:
        offsets, _ = self.kernel.lay_out(Space.SHARED)
        if instruction.outputs[0].type is I64:
            self.become(instruction, "ld.param.u64", "{0}, [{detail}]")
        elif has_dynamic_shared(self.kernel) and instruction.detail in offsets:
            start = self.helper(_DYNAMIC_BASE, I32)
            offset = self.kernel.constant(I32, offsets[instruction.detail])
            instruction.op, instruction.inputs, instruction.detail = ops.ADD, (start, offset), None
            self.plain(instruction)
        else:
            self.become(instruction, "mov.u32", "{0}, {detail}")

    def address(self, instruction: AssemblyInstruction) -> None:
        base, index, scale = instruction.inputs
        if base.type is I32 and index.type is I64:
            index = self.helper(plain_mnemonic(ops.NARROW, I32, I64), I32, index)
        if index.type is base.type:
            instruction.inputs = (index, scale, base)
            instruction.op = mnemonic(f"mad.lo.s{base.type.bits}", "an address: a * b + the base c")
        else:
            # ptxas makes one instruction of this pair, but up to three of a `mad.wide`.
            instruction.inputs = (base, self.helper(_MUL_WIDE, I64, index, scale))
            instruction.op = mnemonic("add.s64", "an address: the base a + the distance b")
        self.builder.append(instruction)

    def barrier(self, instruction: AssemblyInstruction) -> None:
        self.become(instruction, "bar.sync", "0")

    def settle(self, instruction: AssemblyInstruction) -> None:
        self.builder.append(AssemblyInstruction(_COMMIT, source=instruction.source))
        self.become(instruction, "cp.async.wait_group")

    def shuffle(self, instruction: AssemblyInstruction) -> None:
        """The last two operands say that the whole warp takes part, as one group."""
        value, distance = instruction.inputs
        instruction.inputs = (self.in_register(value), distance)
        self.become(instruction, "shfl.sync.bfly.b32", "{0}, {1}, {2}, 31, 0xffffffff")


_SPECIAL_CASES: dict[Opcode, Callable[[PTXSelector, AssemblyInstruction], None]] = {
    **dict.fromkeys(_SPECIAL_REGISTERS, PTXSelector.special_register),
    **dict.fromkeys(_APPROXIMATIONS, PTXSelector.function),
    **dict.fromkeys((ops.LOAD, ops.READ, ops.LOAD_MATRICES, ops.LOAD_TRANSPOSED), PTXSelector.load),
    **dict.fromkeys(ATOMICS, PTXSelector.atomic),
    ops.STORE: PTXSelector.store,
    ops.TO_MINIFLOAT: PTXSelector.to_minifloat,
    ops.FROM_MINIFLOAT: PTXSelector.from_minifloat,
    ops.SHL: PTXSelector.shift_left,
    ops.SIGN_EXTEND: PTXSelector.sign_extend,
    ops.ARGUMENT: PTXSelector.argument,
    ops.BASE: PTXSelector.base,
    ops.ADDRESS: PTXSelector.address,
    ops.BARRIER: PTXSelector.barrier,
    ops.SETTLE: PTXSelector.settle,
    ops.SHUFFLE: PTXSelector.shuffle,
    ops.MMA: PTXSelector.mma,
}
