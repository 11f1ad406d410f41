"""What the default trim keeps and cuts, on real clips and recordings with a hold put in."""

import re
import zlib
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ...media.decoding import VideoFile
from ...motion.repair import RepairSettings
from ...training.synthetic import faults
from ..clips import RealClip
from ..opencv import Array
from ..programs import ffmpeg
from ..tables import Row, Rows
from .inputs import Inputs
from .methods import SAMPLE_RATE, read_sound, run_repair, save

SIDE, SECONDS, FPS = 192, 2.0, 16
HOLD_SECONDS, TRANSITION_SECONDS = 1.5, 0.5
FREEZE_NOISE = 2 / 255  # a generated freeze is never an exact copy
CUT_TOLERANCE = 0.2  # seconds
MIN_CHANGE = 0.1  # brightness, in the 1% of a lively clip's pixels that change most in 1/4 s
SOUND_KINDS = "speech", "music", "ambience"
LEVEL_DB = -25  # RMS, of speech, of music, and of ambience that is alone
OVER_AMBIENCE_DB = (40, 20, 10, 5)  # speech's level, in turn
FREEZE_FILTER, SILENCE_FILTER = "freezedetect=n=0.01:d=0.75", "silencedetect=n=-50dB:d=0.75"


def trim(inputs: Inputs) -> Rows:
    """Each clip freezes in silence for 1 to 2 s, at its start, middle or end."""
    rng = np.random.default_rng(0)
    for clip, where in zip(inputs.clips(SIDE, SECONDS, _is_lively, FPS), cycle((0, 0.5, 1))):
        at, count = round(where * (len(clip.pixels) - 1)), round(rng.uniform(1, 2) * clip.fps)
        frames = faults.add_colour_noise(faults.freeze(clip.frames, at, count), FREEZE_NOISE)
        frozen = save(frames, clip.fps, inputs.work / f"{clip.name}.mp4")
        # The copy to keep is the last of a frozen start, and the first of any other freeze.
        start, cuts = at + 1 if at else 0, run_repair(frozen, RepairSettings())[1].plan.cut
        errors = [max(abs(cut.start - start), abs(cut.stop - start - count)) for cut in cuts]
        in_time = min(errors, default=np.inf) / clip.fps <= CUT_TOLERANCE
        yield Row("a silent freeze", {"both ends in time": in_time})
    # Slow clips too, which a trim could take for frozen.
    for clip in inputs.clips(SIDE, SECONDS, lambda _: True, FPS):
        intact = save(clip.frames, clip.fps, inputs.work / f"intact {clip.name}.mp4")
        yield Row("no freeze", {"left alone": run_repair(intact, RepairSettings())[0] == intact})


def holds(inputs: Inputs) -> Rows:
    """The judge is the clock: a hold was kept if the result lasts as long as its source."""
    assert inputs.sounds
    if not all(any((inputs.sounds / kind).glob("*")) for kind in SOUND_KINDS):
        raise ValueError(f"{inputs.sounds} needs recordings in speech/, music/ and ambience/.")
    clips = list(inputs.clips(SIDE, SECONDS, _is_lively, FPS))
    for index, clip in enumerate(clips):
        for name, frames, sound in _cases(index, clip, clips[index - 1], inputs.sounds):
            frames = faults.add_colour_noise(frames, FREEZE_NOISE)
            path = save(frames, clip.fps, inputs.work / f"{clip.name}, {name}.mp4", sound)
            result, _ = run_repair(path, RepairSettings())
            cuts = {"ours": _seconds(path) - _seconds(result), **_ffmpegs_cuts(path)}
            wanted, tolerance = (HOLD_SECONDS, CUT_TOLERANCE) if name.endswith("cut") else (0, 0)
            right = {method: abs(cut - wanted) <= tolerance for method, cut in cuts.items()}
            yield Row(name, right, "" if right["ours"] else clip.name)
            if result != path:
                is_final = run_repair(result, RepairSettings())[0] == result
                yield Row("our result", {"left alone": is_final})


def _is_lively(clip: RealClip) -> bool:
    """Whether the picture keeps changing, so that the only hold is the one put in."""
    grey = clip.pixels[:: max(1, round(clip.fps / 4))].float().mean(-1) / 255
    changes = F.avg_pool2d(grey, 4).diff(dim=0).abs().flatten(1)
    return len(changes) >= 4 * SECONDS - 2 and bool(changes.quantile(0.99, 1).min() > MIN_CHANGE)


