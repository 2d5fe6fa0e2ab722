"""`AssemblyLanguage`: the base class of a target, which joins lowering to the pipeline."""

from tinygrad.helpers import disable_gc
from tinygrad.uop.ops import UOp

from asmgen.compiler.ir import Kernel
from asmgen.compiler.pipeline import CodeGenerator, Observer
from asmgen.errors import CompileError, LimitError
from asmgen.frontend.handwritten.carrier import handwritten_in, instructions_of
from asmgen.frontend.lowering import lower
from asmgen.frontend.lowering.kernels import MAX_UOPS


class AssemblyLanguage(CodeGenerator):
    """A code generator that starts from linearized UOps."""

    def compile(self, uops: list[UOp], observer: Observer | None = None) -> Kernel:
        """The finished instruction stream for `uops`."""
        built = handwritten_in(uops) if len(uops) <= MAX_UOPS else None  # Lowering refuses more.
        if built is None or not built.is_built:
            return self.run(lower(uops), observer)
        try:
            return self.run(instructions_of(built, uops), observer)
        except (CompileError, LimitError) as error:
            raise type(error)(f"{built.line}: {error}") from None

    def render(self, uops: list[UOp]) -> str:
        """The assembly text for `uops`."""
        # Nearly all that the passes make lives to the end, so collections would find nothing.
        with disable_gc():
            return self.print(self.compile(uops))
