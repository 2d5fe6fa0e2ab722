"""The AMD cards whose times `asmgen profile` can estimate. docs/profile.md says how well."""

from dataclasses import replace

from asmgen.bridge.cards import Card, Latencies, Multiprocessor
from asmgen.simulator.costs import Unit
from asmgen_targets.rdna.chips import CHIPS, MAX_LDS_BYTES, MAX_WAVES_PER_SIMD

_SIMDS = 2
_RATES = {Unit.SINGLE: 256, Unit.HALF: 512, Unit.DOUBLE: 8, Unit.SPECIAL: 16, Unit.SCALAR: 64}


def _compute_unit(chip: str, tensor_rate: int) -> Multiprocessor:
    return Multiprocessor(
        schedulers=_SIMDS,
        most_warps=_SIMDS * MAX_WAVES_PER_SIMD,
        most_blocks=_SIMDS * MAX_WAVES_PER_SIMD,
        registers=CHIPS[chip].vgprs_per_simd,
        register_granule=CHIPS[chip].vgpr_granule,
        shared_bytes=MAX_LDS_BYTES,
        reserved_shared_bytes=0,
        shared_granule=512,
        l1_bytes=32 << 10,
        shares_l1=False,
        sector_bytes=128,
        lines_per_cycle=1,
        least_request_cycles=1,
        joins_pairs=False,
        l2_bytes_per_cycle=64,
        shares_tensor_unit=True,
        rates=_RATES | {Unit.TENSOR: tensor_rate},
    )


_RX_7900_XTX = Card(
    name="rx7900xtx",
    title="RX 7900 XTX",
    chip="gfx1100",
    multiprocessor=_compute_unit("gfx1100", tensor_rate=512),
    multiprocessors=96,
    hertz=2.5e9,
    latencies=Latencies(arithmetic=5, tensor=32, shared=35, l1=75, l2=340, dram=551),
    dram_bandwidth=0.9 * 960e9,
    l2_bandwidth=3.3e12,
    cache_bytes=96 << 20,
    launch_seconds=3.9e-6,
)
CARDS = (
    _RX_7900_XTX,
    replace(
        _RX_7900_XTX,
        name="rx9070xt",
        title="RX 9070 XT",
        chip="gfx1201",
        multiprocessor=_compute_unit("gfx1201", tensor_rate=1024),
        multiprocessors=64,
        hertz=2.97e9,
        dram_bandwidth=0.9 * 640e9,
        cache_bytes=64 << 20,
    ),
)