def _cases(
    index: int, clip: RealClip, other: RealClip, sounds: Path
) -> Iterator[tuple[str, Tensor, Array]]:
    """Each case's name, frames and sound. The `index` varies them from clip to clip."""

    def recording(kind: str, decibels: float = LEVEL_DB) -> Array:
        """From its first loud moment on, looped to last as long as a case."""
        paths = sorted((sounds / kind).iterdir(), key=lambda path: zlib.crc32(path.name.encode()))
        samples = read_sound(paths[index % len(paths)], "-t", 10)
        samples = samples[np.argmax(np.abs(samples) > np.abs(samples).max() / 10) :]
        seconds = len(clip.pixels) / clip.fps + HOLD_SECONDS
        samples = np.resize(samples, round(seconds * SAMPLE_RATE))
        return np.asarray(samples * 10 ** (decibels / 20) / samples.std(), np.float32)

    hold, is_at_end = round(HOLD_SECONDS * clip.fps), index % 2
    card = _with_card(index, clip, other, hold)
    silence = np.zeros(round(len(card) / clip.fps * SAMPLE_RATE), np.float32)
    yield "title or still, kept", card, silence

    held = faults.freeze(clip.frames, len(clip.pixels) - 1 if is_at_end else 0, hold)
    # Speech begins with the hold, so that no line has ended before the hold does.
    speech = np.roll(recording("speech"), -round(HOLD_SECONDS * SAMPLE_RATE) if is_at_end else 0)
    under = LEVEL_DB - OVER_AMBIENCE_DB[index // 2 % len(OVER_AMBIENCE_DB)]
    yield "hold under speech, kept", held, speech + recording("ambience", under)
    yield "hold under music, kept", held, recording("music")
    late = faults.freeze(clip.frames, 0, hold)
    yield "frozen start under ambience, cut", late, recording("ambience")


def _with_card(index: int, clip: RealClip, other: RealClip, hold: int) -> Tensor:
    """A title or a still, first or last, joined by a cut, a dissolve or a fade through black."""
    is_last, join = index % 2, ("cut", "dissolve", "fade")[index % 3]
    picture = faults.resize(other.pixels[-1:] / 255, clip.pixels.shape[1:3])[0]
    if index % 4 < 2:
        card = Image.new("RGB", (picture.shape[1], picture.shape[0]), "midnightblue")
        font, centre = ImageFont.load_default(SIDE // 7), (card.width / 2, card.height / 2)
        ImageDraw.Draw(card).text(centre, f"Part {index + 1}", "white", font, "mm")
        picture = torch.from_numpy(np.array(card)) / 255
    shot = clip.frames.flip(0) if is_last else clip.frames
    count = 0 if join == "cut" else round(TRANSITION_SECONDS * clip.fps)
    shares = torch.linspace(0, 1, count + 2)[1:-1, None, None, None]
    if join == "fade":
        between = torch.cat([picture * (1 - shares), shot[:count] * shares])
    else:
        between = picture.lerp(shot[:count], shares)
    frames = torch.cat([picture.expand(hold, -1, -1, -1), between, shot[count:]])
    return frames.flip(0) if is_last else frames


def _ffmpegs_cuts(path: Path) -> dict[str, float]:
    """The seconds that FFmpeg finds frozen, and those that it finds both frozen and silent."""
    filters = f"{FREEZE_FILTER},metadata=print:file=-", f"{SILENCE_FILTER},ametadata=print:file=-"
    words = "-i", path.name, "-vf", filters[0], "-af", filters[1], "-f", "null", "-"
    printed, seconds = ffmpeg(path.parent, *words).decode(), _seconds(path)

    def during(event: str) -> Array:
        edges = sorted(map(float, re.findall(rf"{event}_(?:start|end)=(\S+)", printed)))
        return np.asarray(np.searchsorted(edges, np.arange(0, seconds, 0.01), "right") % 2 == 1)

    masks = {"freezedetect": during("freeze"), "silent too": during("freeze") & during("silence")}
    return {name: mask.mean() * seconds for name, mask in masks.items()}


def _seconds(path: Path) -> float:
    return VideoFile.open(path).seconds
