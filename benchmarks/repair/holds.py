"""What the default trim keeps and cuts, on real clips and recordings with a hold put in.

The judge counts frames: a hold was kept if the result has as many as its source.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from tqdm import tqdm

from ...media.decoding import VideoFile
from ...motion.repair import RepairSettings
from ...training.synthetic import faults
from ..clips import RealClip
from ..printing import count_true, print_table
from . import files
from .inputs import Clips

Samples = npt.NDArray[np.float32]

SIDE, SECONDS, FPS = 192, 2.0, 16
SAMPLE_RATE = 48_000
HOLD_SECONDS, TRANSITION_SECONDS = 1.5, 0.5
FREEZE_NOISE = 2 / 255  # a generated freeze is never an exact copy
CUT_TOLERANCE_SECONDS = 0.2
MIN_CHANGE = 0.1  # brightness, in the 1% of a lively clip's pixels that change most in 1/4 s
LEVEL_DB = -25  # RMS, of speech, of music, and of ambience that is alone
OVER_AMBIENCE_DB = (40, 20, 10, 5)  # speech's level, in turn
FREEZE_FILTER, SILENCE_FILTER = "freezedetect=n=0.01:d=0.75", "silencedetect=n=-50dB:d=0.75"


@dataclass(frozen=True)
class _Material:
    """What the cases of one clip are made from. The index varies them from clip to clip."""

    index: int
    frames: Tensor
    fps: float
    other_picture: Tensor  # of another clip
    sounds: Path

    def sound(self, kind: str, decibels: float = LEVEL_DB) -> Samples:
        """A recording from its first loud moment on, looped to last as long as a case."""
        paths = sorted((self.sounds / kind).iterdir(), key=lambda p: zlib.crc32(p.name.encode()))
        path = paths[self.index % len(paths)].resolve()
        raw = ("-t", 10, "-ac", 1, "-ar", SAMPLE_RATE, "-f", "f32le", "-")
        samples = np.frombuffer(files.ffmpeg(self.sounds, "-i", path, *raw), "<f4")
        samples = samples[np.argmax(np.abs(samples) > np.abs(samples).max() / 10) :]
        length = round((len(self.frames) / self.fps + HOLD_SECONDS) * SAMPLE_RATE)
        samples = np.resize(samples, length)
        return np.asarray(samples * 10 ** (decibels / 20) / samples.std(), np.float32)

    def frozen(self, *, at_end: bool) -> Tensor:
        return faults.freeze(self.frames, len(self.frames) - 1 if at_end else 0, self.hold)

    @property
    def hold(self) -> int:
        return round(HOLD_SECONDS * self.fps)


def report_holds(clips: Clips, sounds: Path | None, folder: Path) -> None:
    """`sounds` has recordings in the subfolders speech, music and ambience."""
    if sounds is None:
        print("Skipped: this part needs --sounds.")
        return
    if not all(any((sounds / kind).glob("*")) for kind in ("speech", "music", "ambience")):
        raise ValueError(f"{sounds} needs recordings in speech/, music/ and ambience/.")
    loaded = list(clips.load(SIDE, SECONDS, _is_lively, FPS))
    outcomes: dict[str, list[list[bool]]] = {name: [] for name in _CASES}
    misses, unchanged = [], []
    for index, (clip_name, clip) in enumerate(tqdm(loaded, unit="clip", leave=False)):
        other = faults.resize(loaded[index - 1][1].pixels[-1:] / 255, clip.pixels.shape[1:3])
        material = _Material(index, clip.frames, clip.fps, other[0], sounds)
        for name, (build, wanted) in _CASES.items():
            frames, sound = build(material)
            path = folder / f"{index} {name.partition(',')[0]}.mp4"
            _save(faults.add_colour_noise(frames, FREEZE_NOISE), clip.fps, sound, path)
            result, _ = files.run_repair(path, RepairSettings())
            ours = VideoFile.open(path).seconds - VideoFile.open(result).seconds
            tolerance = CUT_TOLERANCE_SECONDS if wanted else 0
            outcomes[name].append(
                [abs(cut - wanted) <= tolerance for cut in (ours, *_ffmpeg(path))]
            )
            if not outcomes[name][-1][0]:
                misses.append((clip_name, path.stem, ours))
            if result != path:
                unchanged.append(files.run_repair(result, RepairSettings())[0] == result)

    rows = [(name, *map(count_true, zip(*each, strict=True))) for name, each in outcomes.items()]
    print_table("Holds", ("", "ours", "freezedetect", "with silencedetect"), rows)
    print("Unchanged by a second trim:", count_true(unchanged))
    print_table("Our misses", ("clip", "case", "seconds cut"), misses)


def _is_lively(clip: RealClip) -> bool:
    """Whether the picture keeps changing, so that the only hold is the one put in."""
    grey = clip.pixels[:: max(1, round(clip.fps / 4))].float().mean(-1) / 255
    changes = F.avg_pool2d(grey, 4).diff(dim=0).abs().flatten(1)
    return len(changes) >= 4 * SECONDS - 2 and bool(changes.quantile(0.99, 1).min() > MIN_CHANGE)


def _card(material: _Material) -> tuple[Tensor, Samples]:
    """A title or a still, first or last, joined by a cut, a dissolve or a fade through black."""
    picture, is_last, join = material.other_picture, material.index % 2, material.index % 3
    if material.index % 4 < 2:
        card = Image.new("RGB", (picture.shape[1], picture.shape[0]), "midnightblue")
        font, centre = ImageFont.load_default(SIDE // 7), (card.width / 2, card.height / 2)
        ImageDraw.Draw(card).text(centre, f"Part {material.index + 1}", "white", font, "mm")
        picture = torch.from_numpy(np.array(card)) / 255
    shot = material.frames.flip(0) if is_last else material.frames
    count = round(TRANSITION_SECONDS * material.fps) if join else 0
    shares = torch.linspace(0, 1, count + 2)[1:-1, None, None, None]
    if join == 2:
        between = torch.cat([picture * (1 - shares), shot[:count] * shares])
    else:
        between = picture.lerp(shot[:count], shares)
    frames = torch.cat([picture.expand(material.hold, -1, -1, -1), between, shot[count:]])
    silence = np.zeros(round(len(frames) / material.fps * SAMPLE_RATE), np.float32)
    return frames.flip(0) if is_last else frames, silence


def _speech(material: _Material) -> tuple[Tensor, Samples]:
    """It begins with the hold, so that no line has ended before the hold does."""
    under = LEVEL_DB - OVER_AMBIENCE_DB[material.index // 2 % len(OVER_AMBIENCE_DB)]
    speech, at_end = material.sound("speech"), bool(material.index % 2)
    if at_end:
        speech = np.roll(speech, -round(HOLD_SECONDS * SAMPLE_RATE))
    return material.frozen(at_end=at_end), speech + material.sound("ambience", under)


def _music(material: _Material) -> tuple[Tensor, Samples]:
    return material.frozen(at_end=bool(material.index % 2)), material.sound("music")


def _ambience(material: _Material) -> tuple[Tensor, Samples]:
    return material.frozen(at_end=False), material.sound("ambience")


# How each case is built, and the seconds that should be cut from it.
_CASES: dict[str, tuple[Callable[[_Material], tuple[Tensor, Samples]], float]] = {
    "title or still, kept": (_card, 0),
    "hold under speech, kept": (_speech, 0),
    "hold under music, kept": (_music, 0),
    "frozen start under ambience, cut": (_ambience, HOLD_SECONDS),
}


def _save(frames: Tensor, fps: float, sound: Samples, path: Path) -> None:
    silent = files.save(frames, fps, path.with_name("silent.mp4"))
    inputs = ("-i", silent.name, "-f", "f32le", "-ar", SAMPLE_RATE, "-i", "-")
    files.ffmpeg(path.parent, *inputs, "-c:v", "copy", path.name, stdin=sound.tobytes())


def _ffmpeg(path: Path) -> tuple[float, float]:
    """The seconds that FFmpeg finds frozen, and those that it finds both frozen and silent."""
    filters = f"{FREEZE_FILTER},metadata=print:file=-", f"{SILENCE_FILTER},ametadata=print:file=-"
    words = ("-i", path.name, "-vf", filters[0], "-af", filters[1], "-f", "null", "-")
    printed, seconds = files.ffmpeg(path.parent, *words).decode(), VideoFile.open(path).seconds
    clock = np.arange(0, seconds, 0.01)

    def during(event: str) -> npt.NDArray[np.bool_]:
        edges = sorted(map(float, re.findall(rf"{event}_(?:start|end)=(\S+)", printed)))
        return np.asarray(np.searchsorted(edges, clock, side="right") % 2 == 1)

    frozen, silent = during("freeze"), during("silence")
    return float(frozen.mean() * seconds), float((frozen & silent).mean() * seconds)
