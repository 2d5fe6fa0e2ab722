"""Hand-written kernels in a model: as text, under TinyJit, and in each of the tools."""

import subprocess
import sys

import numpy as np
import pytest
from tinygrad import Device, Tensor, TinyJit, dtypes

import asmgen
from asmgen.errors import CompileError, SimulatorFaultError, VerificationError
from asmgen.tools.capture import capture
from asmgen.tools.profile.session import Session
from tests.tools.edit.helpers import dump, edit

RANDOM = np.random.default_rng(0)
W, X = (RANDOM.normal(size=shape).astype("f") for shape in ((12, 100), 100))
FILL = """\
.version 7.0
.target sm_75
.address_size 64
.visible .entry other() { ret; }
.visible .entry fill(.param .u64 out, .param .u32 n, .param .u64 m) {
    .reg .b64 %address, %m;
    .reg .b32 %n;
    ld.param.u64 %address, [out];
    ld.param.u32 %n, [n];
    ld.param.u64 %m, [m];
    st.global.u32 [%address], %n;
    st.global.u64 [%address+8], %m;
    ret;
}
"""


def matvec(thread, out, w, x, skipped=0):
    """Three rows to a block, and a warp for each."""
    row, lane = thread.block_index.x * 3 + thread.index.y, thread.index.x
    total = thread.variable(0.0)
    for column in thread.range(lane, x.size - skipped, 32):
        total += w[row, column] * x[column]
    for mask in (16, 8, 4, 2, 1):
        total += thread.shuffle_xor(total, mask)
    out.store(row, total, where=lane == 0)


def by_hand(source=matvec, **options):
    options = {"reference": lambda out, w, x, *_: w @ x, **options}
    return asmgen.kernel(source, grid=4, block=(32, 3), **options)


class Model:
    def __init__(self, kernel=None):
        self.w, self.kernel = Tensor(W).realize(), kernel

    def __call__(self, x):
        x = x.relu().contiguous()
        product = self.w @ x if self.kernel is None else self.kernel(Tensor.empty(12), self.w, x)[0]
        return product.contiguous() + 1


def expected(x):
    return pytest.approx(W @ np.maximum(x, 0) + 1, abs=1e-5)


def kernels_of(program):
    capture(program, (kernels := []).append)
    return {each.name: each for each in kernels}


def as_text():
    return kernels_of(lambda: Model(by_hand())(Tensor(X)))["matvec"].assembly


@pytest.mark.parametrize("kind", ["built", pytest.param("text", marks=pytest.mark.slow)])
def test_a_models_product_is_replaced_compared_profiled_exported_and_loaded(
    each_target, kind, tmp_path
):
    kernel = by_hand() if kind == "built" else by_hand(as_text(), outputs=[0])
    blocks = [each.block for each in kernels_of(lambda: Model()(Tensor(X))).values()]
    assert (32, 3, 1) not in blocks

    def program():
        return Model(kernel)(Tensor(X))

    jitted = TinyJit(Model(kernel))
    for x in (X, -X, X + 1, X * 2):
        assert jitted(Tensor(x).realize()).numpy() == expected(x)

    result = asmgen.compare(program, kernel="matvec", figures=False)
    assert result.match and result.kernels[0].max_error < 1e-5, result

    (session := Session()).run(program)
    (row,) = (each for each in session.profile().kernels if each.name == "matvec")
    assert (row.block, row.path) == ((32, 3, 1), __file__)
    assert row.bytes_needed == pytest.approx(W.nbytes + X.nbytes + 48, rel=0.05)

    target = Device.default.renderer.target
    module = asmgen.export(Model(kernel), X, target=target.device.lower(), arch=target.arch)
    assert "block [32, 3, 1]" in str(module) and "state" not in str(module).partition("\n---")[0]
    module.save(tmp_path / "model")
    assert asmgen.load(tmp_path / "model")(-X) == expected(-X)


