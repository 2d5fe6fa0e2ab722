"""`load` refuses a damaged folder, and each call checks its arguments."""

import concurrent.futures
import hashlib
import json
import os
import random
import shutil

import ml_dtypes
import numpy as np
import pytest
import tinygrad.codegen
import xxhash
from tinygrad import Context, Tensor, Variable, dtypes

import asmgen
from asmgen import Input, LoadError
from asmgen.aot import exported
from asmgen.aot.format import document
from asmgen.aot.loading import arguments, devices
from tests.aot.trips import TARGETS, TwoLayers, close, manifest_of, numbers, trip
from tests.bridge.process import output_of, python
from tests.stand_in.library import stand_in_environment

X = numbers(3, 4)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    for target in TARGETS:
        example = Input((Variable("rows", 1, 6), 4))
        asmgen.export(TwoLayers(), example, target=target).save(root / target)
    return root


@pytest.fixture
def folder(exports, tmp_path):
    return shutil.copytree(exports / "ptx", tmp_path / "export")


def refused(folder, cause):
    with pytest.raises(LoadError, match=cause) as caught:
        asmgen.load(folder)
    assert str(folder) in str(caught.value)


def write_manifest(folder, manifest):
    """With a checksum that fits, so that another check has to find the fault."""
    manifest["checksum"] = document.checksum(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def edit(folder, path, value):
    manifest = owner = manifest_of(folder)
    *steps, last = [int(key) if key.isdecimal() else key for key in path.split(".")]
    for step in steps:
        owner = owner[step]
    owner[last] = value
    write_manifest(folder, manifest)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path, data: path.write_bytes(data[:-9]), "truncated"),
        (lambda path, data: path.write_bytes(b""), "truncated"),
        (lambda path, data: path.write_bytes(data[:-9] + b"\xa5" + data[-8:]), "damaged"),
        (lambda path, data: path.write_bytes(data + b"x"), "damaged"),
        (lambda path, data: path.unlink(), "missing"),
        (lambda path, data: (path.unlink(), os.mkfifo(path)), "not a file"),
    ],
)
def test_damage_to_each_file(exports, tmp_path, target, damage, cause):
    folder = shutil.copytree(exports / target, tmp_path / "export")
    for name in ["manifest.json", *(file["path"] for file in manifest_of(folder)["files"])]:
        path, data = folder / name, (folder / name).read_bytes()
        damage(path, data)
        refused(folder, f"{name} is .*{cause}")
        path.unlink(missing_ok=True)
        path.write_bytes(data)


LAUNCH = "functions.0.steps.0"


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("version", 3, "version 3, is newer than this asmgen's"),
        ("version", True, "version is True"),
        ("format", "other", "not an export's"),
        ("target", "metal", "no target 'metal'"),
        ("arch", "sm_30", "no chip 'sm_30'"),
        ("arch", "sm_80", "wrong chip: .* is for sm_89, and the manifest says sm_80"),
        ("devices", 10**9, "1 to 64 devices"),
        *(
            (where, path, "leaves the folder")
            for where in ("files.0.path", "kernels.0.binary", "buffers.0.file", "host_files.0.path")
            for path in ("../x", "/etc/passwd", "kernels/../../x", "C:x", "..\\x", "a\0")
        ),
        ("kernels.0.binary", "host/Makefile", "has no checksum"),
        ("kernels.0.dynamic_shared_bytes", 16, "needs 0 bytes .* the manifest says 16"),
        ("kernels.0.symbol", "other", "has no entry point 'other'"),
        (f"{LAUNCH}.buffers.0.offset", 1 << 20, "points outside the buffer 'arena'"),
        (f"{LAUNCH}.buffers.0.offset", -16, "points outside the buffer"),
        (f"{LAUNCH}.buffers.2.offset", 16, "points outside the buffer 'layers.0.weight'"),
        (f"{LAUNCH}.buffers.0.offset", 1, "not aligned"),
        (f"{LAUNCH}.buffers.0.buffer", "nowhere", "no buffer 'nowhere'"),
        (f"{LAUNCH}.buffers", [], "it needs 3 buffers"),
        (f"{LAUNCH}.kernel", "nothing", "no such kernel"),
        (f"{LAUNCH}.device", 1, "on another device"),
        (f"{LAUNCH}.grid.0", ["*", "rows", 100], "its grid: it can be 600.* outside a buffer"),
        (f"{LAUNCH}.grid.0", ["//", 1, ["-", "rows", 1]], "a divisor can be 0"),
        (f"{LAUNCH}.grid.0", ["*", 2**52, "rows"], "can pass"),
        (f"{LAUNCH}.grid.0", "__import__('os')", "no size called"),
        (f"{LAUNCH}.grid.0", ["**", 2, 2], "should be an operator"),
        (f"{LAUNCH}.grid.0", json.loads('["+",1,' * 70 + "1" + "]" * 70), "at most 64 deep"),
        (f"{LAUNCH}.block.2", 2, "its block: it can be 2"),
        (f"{LAUNCH}.block.0", 0, "its block: it can be 0"),
        ("functions.0.sizes.0.maximum", 7, "input 'x', axis 0: it can be 7"),
        ("functions.0.outputs.0.view.offset", 1 << 20, "output 'output': it points outside"),
        ("kernels.0.buffers.2.written", True, "writes to the weight 'layers.0.weight'"),
        ("kernels.0.max_block.2", 4096, "the chip allows"),
        ("buffers.2.shape", [16], "points outside the buffer 'arena'"),
        ("buffers.2.shape", [2**52], "cannot allocate"),
        ("buffers.0.shape", [8, 4], "has no tensor 'layers.0.weight' of type float32"),
        ("buffers.0.file_offset", 0, "has no tensor"),
        ("buffers.0.dtype", "object", "no type 'object'"),
    ],
)
def test_a_manifest_that_is_wrong(folder, path, value, cause):
    edit(folder, path, value)
    refused(folder, cause)


