"""Random tensor programs under our own schedules, against NumPy, at odd and symbolic sizes.

The chip's facts are random too. A tiny chip is filled by a tiny tensor, so the rules for large
kernels are reached at small sizes. All numbers are whole and small, and so exact in any order.
"""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
from tinygrad import Device, Tensor, Variable, dtypes
from tinygrad.codegen import to_program_cache

from tests.fuzz.cases import blaming_tinygrad

SIZES = [1, 2, 3, 4, 7, 8, 12, 16, 31, 32, 33, 64, 96, 127, 128, 257, 520, 1024, 2053, 4096]
TYPES = [np.float32] * 4 + [np.float16, np.int32, np.int8, np.int64, np.float64, np.int16]
MOST_ELEMENTS = 40_000
MOST_OPERATIONS = 4


def check_schedules(case):
    dice, renderer = case.dice("chip"), Device.default.renderer
    chip = replace(
        renderer.chip_facts,
        multiprocessors=dice.choice([1, 4, 16, 128]),
        busy_threads=dice.choice([16, 128, 1024]),
        launch_terms=dice.choice([64, 1024, 48 * 1024]),
        largest_block=dice.choice([128, 1024]),
    )
    with mock.patch.object(renderer, "chip_facts", chip), blaming_tinygrad(lambda: _run(case)):
        _run(case)


def _run(case):
    program = _Program(case)
    try:
        # What lies past a symbolic length was never written.
        padded = program.tensor.pad_to(program.tensor.max_shape).contiguous().numpy()
    finally:
        to_program_cache.clear()
    result = padded[tuple(map(slice, program.right.shape))]
    np.testing.assert_array_equal(result, program.right, err_msg=", ".join(program.log))


class _Program:
    """One tensor, and the same as an array of doubles, as each step changes them."""

    def __init__(self, case):
        self.dice = dice = case.dice("set-up")
        self.generator = np.random.default_rng(case.seed)
        while math.prod(shape := dice.choices(SIZES, k=dice.randint(1, 4))) > MOST_ELEMENTS:
            pass
        self.type = dice.choice(TYPES)
        self.tensor, self.right = self.input(shape)
        for axis, size in enumerate(shape):
            if size > 1 and dice.random() < 0.15:
                length = dice.randint(1, size)
                bound = Variable(f"n{axis}", dice.randint(0, 1), size).bind(length)
                self.tensor = self.tensor[(slice(None),) * axis + (slice(bound),)]
                self.right = self.right.take(range(length), axis)
        self.log = [f"{self.type.__name__} of {self.right.shape} in {shape}"]
        for step in case.steps[:MOST_OPERATIONS]:
            self.dice = case.dice(step)
            operation, axis = self.dice.choice(_OPERATIONS), self.dice.randrange(self.right.ndim)
            if (result := operation(self, self.tensor, self.right, axis)) and _is_exact(*result):
                self.tensor, self.right = result
                self.log.append(f"{operation.__name__} along {axis} to {self.right.shape}")

    def input(self, shape):
        numbers = self.generator.integers(-2, 3, shape)
        return Tensor(numbers.astype(self.type)).realize(), numbers.astype(np.float64)

    def like(self, shape, actual):
        """An input of a shape that may be symbolic."""
        tensor, array = self.input([int(getattr(size, "vmax", size)) for size in shape])
        return tensor.shrink_to(shape), array[tuple(map(slice, actual))]

    def reduce(self, tensor, array, axis):
        name = self.dice.choice(["sum", "sum", "max", "min"])
        axes = tuple({axis, self.dice.choice([axis, self.dice.randrange(array.ndim)])})
        return getattr(tensor, name)(axes, True), getattr(array, name)(axes, keepdims=True)

    def centre(self, tensor, array, axis):
        reduced, right = self.reduce(tensor, array, axis)
        return tensor - reduced, array - right

    def holds(self, tensor, array, axis):
        name = self.dice.choice(["any", "all"])
        found = getattr(tensor > -2, name)(axis, True).cast(tensor.dtype)
        return found, getattr(array > -2, name)(axis, keepdims=True).astype(np.float64)

    def weigh(self, tensor, array, axis):
        """Matrix times vector, or times a few."""
        batch = self.dice.choice([1, 1, 2, 3])
        shapes = [
            (batch, *(size if at == axis else 1 for at, size in enumerate(shape)))
            for shape in (tensor.shape, array.shape)
        ]
        vectors, right = self.like(*shapes)
        return (tensor * vectors).sum(axis + 1), (array * right).sum(axis + 1)

    def add(self, tensor, array, axis):
        other, right = self.like(tensor.shape[::-1], array.shape[::-1])
        return tensor + other.permute(*reversed(range(array.ndim))), array + right.T

    def permute(self, tensor, array, axis):
        order = self.dice.sample(range(array.ndim), array.ndim)
        moved = tensor.permute(order)
        return moved.contiguous() if self.dice.random() < 0.5 else moved, array.transpose(order)

    def argmax(self, tensor, array, axis):
        if isinstance(tensor.shape[axis], int):
            return tensor.argmax(axis, True), array.argmax(axis, keepdims=True).astype(np.float64)

    def pad(self, tensor, array, axis):
        widths = [(0, 0)] * array.ndim
        widths[axis] = (self.dice.choice([0, 1, 4]), self.dice.choice([0, 3]))
        if isinstance(tensor.shape[axis], int):
            return tensor.pad(tuple(widths)), np.pad(array, widths)

    def thin(self, tensor, array, axis):
        steps = self.dice.choice([slice(None, None, -1), slice(None, None, 2), slice(1, None)])
        if all(isinstance(size, int) for size in tensor.shape):
            part = (slice(None),) * axis + (steps,)
            return tensor[part], array[part]

    def stack(self, tensor, array, axis):
        return Tensor.stack(tensor, -tensor, dim=axis), np.stack([array, -array], axis)

    def cumsum(self, tensor, array, axis):
        if isinstance(tensor.shape[axis], int):
            return tensor.cumsum(axis), array.cumsum(axis)

    def pool(self, tensor, array, axis):
        if isinstance(tensor.shape[-1], int) and array.shape[-1] >= 3:
            step = self.dice.choice([1, 2])
            windows = np.lib.stride_tricks.sliding_window_view(array, 3, -1)[..., ::step, :]
            return tensor.max_pool2d((3,), stride=step), windows.max(-1)


_OPERATIONS = [
    *[_Program.reduce, _Program.centre, _Program.weigh] * 3,
    *(_Program.holds, _Program.add, _Program.permute, _Program.permute, _Program.argmax),
    *(_Program.pad, _Program.thin, _Program.stack, _Program.cumsum, _Program.pool),
]


def _is_exact(tensor, array):
    """Whether the type holds every value, with room for the next step's partial sums."""
    most = 100 if tensor.dtype.itemsize == 1 else 1000 if tensor.dtype == dtypes.half else 20_000
    is_small = array.size > 0 and math.prod(tensor.max_shape) <= MOST_ELEMENTS and array.ndim <= 5
    return is_small and np.abs(array).max() <= most
