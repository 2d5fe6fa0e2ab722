"""The C that tinygrad renders for a kernel: what `DEV=CPU` would run, on one thread."""

import functools
import platform
from dataclasses import replace
from typing import Protocol

from tinygrad.codegen import do_to_program
from tinygrad.device import Compiler
from tinygrad.dtype import AddrSpace, DType, dtypes
from tinygrad.helpers import Context, Target
from tinygrad.renderer.cstyle import ClangRenderer
from tinygrad.uop import Ops
from tinygrad.uop.ops import AxisType, UOp

from asmgen.frontend.atomics import is_atomic_add
from asmgen.frontend.program import ProgramView

_THREAD_AXES = (AxisType.LOCAL, AxisType.WARP, AxisType.GROUP_REDUCE)


class NamedAST(Protocol):
    name: str
    ast: UOp | None  # The kernel before lowering, if that is known.


class _HostRenderer(ClangRenderer):
    has_threads = False

    def __init__(self, target: Target) -> None:
        self.target = target
        self.compiler = Compiler()  # It leaves the text as it is, and so needs no clang.

    def supported_dtypes(self) -> set[DType]:
        # Before version 15, clang has no bfloat16 on x86. tinygrad then spells it with integers.
        supported: set[DType] = super().supported_dtypes()  # type: ignore[no-untyped-call]
        return supported - {dtypes.bfloat16}


def reference_source(kernel: NamedAST) -> str | None:
    """The C for `kernel`, under its name, or None if it has no form for a CPU."""
    program = reference_program(kernel)
    return None if program is None else ProgramView(program).text.strip() + "\n"


def reference_program(kernel: NamedAST) -> UOp | None:
    """tinygrad's PROGRAM for the host, whose source is C."""
    return None if kernel.ast is None else _render(kernel.ast, c_name(kernel.name))


def c_name(name: str) -> str:
    return name if name.isidentifier() else f"kernel_{name}"


@functools.lru_cache(maxsize=8)
def _render(ast: UOp, name: str) -> UOp | None:
    if ast.op is not Ops.SINK or any(
        map(_needs_threads, (ast := _without_atomics(ast)).toposort())
    ):
        return None
    # Options that were chosen for the GPU would not apply, but a request for none does.
    options = () if ast.arg.opts_to_apply is not None else None
    ast = ast.replace(arg=replace(ast.arg, name=name, beam=0, opts_to_apply=options))
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)
    renderer = _HostRenderer(Target("CPU", "CLANG", f"{machine},native"))
    try:
        with Context(DEBUG=0, IMAGE=0, NOLOCALS=0):  # type: ignore[no-untyped-call]
            program: UOp = do_to_program(ast, renderer)
    except Exception:  # tinygrad raises whatever it meets in a kernel that a CPU cannot run.
        return None
    return program


def _without_atomics(ast: UOp) -> UOp:
    """Threads that meet only in atomic additions can take turns, and then need no atomics."""
    uops = ast.toposort()
    additions = {uop: uop.replace(arg="*{0} += {1};") for uop in uops if is_atomic_add(uop)}
    if not additions or any(
        uop.op is Ops.BUFFER and uop.addrspace is AddrSpace.LOCAL for uop in uops
    ):
        return ast
    threads = (uop for uop in uops if uop.op is Ops.RANGE and uop.arg[-1] is AxisType.LOCAL)
    loops = {uop: uop.replace(arg=(*uop.arg[:-1], AxisType.WEAK)) for uop in threads}
    serial: UOp = ast.substitute(additions).substitute(loops)
    return serial


def _needs_threads(uop: UOp) -> bool:
    """A kernel written by hand may count on threads that run side by side."""
    is_thread = uop.op is Ops.RANGE and uop.arg[-1] in _THREAD_AXES
    return is_thread or uop.op in (Ops.SPECIAL, Ops.BARRIER, Ops.WMMA)
