"""`asmgen.kernel`: a kernel that was written by hand, as a function of tensors."""

import inspect
import numbers
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tinygrad.device import Device
from tinygrad.dtype import dtypes, strong_dtype
from tinygrad.helpers import Context, Target, all_int
from tinygrad.tensor import Tensor
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge import registry
from asmgen.bridge.backend import SIMULATOR_INTERFACE, Backend, Entry, EntryParameter
from asmgen.bridge.edit import assemble, check_rules, files, working_on
from asmgen.bridge.references import Reference, remember
from asmgen.compiler.ir import F16, F32, F64, Access
from asmgen.compiler.limits import Shape
from asmgen.errors import LimitError
from asmgen.frontend.handwritten.carrier import Handwritten, TensorType, program_of
from asmgen.frontend.handwritten.lines import SourceLine, current_line, mistake
from asmgen.frontend.handwritten.thread import build

Sizes = int | Sequence[int] | Callable[..., int | Sequence[int]]


def kernel(
    source: Callable[..., object] | str | os.PathLike[str],
    *,
    grid: Sizes,
    block: Sizes,
    reference: Callable[..., Any] | None = None,
    name: str | None = None,
    outputs: Sequence[int] | None = None,
    shared_bytes: int = 0,
) -> "KernelFunction":
    """A function that launches `source` on its arguments, and gives its tensors as they are after.

        def double(thread, out, x):
            out[thread.index.x] = x[thread.index.x] * 2

        out, _ = asmgen.kernel(double, grid=1, block=32)(Tensor.empty(32), x)

    `source` is a function that builds the kernel, or PTX or RDNA text, or the `Path` of such text.
    `grid` and `block` are one to three sizes, or functions of the arguments that give those.
    `reference` takes the same arguments and gives the right results, for `asmgen compare`.
    `name` renames a built kernel, or picks one of a text's several.

    Two things cannot be seen in a text: `outputs` has the positions of the tensors that it writes,
    by default all, and `shared_bytes` the size of its `.extern .shared` array.
    """
    if callable(source) and (outputs is not None or shared_bytes):
        raise mistake("`outputs` and `shared_bytes` are only for a kernel that is given as text")
    if reference is not None and not callable(reference):
        raise mistake("the reference must be a function of the kernel's arguments")
    code = (
        _Function(source, name) if callable(source) else _Text(source, name, outputs, shared_bytes)
    )
    return KernelFunction(code, grid, block, reference)


class KernelFunction:
    """What `asmgen.kernel` gives."""

    def __init__(
        self,
        code: "_Function | _Text",
        grid: Sizes,
        block: Sizes,
        reference: Callable[..., Any] | None,
    ) -> None:
        self._code, self._reference = code, reference
        self._sizes = {"grid": grid, "block": block}

    def __call__(self, *arguments: Any, grad_fxn: Callable[..., Any] | None = None) -> list[Tensor]:
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        if any(isinstance(each, np.ndarray) for each in arguments):
            raise mistake("an argument must be a Tensor or a constant, not a NumPy array")
        device = _device_of(tensors)
        backend, target = _target_of(device)
        grid, block = (self._shape(kind, arguments) for kind in self._sizes)
        passed = tuple(
            TensorType(x.max_shape, strong_dtype(x.dtype)) if isinstance(x, Tensor) else x
            for x in arguments
        )
        try:
            backend.limits.check("the kernel", grid, block)
        except LimitError as error:
            raise LimitError(f"{self._code.line}: {error}") from None
        made = self._code.make(backend, target, passed, grid, block)
        scalars = [_bound(at, *each) for at, each in enumerate(made.numbers)]
        buffers = [UOp.placeholder(x.shape, x.dtype, at).base for at, x in enumerate(made.tensors)]
        program = program_of(made, buffers, [x.src[0].replace(op=Ops.PARAM) for x in scalars])
        remember(made, Reference(made, self._reference, passed) if self._reference else None)
        tensors = [_in_buffer(x, device, at in made.writes) for at, x in enumerate(tensors)]
        if made.is_built and len({tensors[at].uop.buf_uop for at in made.writes}) < len(
            made.writes
        ):
            # The passes take it that a store to one tensor leaves the others as they are.
            raise mistake(f"{made.name} writes two tensors, and is given the same one for both")
        call = program.call(*(tensor.uop for tensor in tensors), *scalars, grad_fxn=grad_fxn)
        return [Tensor(tensor.uop.after(call)) for tensor in tensors]

    def _shape(self, kind: str, arguments: Sequence[Any]) -> Shape:
        given = self._sizes[kind]
        given = given(*arguments) if callable(given) else given
        sizes = tuple(given) if isinstance(given, Sequence) else (given,)
        if not 1 <= len(sizes) <= 3 or not all(_is_integer(x) and x > 0 for x in sizes):
            raise self._code.line.error(
                f"the {kind} must be one to three ints above 0, not {given}"
            )
        x, y, z, *_ = (*map(int, sizes), 1, 1)
        return x, y, z


