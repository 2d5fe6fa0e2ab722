"""A SIMT engine that runs GPU kernels on the host, for any instruction set.

A target's front end says what one thread does, and the engine runs many threads at once, as the
lanes of a host vector: 8 of them, or 32 if a kernel is long or looks across lanes. It goes through:

    program     expressions in a graph of blocks, simplified and analysed
    sanitizer   under ASMGEN_CHECK=1, more checks are added to that program
    codegen     masks for divergent branches, then portable LLVM IR, which llvmlite compiles
    runtime     spreads the blocks of a launch over the host's cores, or traces or samples one

`memory`, `faults`, `trace` and `sample` are what a caller gives and gets, and do not load LLVM.

A trace runs one block, on copies of the buffers that the kernel may store to. Cached machine code
is keyed by the kernel, the launch's layout, the sanitizer, this source, llvmlite's version and the
processor.
"""
