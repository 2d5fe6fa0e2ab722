"""ONNX's operators across opsets, against onnxruntime, and a sample of ONNX's own node tests."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import asmgen
from scripts.onnx_conformance import judge, node_tests, run_model

RANDOM = np.random.default_rng(5)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def integers(*shape, dtype=np.uint8):
    return RANDOM.integers(0, 20, shape).astype(dtype)


def model_of(nodes, opset, inputs, constants, outputs, domain=""):
    def described(name, array):
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, kind, array.shape)

    graph = helper.make_graph(
        nodes,
        "graph",
        [described(*each) for each in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    opsets = [helper.make_opsetid(*each) for each in ({domain: 1} | {"": opset}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def single(operator, opset, x, *others, outputs=1, domain="", **attributes):
    """A model of one node, and its inputs. All but the first are initializers, or None."""
    names = ["" if each is None else f"c{at}" for at, each in enumerate(others)]
    results = [f"y{at}" for at in range(outputs)]
    node = helper.make_node(operator, ["x", *names], results, domain=domain, **attributes)
    constants = {name: each for name, each in zip(names, others, strict=True) if name}
    return model_of([node], opset, {"x": x}, constants, results, domain), {"x": x}


def check(model, inputs, expected=None):
    if expected is None:
        expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for actual, wanted in zip(run_model(model, inputs, "ptx"), expected, strict=True):
        rtol = 1e-4 if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, wanted, rtol, atol=1e-5, strict=True)


IMAGE, CUBE, SCALE = floats(2, 2, 5, 7), floats(2, 3, 4), np.float32(0.25)
CASES = {
    "softmax 11": single("Softmax", 11, CUBE),
    "log softmax 9": single("LogSoftmax", 9, CUBE, axis=0),
    "hardmax 12": single("Hardmax", 12, IMAGE, axis=-2),
    "softmax 13": single("Softmax", 13, CUBE, axis=1),
    "upsample 7": single("Upsample", 7, IMAGE, mode="linear", scales=[1.0, 1.0, 2.0, 1.5]),
    "upsample 9": single("Upsample", 9, IMAGE, np.float32([1, 1, 1.7, 3])),
    "resize 10": single("Resize", 10, IMAGE, np.float32([1, 1, 0.6, 1.5])),
    "resize of the first axis": single("Resize", 18, CUBE, None, None, [7], axes=[0]),
    "conv transpose": single("ConvTranspose", 11, IMAGE, floats(2, 1, 3, 3), auto_pad="VALID"),
    "pool with indices": single(
        "MaxPool", 12, IMAGE, outputs=2, kernel_shape=[2, 2], strides=[2, 1], storage_order=1
    ),
    "conv with long strides": single(
        "Conv", 11, IMAGE, floats(1, 2, 1, 1), auto_pad="SAME_LOWER", strides=[3, 4]
    ),
    "zero points by channel": single(
        "QLinearConv",
        10,
        integers(1, 2, 6),
        *(SCALE, np.uint8(3), integers(3, 2, 3), np.float32([0.5, 0.25, 0.125])),
        *(np.uint8([4, 4, 4]), np.float32(1), np.uint8(9)),
    ),
    "quantized ties": single("QuantizeLinear", 13, np.float32([1, 3, 5, 7]) / 8, SCALE),
    "unsqueeze": single("Unsqueeze", 13, CUBE, [-1, -2]),
    "squeeze": single("Squeeze", 11, floats(3, 1, 1), axes=[-1, -2]),
    "split": single("Split", 18, IMAGE, outputs=3, axis=3, num_outputs=3),
    "slice backward": single("Slice", 13, CUBE, [-9], [-20], [2], [-1]),
    "crop": single("CenterCropPad", 18, IMAGE, [3, 10], axes=[2, 3]),
    "eye": single("EyeLike", 9, floats(4, 4), k=-1),
    "argmin": single("ArgMin", 13, np.uint8([[3, 0, 7], [9, 8, 200]]), axis=1),
    "log sum exp": single("ReduceLogSumExp", 13, CUBE * 200, axes=[1]),
    "mean of integers": single("ReduceMean", 13, integers(3, 4, dtype=np.int32), axes=[1]),
    "whole powers": single("Pow", 15, np.int64([3, -3, 0, 2]), np.int64([30, 5, 64, 62])),
    "asinh": single("Asinh", 9, np.float32([-1e4, -100, 0, 3, 1e30])),
    "sinh": single("Sinh", 9, np.float32([-89, -1, 0, 0.01, 89, 90])),
    "cosh": single("Cosh", 9, np.float32([-89, -1, 0, 0.01, 89, 90])),
    "norm of zeros": single("LpNormalization", 1, np.float32([[0, 0], [1, 2]])),
    "group norm 18": single(
        "GroupNormalization", 18, floats(2, 6, 3), floats(2), floats(2), num_groups=2
    ),
    "grouped attention": single(
        "Attention", 23, floats(1, 4, 3, 8), floats(1, 2, 3, 8), floats(1, 2, 3, 8), is_causal=1
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_onnxruntime(name):
    check(*CASES[name])


@pytest.mark.parametrize(("mode", "pads"), [("UPPER", [2, 1, 2, 2]), ("LOWER", [2, 2, 2, 1])])
def test_a_dilated_kernel_is_padded_by_its_extent(mode, pads):
    """onnxruntime refuses this, so it is given the padding, from the specification's formula."""
    weight = floats(3, 2, 3, 2)
    model, inputs = single("Conv", 11, IMAGE, weight, dilations=[2, 3], pads=pads)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    check(*single("Conv", 11, IMAGE, weight, dilations=[2, 3], auto_pad=f"SAME_{mode}"), expected)


