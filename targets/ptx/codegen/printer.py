"""PTX text from an allocated kernel, in three columns: predicate, mnemonic and operands."""

import re

from asmgen.compiler.ir import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    Access,
    AssemblyInstruction,
    Buffer,
    Constant,
    Kernel,
    Operand,
    Parameter,
    Register,
    Space,
    ops,
)
from asmgen.settings import Settings
from asmgen_targets.ptx import chips
from asmgen_targets.ptx.chips import Chip
from asmgen_targets.ptx.codegen.accesses import SPACES
from asmgen_targets.ptx.codegen.mnemonics import Mnemonic, storage
from asmgen_targets.ptx.codegen.selection import (
    DYNAMIC_SHARED,
    has_dynamic_shared,
    parameter_type,
)
from asmgen_targets.ptx.runtime.listing import dynamic_shared_line

REGISTER_PREFIXES = {BOOL: "%p", I32: "%r", I64: "%rd", F16: "%h", F32: "%f", F64: "%fd"}
_LITERALS = {F16: "0x{:04X}", F32: "0f{:08X}", F64: "0d{:016X}"}
# A name starts with a letter. ptxas keeps a few for itself, and many that start with `__`.
_RESERVED_NAME = re.compile(r"[0-9].*|_?|__.*|A7|WARP_SZ|function_name|inlined_at")


def entry_name(name: str) -> str:
    """A kernel's name, changed only if PTX cannot have it."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f"kernel_{name}" if _RESERVED_NAME.fullmatch(name) else name


def print_kernel(kernel: Kernel, chip: Chip, settings: Settings) -> str:
    lines = [
        f".version {_version(kernel, chip)}",
        f".target {chip.name}",
        ".address_size 64",
        "",
        *_dynamic_shared(kernel),
        f".visible .entry {entry_name(kernel.name)}(",
        ",\n".join(map(_parameter, kernel.parameters)),
        ")",
        *_launch_bounds(kernel, settings),
        "{",
        *_declarations(kernel),
        "",
    ]
    for instruction in kernel.instructions:
        if isinstance(instruction.op, Mnemonic):
            lines.append(_instruction(instruction, instruction.op))
        else:
            lines += _control(instruction)
    lines += [f"{'':8}ret;", "}", ""]
    return "\n".join(lines)


def _version(kernel: Kernel, chip: Chip) -> str:
    """The oldest version of PTX that has all of the kernel, so that old drivers accept it."""
    names = {instruction.op.name for instruction in kernel.instructions}
    versions = [chip.ptx_version]
    for pattern, version, capability in chips.LATER_INSTRUCTIONS:
        if capability in (None, chip.capability) and any(re.match(pattern, name) for name in names):
            versions.append(version)
    if kernel.parameter_bytes > chips.MANY_PARAMETER_BYTES:
        versions.append(chips.MANY_PARAMETERS_PTX_VERSION)
    return max(versions, key=float)


def _dynamic_shared(kernel: Kernel) -> list[str]:
    if not has_dynamic_shared(kernel):
        return []
    _, size = kernel.lay_out(Space.SHARED)
    return [dynamic_shared_line(size), f".extern .shared .align 16 .b8 {DYNAMIC_SHARED}[];", ""]


def _parameter(parameter: Buffer | Parameter) -> str:
    if isinstance(parameter, Buffer):
        # The launchers read the alignment back from here.
        return f"    .param .u64 .ptr .global .align {parameter.alignment} {parameter.name}"
    return f"    .param .{parameter_type(parameter)} {parameter.name}"


def _launch_bounds(kernel: Kernel, settings: Settings) -> list[str]:
    lines = []
    if kernel.block is not None:
        directive = ".reqntid" if kernel.block_is_exact else ".maxntid"
        lines.append(f"{directive} {', '.join(map(str, kernel.block))}")
    if settings.max_registers is not None:
        lines.append(f".maxnreg {min(settings.max_registers, chips.MAX_REGISTERS_PER_THREAD)}")
    return lines


def _declarations(kernel: Kernel) -> list[str]:
    lines = [
        f"    .reg .{storage(type_):<4} {prefix}<{kernel.register_counts[prefix]}>;"
        for type_, prefix in REGISTER_PREFIXES.items()
        if prefix in kernel.register_counts
    ]
    for buffer in kernel.buffers:
        if buffer.space is Space.SHARED and has_dynamic_shared(kernel):
            continue
        array = f"{buffer.name}[{max(buffer.size, 1)}]"
        lines.append(f"    .{SPACES[buffer.space]} .align {buffer.alignment} .b8 {array};")
    return lines


def _operand(operand: Operand) -> str:
    if isinstance(operand, Register):
        return f"{REGISTER_PREFIXES[operand.type]}{operand.number}"
    assert isinstance(operand, Constant)
    return _LITERALS.get(operand.type, "{}").format(operand.value)


def _line(guard: str, name: str, operands: str, comment: str = "") -> str:
    text = f"{guard:>7} {name:<20} {operands};"
    return f"{text:<63} // {comment}" if comment else text


def _instruction(instruction: AssemblyInstruction, op: Mnemonic) -> str:
    operands = [_operand(each) for each in instruction.outputs + instruction.inputs]
    guard = "" if instruction.predicate is None else f"@{_operand(instruction.predicate)}"
    if op.layout is None:
        return _line(guard, op.name, ", ".join(operands), _decimals(instruction))
    detail = instruction.detail
    if isinstance(detail, Access):
        text = op.layout.format(*operands, detail=f"+{detail.offset}" if detail.offset else "")
        return _line(guard, op.name, text, detail.buffer.name)
    return _line(guard, op.name, op.layout.format(*operands, detail=detail), _decimals(instruction))


def _decimals(instruction: AssemblyInstruction) -> str:
    """The float literals for a reader, since PTX spells them as bits."""
    numbers = [
        f"{each.type.decode(each.value):.8g}"
        for each in instruction.inputs
        if isinstance(each, Constant) and each.type.is_float
    ]
    return ", ".join(numbers)


def _control(instruction: AssemblyInstruction) -> list[str]:
    op = instruction.op
    if op is ops.MOVE:
        (target,), (source,) = instruction.outputs, instruction.inputs
        operands = f"{_operand(target)}, {_operand(source)}"
        return [_line("", f"mov.{storage(target.type)}", operands, _decimals(instruction))]
    label = instruction.label
    if op is ops.LOOP:
        if label.trips is None:
            return [f"${label}:"]
        # We have unrolled it as far as pays. More would only cost ptxas time.
        return [f"{f'${label}:':<63} // {label.trips} trips", f'{"":8}.pragma "nounroll";']
    if op is ops.END_IF:
        return [f"$after_{label}:"]
    (condition,) = instruction.inputs
    branch = "bra.uni" if condition.uniform else "bra"
    if op is ops.IF:
        return [_line(f"@!{_operand(condition)}", branch, f"$after_{label}")]
    return [_line(f"@{_operand(condition)}", branch, f"${label}")]