class _Function:
    """A kernel that a Python function builds: at each call, since it may read anything."""

    def __init__(self, function: Callable[..., object], name: str | None) -> None:
        self.line, self._function = current_line(), function
        self._name: str = name or getattr(function, "__name__", "kernel").strip("<>")

    def make(
        self, backend: Backend, target: Target, passed: Sequence[Any], grid: Shape, block: Shape
    ) -> Handwritten:
        try:
            inspect.signature(self._function).bind("thread", *passed)
        except TypeError as error:
            cause = f"{self._name} must take the thread, and then these {len(passed)} arguments"
            raise mistake(f"{cause}: {error}") from None
        built = build(self._function, passed, grid, block, self.line)
        accesses = [each for each in built.instructions if isinstance(each.detail, Access)]
        read = {x.access.buffer for x in accesses if x.op.effects.reads or x.op.pure}
        written = {x.access.buffer for x in accesses if x.op.effects.writes}
        reads, writes = (
            tuple(at for at, each in enumerate(built.parameters) if each in buffers)
            for buffers in (read, written)
        )
        if not writes:
            raise self.line.error(f"{self._name} stores to none of its tensors")
        sources = tuple(x.source for x in built.instructions if isinstance(x.source, SourceLine))
        launch = (grid, block, _tensors(passed), reads, writes)
        return Handwritten(self._name, str(built), *launch, self.line, sources)


class _Text:
    """A kernel that is given as assembly."""

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str | None,
        outputs: Sequence[int] | None,
        shared_bytes: int,
    ) -> None:
        self.line, self._name, self._outputs = current_line(), name, outputs
        self._checked: set[tuple[Target, str]] = set()
        if isinstance(source, str):
            self._title, data = f"{self.line}: the kernel's text", source.encode(errors="replace")
        elif not isinstance(source, os.PathLike):
            raise mistake(
                f"a kernel is a function, a text or a Path, not a {type(source).__name__}"
            )
        elif (found := files.read(Path(source))) is None:
            raise mistake(f"there is no file {source}")
        else:
            self._title, data = str(source), found
        text = files.as_assembly(data)
        entries = {backend: backend.read_entries(text) for backend in registry.backends()}
        backend = next((backend for backend in entries if entries[backend]), None)
        if backend is None:
            kinds = " or ".join(registry.target_names())
            hint = "; to name a file, give a Path" * (text.count("\n") == 1)
            raise mistake(f"the text holds no {kinds} kernel{hint}")
        if not _is_integer(shared_bytes) or shared_bytes < 0:
            raise mistake(f"`shared_bytes` must be a number of bytes, not {shared_bytes!r}")
        self._backend, self._entry = backend, self._choose(entries[backend], backend)
        with working_on(self._title):
            self._text = backend.with_shared_bytes(text, shared_bytes) if shared_bytes else text

    def _choose(self, entries: Sequence[Entry], backend: Backend) -> Entry:
        chosen = [each for each in entries if self._name in (None, each.name)]
        if len(chosen) != 1:
            names = ", ".join(each.name for each in entries)
            raise mistake(f"`name` must be that of one of the text's kernels: {names}")
        name = chosen[0].name
        if not name.isidentifier() or backend.symbol_name(name) != name:
            raise mistake(f"rename {name}: a name has a letter, then letters, digits and _")
        return chosen[0]

    def make(
        self, backend: Backend, target: Target, passed: Sequence[Any], grid: Shape, block: Shape
    ) -> Handwritten:
        if backend is not self._backend:
            kinds = f"{self._backend.name}, and its tensors are on {target.device}"
            raise mistake(f"{self._entry.name} is written in {kinds}")
        tensors = _tensors(passed)
        everything = tuple(range(len(tensors)))
        writes = everything if self._outputs is None else self._outputs
        if not (isinstance(writes, Sequence) and writes and set(writes) <= set(everything)):
            raise self.line.error(f"`outputs` must list some of the positions {list(everything)}")
        values, text = self._numbers(passed), self._text
        # Every launcher passes the addresses first.
        order = sorted(range(len(passed)), key=lambda at: not isinstance(passed[at], TensorType))
        with working_on(self._title):
            self._entry.check_block(block, "the argument `block`")
            if order != sorted(order):
                text = backend.with_parameters_in_order(text, self._entry.name, order)
        if (target, text) not in self._checked:
            self._check(target, text)
            self._checked.add((target, text))
        launch = (grid, block, tensors, everything, tuple(sorted(set(writes))))
        return Handwritten(self._entry.name, text, *launch, self.line, numbers=values)

    def _check(self, target: Target, text: str) -> None:
        with working_on(self._title):
            binary = assemble(self._backend, target, text)
            if target.interface == SIMULATOR_INTERFACE:  # Later, an error could name no place.
                self._backend.load_simulated(binary, self._entry.name)
        check_rules(self._title, self._backend.broken_rules(binary))

    def _numbers(self, passed: Sequence[Any]) -> tuple[tuple[int, int], ...]:
        """The size and the bits of each. A GPU would take anything, so all is checked."""
        name, parameters = self._entry.name, self._entry.parameters
        if parameters is None:
            parameters = tuple(
                EntryParameter(8 if isinstance(x, TensorType) else 4) for x in passed
            )
        if not all(isinstance(each, TensorType | numbers.Real) for each in passed):
            raise mistake(f"{name} is given as text, and so takes only numbers and tensors")
        if len(parameters) != len(passed):
            raise mistake(
                f"{name} has {len(parameters)} parameters, and is given {len(passed)} arguments"
            )
        found = []
        for at, (given, parameter) in enumerate(zip(passed, parameters, strict=True)):
            is_tensor = isinstance(given, TensorType)
            if is_tensor and parameter.size == 8 and not parameter.is_float:
                continue
            if is_tensor or (bits := _bits(given, parameter)) is None:
                what = "a tensor's address" if is_tensor else given
                raise mistake(
                    f"parameter {at} of {name}, of {parameter.size} bytes, cannot hold {what}"
                )
            found.append((parameter.size, bits))
        return tuple(found)


