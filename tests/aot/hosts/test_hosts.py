"""C programs on the hosts of small exports, against NumPy."""

import re
import shutil

import numpy as np
import pytest
from tinygrad import Tensor, Variable

import asmgen
from asmgen import Input
from tests.aot.hosts.building import STAND_INS, STRICT, TARGETS, Host, quietly
from tests.stand_in.gpu import Status

RANDOM = np.random.default_rng(7)
MATRIX = RANDOM.normal(size=(4, 3)).astype(np.float32)
# Larger than the host's chunks of the weights file, and of an odd size.
TABLE = RANDOM.integers(0, 256, 2**20 + 77, np.uint8)
ROWS, COLUMNS = Variable("rows", 1, 5), Variable("columns", 1, 7)


def declare():
    class Tiny(asmgen.CompiledModule):
        weights = asmgen.Parameters({"matrix": Tensor(MATRIX), "table": Tensor(TABLE)})
        total = asmgen.State(Tensor([1.0, 2.0, 3.0]))

        @asmgen.exported(Input((4,)))
        def step(self, x):
            self.total += x @ self.weights["matrix"]
            return self.total.max(), x > 0

        @asmgen.exported(name="get_state")
        def state(self):
            return self.total, self.weights["table"]

        @asmgen.exported(Input((2, ROWS, COLUMNS), "int16"))
        def ragged(self, x):
            return x * 3, x.sum(2, dtype="int64")

        @asmgen.exported(
            Input((6,), "float16"), Variable("start", 0, 4), Input((2,), "float16", device=1)
        )
        def add_at(self, x, start, y):
            x[start : start + 2].assign(x[start : start + 2] + y.to(x.device)).realize()

    return Tiny


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Gives the host of `Tiny` for a target, which is exported and built once."""
    hosts = {}

    def host_for(target):
        if target not in hosts:
            declare()(target=target).save(folder := tmp_path_factory.mktemp(target))
            hosts[target] = Host(folder, target)
        return hosts[target]

    return host_for


@pytest.fixture(params=TARGETS)
def host(request, exports):
    return exports(request.param)


@pytest.fixture(params=STAND_INS)
def gpu_host(request, exports):
    return exports(request.param)


def test_functions_share_state_and_take_any_allowed_size(host):
    x = RANDOM.normal(size=(2, 4)).astype(np.float32)
    largest, positive = np.zeros((2, 1), np.float32), np.zeros((2, 4), bool)
    total, table = np.zeros(3, np.float32), np.zeros_like(TABLE)
    calls = [("step", x[i], largest[i], positive[i]) for i in range(2)]
    calls.append(("get_state", total, table))
    ragged = [RANDOM.integers(-99, 99, (2, *shape), np.int16) for shape in ((3, 2), (5, 7), (1, 7))]
    results = [(np.zeros_like(each), np.zeros(each.shape[:2], np.int64)) for each in ragged]
    calls += [("ragged", *a.shape[1:], a, *out) for a, out in zip(ragged, results, strict=True)]
    halves = np.arange(6, dtype=np.float16)
    calls.append(("add_at", halves, 3, np.float16([0.5, -8])))
    host.call(*calls, device=1 if host.stand_in else 0)

    totals = np.float32([1, 2, 3]) + np.cumsum(x @ MATRIX, axis=0)
    np.testing.assert_allclose(total, totals[1], rtol=1e-5)
    np.testing.assert_allclose(largest[:, 0], totals.max(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(positive, x > 0)
    np.testing.assert_array_equal(table, TABLE)
    for each, (tripled, sums) in zip(ragged, results, strict=True):
        np.testing.assert_array_equal(tripled, each * 3)
        np.testing.assert_array_equal(sums, each.sum(2))
    assert halves.tolist() == [0, 1, 2, 3.5, -4, 5]


REFUSALS = """
tiny_model *model, *other; tiny_error error;
#define REFUSED(call, status, text) EXPECT(call == status && strstr(error.message, text))
#define INIT(path, device) (model = (tiny_model *)argv, tiny_init(&model, path, device, &error))
REFUSED(INIT(argv[2], 0), TINY_ERROR_WEIGHTS, "shorter") EXPECT(!model)
REFUSED(INIT(argv[3], 0), TINY_ERROR_WEIGHTS, "longer")
REFUSED(INIT(argv[4], 0), TINY_ERROR_WEIGHTS, "checksum")
REFUSED(INIT(argv[5], 0), TINY_ERROR_WEIGHTS, "checksum")
REFUSED(INIT(argv[6], 0), TINY_ERROR_FILE, "No such file")
REFUSED(INIT(argv[7], 0), TINY_ERROR_FILE, "directory")
REFUSED(INIT(NULL, 0), TINY_ERROR_ARGUMENT, "weights is null") EXPECT(!model)
REFUSED(INIT(argv[1], 2), TINY_ERROR_DEVICE, "") EXPECT(!model)
REFUSED(INIT(argv[1], -1), TINY_ERROR_DEVICE, "")
EXPECT(tiny_init(NULL, argv[1], 0, NULL) == TINY_ERROR_ARGUMENT)
tiny_free(NULL);

