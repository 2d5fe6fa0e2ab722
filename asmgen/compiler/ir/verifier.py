"""The rules of the instruction stream, checked after each pass under `ASMGEN_CHECK=1`.

- Regions nest, and both ends of one carry its own label.
- A register is written once, before it is read, and is not read outside the `if` that writes it.
- A phi stands at the top of a loop or just after an `if`.
- Types follow the operation's signature, and the detail is of the class that it names.
- A uniform register is computed from uniform operands.
"""

from collections.abc import Callable

from asmgen.compiler.ir import ops
from asmgen.compiler.ir.instruction import AssemblyInstruction, Label, Operand, Register
from asmgen.compiler.ir.kernel import Kernel
from asmgen.compiler.ir.memory import Access, Space
from asmgen.compiler.ir.opcode import Opcode
from asmgen.compiler.ir.types import BOOL, I32, I64, Type
from asmgen.errors import VerificationError

_TYPE_CLASSES: dict[str, Callable[[Type], bool]] = {
    "b": lambda type_: type_.is_flag,
    "w": lambda type_: type_ is I32,
    "d": lambda type_: type_ is I64,
    "i": lambda type_: type_.is_integer,
    "f": lambda type_: type_.is_float,
    "n": lambda type_: type_ is not BOOL,
    "l": lambda type_: not type_.is_float,
    "t": lambda type_: True,
}


def verify(kernel: Kernel) -> None:
    """Raise `VerificationError` at the first instruction that breaks a rule."""
    _Verifier().run(kernel)


def _fail(instruction: AssemblyInstruction, cause: str) -> VerificationError:
    return VerificationError(f"`{instruction}` {cause}")


class _Region:
    def __init__(self, opener: AssemblyInstruction | None) -> None:
        self.opener = opener
        self.written: list[Register] = []
        self.phis: list[AssemblyInstruction] = []


class _Verifier:
    def __init__(self) -> None:
        self.regions = [_Region(None)]
        self.writers: dict[Register, AssemblyInstruction] = {}
        self.openers: dict[Label, AssemblyInstruction] = {}
        self.visible: set[Register] = set()
        # The registers of the `if` that ended last, which only its phis may read.
        self.hidden: set[Register] = set()

    def run(self, kernel: Kernel) -> None:
        previous = None
        for instruction in kernel.instructions:
            _check_types(instruction)
            if instruction.op is ops.PHI:
                self._check_phi(instruction, previous)
            else:
                previous = instruction.op
                for operand in instruction.operands:
                    self._check_read(instruction, operand)
            self._write(instruction)
            if instruction.op in ops.OPENERS:
                if self.openers.setdefault(instruction.label, instruction) is not instruction:
                    raise _fail(instruction, "has the label of another region")
                self.regions.append(_Region(instruction))
            elif instruction.op in ops.CLOSERS:
                self._close(instruction)
        if (opener := self.regions[-1].opener) is not None:
            raise _fail(opener, "is never closed")

    def _check_phi(self, phi: AssemblyInstruction, previous: Opcode | None) -> None:
        before, after = phi.inputs
        self._check_read(phi, before)
        if previous is ops.LOOP:
            self.regions[-1].phis.append(phi)
        elif previous is not ops.END_IF:
            raise _fail(phi, "is neither at the top of a loop nor just after an if")
        elif after not in self.hidden:
            self._check_read(phi, after)

    def _check_read(self, instruction: AssemblyInstruction, operand: Operand) -> None:
        if isinstance(operand, Register) and operand not in self.visible:
            writer = self.writers.get(operand)
            if writer is None:
                raise _fail(instruction, f"reads {operand} before it is written")
            raise _fail(instruction, f"reads {operand}, but `{writer}` may have been skipped")
        if not operand.uniform and any(output.uniform for output in instruction.outputs):
            raise _fail(instruction, f"is uniform, but {operand} is not")

    def _write(self, instruction: AssemblyInstruction) -> None:
        for output in instruction.outputs:
            if output in self.writers:
                raise _fail(instruction, f"writes {output}, as does `{self.writers[output]}`")
            if output.definition is not instruction:
                raise _fail(instruction, f"writes {output}, which names another definition")
            self.writers[output] = instruction
            self.visible.add(output)
            self.regions[-1].written.append(output)

    def _close(self, closer: AssemblyInstruction) -> None:
        region = self.regions.pop()
        expected = ops.LOOP if closer.op is ops.END_LOOP else ops.IF
        opener = region.opener
        if opener is None or opener.op is not expected or opener.detail is not closer.detail:
            raise _fail(closer, f"does not match `{opener}`" if opener else "closes nothing")
        for phi in region.phis:
            self._check_read(phi, phi.inputs[1])
        if closer.op is ops.END_IF:
            self.hidden = set(region.written)
            self.visible -= self.hidden
        else:
            self.regions[-1].written += region.written


