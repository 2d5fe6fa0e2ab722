"""Results kept between runs, so that a round of tuning repeats only what has changed."""

import hashlib
import os
import pickle
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


class Kept:
    """Results by key: in a folder, or without one, for this process only.

    The folder holds pickles, so use only your own. Empty it when a vendor's tool changes.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.known: dict[str, Any] = {}
        self.tinygrad = version("tinygrad")
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: tuple[object, ...], make: Callable[[], Result]) -> Result:
        name = hashlib.sha256(repr((self.tinygrad, key)).encode()).hexdigest()[:32]
        if self.folder is None:
            if name not in self.known:
                self.known[name] = make()
            return self.known[name]
        path = self.folder / f"{key[0]}-{name}.pickle"
        try:
            return pickle.loads(path.read_bytes())
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):
            result = make()
        # Another run may be reading the folder.
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(result))
        partial.replace(path)
        return result
