"""Any text gives kernels, or else an error that says on which line it is wrong."""

import contextlib
import random
import re

import numpy as np
import pytest

from asmgen.errors import CompileError, LimitError, SimulatorFaultError
from asmgen_targets.ptx.simulator import load_module, parser, translator
from asmgen_targets.ptx.simulator.datatypes import TYPES
from tests import toolchain
from tests.ptx.simulator.harness import HEADER, entry
from tests.simulator.harness import launch

FIRST_LINE = (HEADER + entry("here", 1)).split("\n").index("here") + 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate.u32 %r0, %r1;", "does not know this instruction"),
        ("add.u32 %r0, %r32, 1;", "%r32 is not declared"),
        ("add.fast.u32 %r0, %r1, 1;", "modifier .fast"),
        ("add.rn.rz.f32 %r0, %r1, %r1;", "modifier .rz"),
        ("add.b32 %r0, %r1, 1;", "expected a type"),
        ("add.u32 %r0, %r1;", "expected 3 operands"),
        ("add.u32 %r0, %d1, 1;", "%d1 holds 64 bits, not 32"),
        ("add.u32 1, %r1, 1;", "expected a register"),
        ("add.f32 %r0, %r1, 1;", "an integer cannot be a .f32"),
        ("mul.u32 %r0, %r1, 3;", "expected one of .lo"),
        ("cvt.f32.s32 %r0, %r1;", "expected one of .rn"),
        ("cvt.rn.f64.f32 %d0, %r1;", "modifier .rn"),
        ("sin.approx.f64 %d0, %d1;", "expected a type"),
        ("@%r0 ret;", "not a predicate"),
        ("bra nowhere;", "nowhere is not declared"),
        ("twice: twice: ret;", "defined twice"),
        ("ld.global.v4.u32 {%r0, %r1}, [%d0];", "vector of 4"),
        (".shared .u32 x; ld.global.u32 %r0, [x];", "x is in .shared"),
        ("{ .reg .b32 inner; } mov.u32 inner, 0;", "inner is not declared"),
        ("mov.u32 %r0, 0x;", "expected an integer"),
        ("mov.u32 %r0 1;", "expected ';'"),
        ("/* open", "never ends"),
    ],
)
def test_what_ptxas_refuses_is_refused(line, message):
    text = HEADER + entry(line, 1)
    with pytest.raises(toolchain.ToolError):
        toolchain.ptxas(text, "sm_90")
    with pytest.raises(CompileError, match=f"^line {FIRST_LINE}: .*{re.escape(message)}"):
        load_module(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add.rz.f64 %d0, %d1, %d1;", "only rounds"),
        ("call helper;", "cannot call helper"),
        ("bar.red.popc.u32 %r0, 0, %p0;", "does not support .red"),
        ("mov.u32 %r0, %clock;", "does not support %clock"),
        ("cvt.pack.sat.s8.s32.b32 %r0, %r1, %r2, 0;", "does not support .pack"),
        (".reg .b128 wide;", "does not support .b128"),
        ("tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r4}];", "does not support textures"),
        ("vadd.u32.u32.u32 %r0, %r1.b0, %r2.h1;", "vadd.u32.u32.u32: the simulator does not know"),
        pytest.param(f"mov.u32 %r0, {'-(' * 5000};", "nest at most", id="signs"),
        ("ld.param.u32 %r0, [data0+8];", "outside it"),
        (".local .b8 huge[99999999999];", "bytes of .local"),
        pytest.param("{" * 5000, "nest at most", id="nesting"),
        pytest.param(f"mov.u32 %r0, {'9' * 5000};", "expected an integer", id="digits"),
        pytest.param(" " * parser.MAX_CHARACTERS, "characters of PTX", id="length"),
    ],
)
def test_limits_are_stated(line, message):
    with pytest.raises(CompileError, match=f"^line {FIRST_LINE}: .*{re.escape(message)}"):
        load_module(HEADER + entry(line, 1))


def test_more_live_registers_than_the_stack_holds():
    sums = "".join(f"add.u32 %r0, %r0, %many{index};" for index in range(17000))
    text = HEADER + entry(f".reg .b32 %many<17000>; {sums}", 0)
    with pytest.raises(LimitError, match="at most 16384 live registers"):
        launch(load_module(text)["test"], [])


def test_text_as_editors_save_it():
    body = "/* größer\n */ st.global.u32\t[ %buffer0 + 4 ] ,\n 0b101 ; // 終わり"
    text = "\ufeff" + (HEADER + entry(body, 1)).replace("\n", "\r\n").rstrip()
    assert launch(load_module(text)["test"], [np.zeros(2, np.int32)])[0].tolist() == [0, 5]


def test_damaged_text():
    body = """.shared .align 4 .b8 s[64]; .pragma "nounroll"; mov.u64 %d1, s[4];
        loop: ld.shared.v2.f32 {%r0, %r1}, [%d1+-4]; setp.lt.and.f32 %p0|%p1, %r0, 1.5e-3, !%p2;
        { .reg .f16 a, b; mov.b32 {a, b}, %r0; } @!%p0 bra.uni loop; bar.sync 0;"""
    tokens = re.findall(r"\w+|.", HEADER + ".global .u8 t[] = {1};" + entry(body, 1), re.DOTALL)
    generator, errors = random.Random(0), []
    for _ in range(1500):
        damaged = list(tokens)
        at = generator.randrange(len(tokens))
        damaged[at : at + generator.choice([0, 1, 3, len(tokens)])] = [
            generator.choice([*tokens, "é"])
        ]
        try:
            load_module("".join(damaged))
        except CompileError as error:
            errors.append(str(error))
    assert len(errors) > 1000
    assert all(re.match(r"line \d+: ", error) for error in errors)


def test_any_instruction_that_is_accepted_can_be_run():
    """Builds instructions at random, using each error to choose the next modifier or operand."""
    generator, accepted = random.Random(0), set()
    operands = ["%p0", "%h0", "%r0", "%r0", "%d0", "3", "1.0", "{%h0, %h1}", "[%d0]", "%tid.x", "_"]
    for opcode in [*translator.FOR_FLOATS] * 3:
        modifiers, chosen = [], []
        for _ in range(25):
            line = f"{'.'.join([opcode, *modifiers])} {', '.join(chosen)};"
            try:
                kernel = load_module(HEADER + entry(line, 0))["test"]
            except CompileError as error:
                cause = str(error).split(": ", 2)[-1]
            else:
                with contextlib.suppress(SimulatorFaultError):
                    launch(kernel, [], 1, 2)
                accepted.add(opcode)
                break
            if cause.startswith(("expected one of", "expected a type")):
                modifiers.append(generator.choice(re.findall(r"\.([\w:]+)", cause)))
            elif count := re.match(r"expected (\d) operands", cause):
                bits = next((TYPES[each].bits for each in modifiers if each in TYPES), 32)
                chosen = [{1: "%p0", 16: "%h0", 64: "%d0"}.get(bits, "%r0")] * int(count[1])
            elif chosen:
                chosen[generator.randrange(len(chosen))] = generator.choice(operands)
    assert len(accepted) > 45
