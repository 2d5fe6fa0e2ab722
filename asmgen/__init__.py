"""A tinygrad back end that compiles UOps straight to GPU assembly.

`asmgen.pth` imports this module whenever Python starts, so it must stay nearly free: it installs
the import hook and nothing more. The public names are imported when they are first used.
"""

from asmgen.bridge import hook

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest of this module.
if TYPE_CHECKING:
    from asmgen.aot.exporting import CompiledModule as CompiledModule
    from asmgen.aot.exporting import export as export
    from asmgen.aot.exporting import exported as exported
    from asmgen.aot.loading.module import load as load
    from asmgen.aot.signature import Input as Input
    from asmgen.aot.source import Parameters as Parameters
    from asmgen.aot.source import State as State
    from asmgen.bridge.backend import Backend as Backend
    from asmgen.bridge.kernels import kernel as kernel
    from asmgen.compiler.ir import AssemblyInstruction as AssemblyInstruction
    from asmgen.compiler.ir import Register as Register
    from asmgen.errors import AsmgenError as AsmgenError
    from asmgen.errors import ExportError as ExportError
    from asmgen.errors import LoadError as LoadError
    from asmgen.frontend.language import AssemblyLanguage as AssemblyLanguage
    from asmgen.frontend.renderer import AssemblyRenderer as AssemblyRenderer
    from asmgen.tools.compare import Comparison as Comparison
    from asmgen.tools.compare import KernelComparison as KernelComparison
    from asmgen.tools.compare import compare as compare
    from asmgen.tools.explain import explain as explain

_NAMES_IN = {
    "asmgen.aot.exporting": ("CompiledModule", "export", "exported"),
    "asmgen.aot.loading.module": ("load",),
    "asmgen.aot.signature": ("Input",),
    "asmgen.aot.source": ("Parameters", "State"),
    "asmgen.bridge.backend": ("Backend",),
    "asmgen.bridge.kernels": ("kernel",),
    "asmgen.compiler.ir": ("AssemblyInstruction", "Register"),
    "asmgen.errors": ("AsmgenError", "ExportError", "LoadError"),
    "asmgen.frontend.language": ("AssemblyLanguage",),
    "asmgen.frontend.renderer": ("AssemblyRenderer",),
    "asmgen.tools.compare": ("Comparison", "KernelComparison", "compare"),
    "asmgen.tools.explain": ("explain",),
}
if not TYPE_CHECKING:  # A type checker cannot compute this, and goes by the imports above.
    __all__ = sorted(name for names in _NAMES_IN.values() for name in names)


def __getattr__(name: str) -> object:
    from importlib import import_module

    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


hook.install()
