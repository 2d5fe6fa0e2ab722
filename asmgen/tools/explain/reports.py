"""Gathers all that is shown of one kernel, at the moment of its first launch."""

import functools

from asmgen.compiler.ir import Kernel, Space
from asmgen.errors import AsmgenError
from asmgen.frontend.dataflow import is_text
from asmgen.frontend.handwritten.carrier import is_assembly
from asmgen.frontend.listings import accessed_types, list_c, list_uops
from asmgen.frontend.reference import reference_source
from asmgen.frontend.renderer import AssemblyRenderer
from asmgen.frontend.schedule.description import describe
from asmgen.frontend.source_lines import Line
from asmgen.tools.capture import CapturedKernel
from asmgen.tools.explain.assembly import list_assembly, rows_of_instructions
from asmgen.tools.explain.inputs import Inputs
from asmgen.tools.explain.records import AssemblyLine, Fact, Report
from asmgen.tools.explain.registers import live_registers
from asmgen.tools.explain.source import source_of
from asmgen.tools.explain.stages import Recorder
from asmgen.tools.explain.stepping import Steps, trace_warp


def report_on(
    kernel: CapturedKernel, line: Line, inputs: Inputs, steps: Steps, is_thorough: bool
) -> Report:
    """With no `steps`, the simulator is not used. Unless `is_thorough`, nor is a disassembler."""
    report = Report(
        name=kernel.title,
        source=source_of(line),
        schedule=describe(kernel.ast, kernel.program.src[0].arg, kernel.renderer),
        target=kernel.backend.name,
        chip=kernel.chip,
        grid=inputs.grid,
        block=inputs.block,
        has_own_inputs=inputs.are_own,
        variables=inputs.variables,
        is_built=is_text(kernel.uops) and not is_assembly(kernel.uops),
        uops=list_uops(kernel.uops),
        c=[] if is_text(kernel.uops) else list_c(kernel.uops),
        host_c=functools.cache(lambda: reference_source(kernel)),
        assembly=[AssemblyLine(text) for text in kernel.assembly.splitlines()],
    )
    binary, rows = _follow_passes(report, kernel)
    report.facts += _on_the_chip(report, kernel, binary, is_thorough)
    if steps.whole:
        types = _shared_types(report, kernel)
        report.trace = trace_warp(kernel, inputs, binary, rows, steps, types)
    return report


def _follow_passes(report: Report, kernel: CapturedKernel) -> tuple[bytes, list[int]]:
    """Add what our pipeline knows. Gives the code that is shown, and its instructions' rows."""
    renderer, binary = kernel.renderer, kernel.binary
    if not isinstance(renderer, AssemblyRenderer):
        return binary, []
    if is_assembly(kernel.uops):
        report.facts.append(Fact("Passes", "unknown", "It was given as text."))
        return binary, []
    language = renderer.language()
    recorder = Recorder(language)
    try:
        finished = language.compile(kernel.uops, recorder)
    except AsmgenError as error:  # It has its code, so these UOps are not where that came from.
        report.facts.append(Fact("Passes", "unknown", str(error)))
        return binary, []
    if (text := language.print(finished)) != kernel.assembly:
        if kernel.edit is None:
            remark = "It was given as text, or compiled with other settings than those of now."
            report.facts.append(Fact("Passes", "unknown", remark))
            return binary, []
        binary = renderer.compiler.compile(text)
        remark = "That file ran in place of the generated code, which is what is shown."
        report.facts.append(Fact("Edited", str(kernel.edit.path), remark))
    numbers: dict[object, int] = {uop: number for number, uop in enumerate(kernel.uops)}
    report.stages = recorder.stages
    report.sources = [numbers.get(each.source) for each in recorder.firsts]
    report.files, report.registers = live_registers(finished, language, recorder.targets)
    report.assembly = list_assembly(language, finished)
    rows = rows_of_instructions(report.assembly, finished)
    if rows and report.assembly[rows[-1]].place is None:
        report.assembly[rows[-1]].meaning = "the end of the kernel"
    # Bytes beside the wrong line would be worse than none.
    if len(rows) == len(encodings := kernel.backend.encodings(binary)):
        for row, encoding in zip(rows, encodings, strict=True):
            report.assembly[row].encoding = encoding
    report.facts += _sizes(report, finished, len(rows))
    return binary, rows


def _shared_types(report: Report, kernel: CapturedKernel) -> dict[int, str]:
    """For each row of the assembly that comes from a load or a store, the type of its memory."""
    stream, places = report.stream, (line.place for line in report.assembly)
    sources = {
        row: report.sources[stream[at].node] for row, at in enumerate(places) if at is not None
    }
    types = accessed_types(kernel.uops) if sources else {}
    return {row: types[number] for row, number in sources.items() if number in types}


def _sizes(report: Report, kernel: Kernel, instructions: int) -> list[Fact]:
    facts = []
    if instructions:
        size = sum(len(line.encoding) for line in report.assembly)
        facts.append(Fact("Instructions", f"{instructions:,}", f"{size:,} bytes" if size else ""))
    for file in report.files:
        if file.limit != 1:
            limit = "" if file.limit is None else f" of {file.limit}"
            remark = f"at most {max(file.pressure)} are alive at once"
            facts.append(Fact(f"{file.name} registers", f"{file.used}{limit}", remark))
    slots = [f"{x.spill_slots} from {x.name} registers" for x in report.files if x.spill_slots]
    remark = "values that the allocator keeps in slots, for want of registers"
    if any(file.limit is not None for file in report.files):
        facts.append(Fact("Spills", ", ".join(slots) or "none", remark))
    for space in (Space.SHARED, Space.PRIVATE):
        if size := kernel.lay_out(space)[1]:
            facts.append(Fact(f"{space.value.capitalize()} memory", f"{size:,} bytes"))
    return facts


def _on_the_chip(
    report: Report, kernel: CapturedKernel, binary: bytes, is_thorough: bool
) -> list[Fact]:
    if (tools := kernel.backend.vendor_tools(kernel.chip)) is None:
        return []
    is_virtual = all(file.limit is None for file in report.files)
    try:
        code = tools.inspect(binary) if is_virtual and is_thorough else None
        registers = tools.registers(binary) if code is None else code.registers
    except AsmgenError as error:
        return [Fact("Occupancy", "unknown", str(error))]
    facts = []
    if is_virtual:
        remark = "The registers in the text are virtual: the vendor's assembler assigns real ones."
        facts.append(Fact("On the chip", f"{registers} registers", remark))
        if code is not None:
            facts.append(Fact("Spills", "uses private memory" if code.spills else "none", remark))
    occupancy = tools.occupancy(registers)
    remark = (
        f"the warps that fit on one {occupancy.unit} by their registers alone: "
        f"the chip gives each thread {registers}"
    )
    return [*facts, Fact("Occupancy", f"{occupancy.warps} of {occupancy.most_warps} warps", remark)]
