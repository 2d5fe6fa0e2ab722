"""`asmgen.load`: an export's folder as something to call."""

import functools
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asmgen.aot.format import document, reading, weights
from asmgen.aot.format.manifest import (
    MANIFEST_FILE,
    Array,
    Copy,
    Function,
    Launch,
    Manifest,
    View,
)
from asmgen.aot.format.validation import validate
from asmgen.aot.loading import arguments
from asmgen.aot.loading.devices import Device, Span, open_devices, run_launch
from asmgen.aot.targets import ExportTarget
from asmgen.errors import ArgumentError, AsmgenError, LoadError
from asmgen.frontend import tensors

_Step = Callable[[arguments.Sizes], object]
_WORD = re.compile(rb"[\w$]+")


def load(path: str | os.PathLike[str], *, devices: Sequence[int] | None = None) -> "LoadedModule":
    """Open the export in the folder `path`, on the GPU if there is one and else on the simulator.

    `devices` gives a GPU's number for each of the export's devices; by default 0, 1 and so on.
    A folder that is damaged, or that this machine cannot run, raises `LoadError`.
    """
    while True:
        revision = reading.revision(path)
        try:
            return _load(reading.find_folder(path), devices)
        except (AsmgenError, OSError, MemoryError) as error:
            # After a save, the files no longer match the checksums of the manifest that was read.
            if reading.revision(path) == revision:
                raise LoadError(f"cannot load {path}: {error}") from None


def _load(folder: Path, devices: Sequence[int] | None) -> "LoadedModule":
    fields = reading.read_document(folder)
    if (phase := fields.get("phase")) != "binary":
        raise LoadError(f"its compilation stopped at the phase {phase!r}, before 'binary'")
    manifest: Manifest = document.decode(Manifest, fields)
    validate(manifest)
    target = ExportTarget.find(manifest.target, manifest.arch)
    target.check_limits(manifest.kernels)
    code = _read_kernels(folder, manifest, target)
    # This comes last because it cannot say what is wrong.
    if not document.is_intact(fields):
        raise LoadError(f"{MANIFEST_FILE} is damaged: its values do not match its checksum")
    numbers = range(manifest.devices) if devices is None else devices
    is_list = isinstance(numbers, Sequence) and len(numbers) == manifest.devices
    if not is_list or not all(type(number) is int and number >= 0 for number in numbers):
        raise LoadError(f"`devices` must be a list of {manifest.devices} GPU numbers")
    return LoadedModule(manifest, _Runtime(folder, manifest, code, open_devices(target, numbers)))


def _read_kernels(folder: Path, manifest: Manifest, target: ExportTarget) -> dict[str, bytes]:
    files, code = {file.path: file for file in manifest.files}, {}
    for kernel in manifest.kernels:
        for path in (kernel.assembly, kernel.binary):
            with reading.open_checked(folder, files[path]) as file:
                code[path] = file.read(file.size)
        if (chip := target.chip_of(code[kernel.binary])) and not target.can_run(chip):
            raise LoadError(
                f"wrong chip: {kernel.binary} is for {chip}, and the manifest says {manifest.arch}"
            )
        shared = target.backend.dynamic_shared_bytes(code[kernel.binary]) if target.backend else 0
        if shared != kernel.dynamic_shared_bytes:
            raise LoadError(
                f"{kernel.binary} needs {shared} bytes of dynamic shared memory, "
                f"and the manifest says {kernel.dynamic_shared_bytes}"
            )
        # A binary that names its chip names its entry point too.
        if chip and kernel.symbol.encode() not in _WORD.findall(code[kernel.binary]):
            raise LoadError(f"{kernel.binary} has no entry point {kernel.symbol!r}")
    return code


