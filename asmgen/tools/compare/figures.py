"""A kernel's instructions, registers and time, beside those of the vendor's compiler."""

from dataclasses import dataclass, field
from typing import Any

from asmgen.bridge import replay
from asmgen.bridge.vendor import MissingToolError, VendorTools
from asmgen.errors import AsmgenError, CompileError
from asmgen.frontend.buffers import Buffers
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.frontend.program import ProgramView
from asmgen.tools.capture import CapturedKernel


@dataclass
class Figures:
    # By the names of the fields of `KernelComparison`.
    values: dict[str, Any] = field(default_factory=dict)
    # The machine code that the vendor's compiler makes, and that ours comes to.
    vendor_listing: str | None = None
    our_listing: str | None = None
    notes: list[str] = field(default_factory=list)
    # What to install for the figures that are lacking.
    missing_tools: list[str] = field(default_factory=list)


def measure(kernel: CapturedKernel, inputs: Buffers, *, can_run: bool) -> Figures:
    """As many figures as the installed tools give."""
    figures, tools = Figures(), kernel.backend.vendor_tools(kernel.chip)
    if tools is None:
        return figures
    try:
        ours = tools.inspect(kernel.binary)
        figures.values.update(instructions=ours.instructions, registers=ours.registers)
        figures.our_listing = ours.listing
        if handwritten_in(kernel.uops):  # There is nothing for the vendor to compile.
            return figures
        source = kernel.program if kernel.ast is None else kernel.ast
        theirs = tools.inspect(replay.compile_with_vendor(tools, source).binary)
        figures.values.update(
            vendor_instructions=theirs.instructions, vendor_registers=theirs.registers
        )
        figures.vendor_listing = theirs.listing
        if can_run and _is_on_gpu(kernel) and (rival := replay.rival(tools, kernel.ast)):
            figures.values.update(
                vendor_seconds=replay.least_time(kernel.device, rival.program, kernel, inputs),
                seconds=replay.least_time(kernel.device, kernel.program, kernel, inputs),
            )
    except MissingToolError as error:
        figures.missing_tools.append(f"Some figures are lacking: {error}")
    except AsmgenError as error:
        figures.notes.append(f"Some figures are lacking: {str(error).splitlines()[0]}")
    return figures


def _is_on_gpu(kernel: CapturedKernel) -> bool:
    """A simulator's time, or an emulator's, says nothing about a GPU."""
    interface = ProgramView(kernel.program).info.target.interface
    return not replay.is_simulated(kernel.device) and not interface.startswith("MOCK")


def check_edit(kernel: CapturedKernel) -> None:
    """The simulator takes some texts that the vendor's assembler, and so a GPU, would not."""
    tools = kernel.backend.vendor_tools(kernel.chip)
    handwritten = handwritten_in(kernel.uops)
    if (
        tools is None
        or not (kernel.edit or handwritten)
        or not (refusal := _refusal(tools, kernel.binary))
    ):
        return
    if kernel.edit and not _refusal(tools, ProgramView(kernel.edit.original).binary):
        raise CompileError(f"{kernel.edit.path}: {refusal}")
    if handwritten:
        raise CompileError(f"{handwritten.line}: {refusal}")


def _refusal(tools: VendorTools, binary: bytes) -> str | None:
    try:
        tools.inspect(binary)
    except MissingToolError:
        return None
    except CompileError as error:
        return str(error)
    return None
