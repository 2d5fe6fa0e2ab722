"""A register allocator in two steps. `listing.py` describes an instruction."""

from listing import file_of


def live_ranges(code):
    """Give `{register: (first, last)}`: the positions between which its value is wanted.

    Instruction n reads at position 2 * n, and writes at 2 * n + 1. Each has the lists `reads` and
    `writes`. A label has its name in `label`, and a branch has that name in `target`.
    """
    ranges, labels = {}, {}
    for n, instruction in enumerate(code):
        for register in instruction.reads:
            ranges[register] = (ranges[register][0], 2 * n)
        for register in instruction.writes:
            first = ranges[register][0] if register in ranges else 2 * n + 1
            ranges[register] = (first, 2 * n + 1)
        if instruction.label:
            labels[instruction.label] = 2 * n
        if instruction.target in labels:
            # What comes into the loop from above is wanted again on the next trip.
            top = labels[instruction.target]
            for register, (first, last) in ranges.items():
                if first < top < last:
                    ranges[register] = (first, 2 * n)
    return ranges


def allocate(ranges):
    """Give `{register: number}`. Two in one file share a number only if their ranges are apart."""
    numbers = {}
    for register in sorted(ranges, key=ranges.get):
        start = ranges[register][0]
        taken = {
            number
            for other, number in numbers.items()
            if file_of(other) == file_of(register) and ranges[other][1] >= start
        }
        numbers[register] = min(set(range(len(taken) + 1)) - taken)
    return numbers
