"""Random products and convolutions on tiles, against NumPy: odd sizes, views and fused ends.

Half of the cases take any tiling that fits, and any number of parts, in place of the cheapest. All
numbers are whole and small, and so exact in any order.
"""

import contextlib
import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
from tinygrad import Context, Device, Tensor, Variable, dtypes
from tinygrad.codegen import to_program_cache

from asmgen.frontend.numpy_types import NUMPY_TYPES
from asmgen.frontend.program import ProgramView
from asmgen.frontend.schedule.tiles import planning
from tests.fuzz.cases import blaming_tinygrad
from tests.fuzz.judges import check_text

SIDES = [8, 9, 10, 12, 16, 17, 24, 31, 32, 40, 50, 64, 67, 72, 128, 130]
LENGTHS = [2, 3, 4, 8, 13, 16, 24, 32, 33, 48, 64, 77, 96, 128, 200, 256]
TYPES = [
    *[dtypes.float32, dtypes.half] * 4,
    *[dtypes.bfloat16, dtypes.int8] * 2,
    *(dtypes.float64, dtypes.int32, dtypes.int16, dtypes.fp8e4m3),
]


def check_products(case):
    dice, renderer = case.dice("chip"), Device.default.renderer
    chip = replace(
        renderer.chip_facts,
        multiprocessors=dice.choice([1, 4, 16, 128]),
        launch_terms=dice.choice([64, 48 * 1024]),
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(renderer, "chip_facts", chip))
        stack.enter_context(Context(ALLOW_TF32=dice.random() < 0.2))
        if dice.random() < 0.5:
            stack.enter_context(mock.patch.object(planning, "cycles", _any_cost(dice)))
        with blaming_tinygrad(lambda: _run(case)):
            compiled = _run(case)
    if dice.random() < 0.2:  # The vendors' assemblers take as long as all the rest.
        for each in map(ProgramView, compiled):
            check_text(each.text, renderer.compiler.compile(each.text))


def _any_cost(dice):
    """Large tiles take long to compile, and so win less often."""
    return lambda tiling, chip, parts=1: dice.random() * tiling.sums**1.5 * 1e6


def _run(case):
    to_program_cache.clear()
    program = _Program(case)
    try:
        # What lies past a symbolic length was never written.
        padded = program.tensor.pad_to(program.tensor.max_shape).contiguous().realize()
        result = np.frombuffer(padded._data(), NUMPY_TYPES[padded.dtype]).reshape(padded.shape)
        compiled = list(to_program_cache.values())
    finally:
        to_program_cache.clear()
    result = result[tuple(map(slice, program.right.shape))].astype(np.float64)
    np.testing.assert_array_equal(result, program.right, err_msg=", ".join(program.log))
    return compiled


