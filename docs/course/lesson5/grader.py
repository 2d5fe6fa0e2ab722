"""The rest of the pass: it rebuilds each address from what `split` says, and drops dead code."""

import re
import runpy
from pathlib import Path

import listing
from judge import PTX, UnsolvedError, generate, hint, numbers, run
from listing import REGISTER, Instruction, file_of

EXERCISE = Path(__file__).with_name("exercise.py")
RESULT = Path("result.ptx")
CASES = {
    "x[i] + x[i+1] + x[i+2]": lambda x: x[:31] + x[1:32] + x[2:33],
    "x[3*i+1] * x[3*i+5]": lambda x: x[1:94:3] * x[5:98:3],
    "x[2*i] + x[2*i+4]": lambda x: x[:62:2] + x[4:66:2],
    "x[99-i] - x[97-i]": lambda x: x[::-1][:31] - x[::-1][2:33],
}


def check(path):
    split, x = runpy.run_path(str(path))["split"], numbers(100)
    before = after = 0
    for name, function in CASES.items():
        (text,) = generate(function, [x], PTX, ASMGEN_SKIP_PASSES="fold-offsets,fuse")[1].values()
        heading, code = listing.read(text)
        folded, answers, addresses = fold(single_assignment(code), split)
        folded = without_dead_code(folded)
        RESULT.write_text(listing.write(heading, folded))
        with hint("\n".join([f"The kernel is {name}, now in {RESULT}. `split` gave", *answers])):
            run(RESULT, function, [x], function(x))
            if addresses > 2:
                raise UnsolvedError(
                    f"The results are right, but it computes {addresses} addresses. "
                    "One for each of the 2 buffers is enough."
                )
            for each in folded:
                if each.op in ("add.s32", "sub.s32", "mul.lo.s32", "shl.b32"):
                    raise UnsolvedError(f"The results are right, but `{each.text}` can go too.")
        before, after = before + len(code), after + len(folded)
    return f"The {len(CASES)} kernels went from {before} instructions to {after}."


def single_assignment(code):
    """Straight-line code, with a new register for each result."""
    names, renamed = {}, []
    for serial, each in enumerate(code):
        if each.writes:
            (output,), inputs = each.writes, each.text.partition(",")[2]
            inputs = Instruction(inputs).renamed(names).text
            names[output] = f"{file_of(output)}{serial}"
            renamed.append(Instruction(f"{each.op} {names[output]},{inputs}"))
        else:
            renamed.append(each.renamed(names))
    return renamed


def fold(code, split):
    """The new code, a line on each of `split`'s answers, and how many addresses are computed."""
    definitions = {output: each for each in code for output in each.writes}
    folded, answers, addresses = [], [], {}
    for each in code:
        if ".global" in each.op:
            old = re.search(rf"\[({REGISTER.pattern})\]", each.text)[1]
            _, base, distance = definitions[old].operands
            _, index, size = definitions[distance].operands
            root, factor, constant = split(index, definitions)
            answers.append(f"  {root} * {factor} + {constant}  for  {definitions[index].text}")
            if (key := (base, root, factor)) not in addresses:
                new = addresses[key] = f"%rd{len(code) + len(addresses)}"
                folded.append(Instruction(f"mul.wide.s32 {new}, {root}, {factor * size};"))
                folded.append(Instruction(f"add.s64 {new}, {base}, {new};"))
            each = Instruction(each.text.replace(f"{old}]", f"{addresses[key]}+{constant * size}]"))
        folded.append(each)
    return folded, answers, len(addresses)


def without_dead_code(code):
    wanted, kept = set(), []
    for each in reversed(code):
        if not each.writes or wanted.intersection(each.writes):
            wanted.update(each.reads)
            kept.append(each)
    return kept[::-1]
