"""Selection of integer and bool arithmetic: the scalar unit if the result is uniform."""

from collections.abc import Callable

from asmgen.compiler.ir import BOOL, I32, I64, AssemblyInstruction, Constant, Opcode, Operand, ops
from asmgen_targets.rdna.codegen.expansion.primitives import PICK_BITS
from asmgen_targets.rdna.codegen.instructions import Unit, inline_spelling, is_vgpr, machine_op
from asmgen_targets.rdna.codegen.selection.emitter import Emitter, Source, Words

Rule = Callable[[Emitter, AssemblyInstruction], Words]

# The scalar and the vector instruction for an operation on words.
_BINARY = {
    ops.ADD: ("s_add_i32", "v_add_nc_u32"),
    ops.SUB: ("s_sub_i32", "v_sub_nc_u32"),
    ops.AND: ("s_and_b32", "v_and_b32"),
    ops.OR: ("s_or_b32", "v_or_b32"),
    ops.XOR: ("s_xor_b32", "v_xor_b32"),
    ops.MAX: ("s_max_i32", "v_max_i32"),
    ops.MAX_UNSIGNED: ("s_max_u32", "v_max_u32"),
    ops.MUL_HIGH: ("s_mul_hi_i32", "v_mul_hi_i32"),
    ops.MUL_HIGH_UNSIGNED: ("s_mul_hi_u32", "v_mul_hi_u32"),
}
_SHIFTS = {ops.SHL: ("lshl", "b"), ops.SHR: ("lshr", "b"), ops.SAR: ("ashr", "i")}
_CARRIES = {
    ops.ADD: (("s_add_u32", "s_addc_u32"), ("v_add_co_u32", "v_add_co_ci_u32")),
    ops.SUB: (("s_sub_u32", "s_subb_u32"), ("v_sub_co_u32", "v_sub_co_ci_u32")),
}
# Each comparison on the scalar unit and on the vector unit, less its width.
TESTS = {
    ops.LESS: ("s_cmp_lt_i", "v_cmp_lt_i"),
    ops.LESS_UNSIGNED: ("s_cmp_lt_u", "v_cmp_lt_u"),
    ops.EQUAL: ("s_cmp_eq_u", "v_cmp_eq_u"),
    ops.NOT_EQUAL: ("s_cmp_lg_u", "v_cmp_ne_u"),
}
# A vector instruction that does `outer(inner(a, b), c)`.
_FUSED = {
    ops.ADD: {ops.SHL: "v_lshl_add_u32", ops.ADD: "v_add3_u32", ops.XOR: "v_xad_u32"},
    ops.OR: {ops.SHL: "v_lshl_or_b32", ops.AND: "v_and_or_b32", ops.OR: "v_or3_b32"},
    ops.XOR: {ops.XOR: "v_xor3_b32"},
    ops.MAX: {ops.MAX: "v_max3_i32"},
}


def is_zero(word: Operand) -> bool:
    return isinstance(word, Constant) and word.value == 0


def binary(emitter: Emitter, op: Opcode, a: Operand | int, b: Operand | int) -> Operand:
    """`a op b` on words."""
    a, b = emitter.word(a), emitter.word(b)
    if op in (ops.ADD, ops.OR, ops.XOR) and (is_zero(a) or is_zero(b)):
        return b if is_zero(a) else a
    if op is ops.AND and isinstance(b, Constant) and b.value in (0, -1):
        return a if b.value else b
    if op is ops.ADD and isinstance(a, Constant) and isinstance(b, Constant):
        return emitter.word(a.value + b.value)
    if is_vgpr(a) or is_vgpr(b):
        return emitter.vector_word(_BINARY[op][1], a, b)
    return emitter.scalar(_BINARY[op][0], a, b)


def shift(emitter: Emitter, op: Opcode, value: Operand, count: Operand | int) -> Operand:
    value, count = emitter.word(value), emitter.word(count)
    if is_zero(count) or is_zero(value):
        return value
    name, kind = _SHIFTS[op]
    if is_vgpr(value) or is_vgpr(count):
        return emitter.vector_word(f"v_{name}rev_{kind}32", count, value)
    return emitter.scalar(f"s_{name}_{kind}32", value, count)