class _Program:
    def __init__(self, case):
        self.dice = dice = case.dice("set-up")
        self.generator = np.random.default_rng(case.seed)
        self.type = dice.choice(TYPES)
        self.sums = dtypes.int32 if dtypes.is_int(self.type) else dtypes.float32
        self.sums = dtypes.float64 if self.type == dtypes.float64 else self.sums
        self.log = [self.type.name]
        kind = dice.choice([self.matmul, self.matmul, self.convolution])
        self.tensor, self.right = kind()
        for step in case.steps[:2]:
            self.dice = case.dice(step)
            self.tensor, self.right = self.epilogue(self.tensor, self.right)

    def numbers(self, shape, dtype=None):
        array = self.generator.integers(-2, 3, shape).astype(np.float64)
        dtype = dtype or self.type
        raw = array.astype(NUMPY_TYPES[dtype]).tobytes()
        return Tensor(raw, dtype=dtype).realize().reshape(shape), array

    def view(self, shape):
        """An input of this shape, which lies in memory in any way."""
        dice, axis = self.dice, self.dice.randrange(len(shape))
        how = dice.choice(
            ["plain"] * 4 + ["permuted"] * 3 + ["part", "thinned", "padded", "flipped"]
        )
        self.log.append(f"{how} {shape} along {axis}")
        wider = [*shape]
        if how == "permuted":
            order = dice.sample(range(len(shape)), len(shape))
            tensor, array = self.numbers([shape[at] for at in order])
            return tensor.permute(*map(int, np.argsort(order))), array.transpose(np.argsort(order))
        if how == "padded" and shape[axis] > 4:
            widths = [(0, 0)] * len(shape)
            widths[axis] = dice.choice([(1, 2), (0, 4), (4, 0)])
            wider[axis] -= sum(widths[axis])
            tensor, array = self.numbers(wider)
            return tensor.pad(tuple(widths)), np.pad(array, widths)
        skipped = dice.choice([1, 2, 8])
        wider[axis], part = {
            "part": (shape[axis] + skipped, slice(skipped, None)),
            "thinned": (shape[axis] * 2, slice(None, None, 2)),
            "flipped": (shape[axis], slice(None, None, -1)),
        }.get(how, (shape[axis], slice(None)))
        return tuple(each[(slice(None),) * axis + (part,)] for each in self.numbers(wider))

    def factor(self, shape):
        """A view, and what may be computed from it on its way into a tile."""
        tensor, array = self.view(shape)
        how = self.dice.choice(["none"] * 5 + ["relu", "scale", "offset", "mask", "cast"])
        self.log.append(how)
        if how == "relu":
            return tensor.relu(), np.maximum(array, 0)
        if how in ("scale", "offset"):
            other, right = self.numbers([self.dice.choice([1, size]) for size in shape])
            return (
                (tensor * other, array * right)
                if how == "scale"
                else (tensor + other, array + right)
            )
        if how == "mask" and len(shape) > 1:
            return tensor.tril(3), np.tril(array, 3)
        if how == "cast":
            other, right = self.numbers(shape, dtypes.int8)
            return other.cast(self.type), right
        return tensor, array

    def widened(self, *tensors):
        """Narrow integers, most of the time, as wide as their sums."""
        is_cast = dtypes.is_int(self.type) and self.dice.random() < 0.8
        return [each.cast(self.sums) if is_cast else each for each in tensors]

    def matmul(self):
        dice = self.dice
        batch = dice.choice([(), (), (), (3,), (2, 2)])
        sizes = [dice.choice(SIDES), dice.choice(LENGTHS), dice.choice(SIDES)]
        left, first = self.factor((*batch, *sizes[:2]))
        right, second = self.factor((*dice.choice([batch, ()]), *sizes[1:]))
        if dice.random() < 0.25:
            at = dice.randrange(3)
            bounds, length = [*sizes], dice.randint(1, sizes[at])
            bounds[at] = Variable("n", dice.randint(0, length), sizes[at]).bind(length)
            sizes[at] = length
            self.log.append(f"{bounds[at].render()} for size {at}")
            left, first = left[..., : bounds[0], : bounds[1]], first[..., : sizes[0], : sizes[1]]
            right, second = (
                right[..., : bounds[1], : bounds[2]],
                second[..., : sizes[1], : sizes[2]],
            )
        left, right = self.widened(left, right)
        return left.matmul(right, dtype=self.sums), first @ second

    def convolution(self):
        dice = self.dice
        groups, dimensions = dice.choice([1, 1, 1, 2]), dice.choice([1, 2, 2])
        inputs, outputs = (
            groups * dice.choice([3, 9, 10, 12, 13, 16, 16, 20, 33]) for _ in range(2)
        )
        window = [dice.choice([1, 2, 3, 3, 4]) for _ in range(dimensions)]
        stride, dilation = dice.choice([1, 1, 2, 3]), dice.choice([1, 1, 2])
        padding = dice.choice([0, 1, 1, 2])
        image = [(side - 1) * dilation + dice.choice([2, 4, 5, 6, 8, 13]) for side in window]
        x, xs = self.factor((dice.randint(1, 3), inputs, *image))
        w, ws = self.factor((outputs, inputs // groups, *window))
        x, w = self.widened(x, w)
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
        which = dice.choice(["forward", "input", "weight"])
        # A gradient's sums are rounded to the type of its input.
        which = which if self.type in (dtypes.float32, dtypes.float64, dtypes.half) else "forward"
        self.log.append(f"{which} {options}")
        if which == "forward":
            return x.conv2d(w, dtype=self.sums, **options), convolve(xs, ws, **options)[0]
        y = x.conv2d(w, **options)
        g, gs = self.numbers(y.shape)
        at = 1 if which == "input" else 2
        gradient = y.gradient((x, w)[at - 1], gradient=g)[0]
        return gradient.cast(self.sums), convolve(xs, ws, gs, **options)[at]

    def epilogue(self, tensor, array):
        is_fixed = all(isinstance(size, int) for size in tensor.shape)
        how = self.dice.choice(["none", "none", "bias", "relu", "turn", "round", "product"])
        self.log.append(how)
        if how == "bias" and is_fixed:
            other, right = self.numbers(
                [self.dice.choice([1, n]) for n in array.shape], tensor.dtype
            )
            return tensor + other, array + right
        if how == "relu":
            return tensor.relu(), np.maximum(array, 0)
        if how == "turn":
            return tensor.transpose(-1, -2), array.swapaxes(-1, -2)
        if how == "round":
            narrow = self.dice.choice([dtypes.half, dtypes.half, dtypes.bfloat16, dtypes.int16])
            return tensor.clip(-200, 200).cast(narrow), array.clip(-200, 200)
        if how == "product" and is_fixed and array.ndim == 2 and tensor.dtype == self.sums:
            shapes = (array.shape[0], 24), (24, array.shape[1])
            (a, first), (b, second) = (self.numbers(shape, self.sums) for shape in shapes)
            return tensor + a @ b, array + first @ second
        return tensor, array


def convolve(x, w, gradient=None, *, stride=1, dilation=1, padding=0, groups=1):
    """The convolution, and the gradients of `x` and of `w`, one tap at a time."""
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * (x.ndim - 2))
    sides = [
        (size - dilation * (side - 1) - 1) // stride + 1
        for size, side in zip(padded.shape[2:], w.shape[2:], strict=True)
    ]
    y, dx, dw = np.zeros((len(x), len(w), *sides)), np.zeros(padded.shape), np.zeros(w.shape)
    gradient = np.zeros(y.shape) if gradient is None else gradient
    ins, outs = w.shape[1], len(w) // groups
    for group, tap in itertools.product(range(groups), np.ndindex(w.shape[2:])):
        starts = (at * dilation for at in tap)
        pixels = (
            slice(at, at + (n - 1) * stride + 1, stride)
            for at, n in zip(starts, sides, strict=True)
        )
        seen = (slice(None), slice(group * ins, (group + 1) * ins), *pixels)
        made = slice(group * outs, (group + 1) * outs)
        weights = w[(made, slice(None), *tap)]
        y[:, made] += np.einsum("nc...,oc->no...", padded[seen], weights)
        dx[seen] += np.einsum("no...,oc->nc...", gradient[:, made], weights)
        flat = (each.reshape(*each.shape[:2], -1) for each in (gradient[:, made], padded[seen]))
        dw[(made, slice(None), *tap)] = np.einsum("nop,ncp->oc", *flat)
    return y, dx[(..., *(slice(padding, padding + size) for size in x.shape[2:]))], dw
