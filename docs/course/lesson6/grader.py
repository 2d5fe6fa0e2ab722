import runpy
from pathlib import Path

import listing
from judge import UnsolvedError, hint, numbers, run
from listing import file_of

EXERCISE = Path(__file__).with_name("exercise.py")
KERNEL, RESULT = Path(__file__).with_name("virtual.ptx"), Path("result.ptx")
# The most values of each file that the kernel has alive at once.
GOAL = {"%rd": 4, "%r": 2, "%f": 3, "%p": 1}


def function(rows, x, factors):
    return (rows * x).sum(1) * factors


def check(path):
    student = runpy.run_path(str(path))
    heading, code = listing.read(KERNEL.read_text())
    chosen = student["allocate"](student["live_ranges"](code))
    virtual = [register for each in code for register in each.writes]
    for register in virtual:
        if not isinstance(chosen.get(register), int) or chosen[register] < 0:
            raise UnsolvedError(f"{register} needs a number, and has {chosen.get(register)!r}.")
    names = {register: f"{file_of(register)}{chosen[register]}" for register in virtual}
    follow_values(code, names)

    allocated = [each.renamed(names) for each in code]
    RESULT.write_text(listing.write(heading, allocated))
    inputs = [numbers(2, 101), numbers(101, seed=1), numbers(2, seed=2)]
    run(RESULT, function, inputs, function(*inputs))
    counts = listing.registers_in(allocated)
    if any(counts[file] > most for file, most in GOAL.items()):
        with hint("Hint: a register is free again after the last read of its value."):
            raise UnsolvedError(
                f"The results are right, but it uses {spell(counts)}.\n{spell(GOAL)} are enough."
            )
    return f"The kernel runs in {spell(counts)}. It is in {RESULT}."


def follow_values(code, names):
    """Track which value each real register holds, on a path that takes the loop twice."""
    top = next(at for at, each in enumerate(code) if each.label)
    bottom = next(at for at, each in enumerate(code) if each.target)
    writers = {}
    for step, each in enumerate(code[: bottom + 1] + code[top:]):
        for register in each.reads:
            if register not in (writer := writers[names[register]]).writes:
                when = " on the loop's second trip" * (bottom < step <= 2 * bottom - top + 1)
                raise UnsolvedError(
                    f"`{each.text}` reads {register}{when},\n"
                    f"but `{writer.text}` has overwritten it: they share a number."
                )
        writers.update((names[register], each) for register in each.writes)


def spell(counts):
    return ", ".join(f"{counts[file]} {file}" for file in GOAL)
