"""Take the shake out of a shot's camera, and keep its pan or push-in.

Shake is the quick motion that the whole picture shares. Each part of the picture may also have a
slow motion of its own, from parallax or because it is the subject, which is set aside before the
camera is fitted. So this needs no rigid backdrop, and no part of the first frame need stay in view.
"""

import torch
from torch import Tensor

from ..vision.camera import homographies, mean_displacement
from ..vision.features import Patches, find_corners
from ..vision.maps import downweight_outliers, geometric_mean
from ..vision.resample import blur_in_time
from .camera import (
    MAX_CROP,
    MIN_MAJORITY,
    MIN_SUPPORT,
    CameraFix,
    Points,
    Shifts,
    local_quadratic,
    votes,
)
from .proxy import Proxy, batches

# Sigmas of `local_quadratic`, in seconds. A sigma of s halves a wave of 0.3 / s Hz.
SHAKE_SECONDS = 0.2  # what this removes is shake, and never a move
SMOOTHING_SECONDS = (0.8, 0.6, 0.45, 0.3, SHAKE_SECONDS)  # the first whose crop is allowed is used
MAX_EXTRA_CROP = 2  # times the crop that the shake alone needs
MIN_SHAKE = 0.08  # RMS, in percent of the short side: 0.4 pixels at 480p
MIN_FOCAL_LENGTH = 0.7  # short sides: a very wide lens

SLOW_SECONDS = 0.4  # sigma of the window that gives a point's own slow motion, and its steadiness
TRACKING_ERROR = 0.03  # working pixels: no point counts as steadier than this
RIDGE = (1e-6, 1e-6, 1e-6, 1e-6, 1e3, 1e3, 2e-3, 2e-3)  # see `Shifts.fit`: no shake shears
RIM_POWER = 4  # of `Points.outwardness`, in a point's weight
ROUNDS = 4  # of each robust fit
MIN_STILLED_SHARE = 0.25  # of the points that are found, for a frame's correction to be trusted
BLOCK_SECONDS, OVERLAP_SECONDS = 10, 1.5  # a long shot is read in blocks, for flat memory

ALREADY_SMOOTH = "it does not shake"
NO_COMMON_SHAKE = (
    "the picture doesn't shake as a whole, so smoothing would follow the subject. "
    "The backdrop may be blank, hidden or changing"
)
TOO_ROUGH = f"it jolts so far that smoothing would crop over {MAX_CROP:.0%} of the picture"


def plan_smoothing(proxy: Proxy, shot: range, subject_mask: Tensor | None = None) -> CameraFix:
    """Views that never leave the picture. `subject_mask` marks what not to follow."""
    if len(shot) < 3:
        return CameraFix(shot, 0.0, ALREADY_SMOOTH)
    steps, trusted = _steps(proxy, shot, subject_mask)
    path = torch.cat([torch.zeros(1, 8), steps]).double().cumsum(0)
    path[:, 6:] = _lean_per_shift(path, proxy.fps) * path[:, :2]
    trust = torch.cat([trusted[:1], trusted])[:, None].double()
    trust = local_quadratic(trust, SLOW_SECONDS * proxy.fps).clamp(0, 1)
    size = proxy.pictures(shot[:1]).shape[-2:]

    def correction(seconds: float, strength: Tensor | float) -> Tensor:
        return homographies(strength * (path - local_quadratic(path, seconds * proxy.fps)), size)

    def shake(strength: Tensor | float) -> float:
        moves = mean_displacement(correction(SHAKE_SECONDS, strength), size)
        return float(moves.square().mean().sqrt())

    found = shake(trust)
    if found < MIN_SHAKE:
        is_unsure = shake(1) >= MIN_SHAKE and not trusted.any()
        return CameraFix(shot, found, NO_COMMON_SHAKE if is_unsure else ALREADY_SMOOTH)

    # A window so wide that it bends the move shows itself by the crop that it needs.
    options = [correction(seconds, trust) for seconds in SMOOTHING_SECONDS]
    crops = [1 - float(_inner_window(views)[0, 0]) for views in options]
    budget = min(MAX_CROP, MAX_EXTRA_CROP * crops[-1])
    for views, crop in zip(options, crops, strict=True):
        if crop <= budget:
            return CameraFix(shot, found, views=views @ _inner_window(views), crop=crop)
    return CameraFix(shot, found, TOO_ROUGH)


