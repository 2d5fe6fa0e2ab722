"""Runs a C program, and answers the calls that its stand-in sends. channel.h has the protocol."""

import ctypes
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import toolchain
from tests.stand_in import driver, gpu
from tests.stand_in.remote import hip

WORD, IN, OUT, LAUNCH_BUFFER = range(4)
SECONDS_OF_SILENCE = 600


class StandIn:
    """A program's GPUs. `calls` lists the functions that it has called.

    The call whose number is `failing_call` does nothing, and returns `failure`.
    """

    source: Path  # What the program links.
    failing_call, failure = None, gpu.Status.OUT_OF_MEMORY

    def __init__(self, api):
        self.api, self.calls = api, []

    def run(self, command):
        ours, theirs = socket.socketpair()
        ours.settimeout(SECONDS_OF_SILENCE)
        environment = os.environ | {"STAND_IN_SOCKET": str(theirs.fileno())}
        with tempfile.TemporaryFile() as log:
            options = {"stdout": log, "stderr": log, "pass_fds": [theirs.fileno()]}
            program = subprocess.Popen(command, env=environment, **options)
            # The socket closes first, so that a program that waits for an answer ends.
            with program, ours, ours.makefile("rb") as requests:
                theirs.close()
                while name := requests.read(32).rstrip(b"\0").decode():
                    if (reply := self._answer(name, requests)) is not None:
                        ours.sendall(reply)
            log.seek(0)
            output = log.read().decode(errors="replace")
        return subprocess.CompletedProcess(command, program.returncode, output)

    def _answer(self, name, requests):
        alive, words, outputs = [], [], []

        def address_of(data):
            alive.append(ctypes.create_string_buffer(data, len(data)))
            return ctypes.addressof(alive[-1])

        for _ in range(int.from_bytes(requests.read(8), "little")):
            if len(head := requests.read(16)) < 16:
                return None  # The sanitizer has stopped the program.
            kind, value = struct.unpack("<QQ", head)
            word = value
            if kind != WORD:
                word = address_of(bytes(value) if kind == OUT else requests.read(value))
            if kind == OUT:
                outputs.append(alive[-1])
            elif kind == LAUNCH_BUFFER:
                pointer = driver.LAUNCH_BUFFER_POINTER, word
                size = driver.LAUNCH_BUFFER_SIZE, address_of(struct.pack("<Q", value))
                word = address_of(struct.pack("<5Q", *pointer, *size, driver.LAUNCH_END))
            words.append(word)
        is_failing = len(self.calls) == self.failing_call
        self.calls.append(name)
        status = self.failure if is_failing else self._call(name, words)
        return b"".join([struct.pack("<Q", status), *([] if status else map(bytes, outputs))])

    def _call(self, name, words):
        return self.api.call(name, words)


class Cuda(StandIn):
    source = Path(__file__).with_name("cuda.c")

    def __init__(self, chips=("sm_89", "sm_89")):
        capabilities = [int(chip.removeprefix("sm_")) for chip in chips]
        super().__init__(driver.Driver(driver.Settings(capabilities, memory_bytes=1 << 32)))
        self._retained = 0

    @staticmethod
    def headers():
        header = toolchain.find_in_wheels("include/cuda.h")
        assert header, "cuda.h is missing: pip install nvidia-cuda-runtime"
        return header.parent

    def _call(self, name, words):
        status = super()._call(name, words)
        if status == gpu.Status.SUCCESS:
            self._retained += name.startswith("cuDevicePrimaryCtxRetain")
            self._retained -= name.startswith("cuDevicePrimaryCtxRelease")
        return status

    def leftovers(self):
        """What the program has not given back or restored."""
        contexts = [each for each in self.api.objects.values() if isinstance(each, gpu.Context)]
        counts = {
            "allocations": sum(len(context.allocations) for context in contexts),
            "modules": self.api.count(gpu.Module),
            "retained contexts": self._retained,
            "current contexts": len(self.api.thread.contexts),
        }
        return {kind: count for kind, count in counts.items() if count}


class Hip(StandIn):
    source = Path(__file__).with_name("hip.c")

    def __init__(self, chips=("gfx1100", "gfx1100")):
        super().__init__(hip.Runtime(chips))

    @staticmethod
    def headers():
        """The package may also be unpacked, without its libraries, in the virtual environment."""
        for folder in (Path(sys.prefix, "hip/usr/include"), Path("/usr/include")):
            if (folder / "hip/hip_runtime_api.h").exists():
                return folder
        raise toolchain.ToolError("HIP's header is missing: apt-get install libamdhip64-dev")

    def leftovers(self):
        counts = {
            "allocations": sum(len(context.allocations) for context in self.api.contexts),
            "modules": len(self.api.modules),
            "current device": self.api.device,
        }
        return {kind: count for kind, count in counts.items() if count}