def test_a_scalar_beyond_what_its_kernel_was_compiled_for(exports, tmp_path):
    folder = shutil.copytree(exports / "c", tmp_path / "export")
    edit(folder, f"{LAUNCH}.scalars.0", ["+", "rows", 1])
    refused(folder, "a scalar: it can be 7, past the limit of 6")


@pytest.mark.parametrize(
    ("target", "damage", "cause"),
    [
        ("c", lambda data: b"junk" + data[4:], "is for no CPU"),
        ("c", lambda data: data[:40] + b"\x7f" * 8 + data[48:], "not an object file"),
        ("rdna", lambda data: data[:200], "code object"),
    ],
)
def test_a_damaged_binary_with_the_right_checksum(exports, tmp_path, target, damage, cause):
    folder = shutil.copytree(exports / target, tmp_path / "export")
    manifest = manifest_of(folder)
    file = next(each for each in manifest["files"] if each["path"].endswith(".bin"))
    data = damage((folder / file["path"]).read_bytes())
    (folder / file["path"]).write_bytes(data)
    file.update(size=len(data), sha256=hashlib.sha256(data).hexdigest())
    write_manifest(folder, manifest)
    refused(folder, cause)


@pytest.mark.parametrize("numbers", [0, [0, 1], [-1], "0"])
def test_devices_must_be_a_list_of_numbers(exports, numbers):
    with pytest.raises(LoadError, match="must be a list of 1 GPU numbers"):
        asmgen.load(exports / "c", devices=numbers)


def test_a_changed_value_that_looks_sound(folder):
    text = (folder / "manifest.json").read_text()
    (folder / "manifest.json").write_text(text.replace('"minimum": 1', '"minimum": 2', 1))
    refused(folder, "do not match its checksum")


def places(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


def test_no_wrong_value_gets_any_error_but_ours(folder):
    generator, text = random.Random(7), (folder / "manifest.json").read_text()
    values = [None, True, -1, 0, 2**53, 1.5, "", "rows", [], [[]], {}, {"kind": []}]
    refusals = 0
    for _ in range(200):
        manifest = json.loads(text)
        owner, key = generator.choice(list(places(manifest)))
        owner[key] = generator.choice(values)
        if generator.random() < 0.2:
            del owner[key]
        write_manifest(folder, manifest)
        try:
            asmgen.load(folder)
        except LoadError:
            refusals += 1
    assert refusals > 150


def test_large_weights_are_mapped_and_the_file_never_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "MAPPED_BYTES", 0)
    monkeypatch.setattr(exported, "LARGE_FILE_BYTES", 0)
    total, odd, x = Tensor(np.ones(64, np.float32)), Tensor([1.0, 2.0, 3.0]), numbers(64)
    module = asmgen.export(lambda x: total.assign(total + x * odd.sum()), x, target="c")
    module.save(tmp_path)
    first, second = asmgen.load(tmp_path), asmgen.load(tmp_path)
    close(first(x), 1 + 6 * x)
    asmgen.load(tmp_path)
    module.save(tmp_path)
    close(first(x), 1 + 12 * x)
    close(second(x), 1 + 6 * x)
    data = (tmp_path / "weights.safetensors").read_bytes()
    listed = manifest_of(tmp_path)["files"][-1]
    assert listed["sha256"] == hashlib.sha256(data).hexdigest()
    assert listed["xxh128"] == xxhash.xxh3_128(data).hexdigest()
    (tmp_path / "weights.safetensors").write_bytes(data[:-99] + b"x" + data[-98:])
    refused(tmp_path, "weights.safetensors is damaged")


