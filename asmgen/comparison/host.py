"""Compiles a kernel's C for the host, and runs it.

It becomes a program of its own, so that C which crashes or never ends takes nothing else with it.
"""

import functools
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tinygrad.dtype import AddrSpace
from tinygrad.uop import Ops

from asmgen.capture import Buffers, CapturedKernel
from asmgen.capture.reference import c_name, reference_program
from asmgen.editing import files
from asmgen.errors import AsmgenError, ConfigurationError

Rounding = Literal["nearest", "up", "down"]

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"(\bstatic\b[\w\s]*?)?\bvoid\s+(\w+)\s*\([^;{]*\)\s*\{")
_MOST_LOG_LINES = 20
_ADVICE = "Install clang (`apt install clang`, or `xcode-select --install`), or name it in CC"
_PROBE = "typedef __fp16 pair __attribute__((ext_vector_type(2)));\nvoid probe(void) {}\n"

# The program is run in its folder, as `kernel ROUNDING`. Storage N comes in the file `N`.
_MAIN = """
#undef {function}
#undef main
#line 1 "the call of the kernel"
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

static char *asmgen_read(const char *name, size_t size) {{
  FILE *file = fopen(name, "rb");
  char *data = aligned_alloc(256, size / 256 * 256 + 256);
  if (!file || !data || fread(data, 1, size, file) != size) exit(1);
  fclose(file);
  return data;
}}

static void asmgen_write(const char *name, const char *data, size_t size) {{
  FILE *file = fopen(name, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file)) exit(1);
}}

int main(int asmgen_count, char **asmgen_words) {{
  char *asmgen_data[] = {{{reads}}};
  __typeof__({symbol}) *volatile asmgen_call = {symbol};
  if (*asmgen_words[1] != 'n') fesetround(*asmgen_words[1] == 'u' ? FE_UPWARD : FE_DOWNWARD);
  asmgen_call({arguments});
  {writes}
  return 0;
}}
"""


class HostError(AsmgenError):
    """A kernel's C does not compile, or does not run to its end."""


@dataclass(frozen=True)
class OwnReference:
    """A file of the user's own C."""

    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> "OwnReference":
        if (data := files.read(path)) is None:
            raise ConfigurationError(f"there is no reference {path}")
        reference = cls(path.absolute(), files.decode(data))
        if not reference.functions:
            raise ConfigurationError(f"{path} defines no function `void name(...)` for a kernel")
        return reference

    @functools.cached_property
    def functions(self) -> list[str]:
        found = _FUNCTION.findall(_COMMENT.sub(" ", self.text))
        return [name for is_static, name in found if not is_static] or [name for _, name in found]

    def function_for(self, kernel: CapturedKernel, *, is_chosen: bool) -> str | None:
        """The function of the kernel's name. For the one kernel in question, a lone one will do."""
        if c_name(kernel.name) in self.functions:
            return c_name(kernel.name)
        return self.functions[0] if is_chosen and len(self.functions) == 1 else None


@functools.cache
def check_compiler(command: str) -> None:
    """Fail early, and with advice, if `command` cannot build what tinygrad renders."""
    words = shlex.split(command)
    if not words or shutil.which(words[0]) is None:
        raise ConfigurationError(
            f"compare needs a C compiler for the reference, and there is no {command!r}. {_ADVICE}."
        )
    main = _MAIN.format(function="probe", symbol="probe", reads="0", arguments="", writes="")
    with tempfile.TemporaryDirectory(prefix="asmgen-") as folder:
        try:
            _build(_PROBE + main, Path(folder))
            _execute(Path(folder), "nearest", seconds=60)
        except HostError as error:
            raise ConfigurationError(
                f"tinygrad's C needs clang, a linker and the C library's headers, and {command!r} "
                f"cannot build it. {_ADVICE}. A trial {error}"
            ) from None


def compiler_command() -> str:
    return os.environ.get("CC") or "clang"