def _steps(proxy: Proxy, shot: range, subject_mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The camera's (frames - 1, 8) terms from each frame to the next, and which to trust."""
    length, overlap = (max(1, round(s * proxy.fps)) for s in (BLOCK_SECONDS, OVERLAP_SECONDS))
    blocks = []
    for start in range(0, len(shot) - 1, length):
        lead = min(start, overlap)
        frames = shot[start - lead : start + length + overlap + 1]
        parts = _fit_steps(*_track(proxy, frames, subject_mask), proxy.fps)
        blocks.append([part[lead : lead + length] for part in parts])
    steps, trusted = map(torch.cat, zip(*blocks, strict=True))
    return steps, trusted


def _track(proxy: Proxy, frames: range, subject_mask: Tensor | None) -> tuple[Shifts, Points]:
    """Each frame's corners, followed into the next. A point that is lost has no share."""
    shifts, points = [], []
    for batch in batches(frames[:-1]):
        pictures = proxy.pictures([*batch, batch.stop])
        patches = Patches(pictures[:-1], find_corners(pictures[:-1]))
        matches = patches.locate(pictures[1:], patches.points)
        shifts.append(Shifts.of(patches, matches.positions - patches.points))
        positions, shares = Points.of(patches, batch, proxy.bars, subject_mask)
        points.append(Points(positions, shares * matches.found))
    return (
        Shifts(*map(torch.cat, zip(*shifts, strict=True))),
        Points(*map(torch.cat, zip(*points, strict=True))),
    )


def _fit_steps(shifts: Shifts, points: Points, fps: float) -> tuple[Tensor, Tensor]:
    """`_steps` for one block, by iteratively reweighted least squares."""
    # Over a moment a close-up moves as one, and would outvote the backdrop beside it.
    shares = points.shares * points.outwardness() ** RIM_POWER + 1e-12
    weight = shares * shares.shape[1] * RIM_POWER  # about 1 for each point
    own_weight = blur_in_time(shares, SLOW_SECONDS * fps)[:, None]

    def slow(series: Tensor) -> Tensor:
        """Each point's local mean of (frames, channels, points), where it was found."""
        return blur_in_time(series * shares[:, None], SLOW_SECONDS * fps) / own_weight

    def robust(errors: Tensor) -> Tensor:
        errors = errors + TRACKING_ERROR**2
        typical = geometric_mean(errors, shares / shares.sum(1, True))
        return downweight_outliers(torch.ones_like(errors), errors, typical)[:, None]

    def quick(terms: Tensor) -> Tensor:
        """What the terms leave of the shifts, but for each point's own slow motion."""
        residuals = shifts.residuals(terms)[:, 0]
        return residuals - slow(residuals)

    terms = shifts.fit(weight[:, None], RIDGE)
    for _ in range(ROUNDS):
        terms = shifts.fit(weight[:, None] * robust(shifts.errors(terms)[:, 0]), RIDGE)
    # At first the points that move least count most: a subject adds its motion to the shake.
    before = unsteadiness = slow(quick(0 * terms).square().sum(1, True))[:, 0]
    for _ in range(ROUNDS):
        residuals = quick(terms)
        steadiness = robust(unsteadiness + residuals.square().sum(1))
        terms = terms + Shifts(residuals.mT, shifts.basis).fit(weight[:, None] * steadiness, RIDGE)
        unsteadiness = slow(quick(terms).square().sum(1, True))[:, 0]

    stilled, set_moving = votes(before, unsteadiness)
    is_common = (points.shares * stilled).sum(1) >= MIN_STILLED_SHARE * points.shares.sum(1)
    wins = is_common & ((shares * stilled).sum(1) >= MIN_MAJORITY * (shares * set_moving).sum(1))
    known = points.support(torch.ones_like(shares)) >= MIN_SUPPORT
    trusted = wins & (points.support(stilled.float()) >= MIN_SUPPORT)
    bridged = local_quadratic(terms[:, 0], SLOW_SECONDS * fps, known)
    return torch.where(known[:, None], terms[:, 0], bridged), trusted


def _lean_per_shift(path: Tensor, fps: float) -> Tensor:
    """A turning camera's perspective follows its shift, by one over the squared focal length.

    Fitted once for a shot, it cannot wobble by itself.
    """
    quick = path - local_quadratic(path, SHAKE_SECONDS * fps)
    shift, lean = quick[:, :2], quick[:, 6:]
    return ((shift * lean).sum() / (shift.square().sum() + 1e-9)).clamp(0, MIN_FOCAL_LENGTH**-2)


def _inner_window(views: Tensor) -> Tensor:
    """The transform to the largest crop of the same aspect that all of the views can fill."""
    corners = views.inverse() @ views.new_tensor([[-1, 1, 1, -1], [-1, -1, 1, 1], [1, 1, 1, 1]])
    x, y = (corners[:, :2] / corners[:, 2:]).unbind(1)
    left, right = float(x[:, [0, 3]].max()), float(x[:, [1, 2]].min())
    top, bottom = float(y[:, :2].max()), float(y[:, 2:].min())
    scale = min(right - left, bottom - top, 2) / 2
    centre_x, centre_y = (left + right) / 2, (top + bottom) / 2
    return views.new_tensor([[scale, 0, centre_x], [0, scale, centre_y], [0, 0, 1]])
