"""Interleaving of matrix products: every sum takes one step before any takes the next.

Needs: SSA form.
Guarantees: the same values. Only tensor core instructions that are neighbours change places.

    %3 = mma %a0, %b0, %1         %3 = mma %a0, %b0, %1
    %4 = mma %a1, %b1, %3         %5 = mma %a0, %c0, %2
    %5 = mma %a0, %c0, %2         %4 = mma %a1, %b1, %3
    %6 = mma %a1, %c1, %5         %6 = mma %a1, %c1, %5

The sums of a tile share their factors, so in this order only one step's factors are alive at once.
And no product has to wait for the one just before it.
"""

from itertools import groupby

from asmgen.compiler.ir import AssemblyInstruction, Kernel, ops


def interleave_products(kernel: Kernel) -> None:
    """Orders a tile's matrix products step by step, so that fewer factors are alive."""
    stream: list[AssemblyInstruction] = []
    for is_product, run in groupby(kernel.instructions, lambda each: each.op is ops.MMA):
        neighbours = list(run)
        stream += _by_step(neighbours) if is_product else neighbours
    kernel.instructions = stream


def _by_step(products: list[AssemblyInstruction]) -> list[AssemblyInstruction]:
    steps: dict[AssemblyInstruction | None, int] = {}
    for product in products:
        steps[product] = 1 + max(steps.get(each.definition, 0) for each in product.inputs)
    return sorted(products, key=steps.__getitem__)
