"""TOY, a made-up chip with one file of 64-bit registers and no shared memory."""

from asmgen.targeting import AssemblyRenderer, Backend

from .language import ToyLanguage
from .simulator import ToyKernel


class ToyRenderer(AssemblyRenderer):
    # These tell tinygrad which kernels not to ask for. Its default compiler keeps the text as is.
    has_shared = False
    shared_max = 0

    def language(self):
        return ToyLanguage()


class ToyBackend(Backend):
    chips = ("toy1",)
    default_chip = "toy1"
    assembly_suffix = ".toy"

    def make_renderer(self, target):
        return ToyRenderer(target)

    def load_simulated(self, binary, kernel_name):
        return ToyKernel(binary.decode())
