"""Kernels that are written as a list of tinygrad's own instruction objects.

tinygrad's packer encodes them and chooses the descriptor, so a wave starts just as it does with
tinygrad's renderers. Its file names neither the chip nor the kernel, so we put both parts in ours.
"""

from tinygrad.renderer.amd.elf import assemble_linear
from tinygrad.runtime.support.elf import elf_loader
from tinygrad.uop.ops import UOp

from asmgen_targets.rdna.assembler.elf import KernelSymbol, code_object
from asmgen_targets.rdna.assembler.header import symbol_name
from asmgen_targets.rdna.chips import Chip

# The chip fetches instructions ahead, so s_code_end follows the code.
_PADDING = (0xBF9F0000).to_bytes(4, "little") * 96


def assemble_list(program: UOp, instructions: UOp, chip: Chip) -> bytes:
    _, sections, _ = elf_loader(assemble_linear(program, instructions, chip.name))
    contents = {section.name: section.content for section in sections}
    symbol = KernelSymbol(symbol_name(program.arg.function_name), 0, len(contents[".text"]))
    return code_object(chip, symbol, contents[".text"] + _PADDING, contents[".rodata"])
