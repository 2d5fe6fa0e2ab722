import re
from importlib.metadata import entry_points

from judge import UnsolvedError, expect, generate, hint, numbers

import asmgen

EXERCISE = None  # It is the installed package.
REGISTERS = 8
CASES = {
    "x @ y": (lambda x, y: x @ y, [numbers(8, 12), numbers(12, 8, seed=1)]),
    "(x * x).sum(1)": (lambda x: (x * x).sum(1), [numbers(8, 101)]),
}


def check():
    if "TOY" not in entry_points(group="asmgen.targets").names:
        raise UnsolvedError("TOY is not installed: run `pip install -e ./lesson8`.")
    for name, (function, inputs) in CASES.items():
        with hint("Hint: `spell` must print the slot, and `step` must run `spill` and `reload`."):
            try:
                result, kernels = generate(function, inputs, "SIM+TOY", ASMGEN_CHECK="1")
            except asmgen.AsmgenError as error:
                raise UnsolvedError(f"{name} does not run: {error}") from None
            expect(result, function(*inputs))
        used = 1 + max(map(int, re.findall(r"\br(\d+)\b", "\n".join(kernels.values()))))
        if used > REGISTERS:
            raise UnsolvedError(
                f"{name} is right, but uses {used} registers, and the chip has {REGISTERS}.\n"
                "Hint: start with `register_limit` in `ToyLanguage`."
            )
    return f"Both programs are right, in {REGISTERS} registers."
