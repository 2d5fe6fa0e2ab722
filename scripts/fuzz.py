#!/usr/bin/env python3
"""Run the fuzzer for as long as you like, and count the programs. See docs/testing.md.

    python scripts/fuzz.py --count 10000 --seed 1 --kind kernels --device SIM+RDNA::gfx1201

The exit status is 0 if no case failed, and 1 if any did.
"""

import argparse
import ast
import os
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests import toolchain

DEVICES = ("SIM+PTX::sm_89", "SIM+RDNA::gfx1100", "SIM+RDNA::gfx1201")
KINDS = ("kernels", "tensors", "schedules", "products", "analyses", "parsers")
ROW = "{:<20}{:<10}{:>8}{:>11}{:>8}{:>20}"


def processor_seconds() -> float:
    """With those of ptxas and llvm-mc."""
    return sum(os.times()[:4])


def fuzz(device: str, kind: str, options: argparse.Namespace) -> bool:
    """Print a row of the table, and the smallest failing case if there is one."""
    from tinygrad import Context

    from tests.fuzz.cases import Case
    from tests.fuzz.checks import CHECKS
    from tests.fuzz.search import search

    start = processor_seconds()
    with Context(DEV=device):
        if options.replay:
            print(CHECKS[kind](Case(*options.replay)) or "")
            return True
        outcome = search(CHECKS[kind], options.count, options.seed, not options.no_shrink)
    cost = (processor_seconds() - start) / max(outcome.passed, 1)
    failed = outcome.failure is not None
    counts = outcome.passed, len(outcome.set_aside), int(failed)
    print(ROW.format(device, kind, *counts, f"{cost:.2f}"), flush=True)
    for case, cause in outcome.set_aside:
        print(f"  Set aside {tuple(case)}: {cause}")
    if failed:
        traceback.print_exception(outcome.error, limit=-4, file=sys.stdout)
        print(f'Again: --device {device} --kind {kind} --replay "{tuple(outcome.failure)}"')
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare random programs with NumPy.")
    parser.add_argument("--device", action="append", help=f"default: {', '.join(DEVICES)}")
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    parser.add_argument("--count", type=int, default=100, help="cases of each kind on each device")
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other cases")
    parser.add_argument("--no-shrink", action="store_true", help="report a failure as it was found")
    parser.add_argument("--replay", type=ast.literal_eval, metavar="CASE", help="run one case")
    options = parser.parse_args()
    if options.count < 1:
        parser.error("--count must be at least 1")

    # No random kernel is seen twice, so none belongs in the user's cache.
    with tempfile.TemporaryDirectory(prefix="asmgen-fuzz-") as cache:
        os.environ.update(XDG_CACHE_HOME=cache, ASMGEN_CHECK="1", PARALLEL="0")
        os.environ.pop("CACHEDB", None)
        toolchain.configure()
        if not options.replay:
            print(
                ROW.format("device", "kind", "passed", "set aside", "failed", "CPU-seconds a case")
            )
        kinds, devices = options.kind or KINDS, options.device or DEVICES
        results = [fuzz(device, kind, options) for device in devices for kind in kinds]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
