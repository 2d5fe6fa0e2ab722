"""The vendors' assemblers as judges of our text, and our text for kernels that need not run."""

from dataclasses import replace
from functools import cache

from tinygrad import Device
from tinygrad.codegen import (
    full_rewrite_to_sink,
    line_rewrite,
    pm_linearize_cleanups,
    to_program_cache,
)
from tinygrad.codegen.late.linearizer import linearize

from asmgen.frontend.hints import Lag
from asmgen.frontend.program import ProgramView
from tests.rdna.assembler.oracle import assert_same_as_llvm
from tests.toolchain import ptxas

PTX_CHIPS = ("sm_75", "sm_89", "sm_90", "sm_120")
RDNA_CHIPS = ("gfx1100", "gfx1150", "gfx1201")


@cache
def assert_vendor_agrees(text, chip):
    """ptxas accepts PTX. llvm-mc makes the same bytes and descriptor of RDNA as our assembler."""
    if chip.startswith("sm_"):
        assert ptxas(text, chip).startswith(b"\x7fELF")
    else:
        assert_same_as_llvm(text)


def linearized(ast, renderer):
    """The UOps that tinygrad hands `renderer` for a kernel."""
    sink = full_rewrite_to_sink(ast, renderer, optimize=ast.tag is None)
    return line_rewrite(linearize(sink), pm_linearize_cleanups)


def _compiled_programs():
    target = Device.default.renderer.target
    return [program for program in to_program_cache.values() if program.arg.target == target]


def compiled_sources():
    """The text of each kernel that this process has compiled for the default device's chip."""
    return [ProgramView(program).text for program in _compiled_programs()]


def assert_vendor_agrees_so_far():
    """The vendor's assembler agrees on each kernel in tinygrad's cache, on chips old and new.

    Lowering takes longer than all the rest, so the UOps are used again. They would differ between
    chips only in their tensor cores, which the examples do not use, and in asynchronous copies.
    """
    renderer = Device.default.renderer
    if renderer.target.renderer != "ASMGEN":
        return
    chips = PTX_CHIPS if renderer.target.arch.startswith("sm_") else RDNA_CHIPS
    kernels = [list(ProgramView(program).uops) for program in _compiled_programs()]
    assert kernels
    for chip in chips:
        language = type(renderer)(replace(renderer.target, arch=chip)).language()
        language.settings = replace(language.settings, check=False)
        for uops in kernels:
            if chip != "sm_75" or not any(isinstance(uop.arg, Lag) for uop in uops):
                assert_vendor_agrees(language.render(uops), chip)


def capabilities(renderer, ast):
    """What tinygrad asks of `renderer` to lower `ast`. Equal answers give equal UOps."""
    types = {uop.dtype for uop in ast.toposort()}
    return repr(
        (
            type(renderer),
            [core for core in renderer.tensor_cores if core.dtype_in in types],
            sorted(map(str, types - renderer.supported_dtypes())),
            sorted(renderer.code_for_op),
            renderer.supports_float4,
            renderer.global_max,
            renderer.local_max,
            renderer.shared_max,
        )
    )


def render_for_each(renderers, ast):
    """Each renderer's chip, and its text for `ast`."""
    # Lowering takes longer than all the rest, and most kernels come out the same for every chip.
    lowered = {}
    for renderer in renderers:
        key = capabilities(renderer, ast)
        if key not in lowered:
            lowered[key] = linearized(ast, renderer)
        yield renderer.target.arch, renderer.render(lowered[key])
