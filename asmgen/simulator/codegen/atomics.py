"""The updates that an `Atomic` can make, and the native code that makes them.

An update is any expression of the old value and the operands. The lanes take turns, and each
repeats a compare-and-swap until no other host thread has come between its load and its store.
"""

from collections.abc import Callable

from asmgen.simulator.codegen import floats, layout
from asmgen.simulator.codegen.access import resolve_symbol
from asmgen.simulator.codegen.host import ENTRY, linker
from asmgen.simulator.codegen.writer import Term, Writer
from asmgen.simulator.program.blocks import Atomic
from asmgen.simulator.program.values import (
    Value,
    Variable,
    compare,
    fadd,
    intrinsic,
    join,
    select,
    split,
)

Update = Callable[..., Value]

UPDATES: dict[str, Update] = {
    "add": lambda old, operand: old + operand,
    "sub": lambda old, operand: old - operand,
    "and": lambda old, operand: old & operand,
    "or": lambda old, operand: old | operand,
    "xor": lambda old, operand: old ^ operand,
    "smin": lambda old, operand: intrinsic("smin", old, operand),
    "smax": lambda old, operand: intrinsic("smax", old, operand),
    "umin": lambda old, operand: intrinsic("umin", old, operand),
    "umax": lambda old, operand: intrinsic("umax", old, operand),
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: select(compare("eq", old, expected), new, old),
    # These count round from 0 to `last`.
    "inc": lambda old, last: select(compare("uge", old, last), 0, old + 1),
    "dec": lambda old, last: select(compare("uge", old - 1, last), last, old - 1),
}


def float_update(form: floats.Format, function: Update = fadd, flushes: bool = False) -> Update:
    """The update of each number of a word by `function`. It may flush subnormals, in and out."""

    def flushed(number: Value) -> Value:
        return floats.flush(number, form) if flushes else number

    def numbers(word: Value) -> list[Value]:
        return [floats.widen(flushed(part), form) for part in split(word, form.bits)]

    def update(old: Value, operand: Value) -> Value:
        results = map(function, numbers(old), numbers(operand))
        return join([flushed(floats.narrow(result, form)) for result in results])

    return update


def atomic_symbol(atomic: Atomic, lanes: int) -> str:
    """`void (ptr worker, ptr table, ptr region, ptr rows, i64 mask, i64 site)`.

    `%rows` has the lanes' addresses and then each operand, as 64-bit words. The old values take the
    place of the addresses.
    """
    bits, writer = atomic.target.bits, Writer(1)
    word, size = f"i{bits}", bits // 8
    old, *operands = (Variable(bits) for _ in (atomic.target, *atomic.values))
    writer.terms[old] = Term("%old", bits)
    for row, operand in enumerate(operands, 1):
        address = writer.emit(f"getelementptr i64, ptr %own, i64 {row * lanes}")
        writer.terms[operand] = Term(writer.emit(f"load {word}, ptr {address}"), bits)
    new = writer.typed(writer.evaluate(atomic.update(old, *operands), {}), varying=False)
    declarations, update = "\n".join(writer.declarations.values()), "\n".join(writer.lines)
    text = f"""{declarations}
declare i1 @{resolve_symbol()}(ptr, ptr, ptr, i64, i64, i64, i64)
define void {ENTRY}(ptr %worker, ptr %table, ptr %region, ptr %rows, i64 %mask, i64 %site)
    nounwind {{
start:
  %resolved = call i1 @{resolve_symbol()}(
    ptr %worker, ptr %region, ptr %rows, i64 %mask, i64 {size}, i64 {size}, i64 %site)
  br i1 %resolved, label %next, label %done
next:
  %waiting = phi i64 [%mask, %start], [%others, %answer]
  %previous = phi {word} [0, %start], [%result, %answer]
  %more = icmp ne i64 %waiting, 0
  br i1 %more, label %take, label %done
take:
  %lane = call i64 @llvm.cttz.i64(i64 %waiting, i1 true)
  %below = sub i64 %waiting, 1
  %others = and i64 %waiting, %below
  %own = getelementptr i64, ptr %rows, i64 %lane
  %flag = getelementptr [{lanes} x i32], ptr %table, i64 {layout.PRESENT_ROW}, i64 %lane
  %present = load i32, ptr %flag
  %is_present = icmp ne i32 %present, 0
  ; A spare lane repeats the thread before it, so it gets that one's result.
  br i1 %is_present, label %try, label %answer
try:
  %pointer = load ptr, ptr %own
  %old = load atomic {word}, ptr %pointer monotonic, align {size}
  {update}
  %outcome = cmpxchg ptr %pointer, {word} %old, {new} seq_cst seq_cst
  %swapped = extractvalue {{{word}, i1}} %outcome, 1
  br i1 %swapped, label %answer, label %try
answer:
  %result = phi {word} [%previous, %take], [%old, %try]
  store {word} %result, ptr %own
  br label %next
done:
  ret void
}}"""
    return linker().library_symbol(text)
