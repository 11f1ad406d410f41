"""The meter on unaltered real generations, against their model-made labels."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from kornia.metrics import ssim
from scipy.stats import spearmanr
from tqdm import tqdm

from ...motion.frames import (
    WORKING_SIDE,
    at_working_rate,
    block_average,
    crop_and_resize,
    with_times,
)
from ...motion.meter import Measurement, measure
from ..clips import LabelledClip, RealClip, labelled_clips, ranking_accuracy
from ..printing import AXES, count_true, print_table
from .synthetic import downsample, print_differences, score_difference

FIXED_CAMERA_BELOW = 2  # camera score
SSIM_WINDOW = 11  # pixels
LATENT_SIDES = (16, 24, 32, 48, 64)  # latent cells on the short side
LATENT_RATES = (3, 4, 6)  # latent frames per second


def report_labelled_clips(half: str) -> None:
    clips = labelled_clips(half)
    scores, checks, at_half_size = defaultdict(list), defaultdict(list), []
    for labelled in tqdm(clips, unit="clip", leave=False):
        clip = labelled.load()
        found = measure(clip.frames, clip.fps)
        if half == "tuning":  # Listing the blind half would let it guide the tuning.
            tqdm.write(
                f"object {found.object_motion:4.1f} (label {labelled.object_level})  camera "
                f"{found.camera_motion:4.1f} (label {labelled.camera_level})  "
                f"{found.verdict:13}{labelled.shows}"
            )
        scores["meter"].append((found.object_motion, found.camera_motion))
        for name, score in _baseline_scores(clip).items():
            scores[name].append((score, score))
        for name, passed in _checks(labelled, found):
            checks[name].append(passed)
        at_half_size.append(score_difference(found, measure(downsample(clip.frames, 2), clip.fps)))

    rows = [(name, *ranking_accuracy(clips, values)) for name, values in scores.items()]
    title = f"Pairs ranked right in {len(clips)} clips of the {half} half, model-labelled"
    print_table(title, ("", *AXES), rows)
    counts = [(name, count_true(checks[name])) for name in sorted(checks)]
    print_table("What the meter finds", ("", "clips"), counts)
    print_differences({"halving the size": at_half_size})


def _checks(clip: LabelledClip, found: Measurement) -> Iterator[tuple[str, bool]]:
    yield "ambiguous between subject and camera", found.ambiguous
    if "cut" in clip.tags:
        yield "as labelled: a cut", bool(found.cuts)
        return
    yield "as labelled: one shot", not found.cuts
    if clip.object_level:
        yield "as labelled: a moving subject", found.subject_moves
    elif clip.object_level == 0:
        yield "as labelled: camera only", not found.subject_moves
    if "fixed" in clip.tags:
        yield "as labelled: a fixed camera", found.camera_motion < FIXED_CAMERA_BELOW


def _baseline_scores(clip: RealClip) -> dict[str, float]:
    """Two simple measures of change, neither of which tells the subject from the camera."""
    kept = [frame for _, frame in at_working_rate(with_times(clip.frames, clip.fps))]
    small = torch.stack([block_average(frame, WORKING_SIDE, colour=False) for frame in kept])
    grey = crop_and_resize(small, (0, 0), WORKING_SIDE)
    return {
        "SSIM": 1 - ssim(grey[:-1], grey[1:], SSIM_WINDOW).mean().item(),
        "frame difference": grey.diff(dim=0).abs().mean().item(),
    }


def report_latent_previews() -> None:
    """An upper bound for measuring a latent preview: real clips, averaged over latent cells."""
    clips = [clip for clip in labelled_clips("tuning") if clip.has_both_levels]
    grids, scores = list(product(LATENT_SIDES, LATENT_RATES)), []
    for clip in tqdm(clips, unit="clip", leave=False):
        frames = clip.load_full_size().frames
        found = [measure(frames, clip.fps)]
        for side, rate in grids:
            group = max(1, round(clip.fps / rate))
            size = [round(n * side / min(frames.shape[1:3])) for n in frames.shape[1:3]]
            small = F.interpolate(frames.movedim(-1, 1), size, mode="area").movedim(1, -1)
            found.append(measure(small.unfold(0, group, group).mean(-1), clip.fps / group))
        scores.append([(motion.object_motion, motion.camera_motion) for motion in found])

    full_size, *previews = np.transpose(scores, (1, 2, 0))  # each (axes, clips)
    rows = []
    for (side, rate), preview in zip(grids, previews, strict=True):
        correlations = [spearmanr(*axis).statistic for axis in zip(full_size, preview, strict=True)]
        rows.append((side, rate, *correlations, *(preview - full_size).mean(1)))
    header = "side", "fps", "Spearman: object", "camera", "mean offset: object", "camera"
    print_table("A preview's scores against the full clip's", header, rows)
