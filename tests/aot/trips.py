"""What the tests of exporting share: the way through a folder, and a small model."""

import json

import numpy as np
from tinygrad import Tensor

import asmgen

TARGETS = ["ptx", "rdna", "c"]


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def reloaded(module, folder):
    module.save(folder)
    return asmgen.load(folder)


def trip(folder, function, *examples, target="c", **options):
    """C is the default because its kernels are the quickest to get ready."""
    return reloaded(asmgen.export(function, *examples, target=target, **options), folder)


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text(encoding="utf-8"))


def stored_names(folder, kind="weight"):
    return sorted(each["name"] for each in manifest_of(folder)["buffers"] if each["kind"] == kind)


def close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


class TwoLayers:
    FIRST, SECOND = numbers(4, 8, seed=1), numbers(8, 2, seed=2)

    def __init__(self):
        self.layers = [{"weight": Tensor(self.FIRST)}, {"weight": Tensor(self.SECOND)}]

    def forward(self, x):
        return (x @ self.layers[0]["weight"]).relu() @ self.layers[1]["weight"]

    @classmethod
    def expected(cls, x):
        return np.maximum(x @ cls.FIRST, 0) @ cls.SECOND