def test_a_link_that_leaves_the_folder(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    close(asmgen.load(tmp_path / "link")(X), TwoLayers.expected(X))
    (folder / "kernels").rename(tmp_path / "elsewhere")
    (folder / "kernels").symlink_to(tmp_path / "elsewhere")
    refused(folder, "leaves the folder, through a link")


def test_what_is_no_export(folder, tmp_path):
    refused(tmp_path / "absent", "no such folder")
    refused(folder / "manifest.json", "not a folder")
    refused(tmp_path, "manifest.json is missing")
    (folder / "manifest.json").write_text("[" * 100_000)
    refused(folder, "damaged")


def test_a_simulated_chip_that_cannot_run_the_code(exports):
    with Context(DEV="SIM+PTX::sm_80;SIM+RDNA::gfx1201"):
        refused(exports / "ptx", "wrong chip: it is compiled for sm_89, and DEV asks for sm_80")
        refused(exports / "rdna", "wrong chip: it is compiled for gfx1100")


@pytest.mark.parametrize(
    ("encoding", "newline", "options"),
    [
        ("utf-8-sig", "\r\n", {"indent": 4}),
        ("utf-8", "\n", {"indent": "\t", "sort_keys": True, "ensure_ascii": False}),
        ("utf-16", "\r\n", {"separators": (",", ":"), "ensure_ascii": False}),
    ],
)
def test_a_manifest_that_an_editor_has_resaved(folder, encoding, newline, options):
    edit(folder, "name", "größe")
    text = json.dumps(manifest_of(folder), **options) + "  \n\n"
    (folder / "manifest.json").write_text(text, encoding=encoding, newline=newline)
    close(asmgen.load(folder)(X), TwoLayers.expected(X))


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_scheduled_or_compiled(exports, monkeypatch, target):
    monkeypatch.delattr(Tensor, "linear_with_vars")
    monkeypatch.delattr(tinygrad.codegen, "full_rewrite_to_sink")
    monkeypatch.setenv("PATH", "")
    close(asmgen.load(exports / target)(X), TwoLayers.expected(X))


def test_a_new_process_imports_no_compiler(exports):
    program = f"""
        import asmgen, sys
        print(asmgen.load({str(exports / "ptx")!r})([[0.0] * 4]).tolist())
        unwanted = {{"asmgen.frontend.lowering", "asmgen.compiler.passes", "asmgen.aot.tracing"}}
        assert not unwanted & sys.modules.keys()
    """
    result = python(program)
    assert output_of(result) == "[[0.0, 0.0]]"
    assert "runs on the simulator as sm_89" in result.stderr


@pytest.mark.parametrize("interface", ["CUDA", pytest.param("PYCUDA", marks=pytest.mark.slow)])
def test_on_the_stand_in_gpu(exports, tmp_path, interface):
    def placed(here, there):
        return (there[1:].contiguous().realize() * 2).to(here.device) + here.sum()

    inputs = Input((Variable("n", 1, 8),)), Input((5,), device=1)
    asmgen.export(placed, *inputs, arch="sm_80").save(tmp_path / "placed")
    asmgen.export(lambda: None, arch="sm_120").save(tmp_path / "new")
    program = f"""
        import asmgen, os, pytest, sys
        os.chdir({str(tmp_path)!r})
        for devices in (None, [1, 1]):
            print(asmgen.load("placed", devices=devices)([1, 2], [1, 2, 3, 4, 5]).tolist())
        with pytest.raises(asmgen.LoadError, match="wrong chip: .* sm_120, and PTX is sm_89"):
            asmgen.load("new")
        with pytest.raises(asmgen.LoadError, match="needs NVIDIA GPU number 7"):
            asmgen.load("placed", devices=[0, 7])
    """
    result = python(program, DEV=f"{interface}+PTX", **stand_in_environment())
    assert output_of(result).splitlines() == ["[7.0, 9.0, 11.0, 13.0]"] * 2
    assert result.stderr == ""


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    rows, step = Variable("rows", 1, 6), Variable("step", 0, 8, multiple_of=2)
    inputs = Input((rows, 2)), Input((rows,), "uint8"), step
    return trip(tmp_path_factory.mktemp("checked"), lambda x, y, step: x.T + y + step, *inputs)


GOOD = np.ones((3, 2), np.float32), np.ones(3, np.uint8), 2


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (0, np.ones((3, 2)), "'x' has the type float64, and must have float32"),
        (0, np.ones((3, 3), "f"), r"'x' has the shape \[3, 3\], and must have \[rows, 2\]"),
        (0, np.ones(3, "f"), r"'x' has the shape \[3\]"),
        (0, np.ones((2, 2), "f"), "'y' makes rows 3, but an earlier argument made it 2"),
        (0, None, "'x' must be an array of float32"),
        (0, [[1.0], [1.0, 2.0]], "'x' cannot be used"),
        (1, [1.5, 1, 1], "'y' must be an array of uint8"),
        (1, [256, 1, 1], "does not fit uint8"),
        (2, 10, "step is 10, and must be from 0 to 8"),
        (2, 3, "not a multiple of 2"),
        (2, 2.0, "'step' must be an integer"),
    ],
)
def test_a_wrong_argument(checked, place, value, cause):
    with pytest.raises(asmgen.AsmgenError, match=cause):
        checked(*GOOD[:place], value, *GOOD[place + 1 :])


