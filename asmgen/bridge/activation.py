"""What happens right after `import tinygrad`: DEVICE is read, and a few functions are wrapped.

This runs in every program that imports tinygrad, of whatever version. So nothing here changes
what tinygrad does, or imports the rest of asmgen, until one of our names is asked for.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from asmgen.bridge import beginning, patches, registry  # noqa: F401  # The first notes the time.
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.errors import AsmgenError, ConfigurationError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from tinygrad.device import Compiled, TinyELF
    from tinygrad.renderer import Renderer
    from tinygrad.uop.ops import UOp

    from asmgen.bridge.backend import Backend


def activate() -> None:
    dev, device = os.environ.get("DEV", ""), os.environ.get("DEVICE", "")
    if RENDERER_NAME in dev.upper():
        patches.check_tinygrad()
    elif device and not dev and registry.is_our_spelling(device):
        patches.check_tinygrad()
        from tinygrad.helpers import DEV

        if not DEV.device:
            DEV.value = device

    # Another version may lack any of these. A program that asks for our devices is told so then.
    with contextlib.suppress(ImportError):
        from tinygrad.helpers import DEV, Target  # noqa: F401

        for patch, wrapper in _WRAPPERS.items():
            with contextlib.suppress(ConfigurationError):
                patch.wrap(wrapper)


def _wants_our_renderer(device: str) -> bool:
    from tinygrad.helpers import DEV

    return any(
        target.renderer == RENDERER_NAME and target.device in ("", device.partition(":")[0].upper())
        for target in DEV.value
    )


def _open_device(original: Callable[..., Compiled], devices: object, name: str) -> Compiled:
    """Explain the failure of one of tinygrad's devices that was to run our code."""
    try:
        return original(devices, name)
    except AsmgenError:
        raise
    except Exception as error:
        host = name.partition(":")[0].upper()
        if not _wants_our_renderer(host) or host in registry.target_names():
            raise
        causes = error.exceptions if isinstance(error, ExceptionGroup) else [error]
        backend = registry.backend_for(host)
        raise ConfigurationError(
            f"DEV={host}:{RENDERER_NAME} needs a GPU and its driver, but tinygrad could not open "
            f"{name} ({'; '.join(map(str, causes))}). "
            f"The supported chips are {', '.join(backend.chips)}. "
            f"DEVICE={backend.name} also runs without a GPU."
        ) from None


def _find_device_class(original: Callable[..., Any], devices: object, ix: str) -> Any:
    """Put a simulator in the place of tinygrad's CPU device if that has no C compiler.

    tinygrad turns to that device to unpack checkpoints and to read constant or sharded tensors.
    """
    host = ix.partition(":")[0]
    if "ASMGEN_STRAY_LOG" in os.environ:  # `asmgen compare` must hear of a child's kernels.
        from asmgen.bridge.capture.strays import follow_child

        follow_child()
    if (
        host == "CPU"
        and shutil.which(os.environ.get("CC", "clang")) is None
        and (backend := _backend_in_use())
    ):
        from asmgen.bridge.simulated import SimulatedDevice

        return functools.partial(SimulatedDevice, backend)
    if _wants_our_renderer(host):
        for backend in registry.backends():
            if host in backend.host_devices:
                backend.prepare_host(host)
    return original(devices, ix)


def _backend_in_use() -> Backend | None:
    from tinygrad.device import Device
    from tinygrad.helpers import DEV

    for device in (DEV.device, *sorted(Device._opened_devices)):
        if (name := device.partition(":")[0]) in registry.target_names():
            return registry.load_backend(name)
    return registry.selected_backend()


def _select_renderer(original: Callable[..., Renderer], device: Compiled) -> Renderer:
    """Answer `DEV=<one of tinygrad's devices>:ASMGEN`. Its own list of renderers stays as it is."""
    if not _wants_our_renderer(device.device):
        return original(device)
    from asmgen.bridge.device import renderer_for_host

    return renderer_for_host(device)


def _load_program(original: Callable[..., Any], device: Compiled, obj: TinyELF) -> Any:
    if getattr(getattr(obj, "target", None), "renderer", None) != RENDERER_NAME:
        return original(device, obj)
    from asmgen.bridge.device import load_program

    _check_kind(device, obj)
    return load_program(functools.partial(original, device), obj)


