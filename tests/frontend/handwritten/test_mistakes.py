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
MARKED = LOOP.replace(":", ":  # here")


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
        ("n = 0\n" + WHEN + "n += 1  # here\nout[i] = n", "cannot change `n`"),
        ("n = thread.variable(0)\n" + WHEN + "n = 2  # here\nout[i] = n", "change a `variable`"),
        ("n = thread.variable(0)\n" + LOOP + "n = 2  # here\nn += 1", "cannot change `n`"),
        ("n = 0\n" + WHEN + "n = 2  # here\nout[i] = n", "cannot change `n`"),
        ("a, b = out, x\n" + LOOP + "a[j] = b[j]\n    a, b = b, a  # here", "cannot change `a`"),
        ("last = None\n" + LOOP + "out[j] = last is None\n    last = j  # here", "change `last`"),
        ("t = [[0]]\n" + MARKED + "t[0][0] = 2\nout[i] = t[0][0]", r"change `t\[0\]\[0\]`"),
        ("t = []\n" + MARKED + "t.append(x[j])\n    out[j] = sum(t)", r"change `len\(t\)`"),
        ("t = iter([1, 2])\n" + MARKED + "out[j] = next(t)", r"change `len\(t\)`"),
        ("class T: pass\nt = T()\nt.n = 0\n" + MARKED + "t.n += 1", "change `t.n`"),
        ("global g\ng = 0\n" + MARKED + "g += 1", "change `g`"),
        ("n = 0\nfor _ in thread.while_(lambda: i < n):\n    n = 4  # here", "change `n`"),
        (
            "def each():\n    " + LOOP + "    yield j\nn = 0\nfor k in each():\n    n += 1  # here",
            "cannot change `n`",
        ),
        ("a = thread.variable(0)\nold = a\na += 1  # here\nout[i] = old", "`a` and `old` are one"),
        ("t = [thread.variable(0)] * 2\nt[0] += 1  # here", r"`t\[0\]` and `t\[1\]` are one"),
        ("t = [[thread.variable(0)]] * 2\nt[1][0] += 1  # here", "are one variable"),
        ("for n, j in enumerate(thread.range(4)): pass  # here", "only one trip"),
        ("sum(1 for j in thread.range(4))  # here", "only one trip"),
        ("while thread.while_(lambda: i < 4): pass  # here", "only one trip"),
        ("with thread.when(thread.index == 0): pass  # here", "three axes"),
        ("with thread.when(x != 0): pass  # here", "by their indices"),
        ("i.cast(dtypes.uint64) + i  # here", "no type holds both"),
        (WHEN + "t = x[i]\nout[i] = t  # here", "made in the block at line 7"),
        (LOOP + "pass\nout[j] = 0  # here", "which has ended"),
        (WHEN + "return  # here", "no thread follows"),
        (LOOP + "with thread.when(j == i):\n        break  # here", "no thread follows"),
        (
            LOOP + "with thread.when(j == i):\n        continue  # here\n    x[j] = 0",
            "no thread follows",
        ),
        (MARKED + "break", "left this loop"),
        ("thread.when(i < 4)  # here", "needs `with`"),
        ("with thread.when(i): pass  # here", "must be a bool"),
        ("for _ in thread.while_(i < 4): pass  # here", "lambda"),
        ("for j in thread.range(0, 8, i): pass  # here", "step"),
        ("for j in thread.range(x[0]): pass  # here", "must be integers"),
        (WHEN + "thread.barrier()  # here", "all threads of a block must reach"),
        (WHEN + "thread.shuffle_xor(i, 1)  # here", "all lanes of a warp must reach"),
        ("for j in thread.range(i, 50, 32):\n    thread.shuffle_xor(j, 1)  # here", "all lanes"),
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


@pytest.mark.parametrize(
    "body", ["n = 0\n" + WHEN + "n = 2\nout[i] = n", "pass\n" + WHEN + "return"]
)
def test_a_function_needs_no_source_to_be_checked(body):
    with pytest.raises(CompileError, match="<string>, line 9"):
        exec(SCRIPT.format(body=textwrap.indent(body, "    ")), {})


def test_python_that_means_what_it_seems_to_is_left_alone():
    def function(thread, out, x):
        total, held = thread.variable(0.0), [None]
        for part in range(2):
            for j in thread.range(2):
                start = part * 2
                held[0] = x[start + j]
                value = held[0]
                for k in range(9):
                    if k == 2:
                        break
                    value = value * 2
                with thread.when(j == 1):
                    if part == 2:
                        return
                    value = value + 1
                    total += sum([2 * value for value in [value]])
        for first in [total]:
            first += 1
        for second in [total]:
            second -= 1
        out[0] = total

    out, _ = asmgen.kernel(function, grid=1, block=1)(Tensor.empty(1), Tensor([1.0, 2, 3, 4]))
    assert out.item() == 2 * (2 * 4 + 1) + 2 * (4 * 4 + 1)


def test_a_shuffle_may_be_under_a_condition_that_keeps_warps_whole():
    def swap(thread, out, n):
        i = thread.block_index.x * 64 + thread.index.y * 16 + thread.index.x
        with thread.when(i < n):
            for j in thread.range(i % 32, 64, 32):
                out[i] = thread.shuffle_xor(j, 1)

    kernel = asmgen.kernel(swap, grid=3, block=(16, 4))
    assert kernel(Tensor.empty(160), 160)[0].tolist() == [32 + (i % 32 ^ 1) for i in range(160)]
    with pytest.raises(CompileError, match="all lanes of a warp must reach"):
        kernel(Tensor.empty(160), 150)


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
        ({}, lambda x: [x, x.numpy()], "a Tensor or a constant"),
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


def test_one_tensor_cannot_be_two_outputs():
    def fill(thread, a, b):
        a[0], b[0] = 1, 2

    x = Tensor.empty(4)
    with pytest.raises(CompileError, match="the same one for both"):
        asmgen.kernel(fill, grid=1, block=1)(x, x.reshape(2, 2))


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
