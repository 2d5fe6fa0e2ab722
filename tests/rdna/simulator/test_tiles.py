"""A tiled matrix product on the tensor cores, fed from LDS, as LLVM compiles it.

Where each element of a matrix lies in a wave is from AMD's Matrix Instruction Calculator.
"""

from typing import NamedTuple

import numpy as np
import pytest

from asmgen.errors import SimulatorFaultError
from asmgen_targets.rdna.binary import read_code_object
from asmgen_targets.rdna.checker import check
from asmgen_targets.rdna.simulator import load_kernel
from tests.rdna import llvm
from tests.rdna.simulator.harness import RDNA3, RDNA4
from tests.simulator.harness import launch

pytestmark = pytest.mark.parametrize("chip", [RDNA3, RDNA4])

M, N, K = 64, 96, 128
# Four waves share a tile of 32 by 32 by 32, whose rows are padded in LDS.
TILE, PITCH, THREADS = 32, 48, 128


class Kind(NamedTuple):
    element: str
    size: int
    total: str


KINDS = {
    "f16": Kind("half", 2, "float"),
    "bf16": Kind("i16", 2, "float"),
    "iu8": Kind("i8", 1, "i32"),
}


def barrier(is_there=True):
    return is_there * (
        'fence syncscope("workgroup") release\n'
        "call void @llvm.amdgcn.s.barrier()\n"
        'fence syncscope("workgroup") acquire'
    )


def wmma(chip, name, step):
    """Adds 16 terms to `%sum{step}`. A lane reads its row of A at once, and gathers its column."""
    element, size, total = KINDS[name]
    count = 16 if chip == RDNA3 else 8
    vector = f"<{count} x {element}>"
    lines = [
        f"%a{step}.at = getelementptr {element}, ptr addrspace(3) %a.read, i32 {16 * step}",
        f"%a{step} = load {vector}, ptr addrspace(3) %a{step}.at, align {min(count * size, 16)}",
    ]
    b = "poison"
    for term in range(count):
        at, new = (16 * step + term) * PITCH, f"%b{step}.{term}"
        lines += [
            f"{new}.at = getelementptr {element}, ptr addrspace(3) %b.read, i32 {at}",
            f"{new}.one = load {element}, ptr addrspace(3) {new}.at",
            f"{new} = insertelement {vector} {b}, {element} {new}.one, i32 {term}",
        ]
        b = new
    sums = f"<8 x {total}>"
    arguments = f"{vector} %a{step}, {vector} {b}, {sums} %sum{step}"
    if name == "iu8":  # A is signed, and B is not.
        words = f"<{count // 4} x i32>"
        lines += [f"{each}.words = bitcast {vector} {each} to {words}" for each in (f"%a{step}", b)]
        arguments = (
            f"i1 1, {words} %a{step}.words, i1 0, {words} {b}.words, {sums} %sum{step}, i1 0"
        )
    function = f"@llvm.amdgcn.wmma.{'i32' if name == 'iu8' else 'f32'}.16x16x16.{name}"
    return "\n".join([*lines, f"%sum{step + 1} = call {sums} {function}({arguments})"])


