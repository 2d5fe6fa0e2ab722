"""Edit and rerun: ASMGEN_DUMP writes each kernel's assembly, ASMGEN_OVERRIDE runs a file instead.

An edit is put in after tinygrad has compiled the kernel and cached it, in the process that
launches it. So no compile worker, no BEAM search and none of their caches ever meets one.
"""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinygrad.engine.realize import optimize_local_size
from tinygrad.helpers import Target, all_int
from tinygrad.uop.ops import ProgramInfo, UOp

from asmgen import cache
from asmgen.bridge.backend import Backend
from asmgen.bridge.edit import files, sizes
from asmgen.errors import (
    AsmgenError,
    CompileError,
    ConfigurationError,
    SimulatorFaultError,
    VerificationError,
)
from asmgen.frontend.program import ProgramView
from asmgen.settings import checking

DUMP, OVERRIDE = "ASMGEN_DUMP", "ASMGEN_OVERRIDE"
_MOST_REPORTS = 10


@dataclass(frozen=True, eq=False)
class Edit:
    """A file that stands in for a kernel."""

    path: Path
    # Line for line the file's.
    text: str
    binary: bytes
    # What the target's rule checker reports.
    broken_rules: list[str]
    # tinygrad's PROGRAM with the generated assembly.
    original: UOp
    # That PROGRAM's information, with the file's grid and block.
    info: ProgramInfo

    @property
    def program(self) -> UOp:
        return ProgramView(self.original).with_code(self.text, self.binary).replace(arg=self.info)

    def check_rules(self) -> None:
        check_rules(self.path, self.broken_rules)


def check_rules(title: object, reports: list[str]) -> None:
    """Refuse code that may hang a chip, or be right only by luck."""
    if reports:
        places = "1 place" if len(reports) == 1 else f"{len(reports)} places"
        heading = f"{title} breaks the hardware's rules in {places}:"
        raise VerificationError("\n".join([heading, *reports[:_MOST_REPORTS]]))


_edits: list[Edit] = []
# For each folder of edits that is in use, the names of the files that a kernel has asked for.
_wanted: dict[Path, set[str]] = {}


def is_requested() -> bool:
    return bool(os.environ.get(DUMP) or os.environ.get(OVERRIDE))


def edit_of(binary: bytes) -> Edit | None:
    """The edit that `binary` was assembled from, if any."""
    return next((edit for edit in reversed(_edits) if edit.binary == binary), None)


def edit_in(program: UOp) -> Edit | None:
    """The edit that a PROGRAM holds, if any."""
    view = ProgramView(program)
    for edit in reversed(_edits):
        if edit.text == view.text and ProgramView(edit.original).uops == view.uops:
            return edit
    return None


def dump_and_override(backend: Backend, label: str, program: UOp) -> Edit | None:
    """Dump a compiled PROGRAM, and find the edit that is to run in its place, as far as asked."""
    name = label + backend.assembly_suffix
    assembly = sizes.with_sizes(ProgramView(program).text, program.arg)
    dumps, overrides = _folder(DUMP), _folder(OVERRIDE)
    if dumps and not files.dump(dumps / name, assembly) and dumps != overrides:
        say_once(f"{dumps / name} has been edited, so the dump leaves it as it is")
    if overrides is None:
        return None
    if not overrides.is_dir():
        raise ConfigurationError(f"{OVERRIDE} must name a folder, and {overrides} is not one")
    _wanted.setdefault(overrides, set()).add(name)
    if (data := files.read(overrides / name)) is None:
        return None
    # Under NOLOCALS tinygrad tries each block size on made-up inputs: not with an edit.
    if (call := optimize_local_size(program.call(), program)) is not None:
        program = call.src[0]
    return _assemble(backend, overrides / name, data, program)


def _folder(variable: str) -> Path | None:
    text = os.environ.get(variable)
    return Path(os.path.expanduser(text)).resolve() if text else None


def override_folder() -> Path | None:
    return _folder(OVERRIDE)


