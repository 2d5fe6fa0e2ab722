"""Checks a lesson's exercise: `python check.py 3`. The status is 0 if it is solved, and else 1."""

import argparse
import importlib
import sys
from pathlib import Path

from judge import UnsolvedError

import asmgen


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson", type=int, choices=range(1, 11))
    parser.add_argument("file", type=Path, nargs="?", help="a file in place of the exercise")
    options = parser.parse_args(arguments)
    grader = importlib.import_module(f"lesson{options.lesson}.grader")
    files = [] if grader.EXERCISE is None else [options.file or _shortened(grader.EXERCISE)]
    if options.file and not files:
        parser.error(f"lesson {options.lesson} checks an installed package, not a file")
    if files and not files[0].is_file():
        parser.error(f"there is no file {files[0]}")
    try:
        print(f"Solved. {grader.check(*files)}")
    except UnsolvedError as error:
        print(f"Not yet. {error}")
        return 1
    except asmgen.AsmgenError as error:
        print(f"The check cannot run: {error}", file=sys.stderr)
        return 2
    return 0


def _shortened(path):
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


if __name__ == "__main__":
    sys.exit(main())