def source(chip, name, second_barrier=True):
    element, size, total = KINDS[name]
    # Of the upper half of a wave: its first term and first row, and the distance between its rows.
    first_term, first_row, row_step = (0, 1, 2) if chip == RDNA3 else (8, 8, 1)
    piece = f"<8 x {element}>"
    stores = "\n".join(
        f"""%c{index} = extractelement <8 x {total}> %sum2, i32 {index}
        %c{index}.at = getelementptr {total}, ptr addrspace(1) %c.at, i32 {index * row_step * N}
        store {total} %c{index}, ptr addrspace(1) %c{index}.at"""
        for index in range(8)
    )
    tile = f"[{TILE} x [{PITCH} x {element}]]"
    return f"""
@a.tile = internal addrspace(3) global {tile} poison, align 16
@b.tile = internal addrspace(3) global {tile} poison, align 16
define amdgpu_kernel void @test(ptr addrspace(1) %c, ptr addrspace(1) %a, ptr addrspace(1) %b) {{
entry:
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %x = call i32 @llvm.amdgcn.workgroup.id.x()
  %y = call i32 @llvm.amdgcn.workgroup.id.y()
  %left = mul i32 %x, {TILE}
  %top = mul i32 %y, {TILE}
  %row = lshr i32 %thread, 2
  %quarter = and i32 %thread, 3
  %column = mul i32 %quarter, 8
  %a.row = add i32 %top, %row
  %b.column = add i32 %left, %column
  %a.from = getelementptr [{K} x {element}], ptr addrspace(1) %a, i32 %a.row, i32 %column
  %b.from = getelementptr [{N} x {element}], ptr addrspace(1) %b, i32 %row, i32 %b.column
  %a.to = getelementptr {tile}, ptr addrspace(3) @a.tile, i32 0, i32 %row, i32 %column
  %b.to = getelementptr {tile}, ptr addrspace(3) @b.tile, i32 0, i32 %row, i32 %column

  %place = and i32 %thread, 15
  %sixteens = lshr i32 %thread, 4
  %half = and i32 %sixteens, 1
  %twos = lshr i32 %thread, 1
  %fours = lshr i32 %thread, 2
  %wave.left = and i32 %twos, 16
  %wave.top = and i32 %fours, 16
  %term = mul i32 %half, {first_term}
  %own.row = add i32 %wave.top, %place
  %own.column = add i32 %wave.left, %place
  %a.read = getelementptr {tile}, ptr addrspace(3) @a.tile, i32 0, i32 %own.row, i32 %term
  %b.read = getelementptr {tile}, ptr addrspace(3) @b.tile, i32 0, i32 %term, i32 %own.column
  br label %loop
loop:
  %k = phi i32 [0, %entry], [%next, %loop]
  %sum0 = phi <8 x {total}> [zeroinitializer, %entry], [%sum2, %loop]
  %a.now = getelementptr {element}, ptr addrspace(1) %a.from, i32 %k
  %b.now = getelementptr [{N} x {element}], ptr addrspace(1) %b.from, i32 %k
  %a.piece = load {piece}, ptr addrspace(1) %a.now, align {8 * size}
  %b.piece = load {piece}, ptr addrspace(1) %b.now, align {8 * size}
  store {piece} %a.piece, ptr addrspace(3) %a.to, align {8 * size}
  store {piece} %b.piece, ptr addrspace(3) %b.to, align {8 * size}
  {barrier()}
  {wmma(chip, name, 0)}
  {wmma(chip, name, 1)}
  {barrier(second_barrier)}
  %next = add i32 %k, {TILE}
  %more = icmp ult i32 %next, {K}
  br i1 %more, label %loop, label %end, !llvm.loop !0
end:
  %half.row = mul i32 %half, {first_row}
  %tile.row = add i32 %wave.top, %half.row
  %c.row = add i32 %top, %tile.row
  %c.column = add i32 %left, %own.column
  %c.at = getelementptr [{N} x {total}], ptr addrspace(1) %c, i32 %c.row, i32 %c.column
  {stores}
  ret void
}}
!0 = distinct !{{!0, !1}}
!1 = !{{!"llvm.loop.unroll.disable"}}"""


def multiply(binary, name):
    """The kernel's product and NumPy's. Small whole numbers keep every sum exact."""
    random = np.random.default_rng(0)
    a, b = random.integers(-128, 128, (M, K)), random.integers(0, 256, (K, N))
    if name == "iu8":
        arrays = [np.zeros((M, N), np.int32), a.astype(np.int8), b.astype(np.uint8)]
    elif name == "f16":
        arrays = [np.zeros((M, N), np.float32), a.astype(np.float16), b.astype(np.float16)]
    else:
        halves = [(each.astype(np.float32).view(np.uint32) >> 16).astype("u2") for each in (a, b)]
        arrays = [np.zeros((M, N), np.float32), *halves]
    return launch(load_kernel(binary), arrays, (N // TILE, M // TILE, 1), THREADS)[0], a @ b


@pytest.mark.parametrize("name", KINDS)
def test_a_tiled_product_gives_numpys_result(chip, name):
    binary = llvm.renderer(chip).compiler.compile(source(chip, name))
    mnemonics = " ".join(each.mnemonic for each in read_code_object(binary).instructions())
    assert f"16x16x16_{name}" in mnemonics
    assert "ds_load_" in mnemonics
    assert [str(report) for report in check(binary)] == []
    np.testing.assert_array_equal(*multiply(binary, name))


def test_the_sanitizer_finds_a_missing_barrier(chip):
    binary = llvm.renderer(chip).compiler.compile(source(chip, "f16", second_barrier=False))
    with pytest.raises(SimulatorFaultError, match="race"):
        multiply(binary, "f16")
