"""Kernels written UOp by UOp, so that tinygrad simplifies nothing before our passes see them."""

from contextlib import contextmanager

import numpy as np
from tinygrad import Device, Tensor, dtypes
from tinygrad.device import Buffer, TinyELF
from tinygrad.dtype import AddrSpace
from tinygrad.uop.ops import AxisType, KernelInfo, Ops, ParamArg, UOp

from tests.vendors import assert_vendor_agrees


def dtype_of(array):
    return getattr(dtypes, np.dtype(getattr(array, "dtype", array)).name)


def const(value, dtype=dtypes.int32):
    return UOp.cconst(value, dtype)


def alu(op, *inputs):
    """One UOp. A plain number is a constant of the type of the last UOp among the inputs."""
    dtype = [each.dtype for each in inputs if isinstance(each, UOp)][-1]
    return UOp(op, src=tuple(x if isinstance(x, UOp) else const(x, dtype) for x in inputs))


def cast(value, dtype):
    return UOp(Ops.CAST, src=(value,), arg=dtype)


def bitcast(value, dtype):
    return UOp(Ops.BITCAST, src=(value,), arg=dtype)


class Program:
    """A list of linearized UOps in the making, with the arguments of its launch."""

    def __init__(self, threads=1, blocks=1, name="program"):
        self.name, self.threads, self.blocks = name, threads, blocks
        self.lines, self.listed, self.arrays, self.scalars = [], set(), {}, {}
        self.effects, self.last_effect, self.count = set(), None, 0
        self.thread = self.add(UOp(Ops.SPECIAL, src=(const(threads),), arg="lidx0"))
        self.block = self.add(UOp(Ops.SPECIAL, src=(const(blocks),), arg="gidx0"))
        self.place = self.add(alu(Ops.ADD, alu(Ops.MUL, self.block, threads), self.thread))

    def add(self, uop):
        """List `uop` here, after whatever it needs that is not listed yet."""
        new = uop.toposort(lambda each: each not in self.listed and each not in self.effects)
        self.lines += new
        self.listed.update(new)
        return uop

    def buffer(self, array, size=None, dtype=None, **options):
        array = np.array(array)
        argument = ParamArg(len(self.arrays), dtype or dtype_of(array), **options)
        uop = self.add(UOp(Ops.PARAM, src=(const(size or array.size),), arg=argument))
        self.arrays[uop] = array
        return uop

    def scalar(self, value, low, high, dtype=dtypes.int32, name="n"):
        slot = 1000 + len(self.scalars)
        argument = ParamArg(slot, dtype, (low, high), name=name, addrspace=AddrSpace.ALU)
        uop = self.add(UOp(Ops.PARAM, src=(UOp(Ops.STACK),), arg=argument))
        self.scalars[uop] = value
        return uop

    def array(self, size, dtype, space=AddrSpace.REG):
        argument = ParamArg(self._number(), dtype, addrspace=space)
        return self.add(UOp(Ops.BUFFER, src=(const(size),), arg=argument))

    def load(self, buffer, index, gate=None, fallback=0, count=1):
        pointer = self._pointer(buffer, index, count)
        if gate is None:
            return self.add(UOp(Ops.LOAD, src=(pointer,)))
        if not isinstance(fallback, UOp):
            fallback = const(fallback, buffer.dtype)
        return self.add(UOp(Ops.LOAD, src=(pointer, fallback, gate)))

    def store(self, buffer, index, value, count=1):
        if not isinstance(value, UOp):
            value = const(value, buffer.dtype)
        self.effect(UOp(Ops.STORE, src=(self._pointer(buffer, index, count), value)))

    def input(self, array):
        """This thread's element of `array`."""
        return self.load(self.buffer(array), self.place)

    def output(self, value):
        """A new buffer, which gets each thread's `value`."""
        size = self.threads * self.blocks
        buffer = self.buffer(np.zeros(size, value.dtype.fmt))
        self.store(buffer, self.place, value)
        return buffer

    def barrier(self):
        self.effect(UOp(Ops.BARRIER, src=(self.last_effect,)))

    def effect(self, uop):
        self.last_effect = self.add(uop)
        self.effects.add(uop)
        return uop

    @contextmanager
    def loop(self, bound):
        bound = bound if isinstance(bound, UOp) else const(bound)
        counter = self.effect(UOp(Ops.RANGE, src=(bound,), arg=(self._number(), AxisType.LOOP)))
        with self._region():
            yield counter
        self.effect(UOp(Ops.END, src=(self.last_effect, counter)))

    @contextmanager
    def when(self, condition):
        opener = self.effect(UOp(Ops.IF, src=(condition, const(self._number()))))
        with self._region():
            yield
        self.effect(UOp(Ops.ENDIF, src=(opener,)))

    @property
    def uops(self):
        return [*self.lines, UOp(Ops.SINK, arg=KernelInfo(self.name))]

    def compile(self):
        """The finished instruction stream, for the default device."""
        return Device.default.renderer.language().compile(self.uops)

    def text(self):
        """The assembly, for the default device."""
        return Device.default.renderer.render(self.uops)

    def stage(self, name):
        """The readable stream after the pass `name`."""
        stages = {}
        language = Device.default.renderer.language()
        language.compile(self.uops, lambda stage, kernel: stages.update({stage: str(kernel)}))
        return stages[name]

    def run(self, text=None):
        """Launch on the default device, and give each buffer's contents afterwards.

        The vendor's assembler must accept the text too.
        """
        device = Device.default
        renderer = device.renderer
        text = text or renderer.render(self.uops)
        assert_vendor_agrees(text, renderer.target.arch)
        binary = renderer.compiler.compile(text)
        parameters = (*self.arrays, *self.scalars)
        signature = tuple((p.arg.name, p.arg.slot, p.dtype, ()) for p in parameters)
        launch = device.runtime(TinyELF(binary, self.name, renderer.target, signature))
        tensors = [Tensor(array.reshape(-1)).realize() for array in self.arrays.values()]
        buffers: list[Buffer] = [tensor.uop.buffer for tensor in tensors]
        launch(
            *(buffer._buf for buffer in buffers),
            global_size=(self.blocks, 1, 1),
            local_size=(self.threads, 1, 1),
            vals=tuple(self.scalars.values()),
            wait=True,
        )
        return {uop: buffer.numpy() for uop, buffer in zip(self.arrays, buffers, strict=True)}

    @contextmanager
    def _region(self):
        """What is listed inside a region is listed again if it is needed after it."""
        before = set(self.listed)
        yield
        self.listed &= before

    def _number(self):
        self.count += 1
        return self.count

    def _pointer(self, buffer, index, count):
        index = index if isinstance(index, UOp) else const(index)
        # Equal UOps are one object, so an access must name the effect that it follows.
        if self.last_effect is not None:
            buffer = UOp(Ops.AFTER, src=(buffer, self.last_effect))
        if count == 1:
            return UOp(Ops.INDEX, src=(buffer, index))
        return UOp(Ops.SHRINK, src=(buffer, index, const(count)))


