"""Rules about the descriptor, and about where the code starts, goes and ends."""

from collections.abc import Iterator

from asmgen_targets.rdna.binary import Encoding, Instruction
from asmgen_targets.rdna.binary.instruction import SCALAR_ALU, VECTOR_ALU
from asmgen_targets.rdna.checker.flow import Kernel, next_addresses
from asmgen_targets.rdna.checker.report import Report, Rule, fault
from asmgen_targets.rdna.chips import MAX_LDS_BYTES, MAX_VGPRS

_DESCRIPTOR_ALIGNMENT = 64
_ENTRY_ALIGNMENT = 256
_PADDING_BYTES = 256
_INITIAL_SGPRS = 16
# The driver adds the size of the LDS to these bits of `rsrc2`.
_LDS_SIZE_FIELD = 0x1FF << 15
# The encoding allows 63, but LLVM records a fault in clauses longer than this.
_MAX_CLAUSE = 32


def check_descriptor(kernel: Kernel) -> Iterator[Report]:
    code_object, descriptor = kernel.code_object, kernel.descriptor
    user_values = descriptor.user_sgprs()
    enabled, count = sum(map(len, user_values.values())), descriptor.user_sgpr_count
    initial = count + len(descriptor.system_sgprs(kernel.chip.generation))

    def report(message: str, rule: Rule = Rule.DESCRIPTOR, is_certain: bool = True) -> Report:
        address = code_object.descriptor_address
        return Report(rule, address, f"in the descriptor, {message}", is_certain=is_certain)

    if not descriptor.wave32:
        yield report("wavefront_size32 is not set")
    if not descriptor.memory_ordered:
        yield report("memory_ordered is not set")
    if descriptor.vgprs > MAX_VGPRS:
        yield report(f"the VGPRs exceed {MAX_VGPRS}")
    if descriptor.thread_index_axes > 3:
        yield report("the thread index has 4 axes")
    if descriptor.rsrc2 & _LDS_SIZE_FIELD:
        yield report("the LDS_SIZE field is not 0")
    if user_values.keys() & {"private_segment_buffer", "flat_scratch_init"}:
        yield report("SGPRs are enabled to set up scratch, which these chips do by themselves")
    if code_object.descriptor_address % _DESCRIPTOR_ALIGNMENT:
        yield report(f"the start is not aligned to {_DESCRIPTOR_ALIGNMENT} bytes")
    if count < enabled:
        yield report(f"{enabled} user SGPRs are counted as {count}", Rule.USER_SGPRS)
    if count > _INITIAL_SGPRS:
        yield report(f"the user SGPRs exceed {_INITIAL_SGPRS}", Rule.USER_SGPRS)
    if kernel.chip.has_user_sgpr_fault and initial < _INITIAL_SGPRS:
        need = f"the user and system SGPRs number {initial}, and this chip needs {_INITIAL_SGPRS}"
        yield report(need, Rule.USER_SGPRS, is_certain=False)  # tinygrad's own kernels have fewer.
    if (size := descriptor.lds_bytes) > MAX_LDS_BYTES:
        yield report(f"the LDS is {size} bytes, and the limit is {MAX_LDS_BYTES}", Rule.LDS_SIZE)
    if code_object.hidden_arguments:
        message = "the arguments include hidden ones, such as HIP's blockDim, which nothing fills"
        yield report(message, Rule.HIDDEN_ARGUMENTS, is_certain=False)
    if code_object.entry % _ENTRY_ALIGNMENT:
        message = f"the entry, {code_object.entry:#x}, is not a multiple of {_ENTRY_ALIGNMENT}"
        yield report(message, Rule.ENTRY_ALIGNMENT)


def check_control_flow(kernel: Kernel) -> Iterator[Report]:
    for step in kernel.steps:
        instruction = step.instruction
        if instruction.mnemonic == "s_setpc_b64" and instruction.target is None:
            message = "the checker cannot tell where this goes"
            yield fault(Rule.UNCHECKED, instruction, message, is_certain=False)
        for address in next_addresses(instruction):
            if address in kernel.instructions:
                continue
            if address == instruction.target:
                message = f"no instruction of the kernel starts at {address:#x}"
                yield fault(Rule.BRANCH_TARGET, instruction, message)
            else:
                yield fault(Rule.MISSING_END, instruction, "the code ends without s_endpgm")

    last = kernel.steps[-1].instruction
    end = kernel.code_object.entry + len(kernel.code_object.code)
    if (padding := end - last.address - last.size) < _PADDING_BYTES:
        message = f"{padding} bytes follow the code, and the chip prefetches {_PADDING_BYTES}"
        yield fault(Rule.PADDING, last, message, is_certain=False)


def _clause_type(instruction: Instruction) -> str | None:
    if instruction.encoding in (Encoding.GLOBAL, Encoding.SCRATCH):
        return instruction.mnemonic.split("_")[1]  # load, store or atomic
    if instruction.encoding in VECTOR_ALU:
        return "valu"
    return None if instruction.encoding in SCALAR_ALU else instruction.encoding


def check_clauses(kernel: Kernel) -> Iterator[Report]:
    """`s_clause` promises that the next few instructions are all of one type."""
    for step in kernel.steps:
        clause = step.instruction
        if clause.mnemonic != "s_clause":
            continue
        length = clause.sources[0].value % 64 + 1
        if not 2 <= length <= _MAX_CLAUSE:
            message = f"a clause has 2 to {_MAX_CLAUSE} instructions, not {length}"
            yield fault(Rule.CLAUSE, clause, message)
            continue
        members = kernel.steps[step.index + 1 : step.index + 1 + length]
        kind = _clause_type(members[0].instruction) if members else None
        fillers = ("s_nop", "s_sleep") if kind == "valu" else ("s_nop", "s_sleep", "s_delay_alu")
        for member in members:
            instruction = member.instruction
            if len(member.predecessors) > 1:
                yield fault(Rule.CLAUSE, instruction, "a branch enters the clause", clause)
            if not kind or not (
                _clause_type(instruction) == kind or instruction.mnemonic in fillers
            ):
                yield fault(Rule.CLAUSE, instruction, "it cannot be in this clause", clause)
                break
