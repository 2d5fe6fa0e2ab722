from functools import partial
from pathlib import Path

from judge import hint, numbers, run
from tinygrad import Variable

EXERCISE = Path(__file__).with_name("exercise.ptx")
HINTS = {
    7: "Hint: put a label above the loads. Below them, step both addresses, count, and branch.",
    100: "Hint: the last element of a row is number 99.",
    0: "Hint: a loop that tests at its end runs at least once. Branch round it.",
}


def dot(length, x, y):
    n = Variable("n", 0, 100).bind(length)
    return (x[:, :n] * y[:, :n]).sum(1)


def check(path):
    x, y = numbers(2, 100), numbers(2, 100, seed=1)
    for n, text in HINTS.items():
        with hint(f"That was with n = {n}.\n{text}"):
            run(path, partial(dot, n), [x, y], (x[:, :n] * y[:, :n]).sum(1))
    return "The sums are right for n = 7, 100 and 0."
