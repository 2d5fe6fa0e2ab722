"""The text example agrees with PyTorch on the same weights."""

from functools import cache

import numpy as np
import pytest

from examples import generate_text
from examples.generate_text import GPT2, MODEL, PROMPT, generate, locate
from tests.vendors import assert_vendor_agrees_so_far

COUNT = 20


@cache
def pytorch_generation():
    """The prompt's tokens, the tokens that follow, their logits, and the tokenizer."""
    # Imported here, so that collecting the tests stays quick.
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    result = AutoModelForCausalLM.from_pretrained(MODEL).generate(
        **prompt,
        do_sample=False,
        max_new_tokens=COUNT,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = result.sequences[0].tolist()
    return tokens[:-COUNT], tokens[-COUNT:], np.concatenate(result.logits), tokenizer


@pytest.mark.slow
@pytest.mark.usefixtures("each_instruction_set", "no_compiled_kernels")
def test_matches_pytorch(tmp_path, capsys):
    prompt, right_tokens, right_logits, tokenizer = pytorch_generation()
    assert len(set(right_tokens)) > COUNT / 2, "a text that repeats itself shows little"

    tokens, logits = zip(*generate(GPT2(MODEL), prompt, COUNT), strict=True)
    assert list(tokens) == right_tokens
    np.testing.assert_allclose(np.stack(logits), right_logits, rtol=0, atol=1e-3)
    assert_vendor_agrees_so_far()

    # The command line, from a local folder. In a test of its own it might compile everything again.
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).symlink_to(locate(MODEL, name))
    capsys.readouterr()
    generate_text.main([PROMPT, "--tokens", "2", "--model", str(tmp_path)])
    assert capsys.readouterr().out == tokenizer.decode(prompt + right_tokens[:2]) + "\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "must not be empty"),
        (["--tokens", "0"], "at least 1"),
        (["--tokens", "1024"], "must fit in 1024 tokens"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        generate_text.main(arguments)
    assert message in capsys.readouterr().err
