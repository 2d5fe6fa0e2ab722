import re
from pathlib import Path

from judge import RDNA, UnsolvedError, numbers, run, text_of

EXERCISE = Path(__file__).with_name("exercise.s")
# How many loads can still be under way when each of these runs.
IN_FLIGHT = {"v_rcp_f32": 2, "v_mul_f32": 1}


def function(x, y, z):
    return x / y + z


def check(path):
    inputs = [numbers(30, seed=seed) for seed in range(3)]
    run(path, function, inputs, function(*inputs), RDNA)
    in_flight = 0
    for number, line in enumerate(text_of(path).splitlines(), 1):
        op, *operands = re.split(";|//", line)[0].lower().split() or [""]
        if op.startswith("global_load"):
            in_flight += 1
        elif op == "s_waitcnt":
            in_flight = min(in_flight, allowed_by("".join(operands)))
        elif in_flight < (most := IN_FLIGHT.get(op[:9], 0)):
            raise UnsolvedError(
                f"The kernel is right, but waits for too much. At line {number}, `{op}` runs with "
                f"{in_flight} loads in flight, and could with {most}.\n"
                "Hint: vector loads finish in order, so count those that come after the one needed."
            )
    return "No rule is broken, and each load is waited for as late as it can be."


def allowed_by(wait):
    """A wait is spelled with counters, or as a number that has vmcnt in its upper six bits."""
    if match := re.search(r"vmcnt\((\w+)\)", wait):
        return int(match[1], 0)
    return 63 if "cnt" in wait else int(wait, 0) >> 10
