"""The words and numbers that the terminal and the page have in common."""

from asmgen.tools.profile.estimate import LAUNCH
from asmgen.tools.profile.records import KernelProfile, Profile

COLUMNS = ("Share", "Time", "Launches", "Over light", "Bound by", "Source", "Kernel")


def amount(number: float, unit: str) -> str:
    """Three digits and a prefix, as in `12.3 MB`."""
    number = float(f"{number:.3g}")
    scales = {prefix.strip(): 10.0 ** (15 - 3 * at) for at, prefix in enumerate("PTGMk mµn")}
    prefix = next((prefix for prefix, scale in scales.items() if number >= scale), "")
    return f"{number / scales[prefix]:.3g} {prefix}{unit}"


def counted(number: int, noun: str, ending: str = "s") -> str:
    return f"{number:,} {noun}{ending * (number != 1)}"


def headline(profile: Profile) -> str:
    kernels, cards = profile.kernels, " and the ".join(card.title for card in profile.cards)
    launches = counted(sum(each.launches for each in kernels), "launch", "es")
    seconds, light = (
        sum(getattr(x, name) for x in kernels) for name in ("seconds", "light_seconds")
    )
    starts = sum(each.resource_seconds[LAUNCH] * each.launches for each in kernels)
    basis = f"measured on {', '.join(profile.measured_on)}"
    if not profile.measured_on:
        basis = f"estimated for the {cards}, not measured"
    elif any(each.measured_seconds is None for each in kernels):
        basis = f"in part estimated, and in part {basis}"
    return (
        f"{launches} of {counted(len(kernels), 'kernel')}: {amount(seconds, 's')}, {basis}. "
        f"At the speed of light they would take {amount(light, 's')}, "
        f"of which {amount(starts, 's')} is for launching them."
    )


def row(kernel: KernelProfile) -> tuple[str, ...]:
    """A cell for each of `COLUMNS`."""
    return (
        f"{kernel.share:.1%}",
        f"{amount(kernel.seconds, 's')} {_basis(kernel)}",
        f"{kernel.launches:,}",
        f"{kernel.over_light:.1f}",
        kernel.bound,
        kernel.source,
        kernel.name + " (edited)" * kernel.edited,
    )


def origin(kernel: KernelProfile) -> str:
    return f"from {kernel.source}" + (f", called from {kernel.caller}" if kernel.caller else "")


def _basis(kernel: KernelProfile) -> str:
    return "estimated" if kernel.measured_seconds is None else "measured"


def facts(kernel: KernelProfile) -> dict[str, str]:
    """The figures of one launch."""
    grid, block = (" x ".join(map(str, sizes)) for sizes in (kernel.grid, kernel.block))
    seconds, light = (
        amount(each / kernel.launches, "s") for each in (kernel.seconds, kernel.light_seconds)
    )
    needed, moved, dram = (
        amount(each, "B") for each in (kernel.bytes_needed, kernel.bytes_moved, kernel.dram_bytes)
    )
    sectors, fewest = kernel.sectors_per_request, kernel.fewest_sectors_per_request
    conflicts = f"{kernel.bank_conflicts:,} in {counted(kernel.shared_requests, 'request')}"
    registers = counted(kernel.registers, "register") if kernel.registers else "registers unknown"
    return {
        "Launch": f"grid {grid}, block {block}, {kernel.lanes:.0%} of lanes in use",
        "Time": f"{seconds} {_basis(kernel)}; the speed of light is {light}",
        "Bytes": f"{needed} needed; {moved} moved through L2, and {dram} through DRAM",
        "Requests": f"{kernel.global_requests:,} to global memory, and "
        f"{kernel.shared_requests:,} to shared memory",
        "Sectors": f"{sectors:.3g} a request; {fewest:.3g} would do" if sectors else "no request",
        "Bank conflicts": conflicts if kernel.shared_requests else "no shared memory is used",
        "Occupancy": f"{kernel.occupancy:.1%}, of {kernel.most_occupancy:.0%} that the limit on "
        f"{kernel.occupancy_limit} allows; {registers}, {amount(kernel.shared_bytes, 'B')} shared",
        "Advice": kernel.advice,
    }