def _check_kind(device: Compiled, program: TinyELF) -> None:
    """tinygrad compiles for a tensor's first shard, and would have the others run those bytes."""
    made_for = program.target.device
    backend = registry.backend_for(made_for)
    kinds = (backend.name, *backend.host_devices)
    if device.device.partition(":")[0] in kinds or getattr(device, "backend", None) is backend:
        return
    raise ConfigurationError(
        f"kernel {program.name} was compiled for {made_for} and cannot run on {device.device}: "
        "the shards of a tensor must be on devices of one kind"
    )


def _is_in_use(devices: Iterable[str | tuple[str, ...] | None]) -> bool:
    """Whether the program has loaded a target, or is about to for one of `devices`."""
    from tinygrad.helpers import to_tuple

    if "asmgen.bridge.backend" in sys.modules:
        return True
    names = {name for each in devices if each for name in to_tuple(each)}
    return any(map(_runs_our_code, names))


def _compile_schedule(
    original: Callable[..., UOp], linear: UOp, /, *rest: Any, **named: Any
) -> UOp:
    if not _is_in_use(call.device for call in linear.src):
        return original(linear, *rest, **named)
    from asmgen.bridge.hazards import read_before_writing
    from asmgen.bridge.warm import remembered_programs

    with remembered_programs(linear := read_before_writing(linear)):
        return original(linear, *rest, **named)


def _find_kernels(original: Callable[[UOp], UOp], sink: UOp) -> UOp:
    if not _is_in_use(each.device for each in sink.src):
        return original(sink)
    from asmgen.bridge.warm import remembered

    return remembered("graphs", original, sink)


def _regroup_launches(original: Callable[..., UOp], sink: UOp, *rest: Any, **named: Any) -> UOp:
    linear = original(sink, *rest, **named)
    if named.get("name") == "resolve linear call" and _is_in_use(x.device for x in linear.src):
        from asmgen.bridge.scheduling import regroup_launches

        return regroup_launches(linear, sink, _runs_our_code)
    return linear


def _runs_our_code(device: str) -> bool:
    from tinygrad.device import Device

    kind = device.partition(":")[0]
    return _wants_our_renderer(kind) if kind in Device._devices else kind in registry.target_names()


def _schedule_kernel(original: Callable[..., UOp], ast: UOp, ren: Renderer, beam: int = 0) -> UOp:
    if hasattr(ren, "chip_facts"):
        from asmgen.frontend.schedule import schedule_kernel

        if (scheduled := schedule_kernel(ast, ren)) is not None:
            return scheduled
    return original(ast, ren, beam)


def _call_jit(original: Callable[..., Any], jit: Any, /, *arguments: Any, **named: Any) -> Any:
    from tinygrad.tensor import Tensor

    # As tinygrad does, this looks one level into containers.
    items = [*arguments, *named.values()]
    for each in list(items):
        if isinstance(each, dict | list | tuple):
            items += each.values() if isinstance(each, dict) else each
    tensors = [each for each in items if isinstance(each, Tensor)]
    if not _is_in_use(each.device for each in tensors):
        return original(jit, *arguments, **named)
    from asmgen.bridge.jit import call_without_replay, can_replay, views_as_buffers

    if not can_replay(jit, tensors):
        return call_without_replay(jit.fxn, arguments, named)
    with views_as_buffers(jit, tensors):
        return original(jit, *arguments, **named)


def _replay_jit(
    original: Callable[..., Any],
    linear: UOp,
    var_vals: dict[str, int] | None = None,
    *rest: Any,
    **named: Any,
) -> Any:
    if _has_own_kernels():
        from asmgen.bridge.kernel_calls import numbers_in

        var_vals = numbers_in(linear) | (var_vals or {})
    return original(linear, var_vals, *rest, **named)


def _return_from_jit(
    original: Callable[..., Any], captured: Any, input_uops: list[UOp], var_vals: dict[str, int]
) -> Any:
    result = original(captured, input_uops, var_vals)
    if _has_own_kernels():
        from asmgen.bridge.kernel_calls import on_these_inputs

        return on_these_inputs(result, captured, input_uops)
    return result


def _has_own_kernels() -> bool:
    return "asmgen.frontend.handwritten.carrier" in sys.modules


def _update_tensors(
    original: Callable[..., None], changes: Any, /, *rest: Any, **named: Any
) -> None:
    if named.get("name") == "Embed View Assign" and _is_in_use(each.device for each in changes):
        from asmgen.bridge.views import reach_every_view

        changes = reach_every_view(changes)
    elif named.get("name") == "buffers" and _has_own_kernels():
        from asmgen.bridge.kernel_calls import settle_every_result

        changes = settle_every_result(changes)
    original(changes, *rest, **named)


