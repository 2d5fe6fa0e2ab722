"""Builds an export's host with its own Makefile, and runs C programs on it under the sanitizers."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.stand_in.remote.server import Cuda, Hip

STAND_INS = {"ptx": Cuda, "rdna": Hip}
TARGETS = ("c", *STAND_INS)
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZERS = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

PRELUDE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(x) if (!(x)) { fprintf(stderr, "line %d: %s\n", __LINE__, #x); exit(1); }

/* Exactly as large as the file, so that the sanitizer sees any access past the array. */
static inline void *read_array(const char *path, size_t size) {
    FILE *file = fopen(path, "rb");
    void *data = malloc(size);
    EXPECT(file && fread(data, 1, size, file) == size && !fclose(file));
    return data;
}

static inline void write_array(const char *path, void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    EXPECT(file && fwrite(data, 1, size, file) == size && !fclose(file));
    free(data);
}
"""


def quietly(*command, **options):
    """Run a tool that must succeed and have nothing to say."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr[:4000]
    return result.stdout


class Host:
    """The host in the folder of an export for `target`."""

    def __init__(self, folder, target, optimisation="-O0"):
        self.folder, self.stand_in = Path(folder, "host"), STAND_INS.get(target)
        self.weights = Path(folder, "weights.safetensors")
        (self.header,) = self.folder.glob("*.h")
        self.prefix = self.header.stem
        self.library = self.folder / f"lib{self.prefix}.a"
        self.optimisation = optimisation

    def make(self, compiler, *flags):
        root = self.stand_in.headers().parent if self.stand_in else ""
        variables = [f"CC={compiler}", f"CUDA_PATH={root}", f"ROCM_PATH={root}"]
        flags = " ".join([*STRICT, *flags])
        environment = os.environ | {"MAKEFLAGS": ""}
        quietly("make", "-B", "-C", self.folder, *variables, f"CFLAGS={flags}", env=environment)

    def link(self, main, program, *others, compiler="gcc"):
        """Build the body of a `main`, with this host and any others."""
        hosts = [self, *others]
        for host in hosts:
            if not host.library.exists():
                host.make("gcc", host.optimisation, *SANITIZERS)
        source = program.with_suffix(".cpp" if compiler == "g++" else ".c")
        includes = "".join(f'#include "{host.header}"\n' for host in hosts)
        body = f"int main(int argc, char **argv) {{\n(void)argc, (void)argv;\n{main}\n}}\n"
        source.write_text(includes + PRELUDE + body)
        inputs = [source, *(host.library for host in hosts)]
        if self.stand_in:
            inputs.append(stand_in_object := program.with_name("stand_in.o"))
            options = ["-isystem", self.stand_in.headers(), "-c", "-o", stand_in_object]
            quietly("gcc", *STRICT, *SANITIZERS, *options, self.stand_in.source)
        quietly(compiler, *STRICT, *SANITIZERS, *inputs, "-lm", "-o", program)
        return program

    def run(self, *command, gpus=None):
        """The output of a program that ends well and leaves nothing behind on the GPUs."""
        if not self.stand_in:
            return quietly(*command)
        gpus = gpus or self.stand_in()
        result = gpus.run(command)
        assert result.returncode == 0, result.stdout
        assert not gpus.leftovers(), gpus.leftovers()
        return result.stdout

    def call(self, *calls, device=0, gpus=None):
        """Make each `(function, *arguments)` on one model. Its arrays get what C left in them."""
        prefix = self.prefix
        lines = [
            f"{prefix}_model *model; {prefix}_error error; {prefix}_status status;",
            "#define CHECK(x) if ((status = x)) fputs(error.message, stderr); EXPECT(!status)",
            f'CHECK({prefix}_init(&model, "{self.weights}", {device}, &error));',
        ]
        with tempfile.TemporaryDirectory() as scratch:
            arrays = {}
            for function, *arguments in calls:
                texts, afterwards = [], []
                for argument in arguments:
                    if not isinstance(argument, np.ndarray):
                        texts.append(str(argument))
                        continue
                    texts.append(name := f"array{len(arrays)}")
                    arrays[path := Path(scratch, name)] = argument
                    path.write_bytes(argument.tobytes())
                    lines.append(f'void *{name} = read_array("{path}", {argument.nbytes});')
                    afterwards.append(f'write_array("{path}", {name}, {argument.nbytes});')
                lines.append(f"CHECK({prefix}_{function}({', '.join(['model', *texts])}, &error));")
                lines += afterwards
            lines.append(f"{prefix}_free(model);")
            assert self.run(self.link("\n".join(lines), Path(scratch, "main")), gpus=gpus) == ""
            for path, array in arrays.items():
                array[...] = np.frombuffer(path.read_bytes(), array.dtype).reshape(array.shape)
