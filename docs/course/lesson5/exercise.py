"""The heart of offset folding: take an index apart."""


def split(register, definitions):
    """Give `(root, factor, constant)`, such that `register == root * factor + constant`.

    `definitions` has the instruction that writes each register. For `add.s32 %r2, %r1, 5`, its
    `op` is "add.s32" and its `operands` are ["%r2", "%r1", 5].
    """
    instruction = definitions[register]
    match instruction.op, *instruction.operands[1:]:
        case "mul.lo.s32", str(source), int(number):
            root, factor, constant = split(source, definitions)
            return root, factor * number, constant * number
        # TODO: see through `add.s32`, `shl.b32` and `sub.s32` too.
    return register, 1, 0
