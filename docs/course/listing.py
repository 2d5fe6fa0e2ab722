"""Just enough reading and writing of PTX for the exercises of lessons 5 and 6."""

import re
from dataclasses import dataclass

REGISTER = re.compile(r"%(?:p|rd|r|f)\d+")


@dataclass(frozen=True)
class Instruction:
    """One line of a kernel's body, such as `add.s32 %r2, %r1, 5;` or the label `$loop:`."""

    text: str

    @property
    def op(self):
        """Such as "add.s32"."""
        return next((word for word in self.text.split() if not word.startswith("@")), "")

    @property
    def operands(self):
        """The output and then the inputs. A register is a `str`, and an integer an `int`."""
        words = self.text.partition(self.op)[2].replace(",", " ").rstrip(";").split()
        return [int(word) if re.fullmatch(r"-?\d+", word) else word for word in words]

    @property
    def writes(self):
        """The registers that it writes: none or one."""
        return [] if self.op.startswith(("st.", "bra")) else self.operands[:1]

    @property
    def reads(self):
        """The registers that it reads, in an address or as a predicate too."""
        registers = REGISTER.findall(self.text)
        for output in self.writes:
            registers.remove(output)
        return registers

    @property
    def label(self):
        """Its name if it is a label, and else None."""
        return self.text[:-1] if self.text.endswith(":") else None

    @property
    def target(self):
        """The label that it may branch to, or None."""
        return self.operands[0] if self.op.startswith("bra") else None

    def renamed(self, names):
        return Instruction(REGISTER.sub(lambda match: names[match[0]], self.text))


def file_of(register):
    """The register file: "%rd" for "%rd12"."""
    return register.rstrip("0123456789")


def read(text):
    """A kernel's heading, and its instructions."""
    heading, _, body = text.rpartition("}")[0].partition("{")
    lines = (" ".join(line.partition("//")[0].split()) for line in body.splitlines())
    return heading, [Instruction(line) for line in lines if line and not line.startswith(".")]


def registers_in(code):
    """How many registers of each file `code` needs."""
    counts = {}
    for register in REGISTER.findall(" ".join(each.text for each in code)):
        file = file_of(register)
        counts[file] = max(counts.get(file, 0), int(register.removeprefix(file)) + 1)
    return counts


def write(heading, code):
    types = {"%p": ".pred", "%r": ".b32", "%rd": ".b64", "%f": ".f32"}
    lines = [f".reg {types[file]} {file}<{count}>;" for file, count in registers_in(code).items()]
    lines += [each.text for each in code]
    return heading + "{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
