"""The stages of the report, the most valuable first."""

import importlib.util
import shutil
from dataclasses import dataclass

# The names of the columns of times.
OURS, PYTORCH = "asmgen", "PyTorch"


@dataclass(frozen=True)
class Job:
    """One process of a stage. It runs the steps that the function `steps` of a module gives."""

    stage: str
    variant: str
    dev: str
    steps: str
    wrapper: tuple[str, ...] = ()
    # Why it cannot run here, if it cannot.
    obstacle: str = ""

    @property
    def name(self) -> str:
        return f"{self.stage} {self.variant}".strip()


# The stages of a round run side by side. Nothing else may use the GPU while times are taken.
ROUNDS = (
    ("selftest", "faults", "workloads", "tiles", "training", "export"),
    ("times",),
    ("accuracy", "fuzz", "sanitizer"),
)
STAGES = [stage for stages in ROUNDS for stage in stages]


def jobs(target: str, is_gpu: bool) -> list[Job]:
    """Every job for the target PTX or RDNA."""
    # tinygrad's NV driver is left out: it raises the card's clocks, and may reset a card.
    vendor, ours = ("CUDA", "CUDA+PTX") if target == "PTX" else ("AMD", "RDNA")
    # Unless it is named, tinygrad passes over an NVRTC that fails for a renderer of its own.
    peer = "CUDA:CUDA" if target == "PTX" else vendor
    launchers = {ours: "", f"{vendor}:ASMGEN": ""}
    if target == "PTX":
        launchers["PYCUDA+PTX"] = _needs_module("pycuda")
    no_gpu = "" if is_gpu else "it needs a real GPU"
    sanitizer = ("compute-sanitizer", "--error-exitcode=1")
    no_sanitizer = "it is for NVIDIA's GPUs" if target != "PTX" else _needs_program(sanitizer[0])
    return [
        *(Job("selftest", dev, dev, "checks.selftest", (), why) for dev, why in launchers.items()),
        Job("faults", "", ours, "checks.known_faults"),
        *(Job("workloads", name, ours, f"checks.{name}_workloads") for name in _SETS),
        Job("tiles", "", ours, "tiles.products"),
        *(Job("tiles", dev, dev, "tiles.launches", (), why) for dev, why in launchers.items()),
        *(Job("training", dev, dev, "checks.training", (), why) for dev, why in launchers.items()),
        Job("export", "Python", ours, "checks.export_to_python"),
        Job("export", "C", ours, "checks.export_to_c", (), _needs_program("make")),
        Job("times", OURS, ours, "timing.tinygrad_times"),
        Job("times", f"DEV={vendor}", peer, "timing.tinygrad_times"),
        Job("times", PYTORCH, ours, "pytorch.times", (), no_gpu or _needs_module("torch")),
        Job("accuracy", "", ours, "checks.accuracy"),
        Job("fuzz", "kernels", ours, "checks.fuzzed_kernels"),
        Job("fuzz", "tensors", ours, "checks.fuzzed_tensors"),
        *(
            Job(
                "sanitizer",
                tool,
                ours,
                "checks.small_workloads",
                (*sanitizer, f"--tool={tool}"),
                no_gpu or no_sanitizer,
            )
            for tool in ("memcheck", "racecheck")
        ),
    ]


_SETS = ("first", "second", "decode")


def _needs_module(name: str) -> str:
    return "" if importlib.util.find_spec(name) else f"{name} is not installed"


def _needs_program(name: str) -> str:
    return "" if shutil.which(name) else f"{name} is not on the PATH"
