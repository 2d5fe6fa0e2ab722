"""A register allocator in two steps. `listing.py` describes an instruction."""

from listing import file_of


def live_ranges(code):
    """Give `{register: (first, last)}`: the positions between which its value is wanted.

    Instruction n reads at position 2 * n, and writes at 2 * n + 1. Each has the lists `reads` and
    `writes`. A label has its name in `label`, and a branch has that name in `target`.
    """
    # TODO: this says that every value is wanted from the start to the end.
    return {register: (0, 2 * len(code)) for each in code for register in each.writes}


def allocate(ranges):
    """Give `{register: number}`. Two in one file share a number only if their ranges are apart."""
    # TODO: this never uses a number twice.
    numbers = {}
    for register in ranges:
        numbers[register] = sum(file_of(other) == file_of(register) for other in numbers)
    return numbers
