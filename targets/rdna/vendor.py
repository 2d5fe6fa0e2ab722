"""AMD's compiler, which is LLVM, and the figures of a code object. It needs only llvmlite."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from tinygrad.device import Compiler
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import PatternMatcher, UOp, UPat

from asmgen.bridge.vendor import MachineCode, Occupancy
from asmgen.errors import CompileError
from asmgen.frontend.shuffle import Butterfly
from asmgen_targets.rdna import patches
from asmgen_targets.rdna.binary import Instruction, read_code_object
from asmgen_targets.rdna.chips import MAX_WAVES_PER_SIMD, find_chip

# Waits, no-ops and hints to the scheduler.
NO_WORK = re.compile("s_nop|s_delay_alu|s_clause|s_wait|s_set_inst_prefetch|s_sendmsg")
# LLVM has no code for these on this target, and would end the process on meeting one.
_UNSUPPORTED = re.compile(r"@llvm\.(exp2|log2|sin)\.(double|f64)\b")
# LLVM 22 may also end the process as it makes a vector of an array that a loop indexes. Without
# that step it unrolls the loop first, and still keeps the array in registers.
_ATTRIBUTES = "attributes #0 = {"
_NO_VECTORS = ' "amdgpu-promote-alloca-to-vector-max-regs"="0"'


class AMDTools:
    source_language = "LLVM IR"

    def __init__(self, chip: str) -> None:
        self.chip = find_chip(chip)

    def renderer(self) -> Renderer:
        return _llvm_renderer(self.chip.name)

    def inspect(self, binary: bytes) -> MachineCode:
        kernel = read_code_object(binary)
        code = kernel.instructions()
        while code and code[-1].mnemonic in ("s_code_end", "s_nop"):
            code.pop()
        return MachineCode(
            listing="".join(f"{line}\n" for line in _lines(code)),
            instructions=sum(not NO_WORK.match(each.mnemonic) for each in code),
            registers=kernel.descriptor.vgprs,
            spills=kernel.descriptor.scratch_bytes > 0,
        )

    def registers(self, binary: bytes) -> int:
        return read_code_object(binary).descriptor.vgprs

    def occupancy(self, registers: int) -> Occupancy:
        return Occupancy(self.chip.waves(registers), MAX_WAVES_PER_SIMD, "SIMD")


def _lines(code: list[Instruction]) -> Iterator[str]:
    targets = sorted({each.target for each in code if each.target is not None})
    labels = {address: f".L{number}" for number, address in enumerate(targets)}
    for each in code:
        if each.address in labels:
            yield f"{labels[each.address]}:"
        if each.target is not None and "branch" in each.mnemonic:
            yield f"    {each.mnemonic} {labels[each.target]}"
        else:
            yield f"    {each}"


class LLVMLiteCompiler(Compiler):
    """What tinygrad's AMDLLVMCompiler does, without a system LLVM."""

    def __init__(self, chip: str) -> None:
        super().__init__()
        self.chip = chip

    def compile(self, src: str) -> bytes:
        machine, module = self.optimised(src)
        return bytes(machine.emit_object(module))

    def optimised(self, src: str) -> tuple[Any, Any]:
        """The target machine, and the module that is ready for it."""
        import llvmlite.binding as llvm

        if found := _UNSUPPORTED.search(src):
            raise CompileError(f"LLVM has no {found[1]} of a double for this chip")
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple("amdgcn-amd-amdhsa")
        machine = target.create_target_machine(
            cpu=self.chip, features="+cumode", reloc="pic", codemodel="default"
        )
        text = src.replace(_ATTRIBUTES, _ATTRIBUTES + _NO_VECTORS)
        try:
            module = llvm.parse_assembly(text, llvm.create_context())
            module.verify()
        except RuntimeError as error:
            raise CompileError(f"LLVM refused the kernel: {error}") from None
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        builder.getModulePassManager().run(module, builder)
        return machine, module


@functools.cache
def _llvm_renderer(chip: str) -> Renderer:
    from tinygrad.renderer.llvmir import AMDLLVMRenderer

    with patches.LLVM_COMPILER.replace(LLVMLiteCompiler):
        renderer = AMDLLVMRenderer(Target("AMD", arch=chip))
    shuffles = PatternMatcher([(UPat(Ops.CUSTOM, name="uop"), _llvm_butterfly)])
    renderer.string_rewrite = shuffles + renderer.string_rewrite
    return renderer


def _llvm_butterfly(ctx: dict[UOp, str], uop: UOp) -> str | None:
    """A shuffle as HIP spells one of a fixed distance: a swizzle of each 32 bits of the value."""
    from tinygrad.renderer.llvmir import ldt

    if not isinstance(uop.arg, Butterfly):
        return None
    name, kind, bits = ctx[uop], ldt(uop.dtype), uop.dtype.bitsize
    words = -(-bits // 32)
    whole, vector = f"i{32 * words}", f"<{words} x i32>"
    widen, narrow = ("zext", "trunc") if bits < 32 else ("bitcast", "bitcast")
    # The pattern keeps all five bits of a lane's number, and then flips some.
    pattern = 0x1F | uop.arg.distance << 10
    lines = [
        f"{name}.bits = bitcast {kind} {ctx[uop.src[0]]} to i{bits}",
        f"{name}.wide = {widen} i{bits} {name}.bits to {whole}",
        f"{name}.0 = bitcast {whole} {name}.wide to {vector}",
    ]
    for at in range(words):
        lines += [
            f"{name}.own{at} = extractelement {vector} {name}.0, i32 {at}",
            f"{name}.got{at} = call i32 @llvm.amdgcn.ds.swizzle(i32 {name}.own{at}, i32 {pattern})",
            f"{name}.{at + 1} = insertelement {vector} {name}.{at}, i32 {name}.got{at}, i32 {at}",
        ]
    lines += [
        f"{name}.whole = bitcast {vector} {name}.{words} to {whole}",
        f"{name}.narrow = {narrow} {whole} {name}.whole to i{bits}",
        f"{name} = bitcast i{bits} {name}.narrow to {kind}",
    ]
    return "\n".join(f"  {line}" for line in lines)
