"""The meter on unaltered real generations."""

from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from kornia.metrics import ssim
from scipy.stats import spearmanr

from ...media.video import read_frames
from ...motion.frames import (
    WORKING_SIDE,
    at_working_rate,
    block_average,
    crop_and_resize,
    with_times,
)
from ...motion.meter import measure, measure_stream
from ..clips import RealClip, labelled_clips, ranking_accuracy
from ..tables import TOTAL, Row, Rows, by_axis
from .synthetic import meter_scores

FIXED_CAMERA_BELOW = 2  # camera score
SSIM_WINDOW = 11  # pixels
LATENT_SIDES = (16, 24, 32, 48, 64)  # latent cells on the short side
LATENT_RATES = (3, 4, 6)  # latent frames per second
CALM, LIVELY = "calm.mp4", "lively.mp4"


def against_labels(half: str) -> Rows:
    clips, by_meter, by_ssim = labelled_clips(half), [], []
    for label in clips:
        clip = label.load()
        found = measure(clip.frames, clip.fps)
        by_meter.append((found.object_motion, found.camera_motion))
        by_ssim.append([_ssim_change(clip)] * 2)
        # Listing the blind half would let it guide the tuning.
        case = f"{label.shows} ({found.verdict})" if half == "tuning" else ""
        yield Row("scores", by_axis("median", by_meter[-1]), case)
        if "cut" in label.tags:
            yield Row("a cut", {"as labelled": bool(found.cuts)})
            continue
        yield Row("one shot", {"as labelled": not found.cuts})
        if label.object_level is not None:
            name = "a moving subject" if label.object_level else "camera only"
            yield Row(name, {"as labelled": found.subject_moves == bool(label.object_level)})
        if "fixed" in label.tags:
            yield Row("a fixed camera", {"as labelled": found.camera_motion < FIXED_CAMERA_BELOW})
    yield Row("meter", ranking_accuracy(clips, by_meter))
    yield Row("SSIM", ranking_accuracy(clips, by_ssim))


def _ssim_change(clip: RealClip) -> float:
    """A simple measure of change, which cannot tell the subject from the camera."""
    kept = [frame for _, frame in at_working_rate(with_times(clip.frames, clip.fps))]
    small = torch.stack([block_average(frame, WORKING_SIDE, colour=False) for frame in kept])
    grey = crop_and_resize(small, (0, 0), WORKING_SIDE)
    return 1 - ssim(grey[:-1], grey[1:], SSIM_WINDOW).mean().item()


def authors_pairs(folder: Path) -> Rows:
    """Takes that a paper's authors show as the calmer and the livelier. A tie counts as wrong."""
    pairs = sorted(path.parent for path in folder.rglob(CALM) if path.with_name(LIVELY).is_file())
    if not pairs:
        raise ValueError(f"{folder} holds no pair. Save each as PAGE/NAME/{CALM} and {LIVELY}.")
    for pair in pairs:
        calm, lively = (measure_stream(read_frames(pair / n)).object_motion for n in (CALM, LIVELY))
        figures = {"scores higher": calm < lively, "median calm": calm, "median lively": lively}
        yield Row(pair.parent.name, figures)
        yield Row(TOTAL, figures)


def latent_previews() -> Rows:
    """An upper bound for measuring a latent preview: real clips, averaged over latent cells."""
    clips = [clip for clip in labelled_clips("tuning") if clip.has_both_levels]
    grids, found = list(product(LATENT_SIDES, LATENT_RATES)), []
    for clip in clips:
        frames = clip.load_full_size().frames
        found.append([meter_scores(frames, clip.fps)])
        for side, rate in grids:
            group = max(1, round(clip.fps / rate))
            size = [round(n * side / min(frames.shape[1:3])) for n in frames.shape[1:3]]
            small = F.interpolate(frames.movedim(-1, 1), size, mode="area").movedim(1, -1)
            found[-1].append(meter_scores(small.unfold(0, group, group).mean(-1), clip.fps / group))

    full_size, *previews = np.transpose(found, (1, 2, 0))  # each (axes, clips)
    for (side, rate), preview in zip(grids, previews, strict=True):
        correlations = (spearmanr(*axis).statistic for axis in zip(full_size, preview, strict=True))
        offsets = by_axis("mean offset:", (preview - full_size).mean(1))
        yield Row(f"{side} cells at {rate} fps", by_axis("Spearman:", correlations) | offsets)
