"""The replay model: what it plays, what it ignores, and what it leaves unmended."""

import nodes
import pytest
import torch
from comfy.sample import fix_empty_latent_channels

from unfreeze.benchmarks.clips import RealClip, load_clip
from unfreeze.benchmarks.control.replay.footage import as_footage
from unfreeze.benchmarks.control.replay.model import Replay
from unfreeze.nodes.dymos import DyMoSPatchModel

LENGTH = 17
ONE_LEVEL = 1 / 255


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def footage():
    return as_footage(load_clip("video_wan2_2_14B_t2v-1"), LENGTH, area=128 * 128)


@pytest.fixture
def replay(footage):
    return Replay(footage, LENGTH)


def sample(replay, **changes):
    return replay.decode(nodes.KSampler().sample(**replay.inputs() | changes)[0])


def resume_from(replay, frames, step):
    """Noise `frames` to the level of `step`, of 1, 0.94, 0.83 and 0.625, and finish the run."""
    inputs = replay.inputs() | {"latent_image": {"samples": replay.vae.encode(frames)}}
    return replay.decode(nodes.common_ksampler(*inputs.values(), start_step=step)[0])


@pytest.mark.parametrize("sampler", ["euler", "uni_pc", "res_multistep"])
def test_a_plain_run_plays_the_footage(replay, footage, sampler):
    frames = sample(replay, sampler_name=sampler, seed=5)
    assert (frames - footage.frames[:LENGTH]).abs().max() < ONE_LEVEL


def test_dymos_runs_on_it_and_changes_nothing(replay):
    patched = DyMoSPatchModel.execute(replay.model, strength=1.0, duration=0.5)[0]
    assert (sample(replay, model=patched) - sample(replay)).abs().max() < ONE_LEVEL


def test_passes_decodes_and_encodes_are_counted(replay):
    replay.vae.encode(sample(replay, cfg=2.0))
    assert (replay.passes, replay.codec.decodes, replay.codec.encodes) == (8, 1, 1)
    assert replay.noise_levels[::2] == pytest.approx([1, 0.9375, 0.8333, 0.625], abs=1e-3)


def test_it_plays_on_from_its_start_image_and_holds_the_last_frame(replay, footage):
    frames = sample(replay, **replay.inputs(start=20))
    expected = footage.frames[[*range(20, 33), 32, 32, 32, 32]]
    assert (frames - expected).abs().max() < ONE_LEVEL


@pytest.mark.parametrize("step", [1, 2])
def test_an_early_reference_leaves_no_trace(replay, footage, step):
    take = footage.frames[:LENGTH]
    assert (resume_from(replay, take.flip(0), step) - take).abs().max() < ONE_LEVEL


def test_a_late_reference_is_what_comes_out(replay, footage):
    sample(replay, seed=1)
    backwards = footage.frames[:LENGTH].flip(0)
    assert (resume_from(replay, backwards, step=3) - backwards).abs().max() < ONE_LEVEL


@pytest.mark.parametrize(("length", "height", "width"), [(81, 480, 832), (33, 160, 256)])
def test_the_latent_has_as_many_values_as_wans_at_480p(length, height, width):
    replay = Replay(RealClip(torch.zeros(1, height, width, 3, dtype=torch.uint8), 16), length)
    empty = torch.zeros(1, 16, (length + 3) // 4, height // 8, width // 8)
    assert fix_empty_latent_channels(replay.model, empty).numel() == 16 * 21 * 60 * 104


def test_at_the_benchmarks_size_the_vae_keeps_a_face():
    footage = as_footage(load_clip("video_wan2_2_14B_t2v-1"), LENGTH)
    replay = Replay(footage, length=33)
    frames = replay.decode({"samples": replay.vae.encode(footage.frames)})
    assert (frames - footage.frames).abs().mean() < 2 * ONE_LEVEL


def test_a_clip_too_short_to_play_twice_as_fast_is_refused(footage):
    with pytest.raises(ValueError, match="33 frames, and playing twice as fast takes 65"):
        as_footage(footage)
