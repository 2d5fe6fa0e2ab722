"""All but its UOps that can change what a step of compilation makes.

Nothing is listed by hand as mattering, since such a list would fall behind. The key covers:

- Python's version, and each source file of tinygrad, of asmgen and of the target;
- each of tinygrad's context variables, but for a few that are known not to matter;
- each environment variable that this source reads with `getenv`, and each that starts `ASMGEN_`.

There is no key while someone watches a compilation, or while the code that runs is not the source
on disk: a file has changed since the program began, or the program has replaced a function.
"""

import functools
import hashlib
import os
import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

from tinygrad import helpers
from tinygrad.uop.ops import TRACK_MATCH_STATS

from asmgen import cache
from asmgen.bridge import beginning, patches
from asmgen.bridge.warm.foreign import is_patched
from asmgen.settings import Settings

_IDLE_VARIABLES = {"DEBUG", "PARALLEL", "CAPTURING", "PROFILE", "CACHELEVEL", "CCACHE", "SCACHE"}
_GETENV = re.compile(rb"""getenv\(\s*["'](\w+)["']""")

# tinygrad reads a variable once, at some time, so each value that one has had may still be in use.
# These are those after the first, in order. None is for a variable that was unset.
_changes: dict[tuple[str, str | None], None] = {}


class _Source(NamedTuple):
    digest: str
    variables: frozenset[str]  # The names that it gives to `getenv`.
    paths: list[Path]
    is_loaded: bool  # Whether these files are surely what Python runs.


def key(target: str | None = None) -> str | None:
    """A digest of the circumstances, or None for no caching. `target` names a target's package."""
    # Even a step that is not kept may be the one in which tinygrad reads a variable.
    _note_changes()
    if not cache.is_on() or _is_watched() or is_patched(target):
        return None
    sources = _sources(target)
    return _digest(sources) if all(source.is_loaded for source in sources) else None


def still_hold(earlier: str, target: str | None = None) -> bool:
    """Whether what was just made belongs under the key that was taken before."""
    sources = _sources(target)
    return _digest(sources) == earlier and all(_is_loaded(source.paths) for source in sources)


def _digest(sources: list[_Source]) -> str:
    names = {name for source in sources for name in source.variables}
    variables = list(helpers.ContextVar._cache.items())
    now = [name for name in os.environ if name in names or name.startswith("ASMGEN_")]
    return cache.digest(
        sys.version,
        platform.machine(),
        [source.digest for source in sources],
        sorted((name, each.value) for name, each in variables if name not in _IDLE_VARIABLES),
        sorted(each for each in beginning.ENVIRONMENT.items() if each[0] in names),
        [change for change in _changes if change[0] in names],
        sorted((name, os.environ[name]) for name in now),
    )


def _is_watched() -> bool:
    return bool(
        Settings.from_environment().check
        or patches.is_tool_at_work()
        or helpers.DEBUG >= 3
        or helpers.VIZ
        or TRACK_MATCH_STATS
        or helpers.CAPTURE_PROCESS_REPLAY
        or helpers.DEBUG_RANGEIFY
        or os.environ.get("DEBUG_LINEARIZE")
    )


def _note_changes() -> None:
    first, environment = beginning.ENVIRONMENT, dict(os.environ)
    for name in sorted({name for name, _ in environment.items() ^ first.items()}):
        _changes[name, environment.get(name)] = None


def _sources(target: str | None) -> list[_Source]:
    return [_source(package) for package in ("tinygrad", "asmgen", target) if package]


@functools.cache
def _source(package: str) -> _Source:
    folder = Path(sys.modules[package].__path__[0])
    paths, digest, variables = sorted(folder.rglob("[!.]*.py")), hashlib.sha256(), set[str]()
    for path in paths:
        text = path.read_bytes()
        digest.update(f"{path.relative_to(folder)} {len(text)}\n".encode())
        digest.update(text)
        variables.update(name.decode() for name in _GETENV.findall(text))
    is_loaded = bool(paths) and _is_loaded(paths)
    return _Source(digest.hexdigest(), frozenset(variables), paths, is_loaded)


def _is_loaded(paths: list[Path]) -> bool:
    """Whether no file has changed since the program began, as in an upgrade or an edit."""
    try:
        return all(path.stat().st_ctime < beginning.TIME for path in paths)
    except OSError:
        return False
