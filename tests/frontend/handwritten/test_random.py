"""Random kernels, each beside the same program in plain Python on NumPy's scalars.

They reach streams that tinygrad never makes: constant conditions, bools that loops carry, and
regions in which lanes part ways at any depth.
"""

import random
import textwrap

import numpy as np
import pytest
from tinygrad import dtypes

from tests.frontend.handwritten.test_built import launch

TYPES = {"n": "int32", "m": "int32", "w": "int64", "f": "float32", "h": "float16", "p": "bool"}
THREADS = 64


class Writer:
    """Each piece is a pair: the kernel's text, and plain Python's."""

    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), ["i", "b"]

    def fill(self, built, plain, *parts):
        return built.format(*(x[0] for x in parts)), (plain or built).format(*(x[1] for x in parts))

    def value(self, dtype, depth=2):
        choose, fill = self.random.choice, self.fill
        cast = (f"({{}}).cast(dtypes.{dtype})", f"np.{dtype}({{}})")
        kind = self.random.randrange(8 if depth else 3)
        if kind == 0:
            return (choose([name for name in TYPES if TYPES[name] == dtype]),) * 2
        if kind == 1:
            number = choose([0, 1, 3, 70])
            return fill(*cast, (f"thread.variable({number})", number))
        if kind == 2:
            return fill(*cast, (choose(self.counters),) * 2)
        a, b = (self.value(dtype, depth - 1) for _ in range(2))
        if kind == 3:
            test = self.value("bool", depth - 1)
            return fill("({}).where({}, {})", "({1} if {0} else {2})", test, a, b)
        if kind == 4:
            place, test = self.small(depth - 1), self.value("bool", depth - 1)
            loaded = fill("x.load({}, where={}, otherwise=5)", "(x[{}] if {} else 5)", place, test)
            return fill(*cast, loaded)
        if dtype == "bool":
            other = choose([*TYPES.values()])
            a, b = (self.value(other, depth - 1) for _ in range(2))
            return fill(f"({{}} {choose(['<', '<=', '==', '!=', '>='])} {{}})", None, a, b)
        if dtype.startswith("float"):
            return fill(
                choose(["({} + {})", "({} - {})", "abs({} - {})", "-({} + {})"]), None, a, b
            )
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} ^ {})", "({} // ({} % 7 - 9))"]
        return fill(choose([*forms, "({} % (({} & 7) + 1))"]), None, a, b)

    def small(self, depth=1):
        return self.fill("({} & 3)", None, self.value("int32", depth))

    def statement(self, depth):
        name, kind = self.random.choice([*TYPES]), self.random.randrange(7 if depth else 3)
        if kind < 2:
            return self.fill(f"{name}.set({{}})", f"{name} = {{}}", self.value(TYPES[name]))
        if kind == 2:
            parts = self.small(), self.value("int32"), self.value("bool")
            return self.fill(
                "out.atomic_add((6, {}), {}, where={})", "out[6, {}] += {} * {}", *parts
            )
        if kind < 5:
            head = self.fill("with thread.when({}):", "if {}:", self.value("bool"))
            return self.fill("{}\n{}", None, head, self.body(depth - 1))
        counter = f"j{len(self.counters)}"
        ends = self.small(), self.random.choice([self.small(), ("5", "5")])
        step = self.random.choice([1, 1, 2, -1])
        form = f"for {counter} in %srange({{}}, {{}}, {step}):"
        head = self.fill(form % "thread.", form % "", *ends)
        self.counters.append(counter)
        body = self.body(depth - 1)
        self.counters.pop()
        return self.fill("{}\n{}", None, head, body)

    def body(self, depth, most=3):
        statements = [self.statement(depth) for _ in range(self.random.randint(most // 2, most))]
        return [textwrap.indent("\n".join(each), "    ") for each in zip(*statements, strict=True)]


def programs(seed):
    built, plain = Writer(seed).body(3, most=8)
    stores = "".join(f"    out[{row}, b * 32 + i] = {name}\n" for row, name in enumerate(TYPES))
    starts = TYPES.items()
    built = [
        "def built(thread, out, x):\n    i, b = thread.index.x, thread.block_index.x",
        *(f"    {name} = thread.variable(1, dtypes.{dtype})" for name, dtype in starts),
        built,
        stores.replace("= f", "= f.bitcast(dtypes.int32)").replace(
            "= h", "= h.bitcast(dtypes.int16)"
        ),
    ]
    plain = [
        "def plain(i, b, out, x):",
        *(f"    {name} = np.{dtype}(1)" for name, dtype in starts),
        plain,
        stores.replace("= f", "= f.view('i')").replace("= h", "= h.view('h')"),
    ]
    exec("\n".join([*built, *plain]), names := {"np": np, "dtypes": dtypes})
    return names["built"], names["plain"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_random_kernel(each_instruction_set, seed):
    built, plain = programs(seed)
    x, expected = np.array([4, -9, 0, 77], "i"), np.zeros((7, THREADS), "q")
    with np.errstate(all="ignore"):
        for at in range(THREADS):
            plain(at % 32, at // 32, expected, x)
    np.testing.assert_array_equal(launch(built, np.zeros_like(expected), x, grid=2)[0], expected)
