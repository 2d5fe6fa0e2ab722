"""A module that has been compiled, and can be printed or saved."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping

import xxhash

from asmgen.aot.format import document, saving, weights
from asmgen.aot.format.manifest import (
    MANIFEST_FILE,
    WEIGHTS_FILE,
    Buffer,
    Copy,
    File,
    Launch,
    Manifest,
    View,
)
from asmgen.aot.format.validation import validate
from asmgen.aot.hosts.files import host_files
from asmgen.aot.kernels import Kernels
from asmgen.aot.loading.arguments import describe_function
from asmgen.aot.planning.plan import Plan
from asmgen.aot.source import Source
from asmgen.aot.targets import ExportTarget
from asmgen.aot.tracing.tracer import trace
from asmgen.bridge.tracing.edits import Edits
from asmgen.bridge.tracing.values import buffers_of
from asmgen.errors import ExportError, LoadError
from asmgen.frontend.symbolic.expressions import describe, describe_shape

LISTING_FILE = "module.txt"
# From here on, SHA-256 would be a noticeable part of a load.
LARGE_FILE_BYTES = 16 << 20


class ExportedModule:
    """`str` gives its functions, their launches, and its kernels as the last phase left them."""

    # Users subclass this as `CompiledModule`, so its private names have two underscores.

    def __init__(self, source: Source, target: str, arch: str | None, phase: str) -> None:
        chosen = ExportTarget.find(target, arch)
        kernels = Kernels(chosen, phase)
        recordings, edits = trace(source, chosen), Edits(chosen.renderer())
        has_assembly = phase in ("assembly", "binary")
        for recording in recordings if has_assembly else ():
            recording.steps = list(map(edits.applied_to, recording.live_steps()))
        planned = Plan(recordings, kernels, source.keep_devices)
        compiled = kernels.compiled.values()
        self.name, self.target, self.arch, self.phase = source.name, chosen.name, chosen.arch, phase
        self.__texts = {kernel.entry.assembly: kernel.text for kernel in compiled}
        self.__files = {path: text.encode() for path, text in self.__texts.items()}
        stored = list(planned.stored)
        if phase == "binary":
            self.__files |= {kernel.entry.binary: kernel.binary for kernel in compiled}
            self.__files[WEIGHTS_FILE], stored = _weights_file(planned, chosen)
        buffers = (*stored, *planned.arenas)
        self.__manifest = Manifest(
            name=self.name,
            target=self.target,
            arch=self.arch,
            devices=1 + max((buffer.device for buffer in buffers), default=0),
            functions=planned.functions,
            buffers=buffers,
            kernels=tuple(kernel.entry for kernel in compiled),
            files=_listed(self.__files),
        )
        if phase == "binary":
            _check(self.__manifest, chosen)
        self.__edits = edits.held
        edits.announce(self.name)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the module to `folder`, which must be new, empty, or an earlier export.

        Before the phase "binary" the folder is only for reading, and cannot be loaded.
        """
        if self.phase == "binary":
            texts = host_files(self.__manifest, self.__files)
            more = {path: text.encode() for path, text in texts.items()}
            fields = vars(dataclasses.replace(self.__manifest, host_files=_listed(more)))
        else:
            listing = "\n".join([*self.__outline(), ""])
            more = {LISTING_FILE: listing.encode(errors="backslashreplace")}
            fields = {"name": self.name, "target": self.target, "arch": self.arch}
            fields["files"] = _listed(self.__files | more)
        text = document.dump(fields, self.phase, self.__manifest.version)
        saving.save(folder, {**self.__files, **more, MANIFEST_FILE: text})

    def __repr__(self) -> str:
        return f"<module {self.name} for {self.target} {self.arch}, at the phase {self.phase}>"

    def __str__(self) -> str:
        kernels = (f"\n--- {path}\n{text.strip()}" for path, text in self.__texts.items())
        return "\n".join([*self.__outline(), *kernels])

    def __outline(self) -> Iterator[str]:
        yield repr(self)[1:-1]
        yield from (f"  edit {path.name} in place of {name}" for path, name in self.__edits.items())
        for each in self.__manifest.buffers:
            type_ = each.dtype + describe_shape(each.shape)
            yield f"  {each.kind} {each.name}: {type_}{_on(each.device)}"
        for function in self.__manifest.functions:
            yield f"\nfunction {describe_function(function)}"
            yield from (f"  require {describe(each)}" for each in function.conditions)
            yield from (f"  {_describe_step(step)}" for step in function.steps)


def _on(device: int) -> str:
    return f" on device {device}" if device else ""


def _describe_step(step: Launch | Copy) -> str:
    def place(view: View) -> str:
        return f"{view.buffer}+{view.offset}" if view.offset else view.buffer

    if isinstance(step, Copy):
        return f"copy {step.size} bytes from {place(step.source)} to {place(step.destination)}"
    arguments = ", ".join([*map(place, step.buffers), *map(describe, step.scalars)])
    sizes = f"grid {describe_shape(step.grid)} block {describe_shape(step.block)}"
    return f"launch {step.kernel}({arguments}) {sizes}{_on(step.device)}"


def _listed(files: Mapping[str, bytes]) -> tuple[File, ...]:
    def listed(path: str, data: bytes) -> File:
        quick = xxhash.xxh128_hexdigest(data) if len(data) >= LARGE_FILE_BYTES else None
        return File(path, len(data), hashlib.sha256(data).hexdigest(), quick)

    return tuple(listed(path, data) for path, data in files.items())


def _weights_file(planned: Plan, target: ExportTarget) -> tuple[bytes, list[Buffer]]:
    """The values of this moment: what happens to the tensors later does not change the module."""
    header, placed = weights.lay_out(planned.stored)
    stored = {buffer.name: each for buffer, each in planned.stored.items()}
    values = buffers_of([area for area, _ in stored.values()], target.backend)
    pieces = [
        part.of(values[area].as_memoryview(allow_zero_copy=True))
        for area, part in (stored[buffer.name] for buffer in placed)
    ]
    return b"".join([header, *pieces]), placed


def _check(manifest: Manifest, target: ExportTarget) -> None:
    """What `load` would refuse is better refused now."""
    try:
        validate(manifest)
    except LoadError as error:
        raise ExportError(f"cannot export {manifest.name}: {error}") from None
    target.check_limits(manifest.kernels)
