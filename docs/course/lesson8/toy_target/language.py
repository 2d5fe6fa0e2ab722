"""The code generator. An instruction is `r0 = name.type r1, r2`, perhaps followed by `if r3`."""

from asmgen.targeting import (
    I32,
    I64,
    AssemblyInstruction,
    AssemblyLanguage,
    Buffer,
    CompileError,
    Opcode,
    Register,
    RegisterFile,
    ops,
)

REGISTERS = RegisterFile("r")
KEPT = (ops.LOOP, ops.END_LOOP, ops.IF, ops.END_IF, ops.PHI, ops.MOVE)
CASTS = ("widen", "narrow", "convert", "to_float", "to_integer")


class ToyLanguage(AssemblyLanguage):
    def offset_range(self, space):
        return range(-2048, 2048)

    def register_file(self, register):
        return REGISTERS

    def is_native(self, op, type_):
        return op in (ops.EXP2, ops.LOG2, ops.SIN, ops.MAX)

    def select(self, kernel):
        if kernel.buffers:
            raise CompileError(f"{kernel.name} needs shared or private memory, which TOY lacks")
        stream = []
        for old in kernel.instructions:
            if old.op in KEPT:
                stream.append(old)
                continue
            for name, outputs, inputs in translate(kernel, old):
                # A load that is switched off leaves its register alone, so the fallback goes there.
                tied = bool(outputs) and old.predicate is not None
                details = {"predicate": old.predicate, "source": old.source, "tied": tied}
                op = Opcode(name, old.op.meaning)
                stream.append(AssemblyInstruction(op, outputs, inputs, **details))
        kernel.instructions = stream

    def print(self, kernel):
        return "\n".join([f"// {kernel.name}", *map(spell, kernel.instructions)])


def translate(kernel, old):
    """The name, outputs and inputs of each TOY instruction that does the work of `old`."""
    op, outputs, inputs, detail = old.op, old.outputs, old.inputs, old.detail
    if op in (ops.BASE, ops.ARGUMENT):
        type_ = "i64" if op is ops.BASE else memory_type(detail)
        yield f"param.{type_}", outputs, (kernel.constant(I32, place_of(detail, kernel)),)
    elif op in (ops.THREAD_INDEX, ops.BLOCK_INDEX, ops.BLOCK_SIZE):
        yield f"{op.name}.i32", outputs, (kernel.constant(I32, detail),)
    elif op is ops.ADDRESS:
        (base, index, scale), wide = inputs, kernel.register(I64)
        wide.uniform = index.uniform
        yield f"cast.i64.{index.type.name}", (wide,), (index,)
        yield "mad.i64", outputs, (wide, scale, base)
    elif op in (ops.READ, ops.LOAD, ops.STORE):  # TOY moves one element at a time.
        name = f"{'load' if outputs else 'store'}.{memory_type(detail)}"
        for at in range(len(outputs or inputs[1:])):
            offset = kernel.constant(I32, detail.offset + at * detail.bits // 8)
            yield name, outputs[at : at + 1], (inputs[0], offset, *inputs[at + 1 : at + 2])
    elif op is ops.BITCAST:
        yield f"move.u{min(inputs[0].type.bits, outputs[0].type.bits)}", outputs, inputs
    else:  # The IR has the sign in the operation, and TOY has it in the type.
        name = "shr" if op is ops.SAR else op.name.removesuffix("_unsigned")
        types = [outputs[0].type.name, inputs[op is ops.SELECT].type.name]
        if op is ops.SHR or op.name.endswith("_unsigned"):
            types = [each.replace("i", "u") for each in types]
        yield ".".join(["cast" if name in CASTS else name, *dict.fromkeys(types)]), outputs, inputs


def memory_type(element):
    return f"{'i' if element.signed else 'u'}{element.bits}"


def place_of(wanted, kernel):
    """Where a parameter starts among the launch's arguments, which lie as in a C struct."""
    place = 0
    for parameter in kernel.parameters:
        size = 8 if isinstance(parameter, Buffer) else parameter.bits // 8
        place += -place % size
        if parameter is wanted:
            return place
        place += size


def spell(instruction):
    op, inputs = instruction.op, [spell_operand(each) for each in instruction.inputs]
    if op in (ops.LOOP, ops.END_IF):
        return f"{instruction.detail.name}:"
    if op in (ops.END_LOOP, ops.IF):
        word = "if" if op is ops.END_LOOP else "unless"
        return f"    jump {instruction.detail.name} {word} {inputs[0]}"
    text = f"{op.name} {', '.join(inputs[:-1] if instruction.tied else inputs)}"
    if instruction.outputs:
        text = f"{spell_operand(instruction.outputs[0])} = {text}"
    if instruction.predicate is not None:
        text += f" if {spell_operand(instruction.predicate)}"
    return f"    {text}"


def spell_operand(operand):
    if isinstance(operand, Register):
        return f"r{operand.number}"
    return hex(operand.value) if operand.type.is_float else str(operand.value)