@pytest.mark.slow
def test_explain_ties_the_assembly_to_the_lines_of_python(each_target):
    explanation = asmgen.explain(lambda: Model(by_hand())(Tensor(X)), kernel="matvec", steps=20)
    (report,) = explanation._reports
    nodes = [report.stream[x.place].node for x in report.assembly if "data1" in x.text and x.place]
    lines = {report.uops[report.sources[node]].text.split(maxsplit=1)[1] for node in nodes}
    assert "total += w[row, column] * x[column]" in lines
    assert report.trace is not None


def compared(kernel, *arrays, **options):
    def program():
        return kernel(*(Tensor(each) if isinstance(each, np.ndarray) else each for each in arrays))

    (row,) = asmgen.compare(program, figures=False, **options).kernels
    return row


@pytest.mark.slow
def test_compare_finds_a_missing_term_and_its_reproducer_shows_it(tmp_path):
    row = compared(by_hand(), np.zeros(12, "f"), W, X, 1, reproducers=tmp_path)
    assert f"element [0] of tensor 0 is {W[0, :-1] @ X[:-1]:.3f}"[:-1] in row.mismatch
    done = subprocess.run([sys.executable, row.reproducer], capture_output=True, text=True)
    assert done.returncode == 1 and "mismatch: data0[0]" in done.stderr


@pytest.mark.slow
def test_an_edit_of_a_built_kernel_is_judged_by_its_reference(tmp_path, monkeypatch):
    arrays = np.zeros(12, "f"), W, X
    path = dump(lambda: by_hand()(*map(Tensor, arrays))[0], tmp_path / "kernels")
    monkeypatch.setenv("ASMGEN_OVERRIDE", str(path.parent))
    edit(path, "ret;", "ret; // The same.")
    assert compared(by_hand(), *arrays).edit == str(path) and compared(by_hand(), *arrays).match
    edit(path, "asmgen grid: 4", "asmgen grid: 3")
    assert "3 of 12 are wrong" in compared(by_hand(), *arrays, reproducers=tmp_path).mismatch


def test_the_target_c_is_refused():
    with pytest.raises(CompileError, match="asmgen's kernels do not run"):
        asmgen.export(Model(by_hand()), X, target="c")


def test_made_up_inputs_find_what_the_programs_own_hide(tmp_path):
    row = compared(by_hand(), np.zeros(12, "f"), W, X * 0, 1, reproducers=tmp_path)
    assert row.mismatch.startswith("On made-up inputs")


@pytest.mark.slow
def test_a_sum_that_cancels_matches():
    def add_up(thread, out, x):
        total = thread.variable(0.0)
        for i in thread.range(x.size):
            total += x[i]
        out[0] = total

    x = RANDOM.normal(size=2000).astype("f")
    kernel = asmgen.kernel(add_up, grid=1, block=1, reference=lambda out, x: x.sum())
    row = compared(kernel, np.zeros(1, "f"), x - x.mean())
    assert row.match and row.max_ulps > 1000


@pytest.mark.slow
def test_compare_finds_an_unwritten_element_and_a_changed_input(tmp_path):
    def half(thread, out, x):
        out[thread.index.x] = x[thread.index.x]

    def clear(thread, out, x):
        half(thread, out, x)
        x[3] = 0

    arrays, options = (np.zeros(4, "i"), np.arange(4, dtype="i")), {"reproducers": tmp_path}
    kernel = asmgen.kernel(half, grid=1, block=2, reference=lambda out, x: x)
    assert (
        "element [2] of tensor 0 is left as it was" in compared(kernel, *arrays, **options).mismatch
    )
    kernel = asmgen.kernel(clear, grid=1, block=4, reference=lambda out, x: x)
    assert "is 0; it is an input, and was 3" in compared(kernel, *arrays, **options).mismatch