def multiply_add(emitter: Emitter, a: Operand, b: Operand, c: Operand | int) -> Operand:
    """`a * b + c` on words. Ranges often allow a shift or a 24-bit multiplier, which is faster."""
    x, y, z = emitter.word(a), emitter.word(b), emitter.word(c)
    if is_zero(x) or is_zero(y):
        return z
    is_vector = any(map(is_vgpr, (x, y, z)))
    if isinstance(y, Constant) and y.value > 0 and y.value.bit_count() == 1:
        count = y.value.bit_length() - 1
        if count and not is_zero(z):
            if is_vector:
                return emitter.vector_word("v_lshl_add_u32", x, count, z)
            if count <= 4:
                return emitter.scalar(f"s_lshl{count}_add_u32", x, z)
        return binary(emitter, ops.ADD, shift(emitter, ops.SHL, x, count), z)
    low, high = min(a.low, b.low), max(a.high, b.high)
    kind = "u32_u24" if low >= 0 and high < 1 << 24 else None
    kind = kind or ("i32_i24" if low >= -(1 << 23) and high < 1 << 23 else None)
    if is_vector and kind:
        if is_zero(z):
            return emitter.vector_word(f"v_mul_{kind}", x, y)
        return emitter.vector_word(f"v_mad_{kind}", x, y, z)
    if is_vgpr(x) or is_vgpr(y):
        return binary(emitter, ops.ADD, emitter.vector_word("v_mul_lo_u32", x, y), z)
    return binary(emitter, ops.ADD, emitter.scalar("s_mul_i32", x, y), z)


def wide_source(emitter: Emitter, value: Operand) -> Source:
    """A 64-bit input. A small constant needs no pair of registers."""
    if isinstance(value, Constant) and inline_spelling(value) is not None:
        return Source((value,))
    return Source(emitter.words(value))


def _wide_sum(emitter: Emitter, op: Opcode, a: Words, b: Words) -> Words:
    scalar_names, (first, second) = _CARRIES[op]
    if is_zero(b[0]):
        return a[0], binary(emitter, op, a[1], b[1])
    if not any(map(is_vgpr, a + b)):
        return emitter.scalar_chain(scalar_names, a, b)
    low, carry = emitter.vector_alu(first, a[0], b[0], carry=True)
    return low, emitter.vector_alu(second, a[1], b[1], carry, carry=True)[0]


def _wide_product(emitter: Emitter, a: Words, b: Words) -> Words:
    if is_vgpr(a[0]) or is_vgpr(b[0]):
        name = "v_mad_u64_u32" if emitter.chip.generation == 3 else "v_mad_co_u64_u32"
        low, high, _ = emitter.vector_alu(name, a[0], b[0], 0, width=2, carry=True)
    else:
        low = emitter.scalar("s_mul_i32", a[0], b[0])
        high = emitter.scalar("s_mul_hi_u32", a[0], b[0])
    return low, multiply_add(emitter, a[1], b[0], multiply_add(emitter, a[0], b[1], high))


def _widened(emitter: Emitter, value: Operand) -> Words:
    """`value` as 64 bits, with its sign."""
    words = emitter.words(value)
    if value.type is I64:
        return words
    if value.low >= 0 or value.high < 0:
        return words[0], emitter.word(-(value.high < 0))
    return words[0], shift(emitter, ops.SAR, words[0], 31)


