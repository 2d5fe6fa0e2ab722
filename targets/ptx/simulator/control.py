"""Branches and barriers."""

from asmgen.simulator.program.blocks import BARRIERS, Arrive, Block, Site, Trap
from asmgen.simulator.program.values import TRUE, compare, constant
from asmgen_targets.ptx.simulator.context import WARP_SIZE, Decoder, InstructionTable
from asmgen_targets.ptx.simulator.datatypes import U32
from asmgen_targets.ptx.simulator.syntax import Instruction, Name, Number, Operand, Targets

INSTRUCTIONS = InstructionTable()


def _label(decoder: Decoder, operand: Operand) -> Block:
    is_plain = isinstance(operand, Name) and operand == Name(operand.text)
    target = decoder.lookup(operand) if isinstance(operand, Name) and is_plain else None
    if not isinstance(target, Block):
        raise decoder.error("expected a label")
    return target


@INSTRUCTIONS.define("bra")
def _branch(decoder: Decoder) -> None:
    decoder.flag("uni")  # The engine finds out for itself which branches are uniform.
    decoder.translation.branch(_label(decoder, *decoder.operands(1)), decoder.guard)


@INSTRUCTIONS.define("brx")
def _branch_by_index(decoder: Decoder) -> None:
    decoder.required(("idx",))
    decoder.flag("uni")
    chosen, table = decoder.operands(2)
    index, targets = decoder.read(chosen, U32), isinstance(table, Name) and decoder.lookup(table)
    if not isinstance(targets, Targets):
        raise decoder.error("expected the label of .branchtargets")
    for number, name in enumerate(targets.labels):
        is_taken = compare("eq", index, number) & (decoder.guard or TRUE)
        decoder.translation.branch(_label(decoder, Name(name)), is_taken)
    site = Site(decoder.instruction.line, "the index is past the last of the branch's targets")
    decoder.emit(Trap(decoder.translation.program.add_site(site), decoder.guard))


@INSTRUCTIONS.define("nanosleep")
def _sleep(decoder: Decoder) -> None:
    decoder.read(decoder.operands(1)[0], decoder.type(("u32",)))


@INSTRUCTIONS.define("ret", "exit", "trap")
def _end(decoder: Decoder) -> None:
    program = decoder.translation.program
    decoder.operands(0)
    if decoder.opcode == "ret":
        decoder.flag("uni")
    elif decoder.opcode == "trap":
        decoder.emit(Trap(program.add_site(Site(decoder.instruction.line, "trap")), decoder.guard))
    target = decoder.translation.returns[-1] if decoder.opcode == "ret" else program.exit
    decoder.translation.branch(target, decoder.guard)


def is_partial_barrier(instruction: Instruction) -> bool:
    """Whether it gives a count of threads, or has its number in a register."""
    if instruction.opcode not in ("bar", "barrier") or "warp" in instruction.modifiers:
        return False
    return [type(operand) for operand in instruction.operands] != [Number]


@INSTRUCTIONS.define("bar", "barrier")
def _barrier(decoder: Decoder) -> None:
    translation = decoder.translation
    decoder.refuse("red", "cluster")
    waits = decoder.required(("sync", "arrive")) == "sync"
    if waits and decoder.flag("warp"):
        # The lanes of one vector run in step, so it is enough that a warp is one.
        decoder.read(decoder.operands(1)[0], U32)
        translation.program.warp_size = translation.program.threads_in_step = WARP_SIZE
        return
    decoder.flag("cta")
    decoder.flag("aligned")
    operands = decoder.operands(1 if waits and len(decoder.instruction.operands) < 2 else 2)
    number, threads, *_ = *(decoder.read(operand, U32) for operand in operands), constant(0, 32)
    if number.opcode == "constant" and number.detail >= BARRIERS:
        raise decoder.error(f"a block has {BARRIERS} barriers")
    if threads.opcode == "constant" and threads.detail % WARP_SIZE:
        raise decoder.error(f"the count of threads must be a multiple of {WARP_SIZE}")
    after = Block()
    if decoder.guard:
        translation.branch(after, ~decoder.guard)
    if translation.counts_arrivals:
        site = translation.program.add_site(Site(decoder.instruction.line, "barrier"))
        decoder.emit(Arrive(number, threads, waits, site))
        translation.program.warp_size = WARP_SIZE
    translation.block.barrier, translation.block.line = True, decoder.instruction.line
    translation.continue_in(after)
