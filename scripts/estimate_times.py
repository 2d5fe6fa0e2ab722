"""Estimate each workload's time on a card, with tinygrad's schedules and with ours. No GPU is used.

The times are `asmgen profile`'s, from sample blocks on the simulator at the full size.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tinygrad import Tensor

from asmgen.tools.profile.session import Session
from tests import toolchain
from tests.decode_workloads import DECODE_WORKLOADS
from tests.workloads import WORKLOADS, Workload

ALL_WORKLOADS = WORKLOADS | DECODE_WORKLOADS
# Arithmetic bounds these, and memory the rest.
PRODUCTS = ("gemm_", "conv3x3", "conv_stem", "conv_backward", "attention", "prefill_")


def estimate(workload: Workload, card: str, schedule: str) -> tuple[float, float]:
    """The microseconds that its launches take, and would take at the speed of light."""
    os.environ["ASMGEN_SCHEDULE"] = schedule
    session = Session(runs_kernels=False)
    session.run(lambda: Tensor.realize(*workload.empty()), gpu=card)
    kernels = session.profile().kernels
    seconds = sum(kernel.estimated_seconds for kernel in kernels)
    return seconds * 1e6, sum(kernel.light_seconds for kernel in kernels) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("card", help="as for `asmgen profile --gpu`")
    parser.add_argument("names", nargs="*", help="default: the workloads that memory bounds")
    parser.add_argument("--products", action="store_true", help="those that arithmetic bounds")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - ALL_WORKLOADS.keys():
        parser.error(f"{min(unknown)!r} is not one of {', '.join(ALL_WORKLOADS)}")
    toolchain.configure()
    rows = []
    print(f"{'Estimated µs':20}{'tinygrad':>10}{'asmgen':>10}{'speedup':>10}{'over light':>12}")
    chosen = [name for name in ALL_WORKLOADS if name.startswith(PRODUCTS) == options.products]
    for name in options.names or chosen:
        theirs, _ = estimate(ALL_WORKLOADS[name], options.card, "tinygrad")
        ours, light = estimate(ALL_WORKLOADS[name], options.card, "asmgen")
        rows.append((theirs / ours, ours / light))
        print(
            f"{name:20}{theirs:10.1f}{ours:10.1f}{rows[-1][0]:10.2f}{rows[-1][1]:12.2f}", flush=True
        )
    speedup, over_light = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{f'Geometric mean of {len(rows)}':40}{speedup:10.2f}{over_light:12.2f}")


if __name__ == "__main__":
    main()
