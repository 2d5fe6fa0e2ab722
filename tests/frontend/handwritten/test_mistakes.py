"""A mistake in a kernel's function is refused, with the user's line. That ends in `# here`."""

import runpy
import textwrap

import pytest
from tinygrad import Context, Tensor, Variable

import asmgen
from asmgen.errors import CompileError, LimitError, SimulatorFaultError

SCRIPT = """
import asmgen
from tinygrad import Tensor, dtypes

def function(thread, out, x):
    i = thread.index.x
{body}
    out[i] = 1

kernel = asmgen.kernel(function, grid=1, block=32)  # the kernel
kernel(Tensor.empty(32), Tensor.empty(4, 8))[0].realize()
"""
LOOP, WHEN = "for j in thread.range(4):\n    ", "with thread.when(i < 4):\n    "


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if i < 4: pass  # here", "Use `when` for `if`"),
        ("out[i] = max(x[i], 0)  # here", "`maximum` for `max`"),
        ("for j in range(i): pass  # here", "own `range`"),
        ("t = 0.0\n" + LOOP + "t += x[j]  # here", "cannot change `t`"),
        ("t = x[0]\n" + LOOP + "t = t * 2  # here", "cannot change `t`"),
        ("t = thread.variable(0.0)\n" + LOOP + "t = t + x[j]  # here", "cannot change `t`"),
        ("n = 0\n" + LOOP + "out[n] = 0\n    n += 8  # here", "cannot change `n`"),
        ("n = 0\n" + WHEN + "n += 1  # here", "cannot change `n`"),
        (WHEN + "t = x[i]\nout[i] = t  # here", "made in the block at line 7"),
        (LOOP + "pass\nout[j] = 0  # here", "which has ended"),
        (WHEN + "return  # here", "`return` would leave"),
        (LOOP + "with thread.when(j == i):\n        break  # here", "`break` would leave"),
        (LOOP + "with thread.when(j == i):\n        continue  # here", "`continue` would leave"),
        ("next(thread.range(4))  # here", "left this loop"),
        ("thread.when(i < 4)  # here", "needs `with`"),
        ("with thread.when(i): pass  # here", "must be a bool"),
        ("for _ in thread.while_(i < 4): pass  # here", "lambda"),
        ("for j in thread.range(0, 8, i): pass  # here", "step"),
        ("for j in thread.range(x[0]): pass  # here", "must be integers"),
        (WHEN + "thread.barrier()  # here", "all threads of a block must reach"),
        ("thread.variable(0).set(x[i])  # here", "puts a dtypes.float in a place of type"),
        ("x[4, 0]  # here", "outside 0 to 3"),
        ("x[0, 0, 0]  # here", "3 indices"),
        ("x[i / 2]  # here", "must be an integer"),
        ("x[2:4]  # here", "not a slice"),
        ("x[i] + Tensor([1.0])  # here", "not a Tensor"),
        ("i * 2**40  # here", "does not fit"),
        ("x[i] & x[0]  # here", "not supported on f32"),
        ("x[i] // 2  # here", "take integers"),
        ("i % 0  # here", "divides by zero"),
        ("x.atomic_max(0, 1)  # here", "takes integers of 32 or 64 bits"),
        ("thread.shuffle_xor(i, 32)  # here", "from 0 to 31"),
        ("thread.shared(i)  # here", "Python ints"),
        ("thread.shared(8, float)  # here", "not a type"),
        ("thread.shared(1 << 20)[i] = 0", "bytes of shared memory"),
        ("return x[i]", "returns nothing"),
        ("return", "stores to none"),
    ],
)
def test_a_mistake_is_refused(tmp_path, body, cause):
    path = tmp_path / "mine.py"
    path.write_text(text := SCRIPT.format(body=textwrap.indent(body, "    ")))
    mark = "# here" if "# here" in text else "# the kernel"
    with pytest.raises((CompileError, LimitError), match=cause) as error:
        runpy.run_path(str(path))
    assert str(error.value).startswith(
        f"{path}, line {text.partition(mark)[0].count(chr(10)) + 1}:"
    )


def test_python_that_means_what_it_seems_to_is_left_alone():
    def function(thread, out, x):
        total = thread.variable(0.0)
        for part in range(2):
            for j in thread.range(2):
                start = part * 2
                value = x[start + j]
                for k in range(9):
                    if k == 2:
                        break
                    value = value * 2
                with thread.when(j == 1):
                    value = value + 1
                    total += sum([2 * value for value in [value]])
        out[0] = total

    out, _ = asmgen.kernel(function, grid=1, block=1)(Tensor.empty(1), Tensor([1.0, 2, 3, 4]))
    assert out.item() == 2 * (2 * 4 + 1) + 2 * (4 * 4 + 1)


def copy(thread, out, x):
    out[thread.index.x] = x[thread.index.x]


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({"grid": 0}, None, "one to three ints above 0"),
        ({"grid": 2.5}, None, "one to three ints above 0"),
        ({"block": (64, 32)}, None, "has 2048 threads"),
        ({"outputs": [0]}, None, "only for a kernel that is given as text"),
        ({}, lambda x: [x], "must take the thread"),
        ({}, lambda x: [x, [1]], "a Tensor or a constant"),
        ({}, lambda x: [x, x.to("PYTHON")], "on one device"),
        ({}, lambda x: [x, x[: Variable("n", 1, 4).bind(2)]], "symbolic size"),
    ],
)
def test_a_wrong_launch_is_refused(options, arguments, cause):
    x = Tensor.empty(4)
    with pytest.raises((CompileError, LimitError), match=cause) as error:
        kernel = asmgen.kernel(copy, **{"grid": 1, "block": 4, **options})
        kernel(*(arguments(x) if arguments else (x, x)))
    assert str(error.value).startswith(f"{__file__}, line ")


def test_another_device_is_refused():
    with Context(DEV="PYTHON"), pytest.raises(CompileError, match="set DEVICE=PTX"):
        asmgen.kernel(copy, grid=1, block=4)(Tensor.empty(4), Tensor.empty(4))


def test_a_fault_and_a_race_name_their_lines(each_target):
    def reverse(thread, out):
        tile = thread.shared(64)
        tile[63 - thread.index.x] = 0
        thread.barrier()
        tile[thread.index.x] = 1
        out[thread.index.x] = tile[63 - thread.index.x]

    with pytest.raises(SimulatorFaultError, match=r"test_mistakes.py, line \d+: out\[thread"):
        asmgen.kernel(copy, grid=1, block=8)(Tensor.empty(4), Tensor.empty(8))[0].realize()
    with pytest.raises(SimulatorFaultError, match=r"line \d+: tile\[thread.index.x\] = 1"):
        asmgen.kernel(reverse, grid=1, block=64)(Tensor.empty(64))[0].realize()
