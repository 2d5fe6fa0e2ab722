from pathlib import Path

from judge import hint, numbers, run

EXERCISE = Path(__file__).with_name("exercise.ptx")


def check(path):
    def function(x, y):
        return (x - y) * (x + y)

    inputs = [numbers(30), numbers(30, seed=1)]
    with hint("Hint: load y as x is loaded, from %rd2. Then use sub, add and mul, with .rn.f32."):
        run(path, function, inputs, function(*inputs))
    return "All 30 results are right."
