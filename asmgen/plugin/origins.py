"""Names the UOps behind a fault in the simulator.

Assembly says nothing of UOps, so a kernel that has faulted is compiled once more, and its stream is
asked. That costs the kernels that do not fault nothing.
"""

from tinygrad.codegen import to_program_cache
from tinygrad.uop.ops import UOp

from asmgen.ir import ops
from asmgen.plugin.backend import Backend
from asmgen.plugin.registry import RENDERER_NAME
from asmgen.renderer import AssemblyRenderer
from asmgen.simulator.faults import ThreadFaultError

# These print as labels, and all others as one instruction each.
_LABELS = (ops.LOOP, ops.END_IF)


def with_origins(fault: ThreadFaultError, backend: Backend, binary: bytes) -> ThreadFaultError:
    """The fault with a UOp under each instruction, if we compiled `binary`."""
    origins = _origins(backend, binary)
    quotations = [each._replace(origin=origins.get(each.position)) for each in fault.quotations]
    return type(fault)(fault.heading, quotations)


def _origins(backend: Backend, binary: bytes) -> dict[int | None, str]:
    """The UOp of each instruction, by its position in the kernel."""
    program = next((p for p in list(to_program_cache.values()) if p.src[-1].arg == binary), None)
    if program is None or not program.arg.target.renderer.startswith(RENDERER_NAME):
        return {}
    renderer = backend.make_renderer(program.arg.target)
    if not isinstance(renderer, AssemblyRenderer):
        return {}
    _, linear, source, _ = program.src
    language, uops = renderer.language(), list(linear.src)
    kernel = language.compile(uops)
    if language.print(kernel) != source.arg:
        return {}  # The text was edited, or the settings have changed.
    numbers: dict[UOp, int] = {uop: number for number, uop in enumerate(uops)}
    sources = (each.source for each in kernel.instructions if each.op not in _LABELS)
    return {
        position: f"UOp {numbers[uop]} ({uop.op}, {uop.dtype})"
        for position, uop in enumerate(sources)
        if uop in numbers
    }
