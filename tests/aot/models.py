"""distilgpt2 as a `CompiledModule`, for the tests and for scripts/export_speed.py."""

import math

import numpy as np
from tinygrad import Tensor, Variable

import asmgen
from examples.generate_text import GPT2, MODEL

PROMPT = [7454, 2402, 257, 640, 11]  # "Once upon a time,"
LENGTH, POSITION = Variable("length", 1, 64), Variable("position", 0, 1023)


class Prefill(GPT2):
    """The example's model on all of a prompt at once. It shares that model's tensors."""

    def __init__(self, model):
        vars(self).update(vars(model))

    def attend(self, x, name, cache, length):
        projected = self.linear(x, f"{name}.c_attn").reshape(length, 3, self.heads, 64)
        projected = projected.permute(1, 2, 0, 3).contiguous()
        cache[:, :, :length].assign(projected[1:]).realize()
        places = Tensor.arange(LENGTH.vmax)[:length]
        is_earlier = places.unsqueeze(0) <= places.unsqueeze(1)
        keys, values = cache[0, :, :length], cache[1, :, :length]
        mixed = projected[0].scaled_dot_product_attention(keys, values, is_earlier)
        return self.linear(mixed.transpose(0, 1).reshape(length, 768), f"{name}.c_proj")

    def __call__(self, tokens):
        length = tokens.shape[0]
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][:length]
        for layer, cache in enumerate(self.caches):
            x = self.block(x.realize(), f"h.{layer}", cache, length)
        last = self.normalise(x.realize()[length - 1 : length], "ln_f").contiguous()
        return last @ self.weights["wte.weight"].T


def prompt_tensor(tokens):
    """A prompt of symbolic length, for the direct run."""
    padded = Tensor([*tokens, *[0] * (LENGTH.vmax - len(tokens))]).realize()
    return padded[: LENGTH.bind(len(tokens))]


class DistilGPT2(asmgen.CompiledModule):
    def __init__(self, model=None, **options):
        self._model = model or GPT2(MODEL)
        self.weights = asmgen.Parameters(self._model.weights, prefix="")
        self.caches = asmgen.State(self._model.caches)
        super().__init__(**options)

    @asmgen.exported(asmgen.Input((LENGTH,), "int32"))
    def prefill(self, tokens):
        return Prefill(self._model)(tokens)

    @asmgen.exported(asmgen.Input((1,), "int32"), POSITION)
    def decode(self, token, position):
        return self._model(token, position)


def arena_and_peak(manifest):
    """The arena's size, and the most of its bytes that hold something still to be read.

    It works from the manifest alone, and so shares nothing with the planner. Going backwards, a
    write ends the life of the bytes that it covers, which can only make the peak too low.
    """
    (arena,) = (each for each in manifest["buffers"] if each["kind"] == "arena")
    kernels, peak = {kernel["name"]: kernel for kernel in manifest["kernels"]}, 0

    def mark(view, size, value):
        if view["buffer"] == arena["name"]:
            live[view["offset"] : view["offset"] + size] = value

    for function in manifest["functions"]:
        live = np.zeros(arena["shape"], bool)
        for output in function["outputs"]:
            size = math.prod(output["capacity"]) * np.dtype(output["dtype"]).itemsize
            mark(output["view"], size, True)
        for step in reversed(function["steps"]):
            if step["kind"] == "copy":
                uses = [
                    (step[key], step["size"], key != "source") for key in ("destination", "source")
                ]
            else:
                pointers = zip(step["buffers"], kernels[step["kernel"]]["buffers"], strict=True)
                uses = [(view, each["extent"], each["written"]) for view, each in pointers]
            for view, size, _ in uses:
                mark(view, size, True)
            peak = max(peak, np.count_nonzero(live))
            for view, size, is_written in uses:
                mark(view, size, not is_written)
    return arena["shape"][0], int(peak)
