"""Known faults to put into a clip, for the benchmarks, the demo and the tests.

Frames are (T, H, W, 3) in 0..1. A point is x + iy, in short sides from the frame's centre. A view
is a 3x3 homography from points of the result to the points of the source that they show.

Nothing here uses the repair's own resampling, so that an error in it cannot cancel out.
"""

import cmath
import io
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import av
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from scipy.optimize import brentq
from torch import Tensor

from .scenes import pixel_positions

PAN_RADIUS = 0.12  # short sides; a longer pan bends into a circle, to stay on the picture
FOCAL_LENGTH = 1.5  # short sides
BEEP_HZ, BEEP_SECONDS = 880, 0.06


def freeze(frames: Tensor, at: int, count: int) -> Tensor:
    """Show frame `at` for `count` more frames."""
    return frames[[*range(at), *[at] * count, *range(at, len(frames))]]


def stutter(frames: Tensor, hold: int) -> Tensor:
    """Keep one frame in `hold` and show it `hold` times, which leaves the length and the pace."""
    return frames[torch.arange(len(frames)) // hold * hold]


def shake(frames: Tensor) -> Tensor:
    """Shift each frame at random, by whole pixels, up to 1% of the short side."""
    height, width = frames.shape[1:3]
    reach = max(1, round(min(height, width) / 100))
    padded = F.pad(frames.movedim(-1, 1), (reach,) * 4, "replicate").movedim(1, -1)
    seeded = torch.Generator().manual_seed(0)
    corners = torch.randint(2 * reach + 1, (len(frames), 2), generator=seeded).tolist()
    crops = zip(padded, corners, strict=True)
    return torch.stack([frame[y : y + height, x : x + width] for frame, (y, x) in crops])


@dataclass(frozen=True)
class SteadyMove:
    kind: Literal["pan", "zoom", "roll"]
    speed: float  # the mean length of its optical flow, in percent of the short side per second
    heading: float  # radians; for a zoom or a roll, the sign of its cosine is the direction


def crop(frames: Tensor, size: tuple[int, int], move: SteadyMove | None, times: Tensor) -> Tensor:
    """A central window of `size`, which follows `move`. Beyond the source it shows a reflection."""
    height, width = frames.shape[1:3]
    if move is None and size[0] <= height and size[1] <= width:
        return _centre(frames, size).contiguous()
    move = move or SteadyMove("pan", 0, 0)
    screen, speed = pixel_positions(*size), move.speed / 100
    clock = (times - times[-1] / 2).view(-1, 1, 1)  # seconds from the middle of the clip
    rate = math.copysign(speed / screen.abs().mean().item(), math.cos(move.heading))
    if move.kind == "zoom":
        points = screen * (-rate * clock - abs(rate) * clock.max() / 2).exp()
    elif move.kind == "roll":
        points = screen * (1j * rate * clock).exp()
    elif speed * clock.max() < PAN_RADIUS:
        points = screen + speed * clock * cmath.rect(1, move.heading)
    else:
        points = screen + PAN_RADIUS * (1j * (move.heading + speed / PAN_RADIUS * clock)).exp()
    return _sample(frames, points, "bilinear", "reflection")


def similarity(scale: Tensor, shift: Tensor) -> Tensor:
    """(T, 3, 3) views that take p to scale * p + shift. A complex scale also rotates."""
    columns = torch.stack([scale, 1j * scale, shift], -1).to(torch.cdouble)
    last_row = torch.tensor([0, 0, 1]).expand(columns.shape)
    return torch.stack([columns.real, columns.imag, last_row], -2)


def zoom_towards(frames: Tensor, scales: Tensor, target: complex) -> Tensor:
    """Show `scales` of each frame's width, zooming about the point `target`."""
    return _warp(frames, similarity(scales, (1 - scales) * target))


@dataclass(frozen=True)
class CameraDrift:
    """The proportions of a drift's parts. `add_drift` sets its size."""

    zoom: float = 0  # natural logarithm of the scale
    pan: float = 0  # short sides
    tilt: float = 0  # short sides
    roll: float = 0  # radians
    shake: float = 0  # standard deviation, in short sides
    perspective: bool = False  # the camera turns, rather than the picture sliding


def add_drift(frames: Tensor, drift: CameraDrift, percent: float) -> Tensor:
    """Film the clip through the largest moving window that never leaves the picture.

    From the first frame to the last, a point moves `percent` of the short side on average.
    """
    count, height, width = frames.shape[:3]
    progress = torch.linspace(-0.5, 0.5, count, dtype=torch.float64)
    jitter = torch.from_numpy(np.random.default_rng(0).normal(0, drift.shake, (count, 2)))
    shifts = complex(drift.pan, drift.tilt) * progress + torch.view_as_complex(jitter)
    corners = pixel_positions(height, width)[[0, 0, -1, -1], [0, -1, 0, -1]].to(torch.cdouble)
    x, y = (torch.linspace(0, side, 12) - (side - 1) / 2 for side in (width, height))
    lattice = (x + 1j * y[:, None]).flatten().to(torch.cdouble) / min(height, width)

    def views(amount: float, window: float) -> Tensor:
        scales = (complex(-drift.zoom, drift.roll) * amount * progress).exp()
        path = similarity(window * scales, window * amount * shifts)
        if drift.perspective:
            path[:, 2, :2] = -path[:, :2, 2] / FOCAL_LENGTH**2
        return path

    def travel(amount: float) -> float:
        path = views(amount, window=1)
        moved = _project(path[-1].inverse() @ path[0], lattice)
        return 100 * float((moved - lattice).abs().mean())

    def overshoot(window: float) -> float:
        seen = torch.view_as_real(_project(views(amount, window), corners))
        return float((seen / torch.view_as_real(corners[-1])).abs().max()) - 1

    amount = brentq(lambda amount: travel(amount) - percent, 0, 1)
    return _warp(frames, views(amount, window=brentq(overshoot, 0.3, 1)))


def _project(views: Tensor, points: Tensor) -> Tensor:
    """(..., N): where (..., 3, 3) views take (N,) points."""
    homogeneous = F.pad(torch.view_as_real(points), (0, 1), value=1)
    x, y, w = (homogeneous @ views.mT).unbind(-1)
    return torch.complex(x / w, y / w)


def _warp(frames: Tensor, views: Tensor) -> Tensor:
    screen = pixel_positions(*frames.shape[1:3])
    points = _project(views.float(), screen.flatten()).unflatten(1, screen.shape)
    return _sample(frames, points, "bicubic", "border").clamp_(0, 1)


def _sample(frames: Tensor, points: Tensor, mode: str, padding: str) -> Tensor:
    """The frames at (T, h, w) points, whose unit is the result's short side."""
    height, width = frames.shape[1:3]
    grid = torch.view_as_real(points) * 2 * min(points.shape[1:]) / torch.tensor([width, height])
    planes = F.grid_sample(frames.movedim(-1, 1), grid, mode, padding, align_corners=False)
    return planes.movedim(1, -1)


def resize(frames: Tensor, size: Sequence[int]) -> Tensor:
    planes = F.interpolate(frames.movedim(-1, 1), size, mode="bilinear", antialias=True)
    return planes.movedim(1, -1)


def _centre(frames: Tensor, size: tuple[int, int]) -> Tensor:
    top, left = (frames.shape[1] - size[0]) // 2, (frames.shape[2] - size[1]) // 2
    return frames[:, top : top + size[0], left : left + size[1]]


def _fill(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """(1, h, w, 3): an (H, W, 3) picture, made square and cropped to `size`."""
    return _centre(resize(picture[None], (max(size),) * 2), size)


def inset(
    frames: Tensor, backdrop: Tensor, size: tuple[int, int], share: float, rng: random.Random
) -> Tensor:
    """The clip as a square, `share` of the height, somewhere on a still picture of `size`."""
    side = round(share * size[0])
    top, left = (round((length - side) * rng.uniform(0.25, 0.75)) for length in size)
    canvas = _fill(backdrop, size).repeat(len(frames), 1, 1, 1)
    canvas[:, top : top + side, left : left + side] = resize(frames, (side, side))
    return canvas


def close_up(frames: Tensor, backdrop: Tensor, rng: random.Random) -> Tensor:
    """An oval of the clip, placed like a head and shoulders, before a blurred still picture."""
    size = frames.shape[1:3]
    detail = rng.choice([32, 64, 256])  # pixels that the backdrop is reduced to
    blurred = resize(_fill(backdrop, (detail, detail)), size)
    offset = pixel_positions(*size) - 0.15j
    radius = torch.hypot(offset.real / 0.34, offset.imag / 0.55)  # 1 on the oval's edge
    return blurred.lerp(frames, ((1 - radius) * 50).clamp(0, 1)[..., None])


def add_panel(frames: Tensor, picture: Tensor, rng: random.Random) -> Tensor:
    """Cover 15% to 30% of the clip, along its top or left edge, with a still picture."""
    height, width = frames.shape[1:3]
    share = rng.uniform(0.15, 0.3)
    size = rng.choice([(round(share * height), width), (height, round(share * width))])
    covered = frames.clone()
    covered[:, : size[0], : size[1]] = _fill(picture, size)
    return covered


def add_logo(frames: Tensor, rng: random.Random) -> Tensor:
    """In a corner, on a clear, translucent or opaque plate."""
    height, width = frames.shape[1:3]
    unit = min(height, width) / 100
    x, y = rng.choice([4 * unit, width - 46 * unit]), rng.choice([4 * unit, height - 16 * unit])
    plate = 0, 0, 0, rng.choice([0, 90, 255])
    layer = Image.new("RGBA", (width, height))
    pen = ImageDraw.Draw(layer)
    pen.rounded_rectangle((x, y, x + 42 * unit, y + 12 * unit), 6 * unit, plate)
    pen.ellipse((x, y, x + 12 * unit, y + 12 * unit), "white")
    pen.regular_polygon((x + 6 * unit, y + 6 * unit, 4 * unit), 3, fill="navy")
    pen.text((x + 14 * unit, y + 2 * unit), "Studio 7", "white", ImageFont.load_default(7 * unit))
    return _composite(frames, layer)


def add_subtitle(frames: Tensor) -> Tensor:
    height, width = frames.shape[1:3]
    unit = min(height, width) / 100
    layer = Image.new("RGBA", (width, height))
    ImageDraw.Draw(layer).text(
        (width / 2, height - 5 * unit),
        "We should have left\nbefore the tide came in.",
        font=ImageFont.load_default(7 * unit),
        fill="white",
        anchor="md",
        align="center",
        stroke_width=1,
        stroke_fill="black",
    )
    return _composite(frames, layer)


def _composite(frames: Tensor, layer: Image.Image) -> Tensor:
    rgba = torch.from_numpy(np.array(layer)) / 255
    return frames.lerp(rgba[..., :3], rgba[..., 3:])


def fade(frames: Tensor, fps: float, rng: random.Random) -> Tensor:
    """Fade in or out over 0.5 to 1.2 s, with black or, one time in three, white."""
    opacity = (torch.arange(len(frames)) / fps / rng.uniform(0.5, 1.2)).clamp(max=1)
    opacity = rng.choice([opacity, opacity.flip(0)]).view(-1, 1, 1, 1)
    return frames * opacity + (1 - opacity) * rng.choice([0, 0, 1])


def flash(frames: Tensor, at: int) -> Tensor:
    """Make frame `at` white."""
    return frames.index_fill(0, torch.tensor(at), 1)


def grade(frames: Tensor, gains: Sequence[float], contrast: float = 1) -> Tensor:
    """Scale red, green and blue by `gains`, and stretch the result about mid-grey."""
    return ((frames * torch.tensor(gains) - 0.5) * contrast + 0.5).clamp_(0, 1)


def burn(frames: Tensor, at: int, strengths: Sequence[float]) -> Tensor:
    """From frame `at`, add contrast and warmth as too much guidance does. 1 is a heavy burn."""
    burnt = frames.clone()
    for index, strength in enumerate(strengths, at):
        gains = 1 + 0.4 * strength, 1 + 0.2 * strength, 1 - 0.1 * strength
        burnt[index] = grade(frames[index], gains, contrast=1 + 0.7 * strength)
    return burnt


def add_flare(frames: Tensor, at: int, rise: int, centre: complex, radius: float) -> Tensor:
    """A white Gaussian glow that grows over `rise` frames from frame `at`, and then stays."""
    glow = (-((pixel_positions(*frames.shape[1:3]) - centre).abs() / radius).square() / 2).exp()
    strength = ((torch.arange(len(frames)) - at + 1) / rise).clamp(0, 1)
    return (frames + strength.view(-1, 1, 1, 1) * glow[..., None]).clamp_(0, 1)


def reframe(frames: Tensor, at: int, shift: complex) -> Tensor:
    """From frame `at` on, move the view by `shift`. All is cropped, so that no edge shows."""
    shifts = torch.where(torch.arange(len(frames)) < at, -0.5, 0.5) * shift
    return _warp(frames, similarity(torch.full_like(shifts, 1 - abs(shift)), shifts))


def dissolve(first: Tensor, second: Tensor, count: int) -> Tensor:
    """Blend the last `count` frames of one clip with the first `count` of another."""
    shares = torch.arange(1, count + 1).view(-1, 1, 1, 1) / (count + 1)
    return torch.cat([first[:-count], first[-count:].lerp(second[:count], shares), second[count:]])


def reverse(frames: Tensor, at: int, count: int) -> Tensor:
    """Play up to frame `at`, and then back through the `count` frames before it."""
    return torch.cat([frames[: at + 1], frames[at - count : at].flip(0)])


def add_shimmer(frames: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Low-frequency noise and exposure flicker, as a VAE decoder leaves on a frozen clip."""
    count, height, width = frames.shape[:3]
    coarse = torch.randn(count, height // 4, width // 4, 1, generator=generator)
    exposure = 1 + std * torch.randn(count, 1, 1, 1, generator=generator)
    return (frames + std * resize(coarse, (height, width))) * exposure


def add_grain(frames: Tensor, std: float, generator: torch.Generator) -> Tensor:
    """Gaussian noise that is the same in the three channels."""
    return frames + std * torch.randn(*frames.shape[:3], 1, generator=generator)


def add_colour_noise(frames: Tensor, std: float) -> Tensor:
    """Gaussian noise that differs between the channels."""
    noise = np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    return frames + std * torch.from_numpy(noise)


def to_bytes(frames: Tensor) -> Tensor:
    """Round to 8 bits, as uint8."""
    return frames.clamp(0, 1).mul_(255).round_().byte().contiguous()


def compress(frames: Tensor, fps: float, crf: int) -> Tensor:
    """Encode as H.264 and decode again."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "g": "24"}
        options["x264-params"] = "cpu-independent=1"  # or else the pictures can differ between runs
        stream = container.add_stream("libx264", round(fps), options)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for picture in to_bytes(frames).numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return torch.from_numpy(np.stack(decoded)) / 255


def beeps(times: Sequence[float], seconds: float, rate: int) -> Tensor:
    """(samples,): a soundtrack with a short tone centred on each of `times`, to check sync by."""
    clock = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    envelope = sum((1 - (2 * (clock - time) / BEEP_SECONDS) ** 2).relu() for time in times)
    return (0.5 * envelope * torch.sin(2 * math.pi * BEEP_HZ * clock)).float()
