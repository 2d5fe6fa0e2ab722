"""From assembly text in LLVM's syntax to an AMDHSA code object.

header      the text around a kernel's instructions, for the code generator
program     lines, labels and directives: `assemble`
macros      macros, repetitions and conditions
expressions constant expressions and symbols
syntax      one line of text to an `Instruction`
operands    registers and constants, and what each place in an instruction takes
encoder     an `Instruction` to its bytes, through one of the formats in the next four
scalar      SOP1, SOP2, SOPC, SOPK and SOPP
vector      VOP1, VOP2, VOPC, VOP3 and VOP3P
dual        VOPD
memory      SMEM, DS, GLOBAL and SCRATCH
dpp         the ways in which a vector instruction reads another lane
swizzle     the patterns of `ds_swizzle_b32`
aliases     older chips' names for instructions
opcodes     tinygrad's tables of opcodes and operands
descriptor  the 64 bytes that tell the chip how to start a kernel
metadata    the note that tells ROCm of its arguments
elf         the file that holds all three
"""

from asmgen_targets.rdna.assembler.program import assemble

__all__ = ["assemble"]
