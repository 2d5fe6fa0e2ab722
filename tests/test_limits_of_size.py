"""Assembly that is too long for a simulator is refused with the limit in the message."""

import pytest

from asmgen.errors import CompileError, LimitError
from asmgen_targets.ptx.simulator import load_module, parser
from asmgen_targets.rdna.assembler import assemble
from asmgen_targets.rdna.simulator import kernel, load_kernel
from tests.ptx.simulator.harness import HEADER, entry
from tests.rdna.assembler.kernels import text_around


def test_too_many_ptx_instructions(monkeypatch):
    monkeypatch.setattr(parser, "MAX_INSTRUCTIONS", 100)
    load_module(HEADER + entry("ret;" * 50, 0))
    with pytest.raises(CompileError, match=r"^line \d+: .* at most 100 instructions"):
        load_module(HEADER + entry("ret;" * 101, 0))


def test_too_much_rdna_code():
    binary = assemble(text_around(f".fill {kernel.MAX_CODE_BYTES // 4}, 4, 0xbf800000"))
    with pytest.raises(LimitError, match=f"bytes of code.*{kernel.MAX_CODE_BYTES}"):
        load_kernel(binary)
