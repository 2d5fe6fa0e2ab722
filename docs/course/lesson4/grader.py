from pathlib import Path

import listing
import numpy as np
from judge import UnsolvedError, hint, numbers, run, text_of

EXERCISE = Path(__file__).with_name("exercise.ptx")


def neighbours(padded):
    return padded[:-2] + padded[2:]


def check(path):
    x = numbers(31)
    with hint("Hint: each load needs a predicate, and a value for when the predicate is false."):
        run(path, lambda x: neighbours(x.pad((1, 1))), [x], neighbours(np.pad(x, 1)))
    if any(each.target for each in listing.read(text_of(path))[1]):
        raise UnsolvedError("The results are right. Now get them with no branch.")
    return "No thread leaves the buffer, and none branches."