def pinned_folders() -> dict[str, str]:
    """The two variables as absolute paths, which hold when a program moves to another folder."""
    return {name: str(folder) for name in (DUMP, OVERRIDE) if (folder := _folder(name))}


@functools.cache
def _assemble(backend: Backend, path: Path, data: bytes, program: UOp) -> Edit | None:
    text = files.as_assembly(data)
    # Broken rules are reported at the launch, where `compare` can count them as a mismatch.
    with working_on(path):
        info = sizes.resized(program.arg, text)
        generated = sizes.without_sizes(ProgramView(program).text)
        if sizes.without_sizes(text) == generated and info == program.arg:
            return None
        binary = assemble(backend, info.target, text)
        _check_sizes(backend, text, info)
        edit = Edit(path, text, binary, backend.broken_rules(binary), program, info)
    _edits.append(edit)
    return edit


def _check_sizes(backend: Backend, text: str, info: ProgramInfo) -> None:
    """Symbolic ones are checked at each launch."""
    grid, block = (
        each if all_int(each) else () for each in (info.global_size, info.local_size or ())
    )
    _, shape = backend.limits.check(info.function_name, grid, block)
    for entry in backend.read_entries(text) if block else ():
        entry.check_block(shape, "a line `// asmgen block: X, Y, Z`")


def assemble(backend: Backend, target: Target, text: str) -> bytes:
    """The binary of someone's own text, if the chip can run it. Its rules are not yet checked."""
    with checking(0):
        binary = backend.make_renderer(target).compiler.compile(text)
    chip = backend.binary_chip(binary)
    if chip is not None and not backend.can_run(chip, target.arch):
        raise CompileError(f"it is for {chip}, which {target.arch} cannot run")
    return binary


@contextlib.contextmanager
def working_on(path: object) -> Iterator[None]:
    """Keep clear of the disk cache, and name the file in any error."""
    try:
        with cache.suspended():
            yield
    except SimulatorFaultError as error:
        raise SimulatorFaultError(f"{path}: {error}") from None
    except (AsmgenError, ValueError) as error:  # The latter is for a change of the parameters.
        kind = type(error) if isinstance(error, AsmgenError) else CompileError
        separator = "," if str(error).startswith("line ") else ":"
        raise kind(f"{path}{separator} {error}") from None


class EditedProgram:
    """A device's program for an edit. The simulator compiles it as late as its first launch."""

    def __init__(self, edit: Edit, load: Callable[[], Any]) -> None:
        edit.check_rules()
        self._path = edit.path
        with working_on(self._path):
            self._program = load()

    def __getattr__(self, name: str) -> Any:
        """Graphs read a program's attributes."""
        return getattr(self._program, name)

    def __call__(self, *buffers: Any, **options: Any) -> Any:
        with working_on(self._path):
            return self._program(*buffers, **options)


@atexit.register
def warn_of_unused_files() -> None:
    """Name the files that no kernel has asked for since the last call."""
    while _wanted:
        folder, wanted = _wanted.popitem()
        with contextlib.suppress(OSError):
            unused = sorted(path for path in folder.iterdir() if _is_unused(path, wanted))
            # What another program has dumped here may be much, and must not hide an edit.
            unused.sort(key=_is_plain_dump)
            for path in unused[:_MOST_REPORTS]:
                alike = (name for name in wanted if name.split(".")[0] == path.name.split(".")[0])
                hint = " or ".join(sorted(alike)[:3])
                say(f"warning: {path} matches no kernel that ran" + (hint and f"; {hint} would"))
            if len(unused) > _MOST_REPORTS:
                say(f"warning: nor do {len(unused) - _MOST_REPORTS} more files in {folder}")


def _is_unused(path: Path, wanted: set[str]) -> bool:
    return path.name not in wanted and not files.is_litter(path) and path.is_file()


def _is_plain_dump(path: Path) -> bool:
    try:
        return not files.is_edited(files.read(path) or b"")
    except ConfigurationError:
        return False


def say(message: str) -> None:
    print(f"asmgen: {message}", file=sys.stderr)


say_once = functools.cache(say)
