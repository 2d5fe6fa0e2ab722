"""Loop unrolling, within the target's budget of code size.

Needs: SSA form.
Guarantees: the same operations in the same order, with fewer branches. Only innermost loops that
count their trips change. A short one disappears, which may make the next one innermost.

    loop (9 trips)                loop (4 trips)
      %i = phi 0, ...               %j = phi 0, ...  (steps by 2)
      body(%i)                      body(%j)
    end_loop                        body(%j + 1)
                                  end_loop
                                  body(8)

If the number of trips is known only at run time, the old loop stays, to run the last few.

The gain is mostly in later passes. The copies' addresses differ by constants, which become offsets,
and their loads can be in flight together, so that they wait for memory only once.
"""

from asmgen.compiler.ir import (
    Access,
    AssemblyInstruction,
    Kernel,
    Label,
    Operand,
    Register,
    Space,
    ops,
)
from asmgen.compiler.ir.builder import Builder
from asmgen.compiler.machine import Machine

# Past this many copies, the loop's own three instructions no longer matter.
_MOST_COPIES = 32
# A loop of unknown length runs up to this many of its trips one by one, so it gets no more copies.
_MOST_SYMBOLIC_COPIES = 8
# A lane needs about this many bytes in flight to keep memory busy. So a loop that reads fewer gets
# up to four copies, even at several times the budget.
_BYTES_IN_FLIGHT, _COPIES_IN_FLIGHT, _BUDGETS_IN_FLIGHT = 128, 4, 5
# Integer operations that are mostly address arithmetic, which offset folding removes.
_INDEXING = frozenset((ops.ADD, ops.MUL, ops.SHL, ops.ADDRESS))


def unroll_loops(kernel: Kernel, machine: Machine) -> None:
    """Copies a loop's body, so that fewer branches run and more loads are in flight."""
    if not any(instruction.op is ops.LOOP for instruction in kernel.instructions):
        return
    builder = Builder(kernel)
    for instruction in builder.walk():
        if instruction.op is ops.END_LOOP:
            body = builder.regions[-1][1:]
            copies = _choose_copies(instruction, body, machine.unroll_budget)
            if copies > 1 or instruction.label.trips == 1:
                top, *body = builder.take_region()
                _Unroller(builder, top, body, instruction).run(copies)
                continue
        builder.append(instruction)


