"""Puts a host's files together. All that the manifest says is compiled in, and so is the code."""

import re
import zlib
from collections.abc import Mapping, Sequence

from asmgen.aot.format.manifest import ITEM_SIZES, WEIGHTS_FILE, Buffer, Kernel, Manifest
from asmgen.aot.hosts.functions import FunctionWriter, Names
from asmgen.aot.hosts.text import TYPES, Scope, call, fill, remark, string, template
from asmgen.bridge.host_driver import HostDriver
from asmgen.bridge.registry import load_backend
from asmgen.frontend.portable_c.renderer import as_static_function, helpers, helpers_of

FOLDER = "host"
_LONGEST_PREFIX = 64  # It also names the files.
_BYTES_IN_A_LINE = 24
_SOURCE_PARTS = ("prologue.c", "life_cycle.c", "steps.c")
_CPU = HostDriver("", template("cpu.c"), "MODEL_LDLIBS = -lm\n")

# With one of these as its name, a module would hide a header or replace a library's function.
_LIBRARY_NAMES = """
    aligned alloca c clock cnd ctype cuda endian fcntl features fenv hip inttypes limits locale m
    malloc math memory mtx posix pthread sched sem signal stdarg stdbool stddef stdint stdio stdlib
    string strings thrd threads time timer unistd wchar
""".split()  # noqa: SIM905
# The names of ISO C's headers that the name of any other module and of its function can add up to.
_LIBRARY_FUNCTIONS = {"at_quick_exit", "quick_exit", "va_arg", "va_copy", "va_end", "va_start"}


def host_files(manifest: Manifest, contents: Mapping[str, bytes]) -> dict[str, str]:
    """The text of each file by its path, or nothing if the target has no host.

    `contents` has the bytes of the weights, and of each kernel's assembly and binary.
    """
    on_cpu = manifest.target.lower() == "c"
    driver = _CPU if on_cpu else load_backend(manifest.target.upper()).host_driver()
    if driver is None:
        return {}
    prefix, scope = _choose_prefix(manifest.name, driver)
    # What users write is named first, so that it is the private names that give way.
    names = Names(scope, prefix)
    functions = [FunctionWriter(function, names) for function in manifest.functions]
    for buffer in manifest.buffers:
        names.buffers[buffer.name] = scope.add(f"buffer_{buffer.name}").upper()
    for kernel in manifest.kernels:
        names.kernels[kernel.name] = scope.add(f"kernel_{kernel.name.lower()}").upper()

    parameter_counts = [len(kernel.buffers) + len(kernel.scalars) for kernel in manifest.kernels]
    fields = {
        "title": remark(manifest.name),
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "arch": "any CPU" if on_cpu else remark(manifest.arch),
        "arch_string": string("CPU" if on_cpu else manifest.arch),
        "how": "on one core" if on_cpu else f"through {driver.api}",
        "driver": driver.source,
        "variables": driver.make_variables,
        "most_arguments": max([1, *parameter_counts]),
        "weights_file": WEIGHTS_FILE,
        "weights_size": len(contents[WEIGHTS_FILE]),
        "weights_crc": f"{zlib.crc32(contents[WEIGHTS_FILE]):#010x}",
        "declarations": "\n".join(function.declaration() for function in functions),
        "definitions": "\n\n".join(function.definition() for function in functions),
        "buffer_names": "".join(f"    {name},\n" for name in names.buffers.values()),
        "buffer_rows": "".join(map(_buffer_row, manifest.buffers)),
        **_kernel_table(manifest.kernels, contents, names, None if on_cpu else driver),
    }
    return {
        f"{FOLDER}/{prefix}.h": fill("header.h", fields),
        f"{FOLDER}/{prefix}.c": "".join(fill(part, fields) for part in _SOURCE_PARTS),
        f"{FOLDER}/{prefix}_kernels.inc": fill("kernels.inc", fields),
        f"{FOLDER}/Makefile": fill("Makefile", fields),
    }


def _choose_prefix(name: str, driver: HostDriver) -> tuple[str, Scope]:
    """What starts each public name, and a scope that knows every name in the templates."""
    parts = ("header.h", *_SOURCE_PARTS, "kernels.inc")
    text = "".join([*map(template, parts), helpers(), driver.source]).lower()
    suffixes = set(re.findall(r"\$\{prefix\}(_\w+)", text))
    words = set(re.findall(r"(?<![$}\w])\w+", text))
    prefixes = Scope(_LIBRARY_NAMES)
    while True:
        prefix = prefixes.add(name[:_LONGEST_PREFIX], "model")
        public = {prefix + suffix for suffix in suffixes}
        if words.isdisjoint(public):
            return prefix, Scope(words | public | _LIBRARY_FUNCTIONS)


def _buffer_row(buffer: Buffer) -> str:
    is_stored = "true" if buffer.file else "false"
    return f"    {{{string(buffer.name)}, {buffer.size}, {is_stored}, {buffer.file_offset}}},\n"


def _kernel_table(
    kernels: Sequence[Kernel], contents: Mapping[str, bytes], names: Names, gpu: HostDriver | None
) -> dict[str, str]:
    """The fields of `kernels.inc.in`. A GPU's code is data, and the CPU's is functions."""
    definitions, rows = [], []
    for kernel in kernels:
        code = names.scope.add(f"code_{kernel.name.lower()}")
        if gpu is None:
            runner = names.scope.add(f"run_{kernel.name.lower()}")
            definitions.append(as_static_function(contents[kernel.assembly].decode(), code))
            definitions.append(_runner(kernel, runner, code))
            entry = f".run = {runner}"
        else:
            define = _text_constant if gpu.code_is_text else _binary_constant
            definitions.append(define(code, contents[kernel.binary]))
            entry = f".symbol = {string(kernel.symbol)}, .code = {code}"
            if kernel.dynamic_shared_bytes:
                entry += f", .dynamic_shared_bytes = {kernel.dynamic_shared_bytes}"
        sizes = "".join(str(ITEM_SIZES[scalar.dtype]) for scalar in kernel.scalars)
        parameters = string("p" * len(kernel.buffers) + sizes)
        rows.append(f"    {{.name = {string(kernel.name)}, .parameters = {parameters},\n")
        rows.append(f"     {entry}}},\n")
    text = "\n".join(definitions)
    return {
        "code": text if gpu else f"{helpers_of(text)}\n{text}",
        "names": "".join(f"    {name},\n" for name in names.kernels.values()),
        "rows": "".join(rows),
    }


def _runner(kernel: Kernel, name: str, function: str) -> str:
    casts = ["POINTER"] * len(kernel.buffers) + [f"({TYPES[s.dtype]})" for s in kernel.scalars]
    arguments = [f"{cast}(arguments[{index}])" for index, cast in enumerate(casts)]
    body = call(f"    {function}", arguments) if arguments else f"    (void)arguments, {function}()"
    return f"static void {name}(const uint64_t *arguments) {{\n{body};\n}}\n"


def _text_constant(name: str, text: bytes) -> str:
    lines = "\n".join(f"    {string(line)}" for line in text.splitlines(keepends=True))
    return f"static const char {name}[] =\n{lines};\n"


def _binary_constant(name: str, data: bytes) -> str:
    """It is aligned because a loader reads its headers in place."""
    lines = "".join(
        f"    {','.join(map(str, data[start : start + _BYTES_IN_A_LINE]))},\n"
        for start in range(0, len(data), _BYTES_IN_A_LINE)
    )
    return f"_Alignas(16) static const unsigned char {name}[] = {{\n{lines}}};\n"
