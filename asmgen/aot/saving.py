"""Writes an export's folder in one step.

The new folder is built beside the old one, gets links to the user's own files from it, and then
swaps names with it. Whenever the process dies, the name leads to one whole export or the other.
"""

import contextlib
import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from asmgen.aot import document, reading
from asmgen.aot.errors import ExportError, LoadError
from asmgen.aot.manifest import MANIFEST_FILE, File

Contents = Mapping[str, bytes]  # By path.

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # Linux's; macOS's RENAME_SWAP is the same number.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def save(path: str | os.PathLike[str], contents: Contents) -> None:
    with _destination(path) as folder:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _locked(folder.parent):
            _save(folder, contents)


def check_destination(path: str | os.PathLike[str]) -> None:
    """Raise the error that a save would, if that can be known before there is anything to save."""
    with _destination(path) as folder:
        _earlier_manifest(folder)
        above = next(each for each in folder.parents if each.exists())
        if not above.is_dir() or not os.access(above, os.W_OK):
            raise ExportError(f"{above} is not a folder that can be written")


@contextlib.contextmanager
def _destination(path: str | os.PathLike[str]) -> Iterator[Path]:
    if not os.fspath(path):
        raise ExportError("cannot save: the folder's name is empty")
    try:
        yield Path(os.path.realpath(path))
    except (OSError, ExportError) as error:
        raise ExportError(f"cannot save to {path}: {error}") from None


def _save(folder: Path, contents: Contents) -> None:
    new, previous = reading.sibling(folder, "new"), reading.sibling(folder, "previous")
    if previous.exists() and not folder.exists():
        previous.rename(folder)
    ours = _files_of_earlier_export(folder)
    for left_behind in (new, previous):
        shutil.rmtree(left_behind, ignore_errors=True)
    try:
        new.mkdir()
        _write(new, contents)
        if folder.exists():
            _carry_over(folder, new, ours)
            with _keeping_working_directory(folder):
                _swap(new, folder, previous)
        else:
            new.rename(folder)
        _flush(folder.parent)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _earlier_manifest(folder: Path) -> document.Document:
    if os.path.ismount(folder):
        raise ExportError("a mount point cannot be replaced in one step; name a folder inside it")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return reading.read_document(reading.find_folder(folder))
    except LoadError as error:
        raise ExportError(f"it is not an export, so it will not be replaced ({error})") from None


def _files_of_earlier_export(folder: Path) -> set[Path]:
    """The files that a save wrote and nobody has changed. All others are the user's."""
    earlier = _earlier_manifest(folder)
    ours = {folder / MANIFEST_FILE} if document.is_intact(earlier) else set()
    for key in ("files", "host_files"):
        for entry in earlier[key] if isinstance(earlier.get(key), list) else ():
            with contextlib.suppress(LoadError):
                file = document.decode(File, entry)
                with reading.open_checked(folder, file):
                    pass
                ours.add(folder / file.path)
    return ours


def _write(folder: Path, contents: Contents) -> None:
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (folder / path).open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    for directory in {(folder / path).parent for path in contents}:
        _flush(directory)


def _carry_over(old: Path, new: Path, ours: set[Path]) -> None:
    """Give `new` the user's files. One whose name is taken gets the suffix `.edited`."""
    for source in old.iterdir():
        if source in ours:
            continue
        destination = new / source.name
        is_folder = source.is_dir() and not source.is_symlink()
        if is_folder and os.path.ismount(source):
            raise ExportError(f"{source} is a mount point, and cannot move to the new export")
        if not (is_folder and destination.is_dir()):
            while os.path.lexists(destination) or _is_another(old / destination.name, source):
                destination = destination.with_name(f"{destination.name}.edited")
        if is_folder:
            destination.mkdir(exist_ok=True)
            _carry_over(source, destination, ours)
            continue
        try:
            os.link(source, destination, follow_symlinks=False)
        except (OSError, NotImplementedError):
            shutil.copy2(source, destination, follow_symlinks=False)
    shutil.copymode(old, new)


def _is_another(path: Path, source: Path) -> bool:
    return path != source and os.path.lexists(path)


def _swap(new: Path, folder: Path, previous: Path) -> None:
    """Leaves the old export under the name `new`."""
    if _exchange(new, folder):
        return
    folder.rename(previous)  # `load`, and the next save, look here if the folder is missing.
    try:
        new.rename(folder)
    except OSError:
        previous.rename(folder)
        raise
    previous.rename(new)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step, if the system and the file system can."""
    if os.name != "posix":
        return False
    library, one, other = ctypes.CDLL(None, use_errno=True), bytes(first), bytes(second)
    if hasattr(library, "renameat2"):
        status = library.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE)
    elif hasattr(library, "renamex_np"):
        status = library.renamex_np(one, other, _RENAME_EXCHANGE)
    else:
        return False
    if status and (number := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(number, os.strerror(number), os.fspath(second))
    return not status


@contextlib.contextmanager
def _keeping_working_directory(folder: Path) -> Iterator[None]:
    """A process that works inside the old folder would be left in a deleted one."""
    inside = None
    with contextlib.suppress(OSError):
        inside = Path.cwd() if Path.cwd().is_relative_to(folder) else None
    yield
    if inside:
        os.chdir(inside)


@contextlib.contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    """The open folder. Where it cannot be opened, a number that every call refuses."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        yield 2**31 - 1
        return
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make saves take turns, where the file system has locks."""
    with _descriptor(folder) as descriptor:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _flush(folder: Path) -> None:
    with _descriptor(folder) as descriptor, contextlib.suppress(OSError):
        os.fsync(descriptor)
