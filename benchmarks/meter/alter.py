"""Alter a real clip so that the right answer is known: hold it, move it, draw over it."""

import io
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import av
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ...motion import scale
from ...motion.meter import Stretch
from ...training.synthetic.rooms import Room, render_room
from ...training.synthetic.scenes import pixel_positions
from .clips import Clip
from .labelled import Source

SQUARE, WIDE, PORTRAIT, LARGE_WIDE = (224, 224), (144, 256), (256, 144), (256, 448)
PAN_RADIUS = 0.12  # short sides; a longer pan bends into a circle, to stay on the picture
OVERLAYS = ("logo", "subtitle", "panel")


@dataclass(frozen=True)
class Move:
    kind: Literal["pan", "zoom", "roll"]
    speed: float  # the mean length of its flow, in percent of the short side per second
    heading: float  # radians; its cosine's sign is the direction of a zoom or a roll


@dataclass(frozen=True)
class Case:
    kind: str
    source: Source
    others: tuple[Source, ...]  # for a backdrop, a panel, a second shot or a room's walls
    seed: int
    live: bool = True  # or else one of its frames is held throughout
    move: Move | None = None
    shape: tuple[int, int] = SQUARE
    pace: float = 1.0
    freeze: tuple[float, float] | None = None  # where, from 0 to 1, and for how many seconds
    drawn_at: int | None = None  # pictures a second, each held in a clip of 24 fps
    inset: float | None = None  # its share of the height, pasted on a still
    figure: bool = False  # cut out as a bust that fills 60% of a soft still
    overlay: str | None = None
    fade: bool = False
    flash: bool = False
    cut: bool = False
    room: str | None = None
    side: int | None = None  # shrunk to this many pixels
    shimmer: float = 0.0  # soft noise, as a decoder leaves on a frozen clip
    grain: float = 0.004
    crf: int | None = None

    @property
    def verdict(self) -> str:
        if self.cut:
            return "cut"
        if self.freeze:
            return "stalls" if self.freeze[0] else "starts late"
        if self.live:
            return "moving"
        return "camera only" if self.move or self.room else "frozen"

    @property
    def camera_motion(self) -> float | None:
        """None unless the source's own camera is known, and its backdrop shows the move."""
        tags = self.source.tags
        shows = "fixed" in tags and self.shape == SQUARE and not (self.move and "blank" in tags)
        if self.room or self.cut or (self.live and not (self.inset or self.figure or shows)):
            return None
        return scale.camera_intensity(self.move.speed if self.move else 0)