def _arithmetic(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    op, (a, b) = instruction.op, instruction.inputs
    if a.type is BOOL:
        return (_mask_logic(emitter, op, a, b),)
    if a.type is I64:
        x, y = emitter.words(a), emitter.words(b)
        if op in _CARRIES:
            return _wide_sum(emitter, op, x, y)
        return tuple(binary(emitter, op, *pair) for pair in zip(x, y, strict=True))
    for inner_op, name in _FUSED.get(op, {}).items():
        for inner, other in ((a, b), (b, a)):
            inputs = emitter.made_by(inner_op, inner)
            # An inner instruction that has swallowed another is better left as it is.
            is_plain = inputs and is_plain_vector(emitter.word(inner))
            if inputs and is_plain and emitter.are_near(inner.definition, instruction):
                return (emitter.vector_word(name, *inputs, other),)
    return (binary(emitter, op, a, b),)


def is_plain_vector(word: Operand) -> bool:
    return is_vgpr(word) and word.definition is not None and len(word.definition.inputs) == 2


def _mask_logic(emitter: Emitter, op: Opcode, a: Operand, b: Operand) -> Operand:
    for plain, other in ((a, b), (b, a)):
        if op is not ops.XOR and other.definition is not None and other.definition.op is ops.NOT:
            return emitter.scalar(f"s_{op}_not1_b32", plain, *other.definition.inputs, type_=BOOL)
    return emitter.scalar(_BINARY[op][0], a, b, type_=BOOL)


def _not(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    (mask,) = instruction.inputs
    for op, name in ((ops.AND, "s_nand_b32"), (ops.OR, "s_nor_b32")):
        if inputs := emitter.made_by(op, mask):
            return (emitter.scalar(name, *inputs, type_=BOOL),)
    return (emitter.scalar("s_not_b32", mask, type_=BOOL),)


def _negate(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    words, zero = emitter.words(instruction.inputs[0]), emitter.word(0)
    if len(words) == 2:
        return _wide_sum(emitter, ops.SUB, (zero, zero), words)
    return (binary(emitter, ops.SUB, zero, words[0]),)


def _multiply(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    """A product, a multiply-add, or an address, which is one with the addend first."""
    if instruction.op is ops.ADDRESS:
        c, a, b = instruction.inputs
    else:
        a, b, c, *_ = (*instruction.inputs, emitter.kernel.constant(instruction.inputs[0].type, 0))
    if c.type is I32:
        return (multiply_add(emitter, a, b, c),)
    product = _wide_product(emitter, _widened(emitter, a), _widened(emitter, b))
    return _wide_sum(emitter, ops.ADD, product, emitter.words(c))


def _shift(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    op, (value, count) = instruction.op, instruction.inputs
    if value.type is I32:
        return (shift(emitter, op, value, count),)
    words = low, high = emitter.words(value)
    if isinstance(count, Constant) and 32 <= count.value < 64:
        if op is ops.SHL:
            return emitter.word(0), shift(emitter, op, low, count.value - 32)
        fill = shift(emitter, op, high, 31) if op is ops.SAR else emitter.word(0)
        return shift(emitter, op, high, count.value - 32), fill
    name, kind = _SHIFTS[op]
    if any(map(is_vgpr, (*words, emitter.word(count)))):
        suffix = "_e64" if op is ops.SHL and emitter.chip.generation == 4 else ""
        return emitter.vector_alu(f"v_{name}rev_{kind}64{suffix}", count, Source(words), width=2)
    outputs = emitter.vector(I32, 2, 2, uniform=True)
    scalar_op = machine_op(f"s_{name}_{kind}64", Unit.SCALAR, (2, 2, 1))
    inputs = (*emitter.in_sgprs(words), emitter.word(count))
    return emitter.share(AssemblyInstruction(scalar_op, outputs, inputs, None, instruction.source))


def scalar_condition(emitter: Emitter, condition: Operand) -> tuple[str, Operand, Operand]:
    """A scalar comparison that holds where a uniform bool is true."""
    definition = condition.definition
    if definition is not None and definition.op in TESTS:
        a, b = definition.inputs
        return TESTS[definition.op][0] + "32", a, b
    return "s_cmp_lg_u32", condition, emitter.word(0)


def _compare(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    (a, b), output, constant = instruction.inputs, instruction.outputs[0], emitter.kernel.constant
    if output.uniform:
        test = scalar_condition(emitter, output)
        return (emitter.scalar_choice(test, constant(BOOL, True), constant(BOOL, False)),)
    sources = (wide_source(emitter, each) if a.type is I64 else each for each in (a, b))
    return emitter.vector_alu(f"{TESTS[instruction.op][1]}{a.type.bits}", *sources, type_=BOOL)


def _select(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    condition, chosen, other = instruction.inputs
    words: list[Operand] = []
    for a, b in zip(emitter.words(chosen), emitter.words(other), strict=True):
        if a is b:
            words.append(a)
        elif instruction.outputs[0].uniform:
            words.append(emitter.scalar_choice(scalar_condition(emitter, condition), a, b))
        else:
            words.append(emitter.vector_word("v_cndmask_b32", b, a, condition))
    return tuple(words)


def _rotate(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    value, count = instruction.inputs
    return emitter.vector_alu("v_alignbit_b32", value, value, 32 - count.low)


def _sign_extend(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    value, bits = instruction.inputs
    if is_vgpr(emitter.word(value)):
        return emitter.vector_alu("v_bfe_i32", value, 0, bits)
    return (emitter.scalar(f"s_sext_i32_i{bits.low}", value),)


def _bitcast(emitter: Emitter, instruction: AssemblyInstruction) -> Words:
    (value,) = instruction.inputs
    if value.type.bits == 16:
        # The upper half of an f16's register holds anything.
        return (binary(emitter, ops.AND, value, 0xFFFF),)
    return emitter.words(value)


# These also move the bits of floats.
ANY_TYPE_RULES: dict[Opcode, Rule] = {ops.SELECT: _select, ops.BITCAST: _bitcast}
RULES: dict[Opcode, Rule] = {
    **dict.fromkeys(_BINARY, _arithmetic),
    **dict.fromkeys((ops.MUL, ops.MAD, ops.ADDRESS), _multiply),
    **dict.fromkeys(_SHIFTS, _shift),
    **dict.fromkeys(TESTS, _compare),
    ops.NEG: _negate,
    ops.NOT: _not,
    ops.ROTATE: _rotate,
    PICK_BITS: lambda emitter, old: emitter.vector_alu("v_bfi_b32", *old.inputs),
    ops.SIGN_EXTEND: _sign_extend,
    ops.WIDEN: lambda emitter, old: _widened(emitter, old.inputs[0]),
    ops.WIDEN_UNSIGNED: lambda emitter, old: (emitter.word(old.inputs[0]), emitter.word(0)),
    ops.NARROW: lambda emitter, old: (emitter.word(old.inputs[0]),),
}
