"""Follows the lessons as a reader would, in a copy of the course and an environment of its own.

In a `console` block, each line after `$ ` is run. It must succeed, unless it ends with `# fails`.
The lines below it are an excerpt of its output, in which `...` stands for lines that are left out.
A `diff` block names a file after `---`, and its `-` lines are replaced there with its `+` lines.

When the generated code has changed, this brings the excerpts up to date. Read the prose after it.

    python -m tests.course.lessons [NUMBER ...]
"""

import difflib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

COURSE = Path(__file__).parents[2] / "docs" / "course"
BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
GAP = "..."


def page_of(number):
    return COURSE / f"lesson{number}" / "README.md"


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


class Reader:
    def __init__(self, folder):
        self.course = folder.resolve() / "course"
        litter = shutil.ignore_patterns("kernels", "asmgen-reproducers", "*.egg-info")
        shutil.copytree(COURSE, self.course, ignore=litter)
        # It borrows our packages, and what a lesson installs stays in it.
        venv.create(folder / "venv", symlinks=True)
        (packages,) = folder.glob("venv/lib/*/site-packages")
        ours = sysconfig.get_path("purelib")
        (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
        programs = folder / "venv" / "bin"
        for name in ("asmgen", "pip"):
            (programs / name).write_text(f'#!/bin/sh\nexec python -P -m {name} "$@"\n')
            (programs / name).chmod(0o755)
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("ASMGEN_") and name not in ("DEV", "DEVICE", "FORCE_COLOR")
        } | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
            "PARALLEL": "0",
            "PYTHONUNBUFFERED": "1",
            "PIP_NO_INDEX": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # To pip, 0 here means no isolation.
        }

    def follow(self, page):
        """Do all that the text `page` says, and give it with excerpts of the real output."""

        def follow_block(block):
            if block[1] == "diff":
                self.edit(block[2])
                return block[0]
            lines = []
            for step in re.split(r"^\$ ", block[2], flags=re.MULTILINE)[1:]:
                command, *quoted = step.splitlines()
                lines += [f"$ {command}", *excerpt(quoted, self.run(command).splitlines())]
            return "\n".join(["```console", *lines, "```"])

        return BLOCK.sub(follow_block, page)

    def run(self, command):
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.course,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert result.returncode == command.endswith("# fails"), f"$ {command}\n{result.stdout}"
        return result.stdout.replace(f"{self.course}{os.sep}", "").rstrip()

    def edit(self, diff):
        heading, *lines = diff.splitlines()
        (path,) = self.course.glob(heading.removeprefix("--- "))
        old, new = ("\n".join(x[1:] for x in lines if x[0] in (sign, " ")) for sign in "-+")
        pattern = r"\s+".join(map(re.escape, old.split()))
        text, count = re.subn(pattern, lambda _: new.strip(), path.read_text())
        assert count == 1, f"{path.name} has this {count} times:\n{old}"
        path.write_text(text)


def excerpt(quoted, output):
    """The lines of `output` that `quoted` stands for, with the same gaps."""
    lines, start = [], 0
    pieces = [piece.splitlines() for piece in "\n".join(quoted).split(f"\n{GAP}\n")]
    if not quoted:
        return []
    has_head, has_tail = quoted[0] != GAP, quoted[-1] != GAP
    for at, piece in enumerate(pieces):
        piece = [line for line in piece if line != GAP]
        first, end = _find(piece, output, start)
        first = 0 if has_head and at == 0 else first
        end = len(output) if has_tail and at == len(pieces) - 1 else end
        lines += [GAP] * (first > start) + [line.rstrip() for line in output[first:end]]
        start = end
    return lines + [GAP] * (start < len(output))


def _find(piece, output, start):
    """Where `piece` stands in `output`, or failing that, the lines most like its two ends."""
    piece, output = squeezed("\n".join(piece)), squeezed("\n".join(output))
    for first in range(start, len(output)):
        if output[first : first + len(piece)] == piece:
            return first, first + len(piece)

    def most_like(line, start):
        places = range(start, len(output))
        assert places, f"the output ends before anything like {line!r}"
        return max(places, key=lambda at: difflib.SequenceMatcher(None, line, output[at]).ratio())

    first = most_like(piece[0], start)
    return first, most_like(piece[-1], first) + 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reader = Reader(Path(scratch))
        for path in map(page_of, sys.argv[1:] or range(1, 11)):
            path.write_text(reader.follow(path.read_text()))