EXPECT(INIT(argv[1], 0) == TINY_OK && !*error.message && !tiny_init(&other, argv[1], 0, NULL))
float x[TINY_STEP_X_CAPACITY] = {0}, ones[] = {1, 1, 1, 1}, largest;
bool positive[4];
uint16_t halves[6] = {0};
REFUSED(tiny_step(model, ones, NULL, positive, &error), TINY_ERROR_ARGUMENT, "output_0 is null")
REFUSED(tiny_step(NULL, ones, &largest, positive, &error), TINY_ERROR_ARGUMENT, "model is null")
REFUSED(tiny_add_at(model, halves, TINY_ADD_AT_START_MAX + 1, halves, &error), TINY_ERROR_SIZE,
        "start is 5, and must be from 0 to 4")
REFUSED(tiny_ragged(model, INT64_MIN, 1, NULL, NULL, NULL, &error), TINY_ERROR_SIZE, "from 1 to")
/* Neither the refused calls nor another model's have touched the state. */
EXPECT(!tiny_step(other, ones, &largest, positive, NULL) && largest != 3)
tiny_free(other);
EXPECT(!tiny_step(model, x, &largest, positive, &error) && largest == 3)
tiny_free(model);
"""


def test_bad_files_and_arguments_are_refused_from_cpp(host, tmp_path):
    data = host.weights.read_bytes()
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (9, len(data) - 1)]
    paths = []
    for number, damaged in enumerate([data[:-1], data + b"\0", *flipped]):
        paths.append(tmp_path / f"{number}.safetensors")
        paths[-1].write_bytes(damaged)
    program = host.link(REFUSALS, tmp_path / "main", compiler="g++")
    host.run(program, host.weights, *paths, tmp_path / "missing", tmp_path)


LIFE = """
tiny_model *model; tiny_error error;
uint16_t x[6] = {0}, y[2] = {0};
tiny_status status = tiny_init(&model, argv[1], 1, &error);
if (!status) status = tiny_add_at(model, x, 0, y, &error);
tiny_free(model);
printf("%d %s", status, error.message);
"""


def test_whichever_call_of_the_driver_fails_nothing_is_left(gpu_host, tmp_path):
    command = gpu_host.link(LIFE, tmp_path / "main"), gpu_host.weights
    sound = gpu_host.stand_in()
    assert gpu_host.run(*command, gpus=sound) == "0 "
    last_download = max(at for at, name in enumerate(sound.calls) if "DtoH" in name)
    for number, name in enumerate(sound.calls[: last_download + 1]):
        # If the caller's context cannot be restored, there is nothing that a host could do.
        restores = "Pop" in name or (
            name == "hipSetDevice" and "Get" not in sound.calls[number - 1]
        )
        if restores or sound.calls[number - 2 : number].count(name) == 2:
            continue
        gpus = gpu_host.stand_in()
        gpus.failing_call = number
        assert re.match(
            r"3 cannot .*(OUT_OF_MEMORY|OutOfMemory)", gpu_host.run(*command, gpus=gpus)
        )
        assert not any("Launch" in later for later in gpus.calls[number + 1 :]), name

    older = gpu_host.stand_in(["sm_75" if gpu_host.stand_in is STAND_INS["ptx"] else "gfx1201"] * 2)
    message = gpu_host.run(*command, gpus=older)
    assert re.match("6 cannot load the (sm_89|gfx1100) kernel", message)
    assert message.endswith((f"({Status.INVALID_PTX})", f"({Status.NO_BINARY_FOR_GPU})"))
    assert gpu_host.run(*command, gpus=gpu_host.stand_in([])).startswith("6 cannot start")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_optimised_build_has_no_warning_no_state_and_no_stray_symbol(host, compiler, tmp_path):
    shutil.copytree(host.folder, tmp_path / "host")
    copy = Host(tmp_path, None)
    copy.stand_in = host.stand_in
    copy.make(compiler, "-O2")
    symbols = quietly("nm", "--extern-only", "--defined-only", copy.folder / "tiny.o")
    functions = {"init", "free", "step", "get_state", "ragged", "add_at"}
    assert set(symbols.split()[2::3]) == {f"tiny_{name}" for name in functions}
    sections = re.findall(r"(\S+) +(\d+) ", quietly("size", "-A", copy.folder / "tiny.o"))
    writable = {name: size for name, size in sections if re.match(r"\.t?(bss|data)", name)}
    assert {size for name, size in writable.items() if ".rel.ro" not in name} <= {"0"}


ODD_NAMES = [
    "class",
    "model",
    "a.b",
    "a_b",
    "*/ #error /*",
    '"\n#error "%n??/',
    "入力",
    "0",
    "int8_t",
    "NULL",
    "launch",
    "errno",
]


def test_any_names_stay_text_and_two_exports_link(exports, tmp_path):
    weights = {name: Tensor([float(number)]) for number, name in enumerate([*ODD_NAMES, "count"])}
    inputs = [Input((1,), name=name) for name in ODD_NAMES]

    def weighted(*values):
        return {name: value * weights[name] for name, value in zip(ODD_NAMES, values, strict=True)}

    functions = {"free": (weighted, *inputs), "*/\n": (lambda: weights["count"],)}
    title = "../Stdio */"
    module = asmgen.CompiledModule.from_functions(title, functions, parameters=weights, target="c")
    module.save(tmp_path / "odd")
    odd, tiny = Host(tmp_path / "odd", "c"), exports("c")
    assert odd.header.name == "stdio_2.h"
    assert all(path.read_bytes().isascii() for path in odd.folder.iterdir())
    count = len(ODD_NAMES)
    arguments = ", ".join(["&two"] * count + [f"out + {index}" for index in range(count)])
    main = f"""
        stdio_2_model *odd; tiny_model *tiny;
        float two = 2, out[{count}], x[4] = {{0}};
        bool positive[4];
        EXPECT(!stdio_2_init(&odd, argv[1], 0, NULL) && !tiny_init(&tiny, argv[2], 0, NULL))
        EXPECT(!stdio_2_free_2(odd, {arguments}, NULL))
        for (int index = 0; index < {count}; index++) EXPECT(out[index] == 2 * index)
        EXPECT(!stdio_2_function(odd, out, NULL) && *out == {count})
        EXPECT(!tiny_step(tiny, x, out, positive, NULL) && *out == 3)
        stdio_2_free(odd), tiny_free(tiny);
    """
    odd.run(odd.link(main, tmp_path / "main", tiny, compiler="g++"), odd.weights, tiny.weights)


@pytest.mark.parametrize("name", ["device", "kernel", "begin", "cuda", "int", "_", "x" * 300])
def test_a_module_of_any_name_with_no_kernel_or_weight_compiles(name, tmp_path):
    functions = dict.fromkeys(("open", "count", "call", "t"), (lambda x: x, Input((0,))))
    asmgen.CompiledModule.from_functions(name, functions, target="c").save(tmp_path)
    quietly("gcc", *STRICT, "-fsyntax-only", *(tmp_path / "host").glob("*.c"))


@pytest.mark.parametrize("name", ["quick_exit", "at_quick_exit", "va_arg", "va_copy"])
def test_a_module_and_a_function_do_not_add_up_to_a_name_of_the_library(name, tmp_path):
    module, function = name.rsplit("_", 1)
    functions = {function: (lambda x: x, Input((0,)))}
    asmgen.CompiledModule.from_functions(module, functions, target="c").save(tmp_path)
    quietly("gcc", *STRICT, "-fsyntax-only", *(tmp_path / "host").glob("*.c"))