class _Runtime:
    """A module's devices, with its buffers filled and its kernels loaded."""

    def __init__(
        self, folder: Path, manifest: Manifest, code: dict[str, bytes], devices: list[Device]
    ) -> None:
        self.devices = devices
        self.kernels = {kernel.name: kernel for kernel in manifest.kernels}
        # Calls share the arenas and the state, so they take turns.
        self.lock = threading.Lock()
        self._launcher = functools.cache(
            lambda device, kernel: device.load(kernel, code[kernel.assembly], code[kernel.binary])
        )
        self._memory: dict[str, tuple[Device, Span]] = {}
        for arena in (buffer for buffer in manifest.buffers if buffer.file is None):
            device = self.devices[arena.device]
            self._memory[arena.name] = device, device.allocate(arena.size)
        for listed in manifest.files:
            stored = [buffer for buffer in manifest.buffers if buffer.file == listed.path]
            if stored or listed.path not in code:
                with reading.open_checked(folder, listed) as file:
                    for buffer in weights.find_tensors(file, stored) if stored else ():
                        device = self.devices[buffer.device]
                        self._memory[buffer.name] = device, device.upload(file, buffer.size)

    def locate(self, view: View, size: int) -> tuple[Device, Span]:
        device, span = self._memory[view.buffer]
        return device, device.part(span, view.offset, size)

    def prepare(self, step: Launch | Copy) -> _Step:
        if isinstance(step, Copy):
            device, destination = self.locate(step.destination, step.size)
            source_device, source = self.locate(step.source, step.size)
            return lambda sizes: device.copy(destination, source, step.size, source_device)
        kernel, device = self.kernels[step.kernel], self.devices[step.device]
        launcher = self._launcher(device, kernel)
        pointers = zip(step.buffers, kernel.buffers, strict=True)
        spans = [self.locate(view, pointer.extent)[1] for view, pointer in pointers]
        return functools.partial(run_launch, launcher, step.grid, step.block, step.scalars, spans)


class LoadedFunction:
    """One function of a loaded module."""

    def __init__(self, function: Function, runtime: _Runtime) -> None:
        self._function, self._runtime = function, runtime
        self._steps = [runtime.prepare(step) for step in function.steps]

    def __repr__(self) -> str:
        return arguments.describe_function(self._function)

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        function = self._function
        try:
            values = arguments.put_in_order(function, positional, keywords)
            arrays, sizes = arguments.check(function, values)
        except ArgumentError as error:
            raise ArgumentError(f"cannot call {function.name}: {error}\n  {self!r}") from None
        given = zip(function.inputs, values, strict=True)
        inputs = [(declared, value) for declared, value in given if isinstance(declared, Array)]
        self._report_launches()
        with self._runtime.lock:
            for (declared, _), bits in zip(inputs, arrays, strict=True):
                self._write(declared, bits)
            for step in self._steps:
                step(sizes)
            outputs = [(declared, self._read(declared, sizes)) for declared in function.outputs]
            for declared, value in inputs:
                if declared.written:
                    arguments.write_back(declared, value, self._read(declared, sizes))
        results: list[Any]
        if make_tensor := tensors.maker_like(values):
            results = [make_tensor(tensors.Elements(each.dtype, bits)) for each, bits in outputs]
        else:
            results = [arguments.from_storage(bits, each.dtype) for each, bits in outputs]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _report_launches(self) -> None:
        """`asmgen compare` cannot judge these kernels, and must not pass them in silence."""
        if "ASMGEN_STRAY_LOG" in os.environ:
            # It is too slow to import for every load.
            from asmgen.bridge.capture.strays import log_exported

            for step in self._function.steps:
                if isinstance(step, Launch):
                    log_exported(self._runtime.kernels[step.kernel].symbol)

    def _write(self, declared: Array, bits: NDArray[Any]) -> None:
        if declared.view and bits.size:
            data = arguments.pad(declared, bits)
            device, span = self._runtime.locate(declared.view, len(data))
            device.write(span, data)

    def _read(self, declared: Array, sizes: arguments.Sizes) -> NDArray[Any]:
        shape, dtype = arguments.shape_of(declared, sizes), arguments.storage_type(declared.dtype)
        if declared.view is None or 0 in shape:
            return np.empty(shape, dtype)
        size = math.prod(arguments.rows_in_use(declared, shape)) * dtype.itemsize
        device, span = self._runtime.locate(declared.view, size)
        return arguments.trim(declared, device.read(span, size), shape)


class LoadedModule:
    """Its functions are its methods and its items, and iterating over it gives their names.

    Calling it calls its only function, or the one named `forward`.
    """

    def __init__(self, manifest: Manifest, runtime: _Runtime) -> None:
        self.__title = f"{manifest.name} for {manifest.target} {manifest.arch}"
        self.__functions = {each.name: LoadedFunction(each, runtime) for each in manifest.functions}

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        name = next(iter(self)) if len(self.__functions) == 1 else "forward"
        if name not in self.__functions:
            raise ArgumentError(f"call one of the module's functions: {', '.join(self)}")
        return self[name](*positional, **keywords)

    def __getitem__(self, name: str) -> LoadedFunction:
        return self.__functions[name]

    def __getattr__(self, name: str) -> LoadedFunction:
        functions: dict[str, LoadedFunction] = vars(self).get("_LoadedModule__functions", {})
        if name not in functions:
            raise AttributeError(f"the module has no {name!r}; it has {', '.join(functions)}")
        return functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __dir__(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return "\n  ".join([f"module {self.__title}", *map(repr, self.__functions.values())])
