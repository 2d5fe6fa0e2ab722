"""Puts the files of ASMGEN_OVERRIDE into an export, and dumps its kernels for ASMGEN_DUMP."""

from dataclasses import replace
from pathlib import Path

from tinygrad.codegen import do_to_program
from tinygrad.helpers import Context
from tinygrad.renderer import Renderer
from tinygrad.uop.ops import UOp

from asmgen.bridge import edit as editing
from asmgen.bridge.programs import backend_of, label_of
from asmgen.bridge.tracing.steps import Step
from asmgen.frontend.program import ProgramView


class Edits:
    """Those of one export. An edited kernel is whole: it is not trimmed, and keeps its name."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._kernels: dict[UOp, UOp] = {}
        # Each file that the export holds, with the name of its kernel.
        self.held: dict[Path, str] = {}

    def applied_to(self, step: Step) -> Step:
        if step.kernel is None or not editing.is_requested():
            return step
        if step.kernel not in self._kernels:
            self._kernels[step.kernel] = self._edited(step.kernel)
        return replace(step, kernel=self._kernels[step.kernel])

    def announce(self, module: str) -> None:
        for path, name in self.held.items():
            editing.say(f"the export {module} holds {path} in place of {name}")
        if not self.held and (folder := editing.override_folder()):
            editing.say(f"warning: the export {module} holds no edit from {folder}")

    def _edited(self, kernel: UOp) -> UOp:
        with Context(NOLOCALS=0):  # type: ignore[no-untyped-call]
            program = do_to_program(kernel, self._renderer)
        backend = backend_of(program)
        if backend is None or not (
            edit := editing.dump_and_override(backend, label_of(program), program)
        ):
            return kernel
        edit.check_rules()
        self.held[edit.path] = program.arg.function_name
        text = f"{edit.text}// Edited by hand: {edit.path.name}\n"
        return ProgramView(edit.program).with_code(text, edit.binary)
