"""What a wave starts with: the registers that its descriptor asks for, and garbage in the rest.

The arguments and the dispatch packet lie at fixed addresses. Constant propagation finds the loads
from there, which become the engine's arguments. So a pointer is followed through the registers,
and an access is checked against the buffer that it came from.
"""

from collections.abc import Sequence

from asmgen.errors import CompileError
from asmgen.simulator.program.blocks import (
    BLOCK_INDEX,
    BLOCK_SIZE,
    GRID_SIZE,
    SLOT,
    THREAD_INDEX,
    Assign,
    Ballot,
    Load,
    Program,
    Space,
    Statement,
)
from asmgen.simulator.program.values import Value, Variable, constant, resize, select, split
from asmgen_targets.rdna.binary import CodeObject
from asmgen_targets.rdna.binary.operand import EXEC_HI, EXEC_LO, TTMP0
from asmgen_targets.rdna.simulator.registers import GARBAGE, LANE, WAVE_SIZE, Registers, from_word
from asmgen_targets.rdna.simulator.step import in_lane

_ARGUMENTS_ADDRESS, _PACKET_ADDRESS = 1 << 40, 2 << 40
_POINTERS = {"kernarg_pointer": _ARGUMENTS_ADDRESS, "dispatch_pointer": _PACKET_ADDRESS}
# A load of the last argument may be widened up to the end of its cache line.
_LINE_BYTES = 64
# A dispatch packet starts with its type, and the number of its dimensions.
_PACKET_HEADER = 2 | 3 << 16


def readable_argument_bytes(code: CodeObject) -> int:
    return -(-code.descriptor.kernarg_bytes // _LINE_BYTES) * _LINE_BYTES


def start(
    code: CodeObject, registers: Registers, present: Value, is_full: bool, as_wave: bool
) -> list[Statement]:
    """Sets every register. A lane has a thread if `present`, and all have if `is_full`."""
    x, y, z = THREAD_INDEX
    thread = SLOT if as_wave else x + BLOCK_SIZE[0] * (y + BLOCK_SIZE[1] * z)
    # The garbage comes from variables that are never assigned, so the sanitizer knows it as unset.
    statements: list[Statement] = [
        Assign((LANE, registers.scc), (thread & WAVE_SIZE - 1, Variable(1, 1)))
    ]

    given = _given_sgprs(code)
    for number, register in registers.scalars.items():
        word = given.get(number, Variable(32, GARBAGE + number))
        statements.append(Assign(register, from_word(word)))
    statements.append(Assign((registers.exec.bit,), (present,)))
    if not is_full:
        statements.append(Ballot(registers.exec.word, present))

    packed = constant(0, 32)
    for axis, index in enumerate(THREAD_INDEX[: code.descriptor.thread_index_axes]):
        packed |= index << 10 * axis
    for number in {*registers.vectors, *registers.lanes}:
        variable, garbage = registers.vectors[number], Variable(32, GARBAGE + 0x100 + number)
        value = garbage if number else select(present, packed, garbage)
        statements.append(Assign((variable,), (value,)))
        for lane, view in registers.lanes.get(number, {}).items():
            statements.append(Assign(view, from_word(value if number else in_lane(value, lane))))
    return statements


def _given_sgprs(code: CodeObject) -> dict[int, Value]:
    descriptor, (x, y, z) = code.descriptor, BLOCK_INDEX
    given = {EXEC_LO: constant(-1, 32), EXEC_HI: constant(0, 32)}
    for name, numbers in descriptor.user_sgprs().items():
        if name in _POINTERS:
            given.update(zip(numbers, split(constant(_POINTERS[name], 64), 32), strict=True))
        elif name == "private_segment_size":
            given[numbers[0]] = constant(descriptor.scratch_bytes, 32)
    system = descriptor.system_sgprs(code.chip.generation)
    if "block_info" in system or descriptor.kernarg_preload:
        raise CompileError(
            f"cannot simulate kernel {code.name}: the simulator neither preloads arguments nor "
            "gives a wave its workgroup's information"
        )
    for name, number in system.items():
        given[number] = BLOCK_INDEX["xyz".index(name[-1])]
    if code.chip.generation == 4:
        given[TTMP0 + 9] = x
        if axes := set(descriptor.block_index_axes) - {0}:
            given[TTMP0 + 7] = y & 0xFFFF | z << 16 if 2 in axes else y & 0xFFFF
    return given


class FixedMemory:
    """The arguments and the dispatch packet. `pointers` has the offsets of buffers' addresses."""

    def __init__(self, code: CodeObject, program: Program, pointers: Sequence[int]) -> None:
        self._code = code
        self._program = program
        self._pointers = pointers
        self._argument_bytes = readable_argument_bytes(code)
        # The start of an hsa_kernel_dispatch_packet_t, whose grid is counted in threads.
        self._packet = [
            constant(_PACKET_HEADER, 32),
            BLOCK_SIZE[0] | BLOCK_SIZE[1] << 16,
            BLOCK_SIZE[2],
            *(blocks * threads for blocks, threads in zip(GRID_SIZE, BLOCK_SIZE, strict=True)),
            constant(code.descriptor.scratch_bytes, 32),
            constant(code.descriptor.lds_bytes, 32),
        ]

    def __call__(self, load: Load, address: int) -> list[Value] | None:
        bits = load.targets[0].bits
        if load.space is not Space.GLOBAL or address % (bits // 8):
            return None
        if hidden := self._code.hidden_arguments.get(address - _ARGUMENTS_ADDRESS):
            raise CompileError(
                f"cannot simulate kernel {self._code.name}: it reads {hidden}, and tinygrad fills "
                "no hidden argument. Pass the value as an argument; or, for HIP's blockDim and "
                "gridDim, compile with -mcode-object-version=4"
            )
        values = []
        for at in range(address, address + 4 * len(load.targets), 4):
            if (word := self._word(at - at % 4)) is None:
                return None
            values.append(resize(word >> at % 4 * 8, bits))
        return values

    def _word(self, address: int) -> Value | None:
        if 0 <= address - _PACKET_ADDRESS < 4 * len(self._packet):
            return self._packet[(address - _PACKET_ADDRESS) // 4]
        offset = address - _ARGUMENTS_ADDRESS
        if offset - offset % 8 in self._pointers:
            return split(self._program.argument(offset - offset % 8, 64), 32)[offset % 8 // 4]
        return self._program.argument(offset, 32) if 0 <= offset < self._argument_bytes else None
