"""The estimator's data: videos and generated scenes as cached cues, split into train and test."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import torch
from torch import Tensor

from ...motion import estimator as estimator_format
from ...motion.estimator import PAIRS_PER_VIEW, Estimator
from ...motion.estimator.cues import stream_cues
from ...motion.frames import WORKING_FPS, TimedFrame, with_times
from ..clips import CachedClip, ClipSource, intensities, prepare_clips
from ..loop import Trainer
from ..synthetic.rooms import MOVES, Room, render_room
from ..synthetic.scenes import load_stills, random_scene, render
from .labels import LabelledPair, describe_agreement, describe_order

FIRST_SCENE = 1_000_000  # Lower seeds are reserved for benchmarks.
MAX_HELD_OUT = 300  # clips
MIN_CLIPS_TO_HOLD_OUT = 30  # with fewer clips than this, all are trained on
ROOM_SHARE = 0.1  # of generated clips; these have depth, to teach that parallax is no object
LATE_START_SHARE = 0.15  # of the other generated clips


class DataSplit:
    """The usable clips and pairs, for training and held out. A test pair has a held-out clip."""

    def __init__(
        self,
        trainer: Trainer,
        clips: Sequence[CachedClip],
        pairs: Sequence[LabelledPair],
        hold_out: float,
    ) -> None:
        clips = _usable_clips(trainer, clips, pairs)
        if len(clips) < 2:
            raise ValueError("The estimator learns from pairs of clips. Give at least 2.")
        share = hold_out if len(clips) >= MIN_CLIPS_TO_HOLD_OUT else 0
        test_size = min(MAX_HELD_OUT, int(len(clips) * share))
        self.test_clips = random.Random(trainer.run.seed).sample(clips, test_size)
        test_names = {clip.name for clip in self.test_clips}
        self.train_clips = [clip for clip in clips if clip.name not in test_names]

        names = {clip.name for clip in clips}
        usable = [pair for pair in pairs if names >= _names_in([pair])]
        self.test_pairs = [pair for pair in usable if test_names & _names_in([pair])]
        self.train_pairs = [pair for pair in usable if not test_names & _names_in([pair])]
        if len(usable) < len(pairs):
            trainer.log(f"Skipped: {len(pairs) - len(usable)} of the pairs, for a skipped clip.")
        if pairs and not self.train_pairs:
            raise ValueError("No labelled pair is left. Fix skipped clips, or add --hold-out 0.")
        trainer.log(
            f"Training on {len(self.train_clips)} clips and {len(self.train_pairs)} labelled "
            f"pairs; holding out {test_size} clips and {len(self.test_pairs)} labelled pairs."
        )

    def evaluate(self, estimator: Estimator) -> list[str]:
        """The estimator's pairwise ranking accuracy on the test set, as lines of text."""
        needed = {clip.name for clip in self.test_clips} | _names_in(self.test_pairs)
        scores = {
            clip.name: torch.tensor(estimator.score_cues(clip.load()["cues"]))
            for clip in (*self.train_clips, *self.test_clips)
            if clip.name in needed
        }
        line = "Held-out pairs ordered as {}: object motion {}, camera motion {}."
        lines = []
        if self.test_clips:
            predicted = torch.stack([scores[clip.name] for clip in self.test_clips])
            agreement = describe_agreement(predicted, intensities(self.test_clips))
            lines.append(line.format("by the meter", *agreement))
        if self.test_pairs:
            gaps = torch.stack([scores[p.first] - scores[p.second] for p in self.test_pairs])
            labels = torch.tensor([pair[2:] for pair in self.test_pairs])
            lines.append(line.format("labelled", *describe_order(gaps, labels)))
        return lines


def scene_sources(count: int) -> list[ClipSource]:
    """Generated scenes, each as long as the network's input window."""
    stills = load_stills() if count else []

    @lru_cache(maxsize=1)  # the meter and the cues each read it
    def render_clip(seed: int) -> Tensor:
        rng = random.Random(-seed - 0.5)  # another stream than random_scene's
        timing = {"frames": PAIRS_PER_VIEW + 1, "fps": WORKING_FPS}
        if rng.random() < ROOM_SHARE:
            pace = rng.choice([-1, 1]) * 2 ** rng.uniform(-4, 0.5)
            room = Room(rng.choice(MOVES), pace, rng.choice([0, rng.uniform(0, 2)]), seed)
            return render_room(room, stills, size=(96, 144), **timing)
        scene = random_scene(seed)
        starts_late = rng.random() < LATE_START_SHARE
        delay = rng.uniform(0, PAIRS_PER_VIEW / WORKING_FPS) if starts_late else 0.0
        # A scene's `hold` counts frames at 16 fps, which is twice the working rate.
        scene = replace(scene, hold=max(1, scene.hold // 2), still_for=delay)
        size = 128, rng.choice([128, 176, 224])
        return render(scene, stills, size=size, **timing)

    def frames(seed: int) -> Iterable[TimedFrame]:
        return with_times(render_clip(seed), WORKING_FPS)

    seeds = range(FIRST_SCENE, FIRST_SCENE + count)
    return [ClipSource(f"scene {n}", f"scene {n}", partial(frames, n)) for n in seeds]


def prepare_cues(trainer: Trainer, sources: Sequence[ClipSource]) -> list[CachedClip]:
    def extract(frames: Iterable[TimedFrame]) -> dict[str, Tensor]:
        return {"cues": torch.cat(list(stream_cues(frames, trainer.device))).half()}

    return prepare_clips(trainer, sources, extract, {"cues": estimator_format.VERSION})


def _usable_clips(
    trainer: Trainer, clips: Sequence[CachedClip], pairs: Sequence[LabelledPair]
) -> list[CachedClip]:
    labelled = _names_in(pairs)
    usable = []
    for clip in clips:
        if clip.verdict != "unreliable" or clip.name in labelled:
            usable.append(clip)
        else:
            trainer.log(f"Skipped: {clip.name}: the meter cannot follow it, and no pair labels it.")
    return usable


def _names_in(pairs: Sequence[LabelledPair]) -> set[str]:
    return {name for pair in pairs for name in (pair.first, pair.second)}
