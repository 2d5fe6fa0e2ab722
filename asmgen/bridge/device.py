"""Opening a target's device and choosing its renderer, as DEV asks, and loading its programs."""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tinygrad.device import Compiled, TinyELF
from tinygrad.helpers import DEV, Target
from tinygrad.renderer import Renderer

from asmgen.bridge import registry
from asmgen.bridge.backend import SIMULATOR_INTERFACE, Backend
from asmgen.bridge.caches import follow_settings
from asmgen.bridge.edit import EditedProgram, edit_of
from asmgen.bridge.guard import guard_launches
from asmgen.bridge.launch import CheckedProgram, HostProgram
from asmgen.bridge.programs import follow_edits
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.errors import ConfigurationError


def open_gpu(backend: Backend, device: str) -> Compiled | None:
    """The GPU that `device` stands for, or None if it is to be simulated."""
    device_index(device)
    target = requested_target(backend)
    if runs_on_gpu(backend, target):
        guard_launches()
        return backend.open_gpu(device, target.interface)
    if target.interface != SIMULATOR_INTERFACE:
        announce_simulator(backend, target.arch or backend.default_chip)
    return None


def runs_on_gpu(backend: Backend, target: Target) -> bool:
    if target.interface:
        return target.interface != SIMULATOR_INTERFACE
    return bool(backend.find_gpus())


def device_index(device: str) -> int:
    name, _, index = device.partition(":")
    if index and not index.isdecimal():
        raise ConfigurationError(
            f"{device!r} is not a device: write {name}, {name}:1 and so on. "
            f"A chip is chosen with DEV={name}::<chip>."
        )
    return int(index or 0)


def requested_target(backend: Backend) -> Target:
    """What DEV now says of this back end's device. Its interface and chip may be empty."""
    target = DEV.target(backend.name)
    interfaces = (SIMULATOR_INTERFACE, *backend.gpu_interfaces)
    if target.interface and target.interface not in interfaces:
        raise ConfigurationError(
            f"DEV={target}: {backend.name} has no interface {target.interface!r}; "
            f"it has {', '.join(interfaces)}"
        )
    if target.indices:
        raise ConfigurationError(
            f"DEV={target}: {backend.name} takes no list of devices; "
            f'name one in the program, as in device="{backend.name}:1"'
        )
    if target.renderer not in ("", RENDERER_NAME):
        raise ConfigurationError(
            f"DEV={target}: {backend.name} has no renderer {target.renderer!r}; "
            f"a chip follows two colons, as in DEV={backend.name}::{backend.default_chip}"
        )
    if target.arch and target.arch not in backend.chips:
        raise ConfigurationError(
            f"DEV={target}: {backend.name} does not support the chip {target.arch!r}; "
            f"it supports {', '.join(backend.chips)}"
        )
    return target


def renderer_for(backend: Backend, device: Compiled, interface: str) -> Renderer:
    """The renderer of a target's own device. DEV is read each time: a Context can change it."""
    chip = requested_target(backend).arch or device.arch
    return _cached_renderer(backend, device, Target(backend.name, RENDERER_NAME, chip, interface))


def renderer_for_host(device: Compiled) -> Renderer:
    """Our renderer on one of tinygrad's own devices."""
    host = device.device.partition(":")[0]
    backend = registry.backend_for(host)
    guard_launches()
    target = DEV.target(host)
    return _cached_renderer(backend, device, replace(target, arch=target.arch or device.arch))


def _cached_renderer(backend: Backend, device: Compiled, target: Target) -> Renderer:
    follow_settings(backend)
    follow_edits()
    if target not in device.cached_renderer:
        device.cached_renderer[target] = backend.make_renderer(target)
    return device.cached_renderer[target]


def refuse_simulated_code(gpu: Compiled, program: TinyELF) -> None:
    if program.target.interface == SIMULATOR_INTERFACE:
        raise ConfigurationError(
            f"DEV asks for the simulator, but {gpu.device} is already open on a GPU; "
            "set DEV before the device is first used"
        )


def load_program(
    load: Callable[[TinyELF], Any], program: TinyELF
) -> CheckedProgram | HostProgram | EditedProgram:
    """Load a kernel of ours with a device's `load`, so that each of its launches is checked."""
    if (edit := edit_of(program.lib)) is not None:
        return EditedProgram(edit, functools.partial(_load_checked, load, program))
    return _load_checked(load, program)


def _load_checked(load: Callable[[TinyELF], Any], program: TinyELF) -> CheckedProgram | HostProgram:
    backend = registry.backend_for(program.target.device)
    guard_launches()
    if shared := backend.dynamic_shared_bytes(program.lib):
        backend.check_shared(program.name, shared, program.target.arch)
    loaded = load(replace(program, name=backend.symbol_name(program.name)))
    if isinstance(loaded, CheckedProgram):
        return loaded
    backend.prepare_host_program(program.target.device, loaded, program.lib)
    return HostProgram(loaded, program.name, backend.limits)


@functools.cache
def announce_simulator(backend: Backend, chip: str) -> None:
    """Say, once, that there is no GPU."""
    print(
        f"asmgen: no GPU found, so {backend.name} runs on the simulator as {chip} "
        f"(DEV={SIMULATOR_INTERFACE}+{backend.name} hides this line)",
        file=sys.stderr,
    )
