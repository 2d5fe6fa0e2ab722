"""Asynchronous copies: a load that is only stored to shared memory becomes one `cp.async`.

Needs: SSA form, with accesses as wide as they will be.
Guarantees: the same values. Only a kernel that has a `settle` changes, since that says how late its
stores may land. What is not such a copy stays an ordinary store, which is never late.

    %1, %2 = read %p, 0, 0 if %c        %3 = select %c, 8, 0
    store %q, %1, %2                    copy %q, %p, %3
    settle 1                            settle 1
    barrier                             barrier
                                        settle 0            (at the kernel's end)

The data passes through no register, so the loads of several steps can be in flight at once.
"""

from collections import Counter

from asmgen.compiler.ir import I32, AssemblyInstruction, Constant, Kernel, Operand, Space, ops
from asmgen.compiler.ir.builder import Builder
from asmgen.compiler.ir.opcode import WRITES
from asmgen.compiler.machine import Machine
from asmgen.compiler.passes.dead_code import remove_dead_code
from asmgen.compiler.passes.value_numbering import number_values
from asmgen_targets.ptx.codegen.mnemonics import mnemonic

_MEANING = "start to copy from memory to shared memory; bytes past the last operand become 0"


def copy_asynchronously(kernel: Kernel, machine: Machine) -> None:
    """Copies from memory to shared memory without a register, and without waiting."""
    if not any(instruction.op is ops.SETTLE for instruction in kernel.instructions):
        return
    uses = Counter(operand for each in kernel.instructions for operand in each.inputs)
    builder = Builder(kernel)
    for instruction in builder.walk():
        if (read := _copied_read(instruction, uses)) is not None:
            _become_copy(builder, instruction, read)
        builder.append(instruction)
    # A block's shared memory goes to another when it ends, so no copy may outlast it.
    kernel.instructions.append(AssemblyInstruction(ops.SETTLE, (), (kernel.constant(I32, 0),)))
    number_values(kernel, machine)
    remove_dead_code(kernel)


def _copied_read(store: AssemblyInstruction, uses: Counter[Operand]) -> AssemblyInstruction | None:
    if store.op is not ops.STORE or store.access.buffer.space is not Space.SHARED:
        return None
    values = store.inputs[1:]
    read = values[0].definition
    if read is None or read.op is not ops.READ or read.outputs != values:
        return None
    is_whole = read.access.bits == store.access.bits and _size(read) in (4, 8, 16)
    is_zero = all(isinstance(each, Constant) and each.value == 0 for each in read.inputs[1:])
    return read if is_whole and is_zero and all(uses[each] == 1 for each in values) else None


def _size(read: AssemblyInstruction) -> int:
    return len(read.outputs) * read.access.bits // 8


def _become_copy(builder: Builder, store: AssemblyInstruction, read: AssemblyInstruction) -> None:
    size, offset = _size(read), f"+{read.access.offset}" if read.access.offset else ""
    layout = f"[{{0}}{{detail}}], [{{1}}{offset}], {size}"
    store.inputs = (store.inputs[0], read.inputs[0])
    if read.predicate is not None:
        layout += ", {2}"
        store.inputs += (builder.select(read.predicate, builder.kernel.constant(I32, size), 0),)
    # Only whole vectors may go past the L1 cache. Narrower ones come back for their neighbours.
    cache = "cg" if size == 16 else "ca"
    store.op = mnemonic(f"cp.async.{cache}.shared.global", _MEANING, layout, WRITES)
    builder.kernel.record(read, store)
