"""Kernels for Triton to compile, which needs no GPU. Run with their names, it prints them as JSON.

It is a program of its own, so that Triton's LLVM and llvmlite's are never in one process.
"""

import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(total, left, right, count, width: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, width)
    inside = at < count
    tl.store(total + at, tl.load(left + at, inside) + tl.load(right + at, inside), inside)


@triton.jit
def softmax(shares, scores, columns, width: tl.constexpr):
    column = tl.arange(0, width)
    at, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(scores + at, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(shares + at, powers / tl.sum(powers), inside)


@triton.jit
def layer_norm(normal, rows, gain, bias, columns, width: tl.constexpr):
    start, column = tl.program_id(0) * columns, tl.arange(0, width)
    sums, squares = tl.zeros([width], tl.float32), tl.zeros([width], tl.float32)
    for first in range(0, columns, width):
        part = tl.load(rows + start + first + column, first + column < columns, 0.0)
        sums += part
        squares += part * part
    mean = tl.sum(sums) / columns
    scale = tl.rsqrt(tl.sum(squares) / columns - mean * mean + 1e-5)
    for first in range(0, columns, width):
        at, inside = first + column, first + column < columns
        centred = tl.load(rows + start + at, inside) - mean
        result = centred * scale * tl.load(gain + at, inside) + tl.load(bias + at, inside)
        tl.store(normal + start + at, result, inside)


@triton.jit
def matmul(c, a, b, m, n, k, width: tl.constexpr, b_is_transposed: tl.constexpr):
    row = tl.program_id(0) * width + tl.arange(0, width)[:, None]
    column = tl.program_id(1) * width + tl.arange(0, width)[None, :]
    total = tl.zeros([width, width], c.dtype.element_ty)
    for first in range(0, k, 32):
        across, down = first + tl.arange(0, 32)[None, :], first + tl.arange(0, 32)[:, None]
        left = tl.load(a + row * k + across, (row < m) & (across < k), 0)
        at = column * k + down if b_is_transposed else down * n + column
        right = tl.load(b + at, (down < k) & (column < n), 0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + row * n + column, total, (row < m) & (column < n))


@triton.jit
def histogram(bins, keys, weights, count, width: tl.constexpr):
    at = tl.program_id(0) * width + tl.arange(0, width)
    inside = at < count
    tl.atomic_add(bins + tl.load(keys + at, inside), tl.load(weights + at, inside), inside)


def product(factor, total, b_is_transposed):
    """A size that ends in a colon is a multiple of 16, so that its rows can be copied in pieces."""
    return matmul, f"*{total} *{factor} *{factor} i32 i32: i32:", (64, b_is_transposed)


KERNELS = {
    "add": (add, "*fp32 *fp32 *fp32 i32", (256,)),
    "softmax": (softmax, "*fp32 *fp32 i32", (512,)),
    "layer_norm": (layer_norm, "*fp32 *fp32 *fp32 *fp32 i32", (128,)),
    "histogram": (histogram, "*fp32 *i32 *fp32 i32", (128,)),
    "float16": product("fp16", "fp32", False),
    "float16 transposed": product("fp16", "fp32", True),
    "float32": product("fp32", "fp32", False),
    "int8": product("i8", "i32", False),
    "int8 transposed": product("i8", "i32", True),
}


def compile_kernel(name, chip):
    function, types, constants = KERNELS[name]
    types, names = types.split(), function.arg_names
    kinds = [each.rstrip(":") for each in types] + ["constexpr"] * len(constants)
    aligned = [at for at, each in enumerate(types) if each[0] == "*" or each[-1] == ":"]
    source = ASTSource(
        function,
        dict(zip(names, kinds, strict=True)),
        dict(zip(names[len(types) :], constants, strict=True)),
        {(at,): [["tt.divisibility", 16]] for at in aligned},
    )
    kernel = triton.compile(source, GPUTarget("cuda", int(chip), 32), {"num_stages": 3})
    return {"text": kernel.asm["ptx"], "shared": kernel.metadata.shared}


if __name__ == "__main__":
    print(json.dumps({each: compile_kernel(*each.split("@")) for each in sys.argv[1:]}))
