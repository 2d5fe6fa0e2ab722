"""The PTX target as a tinygrad renderer."""

from tinygrad.codegen.opt import tc
from tinygrad.helpers import Target

from asmgen.frontend.renderer import AssemblyRenderer
from asmgen.frontend.schedule.facts import ChipFacts
from asmgen_targets.ptx import chips
from asmgen_targets.ptx.codegen.cores import cores_of
from asmgen_targets.ptx.codegen.language import PTXLanguage
from asmgen_targets.ptx.runtime.compiler import compiler_for, usable_shared_bytes


class ASMGENRenderer(AssemblyRenderer):
    """tinygrad names a renderer after its class, which gives `DEV=CUDA:ASMGEN`."""

    global_max = chips.MAX_GRID
    local_max = chips.MAX_BLOCK
    shared_max = chips.MAX_STATIC_SHARED_BYTES

    def __init__(self, target: Target) -> None:
        self.chip = chips.find_chip(target.arch)
        super().__init__(target)
        self.compiler = compiler_for(target)
        # An H100 has 132 multiprocessors, and an RTX 4090 has 128.
        self.chip_facts = ChipFacts(
            multiprocessors=128,
            shared_bytes=usable_shared_bytes(target, self.chip),
            all_shared_bytes=self.chip.shared_bytes,
            cores=cores_of(self.chip),
            loads_matrices=True,
            copies_asynchronously=self.chip.capability >= 80,
        )

    def language(self) -> PTXLanguage:
        return PTXLanguage(self.chip)

    def chip_tensor_cores(self) -> list[tc.TensorCore]:
        return list(tc.get_cuda(self.chip.name))  # type: ignore[no-untyped-call]
