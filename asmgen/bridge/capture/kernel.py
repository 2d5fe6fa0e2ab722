"""A kernel at one of its launches, and copies of its buffers."""

import copy
from collections.abc import Sequence

import numpy as np
from tinygrad.device import Buffer, Device
from tinygrad.dtype import AddrSpace
from tinygrad.helpers import ansistrip
from tinygrad.uop import Ops
from tinygrad.uop.ops import UOp

from asmgen.bridge.backend import Backend
from asmgen.bridge.edit import edit_in
from asmgen.bridge.guard import address, overlap
from asmgen.bridge.programs import label_of
from asmgen.frontend.atomics import reads, writes
from asmgen.frontend.buffers import Buffers, Parameter
from asmgen.frontend.dataflow import is_text, root_of
from asmgen.frontend.handwritten.carrier import handwritten_in
from asmgen.frontend.program import ProgramView


class CapturedKernel:
    """A kernel that is about to be launched. It can be kept: it holds no buffer afterwards."""

    def __init__(
        self,
        backend: Backend,
        program: UOp,
        ast: UOp | None,
        buffers: Sequence[Buffer],
        variables: dict[str, int],
    ) -> None:
        view, info = ProgramView(program), program.arg
        self.backend, self.program = backend, program
        # The kernel before lowering, unless it was compiled before the capture began.
        self.ast = ast
        self.name: str = info.function_name
        # tinygrad's own name for it, which may be any text.
        self.title: str = ansistrip(info.name)
        self.label = label_of(program)
        self.chip: str = info.target.arch
        self.device: str = buffers[0].device
        self.renderer = backend.make_renderer(info.target)
        self.uops = list(view.uops)
        self.assembly: str = view.text
        self.binary: bytes = view.binary
        self.edit = edit_in(program)
        # Set this during `on_kernel` to let the program go on with the generated code.
        self.drops_edit = False
        # And this to be handed it again at its next launch, or on its next shard.
        self.follows_launches = False
        grid, block = info.launch_dims(variables)
        self.grid, self.block = backend.limits.check(self.name, grid, block or ())
        names = (variable.expr for variable in info.vars)
        self.variables: dict[str, int] = dict(zip(names, info.vals(variables), strict=True))
        self.parameters = _parameters(self.uops, info.globals, buffers)
        self._buffers: Sequence[Buffer] | None = buffers

    def as_generated(self) -> "CapturedKernel":
        """With the program, the grid and the block that it would have had without its edit."""
        if self.edit is None:
            return self
        generated = copy.copy(self)
        generated.program = self.edit.original
        grid, block = generated.program.arg.launch_dims(self.variables)
        generated.grid, generated.block = self.backend.limits.check(self.name, grid, block or ())
        return generated

    def read_inputs(self) -> Buffers:
        """Copy the buffers as they are before the launch. This works only during `on_kernel`."""
        assert self._buffers is not None, "the kernel has been launched"
        buffers = self._buffers
        Device[self.device].synchronize()  # type: ignore[no-untyped-call]
        inputs = Buffers([], [(0, 0)] * len(buffers), [buffer.nbytes for buffer in buffers])
        offsets = [address(buffer)[1] for buffer in buffers]
        for group in _overlapping(buffers, self.parameters):
            start = min(offsets[position] for position in group)
            end = max(offsets[position] + buffers[position].nbytes for position in group)
            inputs.storages.append(np.empty(end - start, np.uint8))
            for position in group:
                buffer = buffers[position].ensure_allocated()
                inputs.places[position] = (len(inputs.storages) - 1, offsets[position] - start)
                buffer.allocator._copyout(inputs[position].data, buffer._buf)
        return inputs

    def release(self) -> None:
        self._buffers = None


def _parameters(
    uops: list[UOp], slots: Sequence[int], buffers: Sequence[Buffer]
) -> list[Parameter]:
    """tinygrad's own lists of inputs and outputs miss a buffer that is used as another type."""
    dtypes, read, written = {}, set(), set()
    if (handwritten := handwritten_in(uops)) is not None:
        read, written = set(handwritten.reads), set(handwritten.writes)
    elif is_text(uops):
        read, written = set(slots), set(slots)
    for uop in uops:
        if uop.op is Ops.PARAM and uop.addrspace is not AddrSpace.ALU:
            dtypes[uop.arg.slot] = uop.dtype
        for accesses, slots_seen in ((reads, read), (writes, written)):
            if accesses(uop) and (root := root_of(uop.src[0])).op is Ops.PARAM:
                slots_seen.add(root.arg.slot)
    return [
        Parameter(
            slot,
            dtypes.get(slot, buffer.dtype),
            buffer.nbytes,
            is_read=slot in read,
            is_written=slot in written,
        )
        for slot, buffer in zip(slots, buffers, strict=True)
    ]


def _overlapping(buffers: Sequence[Buffer], parameters: list[Parameter]) -> list[list[int]]:
    """The positions of the buffers, in groups that must share their memory."""

    def share(first: int, second: int) -> bool:
        is_written = parameters[first].is_written or parameters[second].is_written
        return is_written and overlap(buffers[first], buffers[second])

    groups: list[list[int]] = []
    for position in range(len(buffers)):
        joined = [group for group in groups if any(share(position, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([position, *(other for group in joined for other in group)])
    return groups
