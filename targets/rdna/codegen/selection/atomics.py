"""Selection of atomics.

One whose result nothing reads is like a store: the wave goes on at once. To get the old value
takes a trip to memory and back, and so another form of the instruction.

    %2 = atomic_add %0, %1            global_atomic_add_f32 %0, %1
    %3 = atomic_add %0, %1            %3 = global_atomic_add_f32 %0, %1 glc
    store %4, %3
"""

from asmgen.compiler.ir import F64, I32, AssemblyInstruction, Space, ops
from asmgen.errors import CompileError
from asmgen_targets.rdna.codegen.instructions import Unit, machine_op
from asmgen_targets.rdna.codegen.selection.memory import MemorySelector

# Each operation's name in global memory and in LDS, and the letter of its type for integers.
_NAMES = {
    ops.ATOMIC_ADD: ("add", "add", "u"),
    ops.ATOMIC_MAX: ("max", "max", "i"),
    ops.ATOMIC_MAX_UNSIGNED: ("max", "max", "u"),
    ops.ATOMIC_MIN: ("min", "min", "i"),
    ops.ATOMIC_MIN_UNSIGNED: ("min", "min", "u"),
    ops.ATOMIC_AND: ("and", "and", "b"),
    ops.ATOMIC_OR: ("or", "or", "b"),
    ops.ATOMIC_XOR: ("xor", "xor", "b"),
    ops.EXCHANGE: ("swap", "storexchg", "b"),
    ops.COMPARE_EXCHANGE: ("cmpswap", "cmpstore", "b"),
}
# For each generation: what asks for the old value, and what makes it atomic for the whole grid.
_MODIFIERS = {3: (" glc", ""), 4: (" th:TH_ATOMIC_RETURN", " scope:SCOPE_DEV")}


def select_atomic(memory: MemorySelector, instruction: AssemblyInstruction) -> None:
    emitter, op, access = memory.emitter, instruction.op, instruction.access
    (old,), (place, *values) = instruction.outputs, instruction.inputs
    fallback = () if instruction.predicate is None else emitter.words(values.pop())
    in_lds = access.buffer.space is Space.SHARED
    global_name, lds_name, letter = _NAMES[op]
    if op is ops.ATOMIC_ADD and old.type.is_float:
        if old.type is F64:
            raise CompileError(
                f"cannot compile kernel {emitter.kernel.name}: "
                f"{emitter.chip.name} has no atomic addition of 64-bit floats"
            )
        letter = "f"

    # LDS has no exchange that forgets the old value.
    returns = emitter.uses[old] > 0 or (in_lds and op is ops.EXCHANGE)
    outputs = emitter.vector(I32, access.bits // 32) if returns else ()
    # The chip takes the new value first. In global memory, the expected one follows it as a vector.
    rows = [emitter.words(value) for value in reversed(values)]
    data = [emitter.in_vgprs(row) for row in (rows if in_lds else [sum(rows, ())])]
    groups = [outputs, *data] if returns else data
    address, widths, end = memory.address(place, access, "")
    fields = [f"{{{at}}}" for at in range(len(groups) + 2)]
    operands = [*fields[:returns], fields[-2], *fields[returns:-2]]
    layout = ", ".join(operands) + end.replace("{2}", fields[-1])

    if in_lds:
        name, unit = f"ds_{lds_name}{'_rtn' * returns}", Unit.LDS
    else:
        name = f"global_atomic_{global_name}"
        unit = Unit.VECTOR_LOAD if returns else Unit.VECTOR_STORE
        give_back, scope = _MODIFIERS[emitter.chip.generation]
        layout += give_back * returns + scope
    widths = (*map(len, groups), *widths)
    selected = machine_op(f"{name}_{letter}{access.bits}", unit, widths, layout, op.effects)
    inputs = (*sum(data, ()), *address, *(fallback if returns else ()))
    memory.append(instruction, selected, outputs, inputs, access)
    emitter.selected[old] = outputs
