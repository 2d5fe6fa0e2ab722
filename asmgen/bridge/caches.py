"""Keeps tinygrad's caches true to our settings, which its own keys know nothing of.

It has two that hold our results: compiled programs in memory, and BEAM's findings on disk.
"""

import functools
import inspect
import pickle
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tinygrad import helpers
from tinygrad.codegen import to_program_cache
from tinygrad.engine.worker import terminate_worker_pool

from asmgen import cache
from asmgen.bridge import patches
from asmgen.bridge.backend import Backend
from asmgen.bridge.registry import RENDERER_NAME
from asmgen.settings import read_number, read_schedule, read_skipped_passes

_BEAM_SECTION = "beam"

_lock = threading.Lock()
_last_settings: dict[Backend, tuple[int | str, ...]] = {}


def follow_settings(backend: Backend) -> None:
    """Called before each compilation, to forget what was made under other settings."""
    settings = _settings(backend)
    with _lock:
        if not _last_settings:
            patches.READ_BEAM_CACHE.wrap(_read_finding)
            patches.WRITE_BEAM_CACHE.wrap(_write_finding)
        if settings != _last_settings.get(backend):
            for key, program in list(to_program_cache.items()) if backend in _last_settings else ():
                if _is_for(backend, program.arg.target.device, program.arg.target.renderer):
                    del to_program_cache[key]
            # A worker keeps the environment that it started with, perhaps for another device.
            terminate_worker_pool()  # type: ignore[no-untyped-call]
        _last_settings[backend] = settings


def _settings(backend: Backend) -> tuple[int | str, ...]:
    return (*map(read_number, backend.code_variables), read_schedule(), *read_skipped_passes())


def _is_for(backend: Backend, device: str, renderer: str) -> bool:
    return device in (backend.name, *backend.host_devices) and renderer.startswith(RENDERER_NAME)


def _read_finding(original: Callable[..., Any], table: str, key: dict[str, Any]) -> Any:
    if (digest := _finding_key(key)) is None:
        return original(table, key)
    entry = cache.read(digest, _BEAM_SECTION)
    return None if entry is None else pickle.loads(entry)


def _write_finding(original: Callable[..., Any], table: str, key: dict[str, Any], val: Any) -> None:
    if (digest := _finding_key(key)) is None:
        original(table, key, val)
    else:
        cache.write(digest, pickle.dumps(val), _BEAM_SECTION)


def _finding_key(key: dict[str, Any]) -> str | None:
    """Where our own cache keeps a finding of BEAM's, if that is for one of our back ends.

    tinygrad's key names the kernel and the chip. Ours also covers the compiler's source and
    settings, and a cache of ours that is damaged, read-only or full costs only another search.
    """
    for backend in list(_last_settings):
        if _is_for(backend, key["device"], key["suffix"]):
            tinygrad = (helpers.VERSION, helpers.ALLOW_TF32.value)
            return cache.digest(key, tinygrad, _settings(backend), _version(backend))
    return None


@functools.cache
def _version(backend: Backend) -> str:
    """A digest of the source of asmgen, and of the package or lone module of a target."""
    module = Path(inspect.getfile(type(backend)))
    in_package = sys.modules[type(backend).__module__].__package__
    target = cache.source_digest(module.parent) if in_package else module.read_bytes()
    return cache.digest(cache.source_digest(Path(__file__).parent.parent), target)
