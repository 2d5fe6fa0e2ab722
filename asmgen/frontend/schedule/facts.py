"""What the scheduler knows of a chip."""

from dataclasses import dataclass

from asmgen.frontend.schedule.cores import Core


@dataclass(frozen=True)
class ChipFacts:
    """A target gives these. One name covers many cards, so they are those of a large one."""

    multiprocessors: int
    # The most that one block may have.
    shared_bytes: int
    # How many threads a multiprocessor needs, to hide the wait for memory.
    busy_threads: int = 1024
    usual_block: int = 128
    largest_block: int = 1024
    # The most that one lane loads at once, the least that memory gives, and a line of the cache.
    vector_bytes: int = 16
    sector_bytes: int = 32
    line_bytes: int = 128
    # How many terms of a sum a multiprocessor gets through in the time that a launch takes.
    launch_terms: int = 48 * 1024
    # What the blocks on one multiprocessor share: registers of 32 bits, and shared memory.
    registers: int = 64 * 1024
    all_shared_bytes: int = 64 * 1024
    # The bytes that a multiprocessor gets in a cycle, from the L2 cache and from memory.
    cache_rate: int = 24
    memory_rate: int = 12
    cores: tuple[Core, ...] = ()
    # Whether the target selects `ops.LOAD_MATRICES`, and whether it gains from `ops.SETTLE`.
    loads_matrices: bool = False
    copies_asynchronously: bool = False

    @property
    def threads(self) -> int:
        """How many threads fill the chip."""
        return self.multiprocessors * self.busy_threads
