"""PTX as an `AssemblyLanguage`.

PTX is a virtual instruction set: ptxas, inside the driver, turns it into the chip's own. So its
register files have no end, and good PTX is what ptxas makes few instructions of, and quickly.
"""

import math

from asmgen.compiler.ir import F16, F32, F64, Kernel, Opcode, Register, Space, Type, ops
from asmgen.compiler.ir.types import BF16, E4M3, E5M2, Minifloat
from asmgen.compiler.machine import RegisterFile
from asmgen.compiler.passes.uniformity import mark_uniform
from asmgen.compiler.pipeline import Pass
from asmgen.frontend.language import AssemblyLanguage
from asmgen.settings import Settings
from asmgen_targets.ptx import chips
from asmgen_targets.ptx.codegen.copies import copy_asynchronously
from asmgen_targets.ptx.codegen.printer import REGISTER_PREFIXES, print_kernel
from asmgen_targets.ptx.codegen.selection import PTXSelector

_FILES = {type_: RegisterFile(prefix) for type_, prefix in REGISTER_PREFIXES.items()}
# PTX takes 32 bits, but the chips have 24, and ptxas would spend an addition on the rest.
_OFFSETS = range(-(1 << 23), 1 << 23)


class PTXLanguage(AssemblyLanguage):
    def __init__(self, chip: chips.Chip, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.chip = chip
        self.limits = chip.limits

    def offset_range(self, space: Space) -> range:
        return _OFFSETS

    def register_file(self, register: Register) -> RegisterFile:
        return _FILES[register.type]

    def is_native(self, op: Opcode, type_: Type) -> bool:
        if op is ops.MAX:
            return type_ is F32 or (type_ is F16 and self.chip.capability >= 80)
        if op is ops.EXP2:
            return type_ is not F64
        if op is ops.LOG2 or op is ops.SIN:
            # The chip's own are accurate only in absolute terms, so not near their zeros.
            return type_ is F32 and self.settings.fast_math
        return True

    def converts(self, form: Minifloat) -> bool:
        return self.chip.capability >= {BF16: 80, E4M3: 89, E5M2: 89}.get(form, math.inf)

    def increments_pointers(self, space: Space) -> bool:
        # A 64-bit addition takes the chip two instructions, and a widening multiply-add only one.
        return space is not Space.GLOBAL

    def passes(self) -> list[Pass]:
        passes = super().passes()
        at = next(at for at, each in enumerate(passes) if each.run is mark_uniform)
        passes.insert(at, Pass("copy asynchronously", copy_asynchronously))
        return passes

    def select(self, kernel: Kernel) -> None:
        PTXSelector(kernel, self.chip, self.settings).run()

    def print(self, kernel: Kernel) -> str:
        return print_kernel(kernel, self.chip, self.settings)
