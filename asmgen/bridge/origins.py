"""Names the UOps behind a fault in the simulator.

Assembly says nothing of UOps, so a kernel that has faulted is compiled once more, and its stream is
asked. That costs the kernels that do not fault nothing. A line of an edited file is first traced to
the generated line that it was made from.
"""

import difflib

from tinygrad.codegen import to_program_cache
from tinygrad.uop.ops import UOp

from asmgen.bridge.backend import Backend
from asmgen.bridge.edit import Edit, edit_of
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.compiler.ir import Reason, ops
from asmgen.frontend.handwritten.carrier import is_assembly
from asmgen.frontend.handwritten.lines import SourceLine
from asmgen.frontend.program import ProgramView
from asmgen.frontend.renderer import AssemblyRenderer
from asmgen.simulator.faults import ThreadFaultError

# These print as labels, and all others as one instruction each.
_LABELS = (ops.LOOP, ops.END_IF)


def with_origins(fault: ThreadFaultError, backend: Backend, binary: bytes) -> ThreadFaultError:
    """The fault with a UOp under each instruction, if `binary` is ours or an edit of ours."""
    if edit := edit_of(binary):
        origins = _origins(backend, edit.original)
        positions = [_position_before(edit, backend, each.line) for each in fault.quotations]
    else:
        programs = (x for x in list(to_program_cache.values()) if ProgramView(x).binary == binary)
        origins = next((_origins(backend, each) for each in programs), {})
        positions = [each.position for each in fault.quotations]
    pairs = zip(fault.quotations, positions, strict=True)
    return type(fault)(fault.heading, [each._replace(origin=origins.get(at)) for each, at in pairs])


def _origins(backend: Backend, program: UOp) -> dict[int | None, str]:
    """The UOp of each instruction, by its position in the kernel."""
    if not program.arg.target.renderer.startswith(RENDERER_NAME):
        return {}
    renderer = backend.make_renderer(program.arg.target)
    if not isinstance(renderer, AssemblyRenderer):
        return {}
    language, uops = renderer.language(), list(ProgramView(program).uops)
    if is_assembly(uops):
        return {}
    kernel = language.compile(uops)
    if language.print(kernel) != ProgramView(program).text:
        return {}  # The settings have changed.
    titles: dict[object, str] = {x: _title(at, x) for at, x in enumerate(uops)}
    origins: dict[int | None, str] = {}
    for position, each in enumerate(x for x in kernel.instructions if x.op not in _LABELS):
        # One that was made of several has those as its causes.
        parts = each.detail.causes if isinstance(each.detail, Reason) else ()
        if names := dict.fromkeys(titles[x.source] for x in (each, *parts) if x.source in titles):
            origins[position] = " and ".join(names)
    return origins


def _title(number: int, uop: UOp) -> str:
    if isinstance(line := uop.arg, SourceLine):
        return f"{line}: {line.text.strip()}".removesuffix(": ")
    return f"UOp {number} ({uop.op}, {uop.dtype})"


def _position_before(edit: Edit, backend: Backend, line: int | None) -> int | None:
    """The position of the generated instruction that became this line of the edit, if one did."""
    from asmgen.simulator.runtime.kernel import LoadedKernel

    original = ProgramView(edit.original)
    name = backend.symbol_name(original.info.function_name)
    kernel = backend.load_simulated(original.binary, name)
    if line is None or not isinstance(kernel, LoadedKernel):
        return None
    positions = {number: position for position, number in enumerate(kernel.instruction_lines())}
    return positions.get(_line_before(original.text, edit.text, line) or 0)


def _line_before(generated: str, edited: str, line: int) -> int | None:
    old, new = ([" ".join(x.split()) for x in text.split("\n")] for text in (generated, edited))
    for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if first < line <= last:
            if kind == "equal":
                return start + line - first
            for alike in difflib.get_close_matches(new[line - 1], old[start:end], 1):
                return old.index(alike, start) + 1
    return None
