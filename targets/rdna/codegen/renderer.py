"""The RDNA target as a tinygrad renderer."""

from dataclasses import replace

from tinygrad.codegen.opt import tc
from tinygrad.dtype import dtypes
from tinygrad.helpers import Target
from tinygrad.uop.ops import UOp

from asmgen.frontend.renderer import AssemblyRenderer
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen_targets.rdna import chips
from asmgen_targets.rdna.codegen.cores import cores_of
from asmgen_targets.rdna.codegen.language import RDNALanguage
from asmgen_targets.rdna.codegen.occupancy import SIMDS
from asmgen_targets.rdna.runtime.compiler import CodeObjectCompiler


class ASMGENRenderer(AssemblyRenderer):
    """tinygrad names a renderer after its class, which gives `DEV=AMD:ASMGEN`."""

    compiler: CodeObjectCompiler
    global_max = chips.MAX_GRID
    # A dispatch packet holds the grid in threads, in 32 bits for each axis.
    global_prod_max = (2**32 - 1,) * 3
    shared_max = chips.MAX_LDS_BYTES

    def __init__(self, target: Target) -> None:
        self.chip = chips.find_chip(target.arch)
        super().__init__(target)
        self.compiler = CodeObjectCompiler(self.chip)
        self.chip_facts = ChipFacts(
            self.chip.compute_units,
            self.shared_max,
            registers=SIMDS * self.chip.vgprs_per_simd * chips.WAVE_SIZE,
            cache_rate=14,
            memory_rate=4,
            cores=cores_of(self.chip),
        )

    def render(self, uops: list[UOp]) -> str:
        self.compiler.expect(text := super().render(uops))
        return text

    def asm(self, prg: UOp, lin: UOp) -> bytes:
        from asmgen_targets.rdna.runtime.instruction_lists import assemble_list

        return assemble_list(prg, lin, self.chip)

    def language(self) -> RDNALanguage:
        return RDNALanguage(self.chip)

    def chip_tensor_cores(self) -> list[tc.TensorCore]:
        cores: list[tc.TensorCore] = list(tc.get_amd(self.chip.name))  # type: ignore[no-untyped-call]
        if not any(core.dtype_in == dtypes.int8 for core in cores):
            # tinygrad lists none for RDNA4. Its lanes hold the same rows and columns as for halves.
            cores.append(replace(cores[0], dtype_in=dtypes.int8, dtype_out=dtypes.int32))
        return cores
