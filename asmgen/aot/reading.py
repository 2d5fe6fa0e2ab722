"""Reads an export's folder, trusting nothing in it."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from asmgen.aot import document
from asmgen.aot.errors import LoadError
from asmgen.aot.manifest import MANIFEST_FILE, File
from asmgen.aot.validation import check_path

MAX_MANIFEST_BYTES = 256 << 20


def sibling(folder: Path, purpose: str) -> Path:
    """A hidden folder beside `folder`, which a save uses for a moment."""
    digest = hashlib.sha256(os.fsencode(folder.name)).hexdigest()[:16]
    return folder.parent / f".asmgen-{purpose}-{digest}"


def find_folder(path: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.realpath(path))
    # Where folders cannot be swapped in one step, a killed save may leave the export set aside.
    if not folder.exists() and (previous := sibling(folder, "previous")).is_dir():
        return previous
    if not folder.is_dir():
        raise LoadError("it is not a folder" if folder.exists() else "there is no such folder")
    return folder


def read_document(folder: Path) -> document.Document:
    with _open(folder, MANIFEST_FILE) as file:
        if os.fstat(file.fileno()).st_size > MAX_MANIFEST_BYTES:
            raise LoadError(f"{MANIFEST_FILE} is larger than {MAX_MANIFEST_BYTES} bytes")
        return document.parse(file.read())


@contextlib.contextmanager
def open_checked(folder: Path, listed: File) -> Iterator[BinaryIO]:
    """A file of the export, at its start, once its size and its checksum have proved right."""
    with _open(folder, listed.path) as file:
        if (size := os.fstat(file.fileno()).st_size) != listed.size:
            cause = "truncated" if size < listed.size else "damaged"
            raise LoadError(f"{listed.path} is {cause}: it has {size} bytes, not {listed.size}")
        if hashlib.file_digest(file, "sha256").hexdigest() != listed.sha256:  # type: ignore[arg-type]
            raise LoadError(f"{listed.path} is damaged: its checksum is not the manifest's")
        file.seek(0)
        yield file


def _open(folder: Path, path: str) -> BinaryIO:
    check_path(path)
    real = Path(os.path.realpath(folder / path))
    if not real.is_relative_to(folder):
        raise LoadError(f"the path {path!r} leaves the folder, through a link to {real}")
    if not real.is_file():  # Opening a pipe would wait for ever.
        raise LoadError(f"{path} is {'not a file' if real.exists() else 'missing'}")
    return real.open("rb")