@pytest.mark.slow
def test_a_reference_is_needed_and_must_fit():
    arrays = np.zeros(12, "f"), W, X
    assert (
        "Give `asmgen.kernel` a `reference`" in compared(by_hand(reference=None), *arrays).unjudged
    )
    with pytest.raises(CompileError, match=r"gives a shape \(100,\) for tensor 0"):
        compared(by_hand(reference=lambda out, w, x: x), *arrays)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_ptx_with_integer_parameters(tmp_path, encoding):
    (path := tmp_path / "fill.ptx").write_text("// é\n" + FILL, encoding, newline="\r\n")
    fill = asmgen.kernel(path, grid=1, block=1, name="fill")
    first, second = (fill(Tensor([0] * 4), n, m)[0] for n, m in ((7, -1), (2**32 - 2, 2**32 + 5)))
    assert Tensor.stack(first, second).tolist() == [[7, 0, -1, -1], [-2, 0, 5, 1]]


@pytest.mark.parametrize(("kind", "number"), [("f32", -3), ("b32", -3.0)])
def test_a_float_parameter(kind, number):
    fill = asmgen.kernel(FILL.replace(".u32 n", f".{kind} n"), grid=1, block=1, name="fill")
    assert fill(Tensor.zeros(4), number, 0)[0].tolist() == [-3, 0, 0, 0]


def test_ptx_is_given_its_dynamic_shared_memory():
    text = FILL.replace(".visible", ".extern .shared .align 4 .b8 tile[];\n.visible", 1).replace(
        "st.global.u32",
        "st.shared.u32 [tile+60000], %n; ld.shared.u32 %n, [tile+60000]; st.global.u32",
    )
    options = {"grid": 1, "block": 1, "name": "fill"}
    assert (
        asmgen.kernel(text, shared_bytes=60004, **options)(Tensor([0] * 4), 7, 0)[0][0].item() == 7
    )
    with pytest.raises(SimulatorFaultError, match="line 12"):
        asmgen.kernel(text, shared_bytes=60000, **options)(Tensor([0] * 4), 7, 0)[0].realize()


def test_numbers_may_come_before_tensors_and_hold_under_tinyjit():
    parameters = ".param .u32 n, // a, b)\n.param .u64 out,\n.param .u64 m\n"
    text = FILL.replace(".param .u64 out, .param .u32 n, .param .u64 m", parameters)
    fill = asmgen.kernel(text, grid=1, block=1, name="fill")
    jitted = TinyJit(lambda x: fill(9, fill(7, x + 1, -2)[0] * 2, 0)[0])
    for n in range(4):
        assert jitted(Tensor([n] * 4).realize()).tolist() == [9, 2 * n + 2, 0, 0]
    with pytest.raises(CompileError, match="line 13"):
        broken = text.replace("[m]", "[k]")
        asmgen.kernel(broken, grid=1, block=1, name="fill")(7, Tensor.empty(4), 0)


def test_compare_gives_the_reference_the_numbers_of_each_call(tmp_path):
    fill = asmgen.kernel(
        FILL, grid=1, block=1, name="fill", reference=lambda out, n, m: Tensor([n, 0, m, 0])
    )
    result = asmgen.compare(
        lambda: [fill(Tensor([0] * 4), n, 1)[0] for n in (3, 4)],
        figures=False,
        reproducers=tmp_path,
    )
    assert result.match and result.kernels[0].launches == 2, result


@pytest.mark.parametrize("reference", [lambda out: out, pytest.param(None, marks=pytest.mark.slow)])
def test_compare_stops_an_endless_loop(reference, monkeypatch, tmp_path):
    def wait(thread, out):
        for _ in thread.while_(lambda: out[0] == 0):
            out[1] = 1

    monkeypatch.setattr("asmgen.tools.compare.trial._LEAST_OWN_SECONDS", 1)
    kernel = asmgen.kernel(wait, grid=1, block=1, reference=reference)
    assert "endless" in compared(kernel, np.zeros(2, "i"), reproducers=tmp_path).mismatch


