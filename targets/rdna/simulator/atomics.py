"""Atomics on global memory and LDS: what each makes of the old word and its data.

The two spaces share their operations, and differ in spelling. Float atomics on LDS follow the
descriptor's denormal mode. Those on global memory keep denormals, as LLVM has it.
"""

from collections.abc import Callable

from asmgen.simulator.codegen import floats
from asmgen.simulator.codegen.atomics import UPDATES, float_update
from asmgen.simulator.program.blocks import Atomic, Space
from asmgen.simulator.program.values import Value, Variable, compare, fadd, join, select
from asmgen_targets.rdna.simulator import floating, integer
from asmgen_targets.rdna.simulator.memory import address_of
from asmgen_targets.rdna.simulator.step import Formulas, Handlers, Step

HANDLERS = Handlers()
_UPDATES = Formulas()


_UPDATES.update(
    {
        "(?:swap|storexchg)_b..": UPDATES["exch"],
        "(add|sub|and|or|xor|inc|dec)_[ub]..": lambda name, *words: UPDATES[name](*words),
        "rsub_u..": lambda old, data: data - old,
        "(min|max)_([iu])..": integer.extreme,
        "(?:csub|sub_clamp)_u32": lambda old, data: old - integer.extreme("min", "u", old, data),
        "cond_sub_u32": lambda old, data: select(compare("uge", old, data), old - data, old),
        "wrap_b32": lambda old, a, b: select(compare("uge", old, a), old - a, old + b),
        "mskor_b..": lambda old, mask, bits: old & ~mask | bits,
        "cmp(?:swap|store)_b..": lambda old, new, expected: UPDATES["cas"](old, expected, new),
        "cmp(?:swap|store)_f..": lambda old, new, expected: select(
            floating.compare_numbers("eq", old, expected), new, old
        ),
        "add_f32": fadd,
        "pk_add_f16": float_update(floats.HALF),
        "pk_add_bf16": float_update(floats.BFLOAT),
        "(min|max)(?:_num)?_f..": lambda name, old, data: floating.extreme(name, "none", old, data),
    }
)


def _update(step: Step, operation: str, space: Space) -> Callable[..., Value]:
    found = _UPDATES.find(operation)
    if found is None:
        raise step.error("the simulator does not know this instruction")
    function, names = found
    if space is Space.SHARED and operation.endswith(("_f32", "_f64")):
        return lambda *words: step.flush_result(function(*names, *map(step.flush_source, words)))
    return lambda *words: function(*names, *words)


def _atomic(step: Step, operation: str, space: Space, values: list[Value]) -> None:
    update = _update(step, operation, space)
    old, size = Variable(values[0].bits), values[0].bits // 8
    address = address_of(step, space, step.instruction.modifiers["offset"])
    site = step.site("atomic", space, size, size)
    step.emit(Atomic(tuple(values), space, *address, site, step.active, target=old, update=update))
    step.result(old)


@HANDLERS.define(r"global_atomic_(\w+)")
def _global(step: Step, operation: str) -> None:
    """A compare-and-swap has the new word and then the expected one in a single operand."""
    data = step.words(step.instruction.sources[1])
    count = 2 if operation.endswith("64") else 1
    values = [join(data[at : at + count]) for at in range(0, len(data), count)]
    _atomic(step, operation, Space.GLOBAL, values)


@HANDLERS.define(r"ds_(\w+?)(?:_rtn)?(_(?:[biuf]|bf)(?:16|32|64))")
def _shared(step: Step, name: str, kind: str) -> None:
    """It matches all that is left of the LDS's instructions, and refuses those that are not its."""
    values = [join(step.words(each)) for each in step.instruction.sources[1:]]
    _atomic(step, name + kind, Space.SHARED, values)
