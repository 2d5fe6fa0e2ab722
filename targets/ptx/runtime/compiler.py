"""From PTX text to what a device loads: the text itself, or a cubin for tinygrad's NV device."""

import ctypes
import functools
from pathlib import Path

from tinygrad.device import Compiler
from tinygrad.helpers import CCACHE, Target
from tinygrad.runtime.autogen import nvjitlink
from tinygrad.runtime.support.compiler_cuda import cuda_disassemble

from asmgen import cache
from asmgen.errors import CompileError, ConfigurationError, LimitError
from asmgen_targets.ptx.chips import MAX_STATIC_SHARED_BYTES, Chip
from asmgen_targets.ptx.runtime.library import fetch, find_library
from asmgen_targets.ptx.runtime.listing import dynamic_shared_bytes, explain_log, without_comments

# tinygrad's NV device gives a block at most 100 KiB. It keeps 1 KiB of that for itself, and from
# sm_90 on a cubin does too.
MAX_NV_SHARED_BYTES = 98 << 10
_MAX_NV_SECTION_BYTES = 99 << 10


def usable_shared_bytes(target: Target, chip: Chip) -> int:
    """How much shared memory a schedule may give a block, with the launcher of `target`."""
    if target.interface.startswith("MOCK"):  # tinygrad's mock drivers give no dynamic memory.
        return MAX_STATIC_SHARED_BYTES
    if target.device == "NV":
        return min(chip.portable_shared_bytes, MAX_NV_SHARED_BYTES)
    return chip.portable_shared_bytes


def compiler_for(target: Target) -> Compiler:
    # NV talks to the kernel module, so the driver's JIT is not there. Its mock reads text.
    if target.device == "NV" and not target.interface.startswith("MOCK"):
        return CubinCompiler(target.arch)
    return TextCompiler(target.arch)


class TextCompiler(Compiler):
    """Leaves the text as it is, for the driver's JIT or the simulator."""

    def __init__(self, chip: str) -> None:
        super().__init__()
        self.chip = chip

    def disassemble(self, lib: bytes) -> None:
        cuda_disassemble(lib, self.chip, ptx=True)


class CubinCompiler(Compiler):
    """Assembles with nvJitLink. tinygrad's wrapper is not used since it edits the text."""

    def __init__(self, chip: str) -> None:
        self.chip = chip
        self._library = load_linker()
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        self._library.nvJitLinkVersion(ctypes.byref(major), ctypes.byref(minor))
        self.version = (major.value, minor.value)
        super().__init__()

    def compile_cached(self, src: str) -> bytes:
        """tinygrad's own cache fails in a second thread, and when it is damaged or read-only."""
        if not CCACHE:
            return self.compile(src)
        key = cache.digest(cache.source_digest(Path(__file__).parent), self.version, self.chip, src)
        if (cubin := cache.read(key, "cubins")) is None:
            cubin = self.compile(src)
            cache.write(key, cubin, "cubins")
        return cubin

    def compile(self, src: str) -> bytes:
        library, handle, text = self._library, ctypes.c_void_p(), src.encode()
        # The slow paths of division and roots become functions. tinygrad's loader cannot relocate
        # a direct call, but can fill in the table that position-independent code calls through.
        options = (ctypes.c_char_p * 2)(f"-arch={self.chip}".encode(), b"-Xptxas=-pic=true")
        try:
            status = (
                library.nvJitLinkCreate(ctypes.byref(handle), len(options), options)
                or library.nvJitLinkAddData(
                    handle, nvjitlink.NVJITLINK_INPUT_PTX, text, ctypes.c_size_t(len(text)), b"ptx"
                )
                or library.nvJitLinkComplete(handle)
            )
            if status:
                log = fetch(library, "nvJitLinkGetErrorLog", handle) if handle else b""
                raise CompileError(
                    f"nvJitLink refused the PTX for {self.chip} "
                    f"({nvjitlink.nvJitLinkResult.get(status, status)})\n"
                    + explain_log(log.decode(errors="replace"), src)
                )
            return _with_dynamic_shared(fetch(library, "nvJitLinkGetLinkedCubin", handle), src)
        finally:
            if handle:
                library.nvJitLinkDestroy(ctypes.byref(handle))

    def disassemble(self, lib: bytes) -> None:
        cuda_disassemble(lib, self.chip)


def _with_dynamic_shared(cubin: bytes, text: str) -> bytes:
    """Count the dynamic shared memory as static, the only kind that the NV device gives a block.

    A kernel's section of shared memory holds no bytes, and ends where the dynamic part starts.
    """
    if not (size := dynamic_shared_bytes(text)):
        return cubin
    if "%dynamic_smem_size" in without_comments(text):
        raise CompileError("DEV=NV:ASMGEN does not set %dynamic_smem_size; DEVICE=PTX does")
    # These are slow to import, and only NV comes here.
    from tinygrad.runtime.autogen import libc
    from tinygrad.runtime.support.elf import elf_loader

    grown, sections = bytearray(cubin), elf_loader(cubin)[1]
    start = libc.Elf64_Ehdr.from_buffer_copy(cubin).e_shoff
    headers = (libc.Elf64_Shdr * len(sections)).from_buffer(grown, start)
    for section, header in zip(sections, headers, strict=True):
        if section.name.startswith(".nv.shared.") and ".reserved." not in section.name:
            header.sh_size += size
            if header.sh_size > _MAX_NV_SECTION_BYTES:
                raise LimitError(
                    f"kernel {section.name.removeprefix('.nv.shared.')} needs {header.sh_size} "
                    f"bytes of shared memory; DEV=NV:ASMGEN allows {_MAX_NV_SECTION_BYTES}"
                )
    return bytes(grown)


@functools.cache
def load_linker() -> ctypes.CDLL:
    if path := find_library("nvJitLink"):
        return ctypes.CDLL(str(path))
    raise ConfigurationError(
        "DEV=NV:ASMGEN needs nvJitLink to assemble PTX: pip install nvidia-nvjitlink"
    )
