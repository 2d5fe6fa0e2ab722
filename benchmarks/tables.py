"""The benchmark's results as text."""

from benchmarks.compare import OURS, Kernel, Measure, is_nvidia

_NAME = 22


def _columns(chip: str) -> dict[str, int]:
    waits = {} if is_nvidia(chip) else {"trips": 7, "waits": 7}
    return {"executed": 10, "regs": 5, "warps": 6, "accesses": 9, "MB": 9, **waits, "ms": 5}


def heading(chip: str, back_ends: list[str]) -> str:
    columns = "".join(name.rjust(width) for name, width in _columns(chip).items())
    return (
        f"{chip:{_NAME}}{'':6}{''.join(' |' + name.center(len(columns)) for name in back_ends)}\n"
        f"{'':{_NAME}}{'cost':>6}{f' |{columns}' * len(back_ends)}"
    )


def row(chip: str, name: str, measures: dict[str, Measure]) -> str:
    """Instructions, accesses and waits are one warp's. Megabytes are the launch's."""
    cost = measures[OURS].per_launch / next(iter(measures.values())).per_launch
    return f"{name:{_NAME}}{cost:6.2f}" + "".join(_cells(chip, each) for each in measures.values())


def _cells(chip: str, measure: Measure) -> str:
    values = {
        "executed": measure.per_warp,
        "regs": f"{'*' * measure.spills}{measure.registers}",
        "warps": measure.resident_warps,
        "accesses": measure.accesses // measure.warps,
        "MB": f"{measure.accessed_bytes / 1e6:.1f}",
        "trips": measure.round_trips // measure.warps,
        "waits": measure.load_waits // measure.warps,
        "ms": "-" if measure.seconds is None else round(1000 * measure.seconds),
    }
    return " |" + "".join(f"{values[name]:>{width}}" for name, width in _columns(chip).items())


def summary(back_end: str, figures: dict[str, float]) -> str:
    return f"{back_end:14}" + "  ".join(f"{name} {value:.3g}" for name, value in figures.items())


def listing(title: str, kernel: Kernel) -> str:
    """The machine code, with how often one warp runs each instruction."""
    run, code = kernel.run, kernel.code
    top = (
        f"== {title}: {run.instructions} executed, {code.registers} registers, "
        f"{kernel.launch.blocks} blocks of {kernel.launch.threads} threads"
    )
    lines = (f"{at:5} {run.times[at]:6}x  {each}" for at, each in enumerate(code.rows))
    return "\n".join([top, *lines])