def _bound(position: int, size: int, bits: int) -> UOp:
    """tinygrad passes an integer as a bound variable, which has one value for each name."""
    name = f"argument{position}_{size}_{bits}".replace("-", "m")
    bound: UOp = UOp.variable(name, min(bits, 0), max(bits, 1), _INTEGERS[size]).bind(bits)
    return bound


def _bits(number: Any, parameter: EntryParameter) -> int | None:
    """`number` as the parameter holds it, read as a signed integer. None if it does not fit."""
    size, half = parameter.size, 1 << 8 * parameter.size - 1
    if size not in _INTEGERS:
        return None
    if parameter.is_float or not _is_integer(number):
        if parameter.is_float is False or size not in _FLOATS:
            return None
        number = _FLOATS[size].encode(number)
    return (int(number) + half) % (2 * half) - half if -half <= number < 2 * half else None


_FLOATS = {each.bits // 8: each for each in (F16, F32, F64)}
_INTEGERS = {dtype.itemsize: dtype for dtype in dtypes.sints}


def _is_integer(number: object) -> bool:
    return isinstance(number, numbers.Integral)


def _tensors(passed: Sequence[Any]) -> tuple[TensorType, ...]:
    return tuple(each for each in passed if isinstance(each, TensorType))


def _in_buffer(tensor: Tensor, device: str, is_written: bool) -> Tensor:
    """tinygrad would hand the kernel a hidden copy of a view, and lose what is written to that."""
    if tensor.uop.has_buffer_identity(after_ok=True):  # type: ignore[no-untyped-call]
        return tensor
    tensor = tensor.cast(strong_dtype(tensor.dtype))
    return tensor.clone(device) if is_written or tensor.device is None else tensor.contiguous()


def _device_of(tensors: Sequence[Tensor]) -> str:
    # A constant is on no device.
    devices = {tensor.device for tensor in tensors} - {None} or {Device.DEFAULT}
    if len(devices) != 1 or not isinstance(device := next(iter(devices)), str):
        found = " and ".join(sorted(map(str, devices)))
        raise mistake(f"a kernel takes tensors that are whole and on one device, not on {found}")
    if not all(all_int(tensor.shape) and tensor.numel() for tensor in tensors):
        raise mistake("a kernel takes no tensor that is empty or has a symbolic size")
    return device


def _target_of(device: str) -> tuple[Backend, Target]:
    with Context(ALLOW_DEVICE_USAGE=1):  # type: ignore[no-untyped-call]
        target = Device[device].renderer.target
    if target.renderer != registry.RENDERER_NAME:
        names = " or ".join(f"DEVICE={name}" for name in registry.target_names())
        raise mistake(
            f"the tensors are on {device}, where asmgen's kernels do not run; set {names}"
        )
    return registry.backend_for(target.device), target
