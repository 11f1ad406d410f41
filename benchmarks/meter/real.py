"""The meter on real generations as they were made, against their model-made labels."""

import torch
import torch.nn.functional as F
from kornia.metrics import ssim
from scipy.stats import spearmanr
from tqdm import tqdm

from ...motion.frames import WORKING_SIDE, fit, shrink, thinned, with_times
from ...motion.meter import Measurement, measure
from .clips import Clip
from .generated import AXES, gap, print_gaps, resized
from .labelled import Source, labelled_clips, pairs_ranked_right, sources


def real_clips(half: str) -> None:
    """Only the tuning half is listed clip by clip."""
    clips = sources(half)
    scores: dict[str, list[tuple[float, float]]] = {"meter": [], "SSIM": [], "frame difference": []}
    by_size, agreed, ambiguous = [], [], 0
    for source in tqdm(clips, unit="clip", leave=False):
        clip = source.load()
        found = measure(clip.frames, clip.fps)
        if half == "tuning":
            tqdm.write(
                f"object {found.object_motion:4.1f} (label {source.object_level})  camera "
                f"{found.camera_motion:4.1f} (label {source.camera_level})  "
                f"{found.verdict:13}{source.shows}"
            )
        by_size.append(gap(found, measure(resized(clip.frames, 2), clip.fps)))
        agreed += _agrees(source, found)
        ambiguous += found.ambiguous
        plain = [(score, score) for score in _plain_scores(clip)]
        own = found.object_motion, found.camera_motion
        for column, row in zip(scores.values(), [own, *plain], strict=True):
            column.append(row)
    labels = [(source.object_level, source.camera_level) for source in clips]
    print(f"{len(clips)} clips of the {half} half, model-labelled")
    print(f"{'pairs ranked right':20}{'object':>8}{'camera':>8}")
    for name, rows in scores.items():
        shares = []
        for axis in (0, 1):
            both = [(label[axis], row[axis]) for label, row in zip(labels, rows, strict=True)]
            known = [(level, score) for level, score in both if level is not None]
            shares.append(pairs_ranked_right(*zip(*known, strict=True)))
        print(f"{name:20}{shares[0]:8.1%}{shares[1]:8.1%}")
    for label in sorted({label for label, _ in agreed}):
        hits = [hit for other, hit in agreed if other == label]
        print(f"labelled {label}: the meter agrees on {sum(hits)} of {len(hits)}")
    print(f"said not to show whether subject or camera moves: {ambiguous}")
    print_gaps("halving the size", by_size)


def _agrees(source: Source, found: Measurement) -> list[tuple[str, bool]]:
    if "cut" in source.tags:
        return [("as having a cut", bool(found.cuts))]
    checks = [("as one shot", not found.cuts)]
    if source.object_level is not None:
        label = "a moving subject" if source.object_level else "camera only"
        checks.append((label, found.subject_moves == bool(source.object_level)))
    if "fixed" in source.tags:
        checks.append(("a fixed camera", found.camera_motion < 2))
    return checks


def _plain_scores(clip: Clip) -> tuple[float, float]:
    """By SSIM and by frame difference, neither of which can tell the two axes apart."""
    kept = [frame for _, frame in thinned(with_times(clip.frames, clip.fps))]
    small = torch.stack([shrink(frame, WORKING_SIDE, colour=False) for frame in kept])
    grey = fit(small, (0, 0), WORKING_SIDE)
    return 1 - ssim(grey[:-1], grey[1:], 11).mean().item(), grey.diff(dim=0).abs().mean().item()


def previews() -> None:
    """The best that a latent preview can do: real clips, averaged over a latent's blocks."""
    clips = labelled_clips()
    cases = [(side, rate) for side in (16, 24, 32, 48, 64) for rate in (3, 4, 6)]
    rows = []
    for clip in tqdm(clips, unit="clip", leave=False):
        frames = clip.frames()
        found = [measure(frames, clip.fps)]
        for side, rate in cases:
            group = max(1, round(clip.fps / rate))
            size = [round(n * side / min(frames.shape[1:3])) for n in frames.shape[1:3]]
            small = F.interpolate(frames.movedim(-1, 1), size, mode="area").movedim(1, -1)
            blocks = small.unfold(0, group, group).mean(-1)
            found.append(measure(blocks, clip.fps / group))
        rows.append([[getattr(each, axis) for axis in AXES] for each in found])
    whole, *coarse = torch.tensor(rows).permute(1, 2, 0)
    print(f"{'side':>5}{'fps':>5}{'Spearman with the clip':>24}{'mean offset':>14}")
    for (side, rate), scores in zip(cases, coarse, strict=True):
        ranks = (spearmanr(*pair).statistic for pair in zip(whole, scores, strict=True))
        offsets = (scores - whole).mean(1).tolist()
        print("{:5}{:5}{:17.2f}{:7.2f}{:+7.1f}{:+7.1f}".format(side, rate, *ranks, *offsets))
