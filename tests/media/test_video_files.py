from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from unfreeze.media.decoding import VideoError
from unfreeze.media.encoding import convert_video
from unfreeze.media.video import find_videos, read_frames, read_image, write_video


def fade(length=12, height=32, width=48):
    """Red rises with time, green from left to right and blue from top to bottom."""
    axes = (torch.linspace(0.1, 0.9, size) for size in (length, height, width))
    time, down, across = torch.meshgrid(*axes, indexing="ij")
    return torch.stack([time, across, down], dim=-1)


def read(path):
    times, frames = zip(*read_frames(path), strict=True)
    return list(times), torch.stack(frames)


def encode(path, frames, milliseconds, pixel_shape=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_shape)
        for pixels, pts in zip(frames, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray((pixels * 255).byte().numpy(), format="rgb24")
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".webm", ".gif", ".webp"])
def test_frames_and_times_survive_each_format(tmp_path, suffix):
    write_video(tmp_path / f"a: b{suffix}", fade(), fps=16)
    times, frames = read(tmp_path / f"a: b{suffix}")
    assert times == pytest.approx([index / 16 for index in range(12)], abs=0.006)
    assert (frames - fade()).abs().mean() < 0.02
    assert len(list(tmp_path.iterdir())) == 1


def test_a_held_frame_is_repeated_and_times_start_at_zero(tmp_path):
    encode(tmp_path / "a.mp4", fade(4), [500, 540, 700, 740])
    times, frames = read(tmp_path / "a.mp4")
    assert times == pytest.approx([index / 25 for index in range(7)])
    assert (frames - fade(4)[[0, 1, 1, 1, 1, 2, 3]]).abs().amax() < 0.1


def test_wide_pixels_are_made_square(tmp_path):
    encode(tmp_path / "a.mp4", fade(2), [0, 40], pixel_shape=2)
    assert read(tmp_path / "a.mp4")[1].shape == (2, 32, 96, 3)


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_a_freeze_that_the_encoder_merged_keeps_its_length(tmp_path, suffix):
    write_video(tmp_path / f"a{suffix}", [*fade(4), *[fade(4)[-1]] * 28], fps=16)
    times, _ = read(tmp_path / f"a{suffix}")
    assert times[-1] == pytest.approx(2, abs=0.1)
    assert max(np.diff(times)) < 0.07


def test_conversion_keeps_a_held_frame_for_as_long(tmp_path):
    frames = fade(6)[[0, 1, 2, 2, 2, 2, 2, 2, 3, 4, 5]]
    write_video(tmp_path / "a.webp", frames, fps=16)
    convert_video(tmp_path / "a.webp", tmp_path / "a.mp4")
    times, converted = read(tmp_path / "a.mp4")
    assert times[-1] == pytest.approx(10 / 16, abs=0.01)
    assert (converted - frames).abs().mean() < 0.02


def test_conversion_of_a_slow_animation_keeps_each_frame_in_its_place(tmp_path):
    write_video(tmp_path / "a.webp", fade(4), fps=2)
    convert_video(tmp_path / "a.webp", tmp_path / "a.mp4")
    times, converted = read(tmp_path / "a.mp4")
    assert times[:4] == pytest.approx([0, 0.5, 1, 1.5])
    assert (converted[:4] - fade(4)).abs().mean() < 0.02


def test_odd_sides_and_alpha_are_written(tmp_path):
    write_video(tmp_path / "a.mp4", torch.rand(2, 31, 33, 4), fps=29.97)
    assert read(tmp_path / "a.mp4")[1].shape == (2, 32, 34, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.webp", "a.gif"])
@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_a_broken_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_clip_of_no_frames_is_not_written(tmp_path, name):
    with pytest.raises(VideoError, match="no frames"):
        write_video(tmp_path / name, [], fps=8)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def failing():
        yield from fade()
        raise KeyboardInterrupt

    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", failing(), fps=8)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_folders_are_searched_and_named_files_kept(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ["b.MP4", "deep/a.webm", "._b.MP4", "notes.txt"]:
        (tmp_path / name).touch()
    found = find_videos([tmp_path, tmp_path / "b.MP4", tmp_path / "missing.mp4"])
    assert found == [tmp_path / "b.MP4", tmp_path / "deep/a.webm", tmp_path / "missing.mp4"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(VideoError, match="holds no videos"):
        find_videos([tmp_path / "empty"])


def test_a_phone_picture_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (40, 20, 3)