class HostKernel:
    """The C for one kernel, built in `folder` and ready to run on `inputs`."""

    def __init__(
        self,
        kernel: CapturedKernel,
        inputs: Buffers,
        folder: Path,
        seconds: float,
        own: tuple[OwnReference, str] | None = None,
    ) -> None:
        self._inputs, self._folder, self._seconds = inputs, folder, seconds
        self.is_own = own is not None
        program = reference_program(kernel)
        if own is not None:
            (file, function), flags = own, ["-iquote", str(own[0].path.parent)]
            self.source, symbol = file.text, function
            title = json.dumps(str(file.path), ensure_ascii=False)
            start = f"#define main asmgen_unused\n#line 1 {title}\n"
        elif program is not None:
            # Under its own name it might be taken for a function of the C library.
            self.source, function, symbol = program.src[2].arg, c_name(kernel.name), "asmgen_kernel"
            start, flags = f"#define {function} {symbol}\n#line 1\n", []
        elif kernel.ast is None:
            raise HostError("is not to be had: the kernel was compiled before the comparison began")
        else:
            raise HostError("is not to be had: tinygrad cannot render this kernel for a CPU")

        parameters = enumerate(kernel.parameters)
        self._written = sorted({inputs.places[at][0] for at, each in parameters if each.is_written})
        sizes = [len(storage) for storage in inputs.storages]
        main = _MAIN.format(
            function=function,
            symbol=symbol,
            reads=", ".join(f'asmgen_read("{at}", {size})' for at, size in enumerate(sizes)),
            arguments=", ".join(_arguments(kernel, inputs)),
            writes=" ".join(
                f'asmgen_write("{at}.out", asmgen_data[{at}], {sizes[at]});' for at in self._written
            ),
        )
        _build(start + self.source + "\n" + main, folder, flags)
        for at, storage in enumerate(inputs.storages):
            storage.tofile(folder / str(at))

    def run(self, rounding: Rounding = "nearest") -> Buffers:
        """The buffers after a run in which floats are rounded this way."""
        _execute(self._folder, rounding, self._seconds)
        storages = list(self._inputs.storages)
        for at in self._written:
            if not (path := self._folder / f"{at}.out").exists():
                raise HostError("ended the process instead of returning")
            storages[at] = np.fromfile(path, np.uint8)
        return Buffers(storages, self._inputs.places, self._inputs.sizes)


def _arguments(kernel: CapturedKernel, inputs: Buffers) -> list[str]:
    """In the order of tinygrad's C, which may have found a buffer or a variable to be idle."""
    texts: dict[int | str, str] = {
        parameter.slot: f"(void *)(asmgen_data[{storage}] + {offset})"
        for parameter, (storage, offset) in zip(kernel.parameters, inputs.places, strict=True)
    }
    for name, value in kernel.variables.items():
        texts[name] = f"(long long){int(value) % 2**64}ull" if value % 1 == 0 else repr(value)
    if (program := reference_program(kernel)) is None:
        return list(texts.values())
    parameters = (uop for uop in program.src[1].src if uop.op is Ops.PARAM)
    keys = [uop.expr if uop.addrspace is AddrSpace.ALU else uop.arg.slot for uop in parameters]
    if not texts.keys() >= set(keys):
        raise HostError("takes an argument that the kernel does not")
    return [texts[key] for key in keys]


def _build(source: str, folder: Path, flags: Sequence[str] = ()) -> None:
    # As tinygrad compiles it. Only the host's own instructions convert halves without a library.
    native = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"
    options = ["-O2", native, "-fno-math-errno", "-w", *flags, "-o", str(folder / "kernel")]
    command = [*shlex.split(compiler_command()), *options, "-x", "c", "-", "-lm"]
    data = source.encode(errors="replace")
    try:
        done = subprocess.run(command, input=data, capture_output=True)
    except OSError as error:
        raise HostError(f"does not compile: {error}") from None
    if done.returncode:
        log = done.stderr.decode(errors="replace").splitlines()[:_MOST_LOG_LINES]
        raise HostError("\n".join(["does not compile:", *(line[:300] for line in log)]))


def _execute(folder: Path, rounding: Rounding, seconds: float) -> None:
    try:
        status = subprocess.run(
            [folder / "kernel", rounding],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=2,  # What the C prints must not land in our report.
            timeout=seconds,
        ).returncode
    except subprocess.TimeoutExpired:
        raise HostError(f"did not end in {seconds:.0f} s") from None
    except OSError as error:
        raise HostError(f"does not start: {error}") from None
    if status:
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        raise HostError(f"crashed ({cause})")
