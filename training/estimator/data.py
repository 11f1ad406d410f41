"""The estimator's clips: videos and generated scenes as cues, with some held out for a test."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import torch
from torch import Tensor

from ...motion import estimator as estimator_format
from ...motion.estimator import MOMENTS, Estimator
from ...motion.estimator.cues import stream_cues
from ...motion.frames import WORKING_FPS, TimedFrame, with_times
from ..clips import Clip, Source, prepare_clips
from ..loop import Trainer
from ..synthetic.rooms import MOVES, Room, render_room
from ..synthetic.scenes import load_stills, random_scene, render
from .labels import LabelledPair, describe_agreement, describe_order

FIRST_SCENE = 1_000_000  # seeds below this are never trained on, and are left to benchmarks
MOST_HELD_OUT = 300
FEWEST_TO_SPARE = 30  # with fewer clips than this, all are trained on


@dataclass(frozen=True)
class Split:
    taught: list[Clip]
    taught_pairs: list[LabelledPair]
    held: list[Clip]
    held_pairs: list[LabelledPair]  # those with a held-out clip

    def test(self, estimator: Estimator) -> list[str]:
        """Sentences on how well it orders what was held out."""
        needed = {clip.name for clip in self.held} | {n for p in self.held_pairs for n in p[:2]}
        scores = {
            clip.name: torch.tensor(estimator.score_cues(clip.load()["cues"]))
            for clip in (*self.taught, *self.held)
            if clip.name in needed
        }
        line, lines = "Held-out pairs ordered as {}: object motion {}, camera motion {}.", []
        if self.held:
            ours = torch.stack([scores[clip.name] for clip in self.held])
            agreement = describe_agreement(ours, intensities(self.held))
            lines.append(line.format("by the meter", *agreement))
        if self.held_pairs:
            gaps = torch.stack([scores[p.first] - scores[p.second] for p in self.held_pairs])
            labels = torch.tensor([pair[2:] for pair in self.held_pairs])
            lines.append(line.format("labelled", *describe_order(gaps, labels)))
        return lines


def split_clips(
    trainer: Trainer, clips: Sequence[Clip], pairs: Sequence[LabelledPair], hold_out: float
) -> Split:
    clips = _trusted(trainer, clips, pairs)
    if len(clips) < 2:
        raise ValueError("The estimator learns from pairs of clips. Give at least 2 usable ones.")
    spare = min(MOST_HELD_OUT, int(len(clips) * hold_out)) * (len(clips) >= FEWEST_TO_SPARE)
    held = random.Random(trainer.run.seed).sample(clips, spare)
    held_names = {clip.name for clip in held}
    taught = [clip for clip in clips if clip.name not in held_names]
    usable = _among(pairs, clips)
    held_pairs = [pair for pair in usable if held_names & {pair.first, pair.second}]
    split = Split(taught, _among(usable, taught), held, held_pairs)
    if len(usable) < len(pairs):
        trainer.say(f"Skipped: {len(pairs) - len(usable)} of the pairs, for a skipped clip.")
    if pairs and not split.taught_pairs:
        raise ValueError("No labelled pair is left. Mend the skipped clips, or add --hold-out 0.")
    trainer.say(
        f"Training on {len(taught)} clips and {len(split.taught_pairs)} labelled pairs; holding "
        f"out {len(held)} clips and {len(held_pairs)} labelled pairs."
    )
    return split


def scene_sources(count: int) -> list[Source]:
    """Generated scenes, each only as long as the network sees at once."""
    stills = load_stills() if count else []

    @lru_cache(maxsize=1)  # the meter and the cues each read it
    def film(seed: int) -> Tensor:
        draw = random.Random(-seed - 0.5)
        timing = {"frames": MOMENTS + 1, "fps": WORKING_FPS}
        if draw.random() < 0.1:  # with depth, so that it does not take parallax for an object
            pace = draw.choice([-1, 1]) * 2 ** draw.uniform(-4, 0.5)
            room = Room(draw.choice(MOVES), pace, draw.choice([0, draw.uniform(0, 2)]), seed)
            return render_room(room, stills, size=(96, 144), **timing)
        scene = random_scene(seed)
        late = draw.uniform(0, MOMENTS / WORKING_FPS) if draw.random() < 0.15 else 0.0
        scene = replace(scene, hold=max(1, scene.hold // 2), still_for=late)
        size = 128, draw.choice([128, 176, 224])
        return render(scene, stills, size=size, **timing)

    def frames(seed: int) -> Iterable[TimedFrame]:
        return with_times(film(seed), WORKING_FPS)

    seeds = range(FIRST_SCENE, FIRST_SCENE + count)
    return [Source(f"scene {n}", f"scene {n}", partial(frames, n)) for n in seeds]


def prepare_cues(trainer: Trainer, sources: Sequence[Source]) -> list[Clip]:
    def extract(frames: Iterable[TimedFrame]) -> dict[str, Tensor]:
        return {"cues": torch.cat(list(stream_cues(frames, trainer.device))).half()}

    return prepare_clips(trainer, sources, extract, {"cues": estimator_format.VERSION})


def intensities(clips: Sequence[Clip]) -> Tensor:
    return torch.tensor([[clip.object_motion, clip.camera_motion] for clip in clips])


def _trusted(trainer: Trainer, clips: Sequence[Clip], pairs: Sequence[LabelledPair]) -> list[Clip]:
    labelled = {name for pair in pairs for name in (pair.first, pair.second)}
    trusted = []
    for clip in clips:
        if clip.verdict != "unreliable" or clip.name in labelled:
            trusted.append(clip)
        else:
            trainer.say(f"Skipped: {clip.name}: the meter cannot follow it, and no pair labels it.")
    return trusted


def _among(pairs: Sequence[LabelledPair], clips: Sequence[Clip]) -> list[LabelledPair]:
    names = {clip.name for clip in clips}
    return [pair for pair in pairs if pair.first in names and pair.second in names]
