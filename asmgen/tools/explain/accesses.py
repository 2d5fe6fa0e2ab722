"""What each load and store of a traced warp costs, by the rules of `asmgen profile`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from asmgen.bridge.cards import Multiprocessor
from asmgen.simulator.sample import Requests
from asmgen.simulator.trace import WARP_SIZE, Lanes, Step, Transfer
from asmgen.tools.profile import requests as rules

_WIDEST_BYTES = 16


class Access(NamedTuple):
    """One request of a step. `first` has each lane's offset, from which it moves `size` bytes."""

    step: int
    first: Transfer
    size: int
    # Sectors in global memory and cycles in shared memory, and the fewest that the bytes need.
    cost: int = 0
    least_cost: int = 0


def accesses_of(steps: Sequence[Step], hardware: Multiprocessor) -> list[Access]:
    found = [each for at, step in enumerate(steps) for each in _whole(at, step.transfers)]
    if not found:
        return []
    requests = _as_requests(found)
    sectors = rules.count_pieces(requests, hardware.sector_bytes)
    fewest = rules.fewest_sectors(requests, hardware.sector_bytes)
    cycles = rules.bank_cycles(requests, hardware.joins_pairs)
    costs = np.where(requests.space == "shared", cycles, (sectors, fewest)).T.tolist()
    return [
        each._replace(cost=cost, least_cost=least)
        for each, (cost, least) in zip(found, costs, strict=True)
    ]


def _whole(step: int, transfers: Sequence[Transfer]) -> Iterator[Access]:
    """A trace has a wide access element by element. Private memory has no sectors or banks."""
    open_: Access | None = None
    for each in (x for x in transfers if x.space != "local"):
        if open_ is not None and _follows(each, open_):
            open_ = open_._replace(size=open_.size + each.bits // 8)
            continue
        if open_ is not None:
            yield open_
        open_ = Access(step, each, each.bits // 8)
    if open_ is not None:
        yield open_


def _follows(transfer: Transfer, access: Access) -> bool:
    first = access.first
    is_alike = (transfer.is_store, transfer.buffer) == (first.is_store, first.buffer)
    ends = tuple(None if at is None else at + access.size for at in first.offsets)
    return is_alike and transfer.offsets == ends and access.size < _WIDEST_BYTES


def _as_requests(accesses: list[Access]) -> Requests:
    def in_all_lanes(offsets: Lanes) -> list[int]:
        return [-1 if at is None else at for at in offsets] + [-1] * (WARP_SIZE - len(offsets))

    address = np.array([in_all_lanes(each.first.offsets) for each in accesses])
    is_active, order = address >= 0, np.arange(len(accesses))
    return Requests(
        instruction=order,
        space=np.array([each.first.space for each in accesses]),
        is_store=np.array([each.first.is_store for each in accesses]),
        size=np.array([each.size for each in accesses]),
        time=order,
        weight=np.ones(len(accesses)),
        is_active=is_active,
        address=np.where(is_active, address, address[order, is_active.argmax(axis=1), None]),
    )
