"""unfreeze bench smoothness"""

import argparse
from statistics import median

from tqdm import tqdm

from ...benchmarks.meter.labelled import sources
from ...benchmarks.smoothness import drops
from ..numbers import positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames", type=positive_int, default=25, help="frames of each clip (default: 25)"
    )


def run(args: argparse.Namespace) -> int:
    moving = [source for source in sources("blind") if source.object_level or source.camera_level]
    clips = (source.load() for source in tqdm(moving, "Scoring clips", leave=False))
    found = drops((clip.frames[: max(3, args.frames)], clip.fps) for clip in clips)
    print(f"Motion Smoothness of {len(moving)} real generations in which something moves")
    for fault, amounts in found.items():
        right = sum(amount > 0 for amount in amounts)
        print(f"  {fault:<30}lower in {right:>3}, by a median of {median(amounts):.4f}")
    return 0
