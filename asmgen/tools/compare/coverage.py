"""Finds what a comparison has missed: kernels that ran elsewhere, and edits that never ran."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from asmgen.bridge import registry
from asmgen.bridge.edit import files, override_folder
from asmgen.bridge.edit.sizes import without_sizes
from asmgen.tools.capture import CapturedKernel, Stray

_MOST_NAMES = 30


@dataclass
class Coverage:
    names: dict[str, None] = field(default_factory=dict)
    strays: list[Stray] = field(default_factory=list)
    # Each file name that a kernel has, with a text that ran for it.
    _texts: set[tuple[str, str]] = field(default_factory=set)
    _chips: set[str] = field(default_factory=set)
    # A program may name a folder of edits itself.
    _folders: set[Path | None] = field(default_factory=lambda: {override_folder()})
    # Those that had a file for a kernel that ran, edited or not.
    _used_folders: set[Path] = field(default_factory=set)
    # The file names of the kernels that ran as they were generated.
    _unedited: set[str] = field(default_factory=set)

    def add(self, kernel: CapturedKernel) -> None:
        self.names[kernel.name] = None
        name, folder = kernel.label + kernel.backend.assembly_suffix, override_folder()
        self._texts.add((name, without_sizes(kernel.assembly)))
        self._chips.add(kernel.chip)
        self._folders.add(folder)
        if folder is not None and (folder / name).is_file():
            self._used_folders.add(folder)
        if kernel.edit is None:
            self._unedited.add(name)

    def gaps(self, only: str | None) -> list[str]:
        """A sentence for each, among the kernels of this name or id, or among all."""
        strays = sorted((_place(x), x.name) for x in {*self.strays} if only in (None, x.name))
        gaps = [
            f"Not judged: {listed(name for _, name in group)} ran {place}."
            for place, group in itertools.groupby(strays, lambda stray: stray[0])
        ]
        for folder in sorted(filter(None, self._folders)):
            gaps += (idle := [*self._idle_edits(folder, only)])
            if not idle and folder not in self._used_folders:
                gaps.append(
                    f"Not judged: no edit ran, as {folder} has no file for any kernel that did. "
                    "Its subfolders are not used."
                )
        return gaps

    def _idle_edits(self, folder: Path, only: str | None) -> Iterator[str]:
        other_chips = {chip for each in registry.backends() for chip in each.chips} - self._chips
        misplaced = (path for path in folder.glob("*/**/*") if path.name in self._unedited)
        for path in sorted([*folder.glob("*"), *misplaced]):
            if only in (None, path.stem, path.name.partition(".")[0]) and self._is_idle_edit(path):
                chips = {suffix[1:] for suffix in path.suffixes} & other_chips
                hint = "".join(f" It is for --arch {chip}." for chip in chips)
                hint += " Subfolders are not used." * (path.parent != folder)
                yield f"Not judged: the edit {path} never ran.{hint}"

    def _is_idle_edit(self, path: Path) -> bool:
        if files.is_litter(path) or not path.is_file():
            return False
        # An editor may have added a suffix of its own.
        suffixes = {backend.assembly_suffix for backend in registry.backends()}
        if suffixes.isdisjoint(map(str.lower, path.suffixes)):
            return False
        data = files.read(path) or b""
        has_run = (path.name, without_sizes(files.as_assembly(data))) in self._texts
        return files.is_edited(data) and not has_run


def _place(stray: Stray) -> str:
    if stray.device is None:
        return "in a loaded export"
    return "in another process" if stray.is_in_child else f"on tinygrad's device {stray.device}"


def listed(names: Iterable[str]) -> str:
    distinct = [*dict.fromkeys(names)]
    return ", ".join(distinct[:_MOST_NAMES]) + ", ..." * (len(distinct) > _MOST_NAMES)
