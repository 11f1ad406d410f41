"""The trainers on a fake GPU, at its default precision, against the CPU in float32."""

from unittest.mock import patch

import pytest
import tiny_models
import torch
from accelerate.state import AcceleratorState, PartialState
from safetensors.torch import load_file
from stand_in_nodes import CODECS, TextEncoder, VideoCodec
from stored_models import STORAGES, load_stored

from unfreeze.cli.main import main
from unfreeze.motion.embedding import load_adapter
from unfreeze.training.adapter.base import FrozenModel
from unfreeze.training.adapter.train import AdapterRecipe, train_adapter
from unfreeze.training.miniature.bundle import write_clips
from unfreeze.training.run import RunOptions


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_clips(folder, 2)
    return folder


@pytest.fixture
def train_on_gpu(use_gpu):
    def use(**card):
        for state in (AcceleratorState, PartialState):  # They remember the device.
            state._shared_state.clear()
        return use_gpu(**card)

    with patch.dict(AcceleratorState._shared_state), patch.dict(PartialState._shared_state):
        yield use


@pytest.mark.parametrize(
    ("family", "storage", "has_bf16", "precision"),
    [
        *(("wan22", storage, True, "auto") for storage in STORAGES),
        ("wan22", "bf16", False, "auto"),
        ("wan22", "fp16", True, "no"),
        ("wan22_5b", "fp16", True, "auto"),
        ("ltxv", "bf16", True, "fp16"),
        ("ltx23", "fp8", True, "auto"),
        ("cogvideox", "fp16", True, "auto"),
    ],
)
def test_the_adapters_trainer(train_on_gpu, videos, tmp_path, family, storage, has_bf16, precision):
    def base():
        vae = VideoCodec(family if family in CODECS else "wan22")
        vae.latent_dim = 3
        text = TextEncoder(family, tiny_models.FAMILIES[family].text_width)
        model = load_stored(family, storage)
        return FrozenModel(model, vae, text.encode_from_tokens_scheduled, None, family, {})

    def losses(precision):
        run = RunOptions(tmp_path / "a.safetensors", 3, mixed_precision=precision, overwrite=True)
        shape = {"width": 64, "height": 64, "frames": 9, "fps": 16}
        return train_adapter(run, AdapterRecipe(1, 0.01, 2, 3), videos, base, chosen_shape=shape)

    expected = losses("no")
    gpu = train_on_gpu(bf16=has_bf16)
    assert losses(precision) == pytest.approx(expected, abs=0.05)
    assert "motion/embedding.py" in gpu.used
    assert all(change.up.any() for change in load_adapter(tmp_path / "a.safetensors").lora.values())


@pytest.mark.parametrize("has_bf16", [True, False], ids=["bf16", "fp16"])
def test_the_estimators_trainer(train_on_gpu, videos, tmp_path, has_bf16):
    def train(name, *words):
        output = tmp_path / f"{name}.safetensors"
        words = videos, "-o", output, "--width=4", "--steps=8", "--batch-size=2", *words
        assert main(["train", "estimator", *map(str, words)]) == 0
        return torch.cat([tensor.flatten() for tensor in load_file(output).values()])

    expected, untrained = train("cpu"), train("untrained", "--learning-rate=1e-9")
    gpu = train_on_gpu(bf16=has_bf16)
    # fp16 skips its first steps while it finds a loss scale, so only the direction compares.
    assert torch.cosine_similarity(train("gpu") - untrained, expected - untrained, dim=0) > 0.5
    assert "training/muon.py" in gpu.used
