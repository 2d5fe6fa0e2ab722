"""What `explain` says of a schedule agrees with the launch, and names what decided it."""

import math

import pytest
from tinygrad import Context, Tensor, Variable

from asmgen.frontend.schedule.description import describe
from asmgen.tools.capture import capture


def described(program):
    """The last kernel's description, its sentences as one text, and its threads."""
    found = []

    def on_kernel(kernel):
        description = describe(kernel.ast, kernel.program.src[0].arg, kernel.renderer)
        text = " ".join(f"{what} {why}" for _, what, why in description.choices)
        found.append((description, text, math.prod(kernel.block)))

    capture(program, on_kernel, target="ptx")
    return found[-1]


def without_optimisation():
    with Context(NOOPT=1):
        Tensor.empty(99).sum().realize()


CASES = {
    "columns": (
        lambda: Tensor.empty(500, 70).sum(0),
        ["neighbouring outputs, along `i`", "through shared memory", "not divide 70"],
    ),
    "transpose": (
        lambda: Tensor.empty(96, 64).T.contiguous(),
        ["`i1`. Those are 16 bytes in a row of `data0`",
         "`i0`. Those are 16 bytes in a row of `data1`"],
    ),
    "batch": (
        lambda: Tensor.empty(2, 256) @ Tensor.empty(64, 256).T,
        ["2 neighbouring outputs along `i0`. They all use the same element of `data2`"],
    ),
    "symbolic": (
        lambda: Tensor.empty(300)[: Variable("n", 1, 300).bind(7)].exp().contiguous(),
        ["may not divide up to 300"],
    ),
    "tiles": (
        lambda: Tensor.empty(20, 24, dtype="half").exp() @ Tensor.empty(24, 16, dtype="half"),
        ["`data1` serves 16 columns", "`data2` 20 rows", "one for f16", "computed from them"],
    ),
    "setting": (without_optimisation, ["`NOOPT` is set"]),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_choice_comes_with_what_decided_it(name):
    program, phrases = CASES[name]
    description, text, threads = described(program)
    assert [each for each in phrases if each not in text] == [], text
    assert name == "setting" or f"It has {threads} threads" in text
    assert len(description.teams) in (0, threads)