def over(*arrays):
    """A program with a thread for each element of the arrays, and each thread's elements."""
    size = len(arrays[0])
    threads = next(count for count in range(min(size, 64), 0, -1) if size % count == 0)
    program = Program(threads, size // threads)
    return program, *map(program.input, arrays)


def row(program, array, count, dtype=None):
    """This thread's `count` neighbouring elements, which widening joins into one load."""
    data, start = program.buffer(array, dtype=dtype), alu(Ops.MUL, program.place, count)
    return [program.load(data, alu(Ops.ADD, start, at)) for at in range(count)]


def store_row(program, values):
    output = program.buffer(np.zeros(program.threads * len(values), values[0].dtype.fmt))
    start = alu(Ops.MUL, program.place, len(values))
    for at, value in enumerate([program.add(each) for each in values]):
        program.store(output, alu(Ops.ADD, start, at), value)
    return output


def edge_values(dtype):
    """The values of a NumPy type at which arithmetic tends to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, 0.3, 1, 2.5, 1001.7, limits.max, np.inf]
        return np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    limits = np.iinfo(dtype)
    powers = [2**bit + step for bit in (7, 15, 24, 31, 32, 53) for step in (-1, 0, 1)]
    sizes = [0, 1, 2, 7, 100, limits.max // 3, limits.max - 1, limits.max, limits.min, *powers]
    fitting = {x for size in sizes for x in (size, -size) if limits.min <= x <= limits.max}
    return np.array(sorted(fitting), dtype)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def assert_same(actual, expected, what=""):
    """Equal values, with NaN equal to NaN, and zeros of the same sign."""
    np.testing.assert_array_equal(actual, expected, err_msg=str(what), strict=True)
    if expected.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        signs = np.signbit(actual[numbers]), np.signbit(expected[numbers])
        np.testing.assert_array_equal(*signs, err_msg=f"sign of {what}")
