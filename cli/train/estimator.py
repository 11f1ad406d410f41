"""unfreeze train estimator"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import torch

from ...motion.estimator import BUNDLED, WIDTH, Estimator, load_estimator
from ...training.clips import Clip, video_sources
from ...training.estimator.labels import (
    LabelledPair,
    describe_agreement,
    describe_order,
    read_pairs,
)
from ...training.estimator.train import intensities, prepare_cues, scene_sources, train_estimator
from ...training.loop import Trainer
from .options import add_run_arguments, positive_int, run_from

MOST_HELD_OUT = 300
FEWEST_TO_SPARE = 30  # with fewer clips than this, all are trained on


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="*", type=Path, help="video files, or folders of them")
    parser.add_argument(
        "--pairs",
        type=Path,
        metavar="CSV",
        help="labelled pairs: columns first, second, object_motion and camera_motion (-2 to 2, "
        "positive if the first clip moves more), and optionally moving_object (1 or 0)",
    )
    parser.add_argument(
        "--scenes", type=positive_int, default=0, metavar="N", help="add N generated scenes"
    )
    parser.add_argument(
        "--hold-out",
        type=float,
        default=0.1,
        metavar="SHARE",
        help=f"share of {FEWEST_TO_SPARE} or more clips that is kept to test on (default: 0.1)",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--start-from", metavar="FILE", help='fine-tune this estimator, or the "bundled" one'
    )
    start.add_argument(
        "--width",
        type=positive_int,
        default=WIDTH,
        metavar="N",
        help=f"channels in a new network's first layer (default: {WIDTH})",
    )
    add_run_arguments(parser, steps=3000, batch_size=8, learning_rate=0.005)


def run(args: argparse.Namespace) -> int:
    if not args.videos and not args.scenes:
        raise ValueError("There is nothing to train on. Name a folder of videos, or add --scenes.")
    if not 0 <= args.hold_out <= 0.5:
        raise ValueError(f"--hold-out is {args.hold_out}. Give a share from 0 to 0.5.")
    if args.width < 2:
        raise ValueError("--width must be at least 2.")
    videos = video_sources(args.videos)
    pairs = read_pairs(args.pairs, [video.name for video in videos]) if args.pairs else []
    trainer = Trainer(run_from(args))
    if args.start_from:
        estimator = load_estimator(BUNDLED if args.start_from == "bundled" else args.start_from)
    else:
        estimator = Estimator(args.width)

    clips = prepare_cues(trainer, [*videos, *scene_sources(args.scenes)])
    clips = _trusted(trainer, clips, pairs)
    if len(clips) < 2:
        raise ValueError("The estimator learns from pairs of clips. Give at least 2 usable ones.")
    spare = min(MOST_HELD_OUT, int(len(clips) * args.hold_out)) * (len(clips) >= FEWEST_TO_SPARE)
    held = random.Random(args.seed).sample(clips, spare)
    held_names = {clip.name for clip in held}
    taught = [clip for clip in clips if clip.name not in held_names]
    usable = _among(pairs, clips)
    taught_pairs = _among(usable, taught)
    if len(usable) < len(pairs):
        trainer.say(f"Skipped: {len(pairs) - len(usable)} of the pairs, for a skipped clip.")
    if pairs and not taught_pairs:
        raise ValueError("No labelled pair is left. Mend the skipped clips, or add --hold-out 0.")
    trainer.say(
        f"Training on {len(taught)} clips and {len(taught_pairs)} labelled pairs; holding out "
        f"{len(held)} clips and {len(usable) - len(taught_pairs)} labelled pairs."
    )

    train_estimator(
        trainer,
        estimator,
        taught,
        taught_pairs,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
    )
    if trainer.is_main:
        _report(estimator, clips, held, [p for p in usable if held_names & {p.first, p.second}])
        print(f"Wrote {args.output}. Put it in ComfyUI's models/motionstone folder to use it.")
    return 0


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


def _report(
    estimator: Estimator, clips: Sequence[Clip], held: Sequence[Clip], pairs: Sequence[LabelledPair]
) -> None:
    needed = {clip.name for clip in held} | {name for pair in pairs for name in pair[:2]}
    scores = {
        clip.name: torch.tensor(estimator.score_cues(clip.load()["cues"]))
        for clip in clips
        if clip.name in needed
    }
    line = "Held-out pairs ordered as {}: object motion {}, camera motion {}."
    if held:
        ours = torch.stack([scores[clip.name] for clip in held])
        print(line.format("by the meter", *describe_agreement(ours, intensities(held))))
    if pairs:
        gaps = torch.stack([scores[pair.first] - scores[pair.second] for pair in pairs])
        labels = torch.tensor([pair[2:] for pair in pairs])
        print(line.format("labelled", *describe_order(gaps, labels)))
