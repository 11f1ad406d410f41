"""Videos as other programs save them: each is read as a player shows it, or refused truly."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from unfreeze.media import decoding
from unfreeze.media.decoding import VideoError, VideoFile, check_video
from unfreeze.media.encoding import convert_video
from unfreeze.media.video import find_videos

# Red rises with time, green from left to right, and blue from top to bottom.
_TIME, _DOWN, _ACROSS = np.meshgrid(*(np.linspace(30, 220, n) for n in (25, 32, 48)), indexing="ij")
CLIP = np.stack([_TIME, _ACROSS, _DOWN], -1).astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (50, 64, 64, 3), np.uint8)


def add_video(container, codec, size, pixels="yuv420p", rate=25):
    stream = container.add_stream(codec, rate)
    context = stream.codec_context
    (context.height, context.width), context.pix_fmt, context.bit_rate = size, pixels, 2_000_000
    return stream


def mux(container, stream, frames):
    for pixels in frames:
        layout = "rgba" if pixels.shape[-1] == 4 else "rgb24"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=layout)))
    container.mux(stream.encode(None))


def mux_silence(container, stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((2, seconds * 48000), "f4"), "fltp", "stereo")
    frame.sample_rate, frame.pts = 48000, 0
    container.mux([*stream.encode(frame), *stream.encode(None)])


def save(path, frames=CLIP, codec="libx264", pixels="yuv420p", *, sound=0, prepare=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = add_video(container, codec, frames.shape[1:3], pixels)
        voice = sound and container.add_stream("libopus" if "vpx" in codec else "aac", 48000)
        if prepare:
            prepare(stream)
        if sound:
            mux_silence(container, voice, sound)
        mux(container, stream, frames)
    return path


def animate(path, frames=CLIP, delay=40):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=delay)
    return path


def decode(path, exact=False):
    return VideoFile.open(path).pixels(exact=exact)


def assert_shows(path, expected):
    check_video(path)
    video = VideoFile.open(path)
    assert video.fps == 25
    assert video.seconds == pytest.approx(len(expected) / 25, abs=0.002)
    frames = list(video.pixels())
    assert np.shape(frames) == expected.shape
    assert np.abs(np.array(frames, float) - expected).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.MTS", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.wmv", "wmv2"),
        ("a.flv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.apng", None),
        ("a.png", None),
    ],
)
def test_each_format_is_found_and_read(tmp_path, name, codec):
    path = save(tmp_path / name, codec=codec) if codec else animate(tmp_path / name)
    assert find_videos([tmp_path]) == [path]
    assert_shows(path, CLIP)


def test_a_file_is_read_by_its_content_not_its_name(tmp_path):
    assert_shows(save(tmp_path / "a.mp4").rename(tmp_path / "a.gif"), CLIP)
    assert_shows(animate(tmp_path / "b.png").rename(tmp_path / "b.mp4"), CLIP)
    (tmp_path / "c.mp4").write_text("ffconcat version 1.0\nfile a.gif\n")
    with pytest.raises(VideoError, match="is not a video"):
        check_video(tmp_path / "c.mp4")


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_clip_is_turned_and_mirrored_as_it_is_played(tmp_path, turns, mirrored):
    path = save(tmp_path / "a.mp4")
    # The track's matrix, by the MP4 standard: the point (x, y) is shown at (x, y) @ matrix.
    matrix = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), turns) * [1 - 2 * mirrored, 1]
    whole = np.diag([0, 0, 1 << 30])
    whole[:2, :2] = matrix << 16
    content = bytearray(path.read_bytes())
    start = content.index(b"tkhd") + 44
    content[start : start + 36] = whole.astype(">i4").tobytes()
    path.write_bytes(content)
    assert_shows(path, np.rot90(CLIP, turns, (1, 2))[:, :, :: -1 if mirrored else 1])


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.apng", None, None),
    ],
)
def test_what_is_transparent_is_black(tmp_path, name, codec, pixels):
    alpha = np.where(CLIP[..., 1:2] > 125, 255, 0).astype(np.uint8)
    frames, path = np.concatenate([CLIP, alpha], -1), tmp_path / name
    save(path, frames, codec, pixels) if codec else animate(path, frames)
    assert_shows(path, CLIP * (alpha > 0))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_badly_encoded_tag_does_no_harm(tmp_path, suffix):
    def tag(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "a cafXX"

    path = save(tmp_path / f"a{suffix}", codec="mpeg4", prepare=tag)
    assert b"cafXX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9\xff"))
    assert_shows(path, CLIP)


@pytest.mark.parametrize(
    ("colorspace", "red", "blue"), [(1, 0.2126, 0.0722), (2, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
@pytest.mark.parametrize("full_range", [False, True])
def test_colours_follow_the_matrix_and_range(tmp_path, colorspace, red, blue, full_range):
    colour = np.array([32, 192, 64])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = (colour[[2, 0]] - luma) / (2 - 2 * np.array([blue, red]))
    yuv = (
        [luma, *chroma + 128] if full_range else [luma * 219 / 255 + 16, *chroma * 224 / 255 + 128]
    )
    planes = np.tile(np.round(yuv).astype(np.uint8)[:, None, None], (1, 32, 32))
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = add_video(container, "ffv1", (32, 32), "yuv444p")
        frame = av.VideoFrame.from_ndarray(planes, format="yuv444p")
        for tagged in (stream.codec_context, frame):
            tagged.colorspace, tagged.color_range = colorspace, 1 + full_range
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert next(decode(tmp_path / "a.mkv"))[16, 16].tolist() == pytest.approx(colour, abs=2)


def test_pixels_to_be_written_again_are_no_darker(tmp_path):
    path = save(tmp_path / "a.mkv", codec="ffv1")
    frames = list(decode(path, exact=True))
    assert np.mean(frames) == pytest.approx(CLIP.mean(), abs=0.3)


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv444p10le"])
def test_ten_bits_are_kept_on_request(tmp_path, pixels):
    path = save(tmp_path / "a.mkv", codec="ffv1", pixels=pixels)
    assert next(decode(path)).dtype == np.uint8
    assert np.abs(next(decode(path, exact=True)) / 257 - CLIP[0]).mean() < 1


def test_conversion_keeps_the_sound_and_the_workflow(tmp_path):
    def tag(stream):
        stream.container.metadata["prompt"] = '{"seed": 7}'

    source = save(tmp_path / "a.mkv", codec="ffv1", pixels="yuv420p10le", sound=1, prepare=tag)
    convert_video(source, tmp_path / "a.mp4")
    assert_shows(tmp_path / "a.mp4", CLIP)
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert '{"seed": 7}' in container.metadata.values()
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"
        heard = sum(frame.samples for frame in container.decode(audio=0))
    assert heard == pytest.approx(48000, abs=2048)


def test_cover_art_is_not_the_video(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        cover = add_video(container, "mjpeg", (64, 64), "yuvj420p")
        video = add_video(container, "libx264", CLIP.shape[1:3])
        mux(container, cover, NOISE[:1])
        mux(container, video, CLIP)
    assert_shows(tmp_path / "a.mkv", CLIP)

    def as_cover(stream):
        stream.disposition = av.stream.Disposition.attached_pic.value

    song = save(tmp_path / "b.mp4", NOISE[:1], "png", "rgb24", sound=1, prepare=as_cover)
    with pytest.raises(VideoError, match="no video track"):
        check_video(song)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_that_outlasts_the_picture_is_no_fault(tmp_path, suffix):
    assert_shows(save(tmp_path / f"a{suffix}", sound=3), CLIP)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart", "sound": 2}),
        ("a.mp4", "libx264", {}),
        ("a.mkv", "libx264", {"sound": 2}),
        ("a.webm", "libvpx", {"sound": 2}),
        ("a.avi", "mpeg4", {}),
        ("a.gif", None, {}),
        ("a.webp", None, {}),
        ("a.apng", None, {}),
    ],
)
def test_a_cut_short_file_is_refused_before_its_first_frame(tmp_path, name, codec, options):
    path = tmp_path / name
    whole = (save(path, NOISE, codec, **options) if codec else animate(path, NOISE)).read_bytes()
    check_video(path)
    for share in np.linspace(0.05, 0.85, 9):
        path.write_bytes(whole[: int(len(whole) * share)])
        with pytest.raises(VideoError, match=f"{name} .*cut short"):
            next(decode(path))


def test_a_gif_that_stops_between_two_frames_is_cut_short(tmp_path):
    whole = animate(path := tmp_path / "a.gif").read_bytes()
    path.write_bytes(whole[: whole.rindex(b"\x00\x21\xf9\x04") + 1])
    with pytest.raises(VideoError, match="cut short"):
        next(decode(path))


def test_a_frame_held_for_hours_is_refused_before_the_first(tmp_path):
    with pytest.raises(VideoError, match=r"266\.7 minutes, over the limit of 10"):
        next(decode(animate(tmp_path / "a.webp", CLIP[:2], [100, 16_000_000])))
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        mux(container, add_video(container, "libx264", (32, 48), rate=Fraction(1, 300)), CLIP)
    with pytest.raises(VideoError, match="minutes, over the limit of 60"):
        next(decode(tmp_path / "a.mkv"))


def test_a_small_gif_of_endless_large_frames_is_refused_undecoded(tmp_path):
    whole = animate(path := tmp_path / "a.gif", CLIP[:2]).read_bytes()
    last_frame = whole[whole.rindex(b"\x21\xf9\x04") : -1]
    large = whole[:6] + (6000).to_bytes(2, "little") * 2 + whole[10:-1]
    path.write_bytes(large + last_frame * 300 + b";")
    with pytest.raises(VideoError, match="302 frames of 6000x6000"):
        check_video(path)


def test_a_poster_and_a_still_picture_are_not_frames(tmp_path):
    poster, frames = Image.fromarray(255 - CLIP[0]), list(map(Image.fromarray, CLIP))
    path = tmp_path / "a.png"
    poster.save(path, save_all=True, default_image=True, append_images=frames, duration=40)
    assert_shows(path, CLIP)
    for path in (tmp_path / "a.avif", tmp_path / "a.jpg"):
        poster.save(path)
        with pytest.raises(VideoError, match="still picture"):
            check_video(path)


def test_too_many_frames_are_refused_before_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_FRAMES", len(CLIP) - 1)
    for path in (save(tmp_path / "a.mkv"), save(tmp_path / "a.mp4"), animate(tmp_path / "a.gif")):
        with pytest.raises(VideoError, match="over 24 frames"):
            next(decode(path))


@pytest.mark.parametrize("name", ["a.gif", "a.avi"])
def test_huge_frames_are_refused_by_their_header(tmp_path, name):
    path = tmp_path / name
    if name == "a.gif":
        content = animate(path).read_bytes().replace(b"\x30\0\x20\0", b"\0\x3c\0\x21", 1)
    else:
        content = save(path, codec="mjpeg", pixels="yuvj420p").read_bytes()
        content = content.replace(b"\0\x20\0\x30", b"\x21\0\x3c\0")
        content = content.replace(b"\x30\0\0\0\x20\0\0\0", b"\0\x3c\0\0\0\x21\0\0")
    path.write_bytes(content)
    with pytest.raises(VideoError, match="limit of 40 megapixels"):
        next(decode(path))


def test_each_file_in_a_folder_is_taken_or_named(tmp_path):
    takes, elsewhere = tmp_path / "takes", tmp_path / "elsewhere"
    for folder in (takes, elsewhere):
        folder.mkdir()
    for path in [takes / "a.mp4", takes / "a.txt", takes / "b.rm", elsewhere / "c.mov"]:
        path.touch()
    for number in range(7):
        Image.new("RGB", (8, 8)).save(takes / f"{number}.png")
    (takes / "linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(takes)
    said = []
    assert find_videos([takes], said.append) == [takes / "a.mp4", takes / "linked/c.mov"]
    assert [line.partition(": ")[2] for line in said] == [
        "0.png, 1.png, 2.png, 3.png, 4.png and 2 more",
        "b.rm",
    ]
