import shutil

import pytest
import torch

from unfreeze.media.video import write_video
from unfreeze.motion import meter
from unfreeze.training.clips import fingerprint, prepare_clips, video_sources
from unfreeze.training.loop import training
from unfreeze.training.run import RunOptions
from unfreeze.training.synthetic.scenes import Scene, load_stills, render


def film(path, frames=3, **scene):
    write_video(path, render(Scene(**scene), load_stills(), frames=frames, fps=8, size=(96, 96)), 8)


@pytest.fixture
def videos(tmp_path):
    film(tmp_path / "videos" / "pan.mp4", camera_speed=15)
    film(tmp_path / "videos" / "still.mp4")
    return tmp_path / "videos"


@pytest.fixture
def prepare(tmp_path):
    def prepare(folder, recipe=None):
        def extract(frames):
            prepare.extracted += 1
            return {"frames": torch.stack([frame for _, frame in frames])}

        with training(RunOptions(tmp_path / "out.safetensors", 1)) as trainer:
            return prepare_clips(trainer, video_sources([folder]), extract, recipe or {})

    prepare.extracted = 0
    return prepare


def test_clips_are_scored_and_unusable_ones_named_and_skipped(videos, prepare, capsys):
    (videos / "broken.mp4").write_bytes(b"not a video")
    film(videos / "single.mp4", frames=1)
    pan, still = prepare(videos)
    assert (pan.camera_motion, still.camera_motion) == pytest.approx((7, 1), abs=0.4)
    assert pan.load()["frames"].shape == (3, 96, 96, 3)
    broken, single = capsys.readouterr().out.splitlines()
    assert "broken.mp4 is not a video" in broken
    assert "single.mp4: Motion needs at least 2 frames" in single


def test_the_cache_serves_only_what_is_unchanged_and_whole(videos, prepare):
    first = prepare(videos)
    assert (prepare(videos), prepare.extracted) == (first, 2)
    first[0].path.write_bytes(b"damaged")
    assert (prepare(videos), prepare.extracted) == (first, 3)
    film(videos / "still.mp4", camera_speed=4)
    assert fingerprint(prepare(videos)) != fingerprint(first)
    assert prepare.extracted == 4
    prepare(videos, {"size": 2})
    assert prepare.extracted == 6


def test_a_new_meter_scores_the_clips_again(videos, prepare, monkeypatch):
    assert {clip.meter for clip in prepare(videos)} == {meter.VERSION}
    monkeypatch.setattr(meter, "VERSION", meter.VERSION + 1)
    assert {clip.meter for clip in prepare(videos)} == {meter.VERSION}
    assert prepare.extracted == 4


def test_a_copied_folder_is_the_same_data(videos, prepare):
    copy = shutil.copytree(videos, videos.with_name("copy"))
    assert fingerprint(prepare(copy)) == fingerprint(prepare(videos))


def test_no_usable_clip_is_an_error(tmp_path, prepare):
    (tmp_path / "broken.mp4").write_bytes(b"")
    with pytest.raises(ValueError, match="No clip could be used"):
        prepare(tmp_path)
    with pytest.raises(FileNotFoundError, match="typo"):
        prepare(tmp_path / "typo")
