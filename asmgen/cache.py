"""The disk cache, with a section for the simulator's machine code and one for each other use.

It is only ever an aid: an entry that is missing, damaged or impossible to write costs a
compilation and nothing else.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from tinygrad import helpers

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Past this, a section loses the entries that have gone unused for longest.
MAX_SECTION_BYTES = 256 << 20
_DISK_BLOCK_BYTES = 4096

_is_suspended = ContextVar("cache is suspended", default=False)


def digest(*parts: object) -> str:
    """A key that changes with any of the parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


@functools.cache
def source_digest(folder: Path) -> str:
    """A key that changes with the Python files under `folder`."""
    return digest(*(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Neither read nor write the cache, in this thread."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)


def is_on() -> bool:
    return bool(helpers.CACHELEVEL.value) and not _is_suspended.get()


def _folder(section: str) -> Path | None:
    return Path(helpers.cache_dir, "asmgen", section) if is_on() else None


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str, section: str = "simulator") -> bytes | None:
    if (folder := _folder(section)) is None:
        return None
    try:
        entry = (folder / key).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(folder / key)
    payload = entry[_CHECKSUM_BYTES:]
    return payload if entry[:_CHECKSUM_BYTES] == _checksum(key, payload) else None


def write(key: str, payload: bytes, section: str = "simulator") -> None:
    """Stores an entry by renaming it into place, so that no reader sees half of one."""
    if (folder := _folder(section)) is None:
        return
    checksum = _checksum(key, payload)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        # Listing the folder is slow, so it is done about once for each 16th of the limit written.
        # The checksum serves as the dice: no count has to be shared between processes.
        if int.from_bytes(checksum) % (MAX_SECTION_BYTES // 16) < len(payload) + _DISK_BLOCK_BYTES:
            _prune(folder)
        descriptor, temporary = tempfile.mkstemp(dir=folder, suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(checksum + payload)
            os.replace(temporary, folder / key)
        finally:
            Path(temporary).unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    """Keeps the newest files. What a killed writer left behind ages and goes like the rest."""
    files = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):  # Another process may be pruning too.
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size + -size % _DISK_BLOCK_BYTES
        if total > MAX_SECTION_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
