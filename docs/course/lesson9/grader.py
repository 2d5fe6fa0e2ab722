from pathlib import Path

from counts import check_result, kernel_in, profile, require, require_coalescing
from judge import PTX, RDNA, numbers

EXERCISE = Path(__file__).with_name("exercise.py")
ROWS, COLUMNS = 4096, 1024


def check(path):
    kernel = kernel_in(path)
    for shape, device in (((131, 101), PTX), ((5, 7), RDNA)):
        x = numbers(*shape)
        check_result(kernel, [x], x.sum(1), device)
    counts = profile(path, (ROWS,), (ROWS, COLUMNS))
    require_coalescing(counts)
    requests, most = counts.global_requests / ROWS, COLUMNS // 32 + 1
    require(
        requests <= most,
        f"a row of {COLUMNS} takes {requests:.4g} requests. {most - 1} loads and a store will do.",
    )
    require(not counts.shared_requests, "it uses shared memory. Shuffles need none.")
    return (
        f"On an H100 it would take {counts.over_light:.1f} times the least possible, by estimate."
    )