def test_the_wrong_number_of_arguments(checked):
    for positional, keywords, cause in [
        (GOOD[:2], {}, "'step' is missing"),
        ((*GOOD, 1), {}, "takes 3 arguments"),
        (GOOD, {"x": 1}, "'x' is given twice"),
        (GOOD, {"z": 1}, "'z' is not one of its arguments"),
        ((Tensor([[1, 1]]), [1], 2), {}, "'x' has the type int32"),
    ]:
        with pytest.raises(TypeError, match=cause):
            checked(*positional, **keywords)


def test_arguments_in_every_form(checked):
    x, y = numbers(2, 3).T, np.arange(6, dtype=np.uint8)[::-2]
    expected = x.T + y + 4
    close(checked.forward(step=np.int8(4), y=y, x=x.astype(">f4")), expected)
    result = checked(Tensor(x), Tensor(y), Variable("any", 0, 9).bind(4))
    assert isinstance(result, Tensor)
    close(result.numpy(), expected)


def test_threads_take_turns(checked):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: checked([[n, n]], [1], 0).sum(), range(200))
    assert list(results) == [2 * n + 2 for n in range(200)]


def test_bfloat16_travels_as_float32_or_as_itself(tmp_path):
    loaded = trip(tmp_path, lambda x: -x, Input((2,), dtypes.bfloat16), target="ptx")
    x = np.array([1.00390625 + 1e-6, -3], np.float32)
    for given in (x, x.tolist(), x.astype(ml_dtypes.bfloat16)):
        assert (loaded(given).tolist(), loaded(given).dtype) == ([-1.0078125, 3], np.float32)
    result = loaded(Tensor(x).cast(dtypes.bfloat16))
    assert (result.tolist(), result.dtype) == ([-1.0078125, 3], dtypes.bfloat16)


@pytest.mark.parametrize("name", arguments.CARRIED_AS_FLOAT32)
def test_float32_is_rounded_to_nearest_even(name):
    upper = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    x = (upper | np.array([0, 1, 0x7FFF, 0x8000, 0x8001], np.uint32)).view(np.float32)
    judge = getattr(ml_dtypes, name)
    most = np.inf if name == "bfloat16" else float(ml_dtypes.finfo(judge).max)  # fp8 saturates.
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isinf(x), x, x.clip(-most, most)).astype(judge).astype(np.float32)
        actual = arguments.from_storage(arguments.to_storage(x, name), name)
        np.testing.assert_array_equal(actual, expected)