def make(case: Case, load: Callable[[Source], Clip]) -> tuple[Clip, Stretch | None]:
    """The case's clip, and the stretch that was frozen in it."""
    draw = random.Random(case.seed)
    if case.room:
        walls = [load(source).frames[0] for source in (case.source, *case.others)]
        return Clip(render_room(Room(case.room, seed=case.seed), walls, frames=13), 8), None
    source = load(case.source)
    fps, times, places, frozen = _timeline(case, source, draw)
    before = source.frames[places.floor().long()]
    frames = before.lerp_(source.frames[places.ceil().long()], places.frac().view(-1, 1, 1, 1))
    frames = frames.movedim(-1, 1)
    if case.cut:
        second = _resized(load(case.others[0]).frames.movedim(-1, 1), frames.shape[-2:])
        frames = torch.cat([frames[: len(frames) // 2], second[: len(second) // 2]])
        times = torch.arange(len(frames)) / fps
    if case.inset:
        frames = _pasted(frames, _still(load(case.others[0]), case.shape), case.inset, draw)
    if case.figure:
        frames = _cut_out(frames, load(case.others[0]), draw)
    frames = _filmed(frames, times, case)
    if case.overlay:
        _draw_over(frames, case.overlay, load(case.others[1]), draw)
    return Clip(_spoilt(frames, fps, case, draw), fps), frozen


def _timeline(
    case: Case, source: Clip, draw: random.Random
) -> tuple[float, Tensor, Tensor, Stretch | None]:
    """The rate; per frame, the camera's time and the place in the source; the frozen stretch."""
    last, fps, frozen = len(source.frames) - 1, source.fps, None
    places = torch.arange(last + 1.0) * case.pace
    if not case.live:
        places = torch.full_like(places, draw.randint(0, last))
    rate = case.drawn_at or fps
    if case.freeze:
        at, count = round(case.freeze[0] * last), round(case.freeze[1] * rate)
        places = torch.cat([places[:at], places[at].repeat(count), places[at:]])
        frozen = Stretch(at / rate, (at + count) / rate)
    times = torch.arange(len(places)) / rate
    if case.drawn_at:
        fps, repeats = 24, 24 // case.drawn_at
        times, places = times.repeat_interleave(repeats), places.repeat_interleave(repeats)
    return fps, times, places, frozen


def _resized(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(planes, size, mode="bilinear", antialias=True)


def _still(clip: Clip, size: tuple[int, int]) -> Tensor:
    """(3, h, w): the middle of a clip's first frame."""
    picture = _resized(clip.frames[:1].movedim(-1, 1), (max(size),) * 2)[0]
    top, left = ((max(size) - side) // 2 for side in size)
    return picture[:, top : top + size[0], left : left + size[1]]


def _pasted(frames: Tensor, still: Tensor, share: float, draw: random.Random) -> Tensor:
    height, width = still.shape[-2:]
    side = round(share * height)
    top, left = (round((length - side) * draw.uniform(0.25, 0.75)) for length in (height, width))
    canvas = still.repeat(len(frames), 1, 1, 1)
    canvas[..., top : top + side, left : left + side] = _resized(frames, (side, side))
    return canvas


def _cut_out(frames: Tensor, other: Clip, draw: random.Random) -> Tensor:
    height, width = frames.shape[-2:]
    detail = draw.choice([32, 64, 256])
    backdrop = _resized(_still(other, (detail, detail))[None], (height, width))
    place = pixel_positions(height, width) - 0.15j
    radius = torch.hypot(place.real / 0.34, place.imag / 0.55)
    return backdrop.lerp(frames, ((1 - radius) * 50).clamp(0, 1))


def _filmed(frames: Tensor, times: Tensor, case: Case) -> Tensor:
    """The middle of the frames, pixel for pixel, as the case's camera sees it."""
    height, width = frames.shape[-2:]
    if case.move is None and case.shape[0] <= height and case.shape[1] <= width:
        top, left = (height - case.shape[0]) // 2, (width - case.shape[1]) // 2
        return frames[..., top : top + case.shape[0], left : left + case.shape[1]].contiguous()
    screen = pixel_positions(*case.shape)
    move = case.move or Move("pan", 0, 0)
    speed, clock = move.speed / 100, (times - times[-1] / 2).view(-1, 1, 1)
    rate = math.copysign(speed / screen.abs().mean().item(), math.cos(move.heading))
    if move.kind == "zoom":
        points = screen * (-rate * clock - abs(rate) * clock.max() / 2).exp()
    elif move.kind == "roll":
        points = screen * (1j * rate * clock).exp()
    elif speed * clock.max() < PAN_RADIUS:
        points = screen + speed * clock * complex(math.cos(move.heading), math.sin(move.heading))
    else:
        points = screen + PAN_RADIUS * (1j * (move.heading + speed / PAN_RADIUS * clock)).exp()
    grid = torch.view_as_real(points) * 2 * min(case.shape) / torch.tensor([width, height])
    return F.grid_sample(frames, grid, padding_mode="reflection", align_corners=False)


def _draw_over(frames: Tensor, overlay: str, other: Clip, draw: random.Random) -> None:
    height, width = frames.shape[-2:]
    unit = min(height, width) / 100
    layer = Image.new("RGBA", (width, height))
    pen, font = ImageDraw.Draw(layer), ImageFont.load_default(7 * unit)
    if overlay == "logo":
        x, y = (
            draw.choice([4 * unit, width - 46 * unit]),
            draw.choice([4 * unit, height - 16 * unit]),
        )
        plate = 0, 0, 0, draw.choice([0, 90, 255])
        pen.rounded_rectangle((x, y, x + 42 * unit, y + 12 * unit), 6 * unit, plate)
        pen.ellipse((x, y, x + 12 * unit, y + 12 * unit), "white")
        pen.regular_polygon((x + 6 * unit, y + 6 * unit, 4 * unit), 3, fill="navy")
        pen.text((x + 14 * unit, y + 2 * unit), "Studio 7", "white", font)
    elif overlay == "subtitle":
        words = "We should have left\nbefore the tide came in."
        place = width / 2, height - 5 * unit
        pen.text(
            place, words, "white", font, "md", align="center", stroke_width=1, stroke_fill="black"
        )
    else:
        share = draw.uniform(0.15, 0.3)
        size = draw.choice([(round(share * height), width), (height, round(share * width))])
        frames[..., : size[0], : size[1]] = _still(other, size)
    drawn = torch.from_numpy(np.array(layer)).movedim(-1, 0) / 255
    frames.lerp_(drawn[:3], drawn[3:])


def _spoilt(frames: Tensor, fps: float, case: Case, draw: random.Random) -> Tensor:
    generator = torch.Generator().manual_seed(case.seed)
    count, _, height, width = frames.shape
    if case.fade:
        light = (torch.arange(count) / fps / draw.uniform(0.5, 1.2)).clamp(max=1)
        light = draw.choice([light, light.flip(0)]).view(-1, 1, 1, 1)
        frames = frames * light + (1 - light) * draw.choice([0, 0, 1])
    if case.flash:
        frames[draw.randrange(2, count - 2, 2)] = 1  # an even frame, which thinning keeps
    if case.shimmer:
        soft = torch.randn(count, 1, height // 4, width // 4, generator=generator)
        frames += case.shimmer * _resized(soft, (height, width))
        frames *= 1 + case.shimmer * torch.randn(count, 1, 1, 1, generator=generator)
    frames += case.grain * torch.randn(count, 1, height, width, generator=generator)
    if case.side:
        frames = _resized(frames, (case.side, case.side * width // height))
    pixels = frames.clamp_(0, 1).mul_(255).round_().byte().movedim(1, -1).contiguous()
    return (_through_h264(pixels, fps, case.crf) if case.crf else pixels) / 255


def _through_h264(pixels: Tensor, fps: float, crf: int) -> Tensor:
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1", "g": "24"}
        stream = container.add_stream("libx264", round(fps), options)
        stream.codec_context.height, stream.codec_context.width = pixels.shape[1:3]
        for picture in pixels.numpy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return torch.from_numpy(np.stack(decoded))
