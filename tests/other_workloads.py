"""A second set of workloads: the families of `workloads.py` in other shapes and types.

A gain that shows in the first set and not in this one was made for a kernel, and not for a cause.
These have one size only.
"""

import math

import numpy as np
from tinygrad import Tensor

from tests import workloads as first
from tests.workloads import (
    Expected,
    Input,
    Workload,
    any_bits,
    coarse_terms,
    convolve,
    normal,
    pad,
    positive,
    signs,
    summed,
    taps,
    terms,
    with_ties,
)

OTHER_WORKLOADS: dict[str, Workload] = {}


def given(*shape, draw=terms, dtype="float32"):
    return Input(shape, shape, draw, dtype)


def exact_half(*shape):
    """Terms whose sums a float32 accumulator holds exactly, so that a result is rounded once."""
    return given(*shape, draw=coarse_terms, dtype="float16")


def add(name, program, reference, *arguments):
    OTHER_WORKLOADS[name] = Workload(name, arguments, program, reference)


def reshaped(name, original, *arguments):
    """The program and reference of a workload of the first set, on other arguments."""
    workload = first.WORKLOADS[original]
    add(name, workload.program, workload.reference, *arguments)


def _rounded(value):
    return Expected(value.astype(np.float16))


# Element by element.

reshaped("saxpy_odd", "saxpy", *[given(1001, 1503)] * 2)
reshaped("saxpy_half", "saxpy", *[given(3, 640, 1000, dtype="float16")] * 2)
reshaped("gelu_half", "gelu", given(600, 1280, draw=normal, dtype="float16"))
reshaped("silu_gate", "silu_gate_half", *[given(77, 11008, draw=normal)] * 2)
add(
    "permute_half",
    lambda x: x.permute(0, 2, 3, 1).contiguous(),
    lambda x: Expected(x.transpose(0, 2, 3, 1)),
    given(6, 80, 38, 50, dtype="float16"),
)
add(
    "pad_stride",
    lambda x: x[:, :, ::2].pad((3, 0, 0, 5)).contiguous(),
    lambda x: Expected(np.pad(x[:, :, ::2], ((0, 0), (0, 0), (0, 5), (3, 0)))),
    given(5, 24, 86, 101),
)
reshaped("concat_half", "concat", *(given(1000, n, dtype="float16") for n in (96, 45, 259)))
add(
    "uint_divmod",
    lambda x: x // 60 % 24 + x % 13,
    lambda x: Expected(x // 60 % 24 + x % 13),
    given(750, 1001, draw=any_bits, dtype="uint32"),
)
reshaped("threefry_odd", "threefry", *[given(300_003, draw=any_bits, dtype="uint64")] * 2)
add(
    "dequantize_int8",
    lambda codes, scale: codes.float() * scale,
    lambda codes, scale: Expected((codes * scale).astype(np.float32)),
    given(1536, 40, 32, draw=any_bits, dtype="int8"),
    given(1536, 40, 1),
)
reshaped("adam_odd", "adam_step", *[given(1001, 513)] * 3, given(1001, 513, draw=positive))

# Reductions.

reshaped("sum_odd", "sum_all", given(3000, 1250, draw=signs))
add("sum_columns_half", lambda x: x.sum(0), lambda x: _rounded(x.sum(0)), exact_half(1500, 1120))
reshaped("argmax_half", "argmax_rows", given(200, 1000, draw=with_ties, dtype="float16"))
reshaped("softmax_odd", "softmax", given(12, 197, 197))
add(
    "rmsnorm_half",
    lambda x, weight: (
        (x.float() * (x.float().square().mean(-1, True) + 1e-5).rsqrt()).half() * weight
    ),
    lambda x, weight: Expected(x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weight, 4),
    given(300, 2560, dtype="float16"),
    given(2560, dtype="float16"),
)
reshaped("layernorm_odd", "layernorm", given(1155, 1000), given(1000), given(1000))
reshaped("cumsum_odd", "cumsum", given(37, 1500))
reshaped(
    "embedding_half",
    "embedding",
    given(19250, 384, dtype="float16"),
    given(3, 77, draw=first.tokens, dtype="int32"),
)

# Matrix products.

add(
    "matvec_half",
    lambda x, w: x @ w.T,
    lambda x, w: _rounded(x @ w.T),
    exact_half(1, 2560),
    exact_half(6912, 2560),
)
add("vecmat", Tensor.matmul, lambda x, w: summed(x @ w, len(w)), given(1, 1280), given(1280, 5000))
add(
    "gemm_batched",
    lambda a, b: a @ b.transpose(1, 2),
    lambda a, b: summed(a @ b.swapaxes(1, 2), a.shape[-1]),
    given(6, 384, 200),
    given(6, 320, 200),
)
reshaped("gemm_prime", "gemm_odd", given(127, 509), given(509, 251), given(251))
reshaped("gemm_half_wide", "gemm_half", exact_half(384, 1280), exact_half(1280, 1600))

# Windows.

add(
    "conv5x5_half",
    lambda x, w: x.conv2d(w, padding=2).relu(),
    lambda x, w: _rounded(np.maximum(convolve(x, w), 0)),
    exact_half(4, 24, 30, 30),
    exact_half(40, 24, 5, 5),
)
add(
    "conv_strided",
    lambda x, w: x.conv2d(w, stride=2, padding=1),
    lambda x, w: summed(convolve(x, w, stride=2), w[0].size),
    given(3, 48, 75, 75),
    given(96, 48, 3, 3),
)
reshaped("depthwise_odd", "conv_depthwise", given(5, 144, 19, 19), given(144, 1, 3, 3))
add(
    "average_pool",
    lambda x: x.avg_pool2d(3, stride=1, padding=1),
    lambda x: Expected(np.mean([view for _, _, view in taps(pad(x, 1), 3)], axis=0), 4),
    given(6, 48, 35, 35),
)
reshaped("max_pool_half", "max_pool", given(4, 40, 147, 147, dtype="float16"))

# Several kernels.


def _cross_attention(query, key, value):
    width, length = key.shape[-1], key.shape[-2]
    weights = first.softmax(query @ key.swapaxes(-1, -2) / math.sqrt(width)).value
    return Expected(weights @ value, 8 + math.sqrt(width) + math.sqrt(length))


add(
    "cross_attention",
    Tensor.scaled_dot_product_attention,
    _cross_attention,
    given(1, 8, 320, 40),
    *[given(1, 8, 77, 40)] * 2,
)
reshaped("conv_backward_odd", "conv_backward", given(6, 20, 17, 17), given(24, 20, 3, 3))
