"""The adapter's trainer: on each family's real class, and as a command on the miniature."""

import pytest
import tiny_models
import torch
from published_cogvideox import publish
from safetensors.torch import load_file
from stand_in_nodes import CODECS, ImageEncoder, TextEncoder, VideoCodec
from tiny_jobs import JOBS
from toy_training import run_processes

from unfreeze.cli.main import main
from unfreeze.miniature.loader import WEIGHTS
from unfreeze.motion.embedding import load_adapter
from unfreeze.sampler.adapter import apply_adapter
from unfreeze.sampler.cogvideox import load_cogvideox
from unfreeze.sampler.intensity import with_intensity
from unfreeze.training.adapter import train as training
from unfreeze.training.adapter.base import FrozenModel, load_frozen_model
from unfreeze.training.miniature import transformer
from unfreeze.training.miniature.bundle import write_clips
from unfreeze.training.run import RunOptions

SHAPE = {"width": 64, "height": 64, "frames": 9, "fps": 16}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_clips(folder, 4)
    (folder / "scene-00003.txt").unlink()
    (folder / "broken.mp4").write_bytes(b"not a video")
    (folder / "broken.txt").write_text("pan left")
    return folder


def train(name, videos, output, steps, checkpointing=True, **run):
    def base():
        model, vae = tiny_models.load(name), VideoCodec(name if name in CODECS else "wan22")
        vae.latent_dim = 3
        text = TextEncoder(name, tiny_models.FAMILIES[name].text_width).encode_from_tokens_scheduled
        vision = ImageEncoder(name) if name == "wan21" else None
        return FrozenModel(model, vae, text, vision, name, {})

    recipe = training.AdapterRecipe(2, 0.01, rank=4, shift=3)
    settings = RunOptions(output, steps, **run)
    return training.train_adapter(
        settings, recipe, videos, base, chosen_shape=SHAPE, gradient_checkpointing=checkpointing
    )


@pytest.mark.parametrize("name", ["wan21", "wan22", "wan22_5b", "ltxv", "ltx23", "cogvideox"])
def test_each_family_learns_and_then_follows_both_intensities(name, videos, tmp_path):
    job, output = JOBS[name](), tmp_path / "a.safetensors"
    stock = job.sample(1)
    losses = train(name, videos, output, steps=24)
    assert sum(losses[-6:]) < sum(losses[:6])
    assert torch.equal(job.sample(1), stock)

    model = apply_adapter(job.model, output)
    low, subject, camera = (
        job.but(model=model, positive=with_intensity(job.positive, *asked)).sample(1)
        for asked in ((1, 1), (9, 1), (1, 9))
    )
    assert not torch.allclose(low, subject, atol=1e-4)
    assert not torch.allclose(low, camera, atol=1e-4)


@pytest.mark.parametrize("name", ["wan22", "ltxv", "cogvideox"])
def test_checkpointing_and_mixed_precision_leave_the_losses_alone(name, videos, tmp_path):
    def losses(**options):
        return train(name, videos, tmp_path / "a.safetensors", 4, overwrite=True, **options)

    plain = losses(checkpointing=False)
    assert losses() == pytest.approx(plain, abs=1e-5)
    halved = losses(mixed_precision="bf16")
    assert halved != plain
    assert halved == pytest.approx(plain, abs=0.05)


def test_the_published_cogvideox_trains_at_its_own_size_and_rate(videos, tmp_path, capsys):
    _, file = publish(tmp_path / "transformer")
    with pytest.raises(ValueError, match="holds no VAE"):  # so the model itself has loaded
        load_frozen_model(file, None, [], None)

    def base():
        vae, text = VideoCodec("wan22"), TextEncoder("cogvideox", 32).encode_from_tokens_scheduled
        vae.latent_dim = 3
        return FrozenModel(load_cogvideox(file), vae, text, None, "published", {})

    run = RunOptions(tmp_path / "a.safetensors", 1)
    recipe = training.AdapterRecipe(1, 0.01, rank=2, shift=3)
    with pytest.raises(ValueError, match="Set width to 720"):
        training.train_adapter(run, recipe, videos, base, chosen_shape={"width": 832})
    training.train_adapter(run, recipe, videos, base, chosen_shape={"frames": 5})
    assert "5 frames of 720x480 at 8 fps" in capsys.readouterr().out
    assert all(change.up.any() for change in load_adapter(run.output).lora.values())
    assert apply_adapter(load_cogvideox(file), run.output).patches