def test_opsets_that_onnxruntime_lacks_broadcast_in_their_own_way():
    x, row = floats(2, 3, 3), floats(3)
    check(*single("Add", 6, x, row, broadcast=1, axis=1), [x + row[:, None]])
    check(*single("PRelu", 6, x, row), [np.where(x > 0, x, x * row[:, None])])


def test_a_whole_quotient_is_exact():
    """Models compute their sizes in floats."""
    nodes = [helper.make_node("Div", ["x", "c"], ["q"]), helper.make_node("Floor", ["q"], ["y"])]
    inputs = {"x": np.float32([41, 94, -165, 7])}
    check(model_of(nodes, 13, inputs, {"c": np.float32([41, 47, 55, 2])}, ["y"]), inputs)


def test_a_log_probability_near_zero_keeps_its_digits():
    x = np.float32([[0, -2, -3], [0, -6, -7], [5, -20, -25]])
    expected = x - x[:, :1] - np.log1p(np.exp(np.float64(x[:, 1:] - x[:, :1])).sum(1))[:, None]
    np.testing.assert_allclose(run_model(*single("LogSoftmax", 13, x), "ptx")[0], expected, 1e-5)


def test_a_zero_point_for_each_row():
    a, b, zeros = integers(3, 3), integers(3, 2), np.uint8([1, 5, 9])
    check(*single("MatMulInteger", 10, a, b, zeros), [(np.int32(a) - zeros[:, None]) @ b])


def test_a_branch_has_the_models_opset():
    def branch(operator):
        node = helper.make_node(operator, ["x"], [operator])
        return helper.make_graph([node], operator, [], [onnx.ValueInfoProto(name=operator)])

    node = helper.make_node(
        "If", ["which"], ["y"], then_branch=branch("Softmax"), else_branch=branch("Neg")
    )
    inputs = {"x": CUBE, "which": np.array([True])}
    check(model_of([node], 13, inputs, {}, ["y"]), inputs)


def test_a_scatter_leaves_its_input_to_other_nodes():
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"]),
        helper.make_node("ScatterND", ["negated", "places", "updates"], ["scattered"]),
        helper.make_node("Sub", ["scattered", "negated"], ["y"]),
    ]
    constants = {"places": [[1, -1], [0, 1]], "updates": floats(2, 4)}
    check(model_of(nodes, 13, {"x": CUBE}, constants, ["y"]), {"x": CUBE})


@pytest.mark.parametrize(
    ("case", "name"),
    [
        (single("Relu", 99, CUBE), "opset 99"),
        (single("Relu", 13, CUBE, domain="my.own"), "my.own.Relu"),
        (single("MaxPool", 13, IMAGE, domain="com.microsoft.nchwc"), "nchwc.MaxPool"),
        (single("Cast", 21, CUBE, to=TensorProto.INT4), "Cast .* INT4"),
        (single("Gemm", 29, floats(2, 2, 2), floats(2, 2), transA=1), "Gemm .*transA"),
        (single("Relu", 13, CUBE, slope=2), "Relu .*slope"),
        (single("Mul", 13, CUBE, floats(5)), "Mul .*broadcast"),
    ],
)
def test_what_is_not_known_is_refused_by_name(case, name):
    with pytest.raises(asmgen.ExportError, match=name):
        run_model(*case, "ptx")


@pytest.mark.slow
def test_a_sample_of_the_node_tests():
    """Making the tests takes ten seconds. `scripts/onnx_conformance.py` runs them all."""
    cases = node_tests()[::40]
    verdicts = {case.name: judge(case, "ptx") for case in cases}
    assert {name: cause for name, (verdict, cause) in verdicts.items() if verdict == "wrong"} == {}
    assert sum(verdict == "right" for verdict, _ in verdicts.values()) > len(cases) / 2
