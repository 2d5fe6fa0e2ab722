"""The errors that a launch raises. The plugin imports them without loading LLVM."""

from typing import NamedTuple

from asmgen.errors import SimulatorFaultError


class Quotation(NamedTuple):
    """An instruction for a reader, with whatever is known of its place."""

    text: str
    # How many of the kernel's instructions come before it.
    position: int | None = None
    line: int | None = None
    address: int | None = None
    origin: str | None = None

    def __str__(self) -> str:
        places = [] if self.line is None else [f"line {self.line}"]
        places += [] if self.address is None else [f"at {self.address:#x}"]
        origin = f"\n    from {self.origin}" if self.origin else ""
        return f"{', '.join(places)}: {self.text}{origin}"


class ThreadFaultError(SimulatorFaultError):
    """A fault, and the instructions that it is about: the faulting one first."""

    def __init__(self, heading: str, quotations: list[Quotation]) -> None:
        super().__init__(heading, quotations)
        self.heading = heading
        self.quotations = quotations

    def __str__(self) -> str:
        return "\n  ".join([self.heading, *map(str, self.quotations)])


class TimeLimitError(ThreadFaultError):
    """A launch was stopped at its `time_limit`. It quotes the end of a loop that was running."""
