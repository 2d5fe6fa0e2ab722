from pathlib import Path

from counts import check_result, kernel_in, profile, require, require_coalescing
from judge import PTX, RDNA, numbers

EXERCISE = Path(__file__).with_name("exercise.py")
SIZE, TILE = 1024, 32


def check(path):
    kernel, x, w = kernel_in(path), numbers(45, 70), numbers(37, 70, seed=1)
    for device in (PTX, RDNA):
        check_result(kernel, [x, w], x @ w.T, device)
    counts = profile(path, *[(SIZE, SIZE)] * 3)
    require_coalescing(counts)
    # Each row of a tile is one request: of two tiles in each step, and of the outputs.
    steps = SIZE // TILE
    most = steps**2 * (2 * steps + 1) * TILE
    require(
        counts.global_requests <= most,
        f"it makes {counts.global_requests:,} requests to global memory. "
        f"With tiles of both operands, {most:,} are enough.",
    )
    require(
        not counts.bank_conflicts,
        f"bank conflicts cost {counts.bank_conflicts:,} cycles in {counts.shared_requests:,} "
        "requests to shared memory.",
    )
    return f"On an H100 it would take {counts.estimated_seconds * 1e6:.0f} µs, by estimate."
