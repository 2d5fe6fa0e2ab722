"""The steps that judge tiled products. Their factors are small whole numbers, so sums are exact.

Only a card can show that we have read the manuals rightly on `ldmatrix`, `cp.async` and WMMA. So
each step also records which of these its kernels have, and the last fails if one never ran.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tinygrad import Context, Device, Tensor, TinyJit
from tinygrad.engine.realize import compile_linear, run_linear

from asmgen.frontend.program import ProgramView
from asmgen_targets.ptx.runtime.listing import dynamic_shared_bytes
from benchmarks.gpu.worker import Figures, Options, Steps

# Rows, terms and columns of a product whose tiles are the largest, and need over 48 KiB on NVIDIA.
LARGE = (1024, 192, 1024)
DYNAMIC = "dynamic shared memory"
_INSTRUCTIONS = re.compile(r"ldmatrix|cp\.async|\bmma\b|v_wmma|v_dual_fmac")
_TYPES = ("float32", "tf32", "float16", "bfloat16", "int8")


def whole_numbers(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32)


def features(text: str) -> set[str]:
    return set(_INSTRUCTIONS.findall(text)) | ({DYNAMIC} if dynamic_shared_bytes(text) else set())


def expected_features() -> set[str]:
    chip = Device.default.renderer.target.arch
    if not chip.startswith("sm_"):
        return {"v_wmma", "v_dual_fmac"}
    return {"ldmatrix", "mma"} | (set() if chip == "sm_75" else {"cp.async", DYNAMIC})


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return a.int() @ b.int() if a.dtype.itemsize == 1 else a.matmul(b, dtype="float32")


def _load(array: np.ndarray, dtype: str) -> Tensor:
    return Tensor(np.ascontiguousarray(array)).cast(dtype.replace("tf32", "float32")).realize()


def _verify(result: Tensor, expected: np.ndarray) -> set[str]:
    linear = compile_linear(result.schedule_linear())
    run_linear(linear)
    np.testing.assert_array_equal(result.numpy(), expected)
    return set().union(*(features(ProgramView(call.src[0]).text) for call in linear.src))


def _product(sizes: Sequence[int], dtype: str, layout: str) -> set[str]:
    """In `layout`, a T stands for a factor that is stored transposed."""
    arrays = whole_numbers(*sizes[:2]), whole_numbers(*sizes[1:], seed=1)
    a, b = (
        _load(array.T, dtype).T if letter == "T" else _load(array, dtype)
        for array, letter in zip(arrays, layout, strict=True)
    )
    with Context(ALLOW_TF32=dtype == "tf32"):
        return _verify(_multiply(a, b), arrays[0] @ arrays[1])


def _convolution(count: int, channels: int, dtype: str) -> set[str]:
    images, filters = whole_numbers(count, channels, 14, 14), whole_numbers(48, channels, 3, 3)
    padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    result = _load(images, dtype).conv2d(_load(filters, dtype), padding=1, dtype="float32")
    return _verify(result, np.einsum("ncyxij,ocij->noyx", windows, filters, optimize=True))


def _in_a_graph() -> set[str]:
    """From its third call on, a TinyJit launches its kernels in another way."""
    weights = whole_numbers(*LARGE[1:])
    loaded = _load(weights, "float16")
    layer = TinyJit(lambda x: _multiply((x + 1).contiguous(), loaded).realize())
    for call in range(3):
        x = whole_numbers(*LARGE[:2], seed=call)
        np.testing.assert_array_equal(layer(_load(x, "float16")).numpy(), (x + 1) @ weights)
    return set()


def _recorded(cases: dict[str, Callable[[], set[str]]], expected: set[str]) -> Steps:
    seen: set[str] = set()

    def record(case: Callable[[], set[str]]) -> Figures:
        seen.update(found := case())
        return {"uses": ", ".join(sorted(found))}

    def all_ran() -> None:
        assert expected <= seen, f"no right result came from {', '.join(sorted(expected - seen))}"

    for name, case in cases.items():
        yield name, partial(record, case)
    yield "coverage", all_ran


def launches(options: Options) -> Steps:
    """What depends on the launcher, which must ask for the shared memory."""
    cases = {"large": partial(_product, LARGE, "float16", "NN"), "large, in a graph": _in_a_graph}
    return _recorded(cases, expected_features() - {"v_dual_fmac"})


def products(options: Options) -> Steps:
    even, ragged = ((96, 128, 64), (41, 103, 57)) if options.small else (LARGE, (1001, 777, 515))
    long = (32, 2**11 if options.small else 2**17, 24)
    cases: dict[str, Callable[[], set[str]]] = {}
    for dtype in _TYPES:
        for layout in map("".join, itertools.product("NT", repeat=2)):
            cases[f"{dtype} {layout}"] = partial(_product, even, dtype, layout)
        cases[f"{dtype} ragged"] = partial(_product, ragged, dtype, "NT")
        cases[f"{dtype} long"] = partial(_product, long, dtype, "NN")
    for dtype in ("float32", "float16"):
        sizes = (2, 8) if options.small else (32, 64)
        cases[f"{dtype} convolution"] = partial(_convolution, *sizes, dtype)
    return _recorded(cases, expected_features() - {DYNAMIC})