def _is_ours(tensor: Any) -> bool:
    device = tensor.device[0] if isinstance(tensor.device, tuple) else tensor.device
    return bool(device) and _runs_our_code(device)


def _assign(original: Callable[..., Any], tensor: Any, /, *rest: Any, **named: Any) -> Any:
    if _is_ours(tensor):
        from asmgen.bridge.views import shares_memory

        if shares_memory(tensor.uop):
            return _write(original, tensor, *rest, **named)
    return original(tensor, *rest, **named)


def _write(original: Callable[..., Any], tensor: Any, /, *rest: Any, **named: Any) -> Any:
    if not _is_ours(tensor):
        return original(tensor, *rest, **named)
    from asmgen.bridge.views import writing_through

    with writing_through(tensor):
        return original(tensor, *rest, **named)


def _place_tensors(original: Callable[..., UOp], sink: UOp, *rest: Any, **named: Any) -> UOp:
    if named.get("name") == "early transform tensor graph" and any(map(_is_ours, sink.src)):
        from asmgen.bridge.views import read_views_first

        sink = read_views_first(sink)
    return original(sink, *rest, **named)


def _operate(original: Callable[..., Any], tensor: Any, /, *rest: Any, **named: Any) -> Any:
    """Use our operation of the same name."""
    if not (_is_ours(tensor) and tensor.is_floating_point()):
        return original(tensor, *rest, **named)
    from asmgen.frontend import operations

    return getattr(operations, original.__name__)(tensor, *rest, **named)


def _call_function(original: Callable[..., Any], tensor: Any, /, *rest: Any, **named: Any) -> Any:
    if getattr(named.get("grad_fxn"), "__name__", None) == "_embedding_bwd" and _is_ours(tensor):
        from asmgen.frontend.atomics import embedding_gradient

        named["grad_fxn"] = embedding_gradient
    return original(tensor, *rest, **named)


def _describe_program(original: Callable[..., Any], sink: UOp, *rest: Any, **named: Any) -> Any:
    info = original(sink, *rest, **named)
    if getattr(getattr(info, "target", None), "renderer", None) == RENDERER_NAME or _is_in_use(()):
        from asmgen.frontend.atomics import with_atomic_accesses

        return with_atomic_accesses(info, sink)
    return info


_WRAPPERS: dict[patches.Patch, Callable[..., Any]] = {
    patches.OPEN_DEVICE: _open_device,
    patches.FIND_DEVICE_CLASS: _find_device_class,
    patches.SELECT_RENDERER: _select_renderer,
    patches.LOAD_PROGRAM: _load_program,
    patches.COMPILE_SCHEDULE: _compile_schedule,
    patches.FIND_KERNELS: _find_kernels,
    patches.REGROUP_LAUNCHES: _regroup_launches,
    patches.SCHEDULE_KERNEL: _schedule_kernel,
    patches.CALL_JIT: _call_jit,
    patches.REPLAY_JIT: _replay_jit,
    patches.RETURN_FROM_JIT: _return_from_jit,
    patches.UPDATE_TENSORS: _update_tensors,
    patches.ASSIGN: _assign,
    patches.SET_ITEM: _write,
    patches.PLACE_TENSORS: _place_tensors,
    patches.ARGMAX: _operate,
    patches.SINH: _operate,
    patches.COSH: _operate,
    patches.CALL_FUNCTION: _call_function,
    patches.DESCRIBE_PROGRAM: _describe_program,
}


def find_device_module(module_name: str, device: str) -> ModuleSpec | None:
    """The module in which tinygrad looks for `device`, if that is one of our targets."""
    if device not in registry.target_names():
        return None
    return ModuleSpec(module_name, _DeviceModuleLoader(device))  # type: ignore[arg-type]


class _DeviceModuleLoader:
    def __init__(self, device: str) -> None:
        self._device = device

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        backend = registry.load_backend(self._device)
        vars(module)[f"{self._device}Device"] = functools.partial(_open_target, backend)


def _open_target(backend: Backend, device: str) -> Compiled:
    """Open `device`, such as "PTX:1": on a GPU if there is one, and else on the simulator."""
    from asmgen.bridge.device import open_gpu

    if (gpu := open_gpu(backend, device)) is not None:
        return gpu
    from asmgen.bridge.simulated import SimulatedDevice

    return SimulatedDevice(backend, device)
