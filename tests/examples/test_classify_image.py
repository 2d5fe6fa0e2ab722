"""The image example agrees with PyTorch on the same weights."""

import re

import numpy as np
import pytest
from tinygrad import Tensor

from examples import classify_image
from examples.classify_image import MODEL, ResNet18, class_names, draw_clock, locate, prepare
from tests.vendors import assert_vendor_agrees_so_far

# From timm's names for the weights to those of the ResNet in transformers.
RENAMES = (
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^layer(\d)", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers"),
    (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
    (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^fc", "classifier.1"),
)


def rename(name):
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def pytorch_logits(pixels):
    # Imported here, so that collecting the tests stays quick.
    import torch
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = ResNetForImageClassification(config).eval()
    weights = load_file(locate(MODEL, "model.safetensors"))
    model.load_state_dict({rename(name): value for name, value in weights.items()})
    with torch.no_grad():
        return model(torch.from_numpy(pixels)).logits.numpy()


@pytest.mark.slow
@pytest.mark.usefixtures("each_target", "no_compiled_kernels")
def test_matches_pytorch(tmp_path, capsys):
    pixels = prepare(draw_clock())
    logits = ResNet18(MODEL)(Tensor(pixels)).numpy()
    np.testing.assert_allclose(logits, pytorch_logits(pixels), rtol=0, atol=1e-3)
    assert_vendor_agrees_so_far()

    # The command line, from local files. In a test of its own it might compile everything again.
    (tmp_path / "model.safetensors").symlink_to(locate(MODEL, "model.safetensors"))
    draw_clock().convert("RGBA").save(tmp_path / "clock.png")
    capsys.readouterr()
    classify_image.main([str(tmp_path / "clock.png"), "--model", str(tmp_path)])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5
    assert "clock" in lines[0]


def test_missing_class_names_are_only_a_warning(tmp_path, capsys):
    assert class_names(str(tmp_path)) == {}
    assert "no class names" in capsys.readouterr().err


def test_a_file_that_is_no_image_is_refused(capsys):
    with pytest.raises(SystemExit):
        classify_image.main([__file__])
    assert "cannot read the image" in capsys.readouterr().err
