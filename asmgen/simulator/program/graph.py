"""Walks over a program's graph of blocks."""

import dataclasses
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from asmgen.simulator.program.blocks import Block, Program, Statement

_Node = TypeVar("_Node")
_State = TypeVar("_State")


def _reverse_postorder(entry: Block) -> list[Block]:
    order, seen = [], {entry}
    stack = [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        successor = next((each for each in successors if each not in seen), None)
        if successor is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(successor)
            stack.append((successor, iter(successor.successors)))
    return order[::-1]


def in_order(entry: Block, exit_block: Block) -> list[Block]:
    """The reachable blocks, with each loop in one piece and only loops' edges going backward."""
    blocks = _reverse_postorder(entry)
    rank = {block: index for index, block in enumerate(blocks)}
    predecessors = _predecessors(blocks)
    # A block sorts by the headers of the loops around it, outermost first.
    headers: dict[Block, list[int]] = {block: [] for block in blocks}
    for header in blocks:
        members: set[Block] = set()
        stack = list(predecessors[header])
        while stack:
            block = stack.pop()
            if block not in members and rank[block] >= rank[header]:
                members.add(block)
                headers[block].append(rank[header])
                stack += predecessors[block]
    return sorted(blocks, key=lambda block: (block is exit_block, *headers[block], rank[block]))


def has_statement(program: Program, kind: type) -> bool:
    blocks = reachable([program.entry], lambda block: block.successors)
    return any(isinstance(each, kind) for block in blocks for each in block.statements)


def rewrite(program: Program, statements: Callable[[Block], Iterable[Statement]]) -> Program:
    """A copy with new statements in each block. The blocks are visited in order."""
    copies = {
        block: dataclasses.replace(block, statements=list(statements(block)))
        for block in in_order(program.entry, program.exit)
    }
    for copy in copies.values():
        copy.successors = tuple(copies[each] for each in copy.successors)
    end = copies.get(program.exit, program.exit)
    return dataclasses.replace(program, entry=copies[program.entry], exit=end)


class Flow(Generic[_State]):
    """The worklist of a forward dataflow analysis. `join` combines the states of two paths."""

    def __init__(self, blocks: list[Block], join: Callable[[_State, _State], _State]) -> None:
        self.blocks, self.join = blocks, join
        self.position = {block: index for index, block in enumerate(blocks)}

    def run(self, starts: Iterable[Block], state: _State) -> Iterator[tuple[Block, _State]]:
        """The earliest block whose state at the start is new, until there is none."""
        self.at_start: dict[Block, _State] = {}
        self.pending: list[int] = []
        self.send(starts, state)
        while self.pending:
            block = self.blocks[heapq.heappop(self.pending)]
            yield block, self.at_start[block]

    def send(self, blocks: Iterable[Block], state: _State) -> None:
        for block in blocks:
            old = self.at_start.get(block)
            if (new := state if old is None else self.join(old, state)) != old:
                self.at_start[block] = new
                if self.position[block] not in self.pending:
                    heapq.heappush(self.pending, self.position[block])


def reachable(starts: Iterable[_Node], steps: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    found, pending = set(), list(starts)
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            pending += steps(block)
    return found


def before_barriers(blocks: list[Block]) -> set[Block]:
    """The blocks that end in a barrier, or can lead to one."""
    return reachable((each for each in blocks if each.barrier), _predecessors(blocks).__getitem__)


def _predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    return predecessors