def _check_types(instruction: AssemblyInstruction) -> None:
    if instruction.predicate is not None and instruction.predicate.type is not BOOL:
        raise _fail(instruction, "has a predicate that is not a bool")
    if (kind := instruction.op.detail) and not isinstance(instruction.detail, kind):
        raise _fail(instruction, f"needs a detail of the class {kind.__name__}")
    if instruction.op.detail is Access:
        _check_access(instruction)
    elif instruction.predicate is not None and instruction.op.signature is not None:
        raise _fail(instruction, "has a predicate, but is no access")
    signature = instruction.op.signature
    if signature is None:
        return
    letters = signature.replace(">", "")
    operands = instruction.inputs + instruction.outputs
    if (len(instruction.inputs), len(operands)) != (signature.index(">"), len(letters)):
        raise _fail(instruction, "has the wrong number of operands")
    bound: dict[str, Type] = {}
    for letter, operand in zip(letters, operands, strict=True):
        expected = bound.setdefault(letter, operand.type)
        if operand.type is not expected or not _TYPE_CLASSES[letter.lower()](operand.type):
            raise _fail(instruction, f"cannot take {operand} of type {operand.type}")


def _check_access(instruction: AssemblyInstruction) -> None:
    if not instruction.inputs:
        raise _fail(instruction, "has no address")
    access, (address, *values) = instruction.access, instruction.inputs
    if address.type is not access.buffer.address_type:
        raise _fail(instruction, f"has an address of type {address.type}")
    if instruction.op is ops.READ and (access.buffer.volatile or not access.buffer.read_only):
        raise _fail(instruction, "reads a buffer that may change")
    if instruction.op in (ops.READ, ops.LOAD):
        expected = 0 if instruction.predicate is None else len(instruction.outputs)
        if len(values) != expected:
            raise _fail(instruction, f"has {len(values)} fallback values, not {expected}")
    types = {value.type for value in (*values, *instruction.outputs)}
    if len(types) > 1 or any(each.bits < access.bits for each in types):
        raise _fail(instruction, f"cannot move elements of {access.bits} bits")
    if instruction.op in ops.ATOMICS:
        _check_atomic(instruction)


def _check_atomic(instruction: AssemblyInstruction) -> None:
    op, access = instruction.op, instruction.access
    inputs = 2 + (op is ops.COMPARE_EXCHANGE) + (instruction.predicate is not None)
    if (len(instruction.inputs), len(instruction.outputs)) != (inputs, 1):
        raise _fail(instruction, "has the wrong number of operands")
    if access.buffer.space is Space.PRIVATE or access.buffer.read_only:
        raise _fail(instruction, "needs global or shared memory that may change")
    type_ = instruction.outputs[0].type
    if not 32 <= type_.bits == access.bits or (type_.is_float and op not in ops.FLOAT_ATOMICS):
        raise _fail(instruction, f"cannot take {access.bits} bits of type {type_}")
