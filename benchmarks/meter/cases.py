"""A test case for the meter: a real clip, altered so that the right answer is known."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ...motion import scale
from ...motion.meter import Stretch
from ...training.synthetic import faults, overlays
from ...training.synthetic.camera import SteadyMove, crop
from ...training.synthetic.rooms import Room, render_room
from ..clips import LabelledClip, RealClip

SQUARE, WIDE, PORTRAIT, LARGE_WIDE = (224, 224), (144, 256), (256, 144), (256, 448)
OVERLAYS = ("logo", "subtitle", "panel")
ANIMATION_FPS = 24
ROOM_FRAMES, ROOM_FPS = 13, 8


class AlteredClip(NamedTuple):
    frames: Tensor  # (T, H, W, 3) in 0..1
    fps: float
    frozen: Stretch | None


@dataclass(frozen=True)
class MeterCase:
    kind: str
    source: LabelledClip
    others: tuple[LabelledClip, ...]  # for a backdrop, a panel, a second shot or a room's walls
    seed: int
    plays: bool = True  # if not, one of its frames is held throughout
    move: SteadyMove | None = None
    size: tuple[int, int] = SQUARE  # height and width
    speed: float = 1.0  # of playback
    freeze: tuple[float, float] | None = None  # where, from 0 to 1, and for how many seconds
    drawings_per_second: int | None = None  # each held for several frames, as in animation
    inset: float | None = None  # the clip's share of the height, pasted on a still picture
    close_up: bool = False
    overlay: str | None = None  # one of OVERLAYS
    fade: bool = False
    flash: bool = False
    cut: bool = False
    room: str | None = None  # a camera move through a 3D room, papered with the clips
    shrunk_height: int | None = None  # pixels
    shimmer: float = 0.0  # standard deviation, on 0..1
    grain: float = 0.004  # the same
    crf: int | None = None  # of H.264

    @property
    def verdict(self) -> str:
        """The verdict that the meter should give."""
        if self.cut:
            return "cut"
        if self.freeze:
            return "stalls" if self.freeze[0] else "starts late"
        if self.plays:
            return "moving"
        return "camera only" if self.move or self.room else "frozen"

    @property
    def camera_motion(self) -> float | None:
        """The true camera score, or None if it is unknown or the picture cannot show it."""
        backdrop_is_still = not self.plays or self.inset or self.close_up
        move_is_hidden = self.move and "blank" in self.source.tags
        backdrop_is_fixed = "fixed" in self.source.tags and self.size == SQUARE
        known = backdrop_is_still or (backdrop_is_fixed and not move_is_hidden)
        if self.room or self.cut or not known:
            return None
        return scale.camera_intensity(self.move.speed if self.move else 0)

    def render(self, load: Callable[[LabelledClip], RealClip]) -> AlteredClip:
        def first_frame(clip: LabelledClip) -> Tensor:
            return load(clip).pixels[0] / 255

        if self.room:
            walls = [first_frame(clip) for clip in (self.source, *self.others)]
            frames = render_room(Room(self.room, seed=self.seed), walls, frames=ROOM_FRAMES)
            return AlteredClip(frames, ROOM_FPS, None)

        rng = random.Random(self.seed)
        (frames, fps, frozen), times = self._retime(load(self.source), rng)
        if self.cut:
            second = faults.resize(load(self.others[0]).frames, frames.shape[1:3])
            frames = torch.cat([frames[: len(frames) // 2], second[: len(second) // 2]])
            times = torch.arange(len(frames)) / fps
        if self.inset:
            frames = overlays.inset(frames, first_frame(self.others[0]), self.size, self.inset, rng)
        if self.close_up:
            frames = overlays.close_up(frames, first_frame(self.others[0]), rng)
        frames = crop(frames, self.size, self.move, times)
        if self.overlay == "logo":
            frames = overlays.add_logo(frames, rng)
        elif self.overlay == "subtitle":
            frames = overlays.add_subtitle(frames)
        elif self.overlay == "panel":
            frames = overlays.add_panel(frames, first_frame(self.others[1]), rng)
        return AlteredClip(self._degrade(frames, fps, rng), fps, frozen)

    def _retime(self, source: RealClip, rng: random.Random) -> tuple[AlteredClip, Tensor]:
        """The clip on its new timeline, and the camera's time in seconds at each frame."""
        last, fps, frozen = len(source.pixels) - 1, self.drawings_per_second or source.fps, None
        indices = torch.arange(last + 1.0) * self.speed  # into the source, with fractions
        if not self.plays:
            indices = torch.full_like(indices, rng.randint(0, last))
        if self.freeze:
            at, count = round(self.freeze[0] * last), round(self.freeze[1] * fps)
            indices = faults.freeze(indices, at, count)
            frozen = Stretch(at / fps, (at + count) / fps)
        times = torch.arange(len(indices)) / fps
        if self.drawings_per_second:
            fps, repeats = ANIMATION_FPS, ANIMATION_FPS // self.drawings_per_second
            times, indices = times.repeat_interleave(repeats), indices.repeat_interleave(repeats)
        return AlteredClip(faults.play_at(source.frames, indices), fps, frozen), times

    def _degrade(self, frames: Tensor, fps: float, rng: random.Random) -> Tensor:
        generator = torch.Generator().manual_seed(self.seed)
        count, height, width = frames.shape[:3]
        if self.fade:
            frames = faults.fade(frames, fps, rng)
        if self.flash:  # on an even frame, since the meter skips the odd ones at this rate
            frames = faults.flash(frames, rng.randrange(2, count - 2, 2))
        if self.shimmer:
            frames = faults.add_shimmer(frames, self.shimmer, generator)
        frames = faults.add_grain(frames, self.grain, generator)
        if small := self.shrunk_height:
            frames = faults.resize(frames, (small, small * width // height))
        return faults.compress(frames, fps, self.crf) if self.crf else faults.to_bytes(frames) / 255
