"""Our assembler as a tinygrad compiler."""

import warnings
from collections import Counter

from tinygrad.device import Compiler

from asmgen.errors import VerificationError
from asmgen.settings import Settings
from asmgen_targets.rdna.chips import Chip

_MOST_REPORTS = 10


class CodeObjectCompiler(Compiler):
    """Every device loads the same code object. `chip` is for a text that names none.

    It keeps no cache on disk: assembling is about as quick as a look-up there.
    """

    def __init__(self, chip: Chip | None = None) -> None:
        super().__init__()
        self.chip = chip
        self._generated = ""  # A public attribute would be part of the warm start's key.

    def expect(self, text: str) -> None:
        """Note what the renderer has printed. Our own code gets no benefit of the doubt."""
        self._generated = text

    def compile(self, src: str) -> bytes:
        from asmgen_targets.rdna.assembler import assemble

        binary, is_strict = assemble(src, self.chip), src == self._generated
        if Settings.from_environment().check and (reports := broken_rules(binary, is_strict)):
            from asmgen_targets.rdna.binary import read_code_object

            name = read_code_object(binary).name
            heading = f"{name} breaks the hardware's rules in {len(reports)} places:"
            raise VerificationError("\n".join([heading, *reports[:_MOST_REPORTS]]))
        return binary

    def disassemble(self, lib: bytes) -> None:
        from asmgen_targets.rdna.binary import read_code_object

        for instruction in read_code_object(lib).instructions():
            if instruction.mnemonic != "s_code_end":
                print(f"{instruction.address:#8x}  {instruction}")


def broken_rules(binary: bytes, is_strict: bool = False) -> list[str]:
    """The rule checker's reports, each with its line in the text.

    Unless `is_strict`, those that are not certain are left out, and given as a warning.
    """
    from asmgen_targets.rdna.binary import read_code_object
    from asmgen_targets.rdna.checker import check

    code, broken, doubts = read_code_object(binary), [], []
    seen = Counter[str]()
    for report in check(binary):
        line = code.line_at(report.address)
        text = f"line {line}: {report}" if line else str(report)
        if report.is_certain or is_strict:
            broken.append(text)
            continue
        if not seen[report.rule]:
            doubts.append(text)
        seen[report.rule] += 1
    if doubts:
        counts = ", ".join(f"{rule} ({count})" for rule, count in seen.items())
        heading = f"{code.name} may break the hardware's rules {counts}. The first of each:"
        warnings.warn("\n".join([heading, *doubts]), RuntimeWarning, stacklevel=1)
    return broken
