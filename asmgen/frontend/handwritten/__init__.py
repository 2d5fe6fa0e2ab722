"""Kernels that a user writes: as a Python function that builds the IR, or as assembly text.

thread    what the function is handed: indices, variables, loops, conditions, barriers, shuffles
values    typed registers, and their operators
arrays    tensors and shared memory: loads, stores and atomics
draft     the kernel in the making, and which of its values are in scope
warps     finds a shuffle that only some lanes reach
lines     the user's lines and frames
blocks    refuses the Python that cannot mean in a loop or under a condition what it seems to
state     for that: what a name leads to, before the block and after
bytecode  for that: which names Python will read again
carrier   the UOps in which either kind travels through tinygrad

`bridge.kernels` makes a function of tensors of them.
"""