def command(videos, output, *words, checkpoint="miniature"):
    defaults = ["--steps", 4, "--rank", 2, "--checkpoint-seconds", 0]
    return [*map(str, ("train", "adapter", checkpoint, videos, "-o", output, *defaults, *words))]


def test_a_stopped_run_resumes_to_the_same_bytes(videos, tmp_path, monkeypatch, capsys):
    stopped, whole = tmp_path / "stopped.safetensors", tmp_path / "whole.safetensors"
    errors = training.denoising_errors

    def failing(*arguments):
        if arguments[-1].index == 2:
            raise KeyboardInterrupt
        return errors(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training, "denoising_errors", failing)
        assert main(command(videos, stopped)) == 130
    assert main(command(videos, stopped)) == 0
    said = capsys.readouterr().out
    assert "Resuming at step 2 of 4" in said
    assert "broken.mp4 is not a video" in said
    assert "scene-00003.mp4 has no caption" in said
    assert main(command(videos, whole)) == 0
    assert stopped.read_bytes() == whole.read_bytes()

    assert main(command(videos, whole, "--seed", 1)) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert stopped.read_bytes() == whole.read_bytes()


def test_two_processes_match_one_that_takes_both_batches(videos, tmp_path):
    two, one = tmp_path / "two.safetensors", tmp_path / "one.safetensors"
    assert run_processes(["-m", "unfreeze.cli", *command(videos, two)], count=2) == [0, 0]
    assert main(command(videos, one, "--accumulate", 2)) == 0
    torch.testing.assert_close(load_file(two), load_file(one), atol=2e-5, rtol=1e-3)
    assert all(change.up.any() for change in load_adapter(two).lora.values())


def test_what_a_checkpoint_lacks_is_named(videos, tmp_path, capsys):
    from comfy.ldm.wan.vae import WanVAE
    from safetensors.torch import save_file

    wan, vae = tmp_path / "wan.safetensors", tmp_path / "vae.safetensors"
    tiny_models.write_checkpoint("wan22", wan)
    sizes = {"dim": 4, "z_dim": 16, "temperal_downsample": [False, True, True]}
    save_file(WanVAE(**sizes).state_dict(), vae)
    for cause, checkpoint, words in [
        ("There is no file", tmp_path / "typo.safetensors", []),
        ("as a diffusion model", vae, []),
        ("holds no VAE. Add --vae", wan, []),
        ("as a VAE", wan, ["--vae", wan]),
        ("holds no text encoder. Add --text-encoder", wan, ["--vae", vae]),
    ]:
        assert main(command(videos, tmp_path / "a.safetensors", *words, checkpoint=checkpoint)) == 1
        assert cause in capsys.readouterr().err


def test_train_miniature_is_repeatable_and_makes_what_is_bundled(tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    for output in (first, second):
        assert main(["train", "miniature", "-o", str(output), "--steps=3", "--batch-size=2"]) == 0
    assert first.read_bytes() == second.read_bytes()
    assert set(tmp_path.iterdir()) == {first, second}
    ours, bundled = ({k: t.shape for k, t in load_file(f).items()} for f in (first, WEIGHTS))
    assert ours == bundled


def test_a_miniature_whose_output_appears_meanwhile_is_not_trained_again(
    tmp_path, monkeypatch, capsys
):
    output, predict = tmp_path / "m.safetensors", transformer.predict_clip
    words = ["train", "miniature", "-o", str(output), "--steps=3", "--batch-size=2"]

    def predict_and_write(*arguments):
        output.write_bytes(b"precious")
        return predict(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(transformer, "predict_clip", predict_and_write)
        assert main(words) == 1
    assert output.read_bytes() == b"precious"
    assert main([*words, "--overwrite"]) == 0
    assert "Resuming at step 3 of 3" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [output]