def _choose_copies(end: AssemblyInstruction, body: list[AssemblyInstruction], budget: int) -> int:
    """How many trips the new body covers."""
    counter, trips = end.label.counter, end.label.trips
    # Nothing would overlap across a barrier.
    if counter is None or any(each.op is ops.LOOP or each.op is ops.BARRIER for each in body):
        return 1
    work = max(_work(body), 1)
    most = budget // work
    if read := sum(map(_global_bytes_read, body)):
        in_flight = (
            _BYTES_IN_FLIGHT // read,
            _COPIES_IN_FLIGHT,
            _BUDGETS_IN_FLIGHT * budget // work,
        )
        most = max(most, min(in_flight))
    if trips is None:
        # A power of two, so that a mask gives the trips that the new loop covers.
        largest = min(most, _MOST_SYMBOLIC_COPIES, counter.high // 2)
        return 1 << max(largest, 1).bit_length() - 1
    if trips <= most:
        return trips
    largest = min(most, _MOST_COPIES)
    # Trips left over are copies too, so a smaller count that leaves none is often the better one.
    counts = range(largest, largest // 2, -1)
    fitting = [copies for copies in counts if copies + trips % copies <= most]
    # With a multiple of 4, neighbouring accesses stay aligned for a wide one on every trip.
    aligned = [copies for copies in fitting if copies % 4 == 0 and copies >= 8]
    return (*aligned, *fitting, max(largest // 2, 1))[0]


def _global_bytes_read(instruction: AssemblyInstruction) -> int:
    access = instruction.detail
    if not isinstance(access, Access) or access.buffer.space is not Space.GLOBAL:
        return 0
    return len(instruction.outputs) * access.bits // 8


def _work(body: list[AssemblyInstruction]) -> int:
    """About how many instructions the body will be in the end."""
    work = 0.0
    for instruction in body:
        op = instruction.op
        if op is ops.MUL and instruction.outputs[0].type.is_float:
            work += 0.25  # Most become part of a multiply-add.
        elif op in _INDEXING and instruction.outputs[0].type.is_integer:
            work += 0.125
        elif op is not ops.PHI:
            work += 1
    return int(work)


class _Unroller:
    def __init__(
        self,
        builder: Builder,
        top: AssemblyInstruction,
        body: list[AssemblyInstruction],
        end: AssemblyInstruction,
    ) -> None:
        assert end.label.counter is not None
        self.builder, self.top, self.end, self.counter = builder, top, end, end.label.counter
        count = next(at for at, instruction in enumerate(body) if instruction.op is not ops.PHI)
        self.phis, self.body = body[:count], body[count:]
        # What each phi is on the trip that is copied next.
        self.carried: dict[Operand, Operand] = {phi.outputs[0]: phi.inputs[0] for phi in self.phis}

    def run(self, copies: int) -> None:
        label, constant = self.end.label, self.builder.kernel.constant
        if (trips := label.trips) is None:
            self._run_symbolic(copies)
            return
        looped = 0 if trips < 2 * copies else trips - trips % copies
        if looped:
            label.trips = looped // copies
            self._loop(label, copies, constant(self.counter.type, looped), looped == trips)
        for trip in range(looped, trips):
            self._trip(constant(self.counter.type, trip), is_last=trip == trips - 1)

    def _run_symbolic(self, copies: int) -> None:
        """The old loop is left at least one trip, as later code may read what its body computes."""
        builder, old, test = self.builder, self.end.label, self.end.inputs[0].definition
        assert test is not None
        kernel, (_, bound) = builder.kernel, test.inputs
        looped = builder.compute(ops.AND, builder.compute(ops.ADD, bound, -1), -copies)
        looped.low, looped.high = 0, self.counter.high & -copies
        guard, firsts = kernel.label(f"{old}_short"), self.carried.copy()
        builder.mark(
            ops.IF, guard, builder.compare(ops.LESS, kernel.constant(bound.type, 0), looped)
        )
        self._loop(kernel.label(f"{old}_by_{copies}"), copies, looped, is_all=False)
        builder.mark(ops.END_IF, guard)
        for phi in self.phis:
            (value,), (_, following) = phi.outputs, phi.inputs
            first = looped
            if value is not self.counter:
                first = builder.emit(ops.PHI, value.type, firsts[value], self.carried[value])
            phi.inputs = (first, following)
        old.counter = None  # It no longer starts at 0.
        for instruction in (self.top, *self.phis, *self.body, self.end):
            builder.follow(instruction)
            builder.append(instruction)

    def _loop(self, label: Label, copies: int, looped: Operand, is_all: bool) -> None:
        """A loop over the first `looped` trips, which may be all of them."""
        builder = self.builder
        builder.follow(self.top)
        builder.mark(ops.LOOP, label)
        phis = {old: builder.phi(first) for old, first in self.carried.items()}
        self.carried.update(phis)
        counter = label.counter = phis[self.counter]
        counter.low, counter.high, label.step = 0, looped.high - copies, copies
        for trip in range(copies):
            self._trip(builder.compute(ops.ADD, counter, trip), is_all and trip == copies - 1)
        following = self.carried[self.counter] = builder.compute(ops.ADD, counter, copies)
        for old, phi in phis.items():
            builder.carry(phi, self.carried[old])
        builder.mark(ops.END_LOOP, label, builder.compare(ops.LESS, following, looped))

    def _trip(self, counter: Operand, is_last: bool) -> None:
        """Emit one trip. The last is the original body, whose registers later code still reads."""
        renamed = self.carried | {self.counter: counter}
        if is_last:
            for phi in self.phis:
                self.builder.follow(phi)
                move = (ops.MOVE, phi.outputs, (renamed[phi.outputs[0]],), None, phi.source)
                self.builder.append(AssemblyInstruction(*move))
            for instruction in self.body:
                self.builder.follow(instruction)
                self.builder.append(instruction)
            renamed = {}
        else:
            self._copy_body(renamed)
        self.builder.follow(self.end)
        for phi in self.phis:
            self.carried[phi.outputs[0]] = renamed.get(phi.inputs[1], phi.inputs[1])

    def _copy_body(self, renamed: dict[Operand, Operand]) -> None:
        kernel, lookup = self.builder.kernel, renamed.get
        labels: dict[Label, Label] = {}
        for instruction in self.body:
            self.builder.follow(instruction)
            outputs: list[Register] = []
            for old in instruction.outputs:
                new = renamed[old] = kernel.register(old.type)
                new.low, new.high = old.low, old.high
                outputs.append(new)
            detail, predicate = instruction.detail, instruction.predicate
            if isinstance(detail, Label):
                detail = labels.get(detail) or labels.setdefault(detail, kernel.label("if"))
            self.builder.append(
                AssemblyInstruction(
                    instruction.op,
                    tuple(outputs),
                    tuple(map(lookup, instruction.inputs, instruction.inputs)),
                    predicate and lookup(predicate, predicate),
                    instruction.source,
                    detail,
                )
            )