def test_a_kernel_runs_once_though_its_results_are_read_one_by_one():
    def count(thread, a, b, x):
        a[0] += x[0]
        b[0] += 2 * x[0]

    kernel = asmgen.kernel(count, grid=1, block=1)
    a, b, x = kernel(Tensor([[10]]).realize(), Tensor([20]), Tensor([0, 1])[1:] + 1)
    later = b + 100
    assert [each.item() for each in (a, later, b, x, a)] == [12, 124, 24, 2, 12]


def test_tinyjit_returns_the_output_that_each_call_was_given():
    def double(thread, out, x):
        out[0, 1] = 2 * x[0]

    jitted = TinyJit(asmgen.kernel(double, grid=1, block=1))
    results = [jitted(Tensor([[n, 0]]), Tensor([n])) for n in range(4)]
    assert [(out.tolist(), x.item()) for out, x in results] == [([[n, 2 * n]], n) for n in range(4)]


def test_integer_parameters_are_exported(tmp_path):
    fill = asmgen.kernel(FILL, grid=1, block=1, name="fill")
    module = asmgen.export(lambda x: fill(x + 1, 7, -2)[0], np.zeros(4, "i"))
    module.save(tmp_path / "fill")
    assert asmgen.load(tmp_path / "fill")(np.zeros(4, "i")).tolist() == [7, 1, -2, -1]


@pytest.mark.parametrize(
    ("source", "options", "arguments", "cause"),
    [
        ("fill.ptx", {}, (1, 2), "to name a file, give a Path"),
        (FILL, {"name": None}, (1, 2), "one of the text's kernels: other, fill"),
        (FILL, {}, (1,), "has 3 parameters, and is given 2"),
        (FILL, {}, (1.5, 2), "cannot hold 1.5"),
        (FILL, {}, ("1", 2), "only numbers"),
        (FILL, {}, (2**32, 2), "parameter 1 of fill, of 4 bytes"),
        (FILL, {"outputs": [1]}, (1, 2), r"some of the positions \[0\]"),
        (FILL.replace("%n;\n    st", "%k;\n    st"), {}, (1, 2), "the kernel's text, line 11"),
        (FILL.replace("sm_75", "sm_90"), {}, (1, 2), "it is for sm_90"),
        (FILL.replace("m) {", "m) .reqntid 64 {"), {}, (1, 2), r"asks for a block of \(64, 1, 1\)"),
        (".amdhsa_kernel fill", {}, (), "written in RDNA, and its tensors are on PTX"),
    ],
    ids=range(11),
)
def test_a_mistake_with_a_text(source, options, arguments, cause):
    with pytest.raises(CompileError, match=cause) as error:
        kernel = asmgen.kernel(source, grid=1, block=1, **{"name": "fill", **options})
        kernel(Tensor.empty(4, dtype=dtypes.int32), *arguments)
    assert str(error.value).startswith(f"{__file__}, line ")


@pytest.mark.parametrize("each_target", ["SIM+RDNA::gfx1100"], indirect=True)
def test_rdna_text_takes_its_tensors_first(each_target):
    with pytest.raises(CompileError, match="Move the numbers after them"):
        asmgen.kernel(".amdhsa_kernel fill", grid=1, block=1)(7, Tensor.empty(4))


@pytest.mark.parametrize("each_target", ["SIM+RDNA::gfx1100"], indirect=True)
def test_rdna_text_must_obey_the_rules(each_target):
    text = "\n".join(line for line in as_text().split("\n") if "vmcnt" not in line)
    with pytest.raises(VerificationError, match="breaks the hardware's rules"):
        Model(by_hand(text))(Tensor(X))


def test_the_devices_compiler_works_during_an_export():
    def model(x):
        assert Device["PTX"].compiler.compile(FILL) == FILL.encode()
        return x + 1

    assert "launch" in str(asmgen.export(model, X))
