"""Plan how to mend the flashes and joins that the meter names.

A flashed frame gets tone curves fitted to the good frames beside it, or else is made anew from
them, whichever should come nearer. At a join a doubled frame goes, the rest of the shot takes the
colours of what came before, and a step in position is spread over a second.

A `move` is (x, y, zoom): it takes a point p to (1 + zoom) p + (x, y), in `warp`'s coordinates.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import torch
from torch import Tensor

from ...media.audio import Span
from ..frames import inside_bars
from ..meter import Event, Measurement
from ..meter.events.flashes import MAX_END_SECONDS
from ..meter.events.thumbnails import LEVEL
from ..vision.flow import Pyramid
from ..vision.maps import magnitude
from ..vision.resample import gaussian_blur
from ..vision.tones import apply_curves, fit_curves, sorted_tones
from ..vision.warp import pixel_grid, pixel_size, warp
from .proxy import Proxy

CONTEXT_SECONDS = 0.25  # to each side of a fault, which show the usual step between frames
STEP_BLUR = 1.0  # sigma, in samples: a frame that is only softer makes no step
CURVE_ERROR = 2 * LEVEL  # RMS, even where nothing is clipped
MAX_CLIPPED = 0.6  # of the contrast: a frame that has lost more is as good as blank
BETWEEN_ERROR = 0.4  # of an in-between frame, as a share of the change across its gap
MAX_HOLD_SECONDS = 0.25  # at a clip's start or end; more would look frozen, and is cut off

MIN_COLOUR_STEP = 2.5 * LEVEL  # RMS, between sorted tones
COLOUR_STEP_RATIO = 2  # times the usual one
MAX_DOUBLED_FLOW = 0.5  # RMS, as a share of the flows beside it
MIN_SUBJECT_FLOW = 0.3  # RMS working pixels: with less, only the camera shows a frame to be doubled
MIN_MOVE = 0.008  # at the picture's edge, where half of a side is 1
EASE_SECONDS = 0.5  # to each side of the join

HAS_SOUND = "it could only be cut off, and speech or music plays over it"
NO_BETTER = "no mend that was tried made it less visible"


@dataclass(frozen=True)
class FlashPlan:
    """Every index counts the input's frames."""

    replaced: frozenset[int] = frozenset()  # to make from their neighbours; at an end, to hold one
    dropped: frozenset[int] = frozenset()  # to cut out, with their time
    curves: Mapping[int, Tensor] = field(default_factory=dict)  # for `apply_curves`
    views: Mapping[int, Tensor] = field(default_factory=dict)  # as a lock's, which replace them
    outcomes: tuple[tuple[Event, str | None], ...] = ()  # in order, with why any was left


def plan_flashes(
    proxy: Proxy, motion: Measurement, foreground: Callable[[], Iterable[Span]] = tuple
) -> FlashPlan:
    """`foreground` finds when speech or music plays, which no flash is cut out of."""
    plan, outcomes = FlashPlan(), list[tuple[Event, str | None]]()
    # Joins come first, so that a flash is fitted to neighbours in their final colours.
    events = (event for kind in ("join", "flash") for event in motion.events if event.kind == kind)
    for event in events:
        frames = range(round(event.start * proxy.fps), round(event.end * proxy.fps))
        if event.kind == "join":
            cuts = (proxy.frame_at(cut) for cut in motion.cuts if cut > event.start)
            new = _mend_join(proxy, plan, range(frames.start, min(cuts, default=proxy.count)))
        else:
            new = _mend_flash(proxy, plan, frames)
        cuts_flash_off = event.kind == "flash" and new.dropped != plan.dropped
        if cuts_flash_off and any(a < event.end and event.start < b for a, b in foreground()):
            outcomes.append((event, HAS_SOUND))
        elif _worst_step(proxy, new, frames) >= _worst_step(proxy, plan, frames):
            outcomes.append((event, NO_BETTER))
        else:
            outcomes.append((event, None))
            plan = new
    return replace(plan, outcomes=tuple(sorted(outcomes, key=lambda outcome: outcome[0].start)))


def _mend_flash(proxy: Proxy, plan: FlashPlan, bad: range) -> FlashPlan:
    good = [index for index in (bad.start - 1, bad.stop) if 0 <= index < proxy.count]
    if len(good) == 1 and len(bad) > round(MAX_END_SECONDS * proxy.fps):
        return replace(plan, dropped=plan.dropped.union(bad))  # a flare, which no curve takes out

    neighbours = _mended(proxy, plan, good)
    before, after = sorted_tones(neighbours[[0, -1]])
    if len(good) == 2:
        remade_error = BETWEEN_ERROR * _rms(neighbours[1] - neighbours[0])
    else:  # A held frame misses as much as the picture changes in that time.
        inwards = good[0] + (len(bad) if bad.start == 0 else -len(bad))
        other = _mended(proxy, plan, [min(max(inwards, 0), proxy.count - 1)])
        remade_error = _rms(neighbours - other)

    curves, lost = dict(plan.curves), set()
    for index, tones in zip(bad, sorted_tones(proxy.colours(bad)), strict=True):
        wanted = before.lerp(after, (index - bad.start + 1) / (len(bad) + 1))
        fitted = fit_curves(tones, wanted)
        clipped_error = _rms(apply_curves(tones.T, fitted) - wanted.T)
        survives = clipped_error < MAX_CLIPPED * wanted.std(1).mean()
        if survives and CURVE_ERROR + clipped_error < remade_error:
            curves[index] = fitted
        else:
            lost.add(index)
    if len(good) == 1 and len(lost) == len(bad) > MAX_HOLD_SECONDS * proxy.fps:
        return replace(plan, dropped=plan.dropped | lost)
    return replace(plan, replaced=plan.replaced | lost, curves=curves)


def _mend_join(proxy: Proxy, plan: FlashPlan, rest: range) -> FlashPlan:
    """`rest` runs from the first frame after the join to the end of its shot."""
    first = rest.start
    is_doubled, move = _measure_join(proxy, first)
    if is_doubled:
        plan = replace(plan, dropped=plan.dropped | {first})
    if move is not None:
        plan = replace(plan, views={**plan.views, **_easing_views(proxy, rest, move)})

    around = _around(proxy, range(first, first))
    tones, last = sorted_tones(_mended(proxy, plan, around)), around.index(first - 1)
    tone_steps = _steps(tones)
    if tone_steps[last] > max(MIN_COLOUR_STEP, COLOUR_STEP_RATIO * float(tone_steps.median())):
        ungraded = _mended(proxy, FlashPlan(views=plan.views), [first])[0]
        curves = fit_curves(sorted_tones(ungraded), tones[last])
        plan = replace(plan, curves={**plan.curves, **dict.fromkeys(rest, curves)})
    return plan


def _measure_join(proxy: Proxy, first: int) -> tuple[bool, Tensor | None]:
    """Whether `first` repeats the moment before it, and any move beyond the camera's own course.

    By the flow, which is blind to the colour and softness that also change at a join.
    """
    pictures = proxy.pictures(range(first - 2, first + 2))[:, 0]
    pixel = pixel_size(*pictures.shape[-2:], pictures.device)
    flows = Pyramid(pictures).flow()  # before the join, across it and after it
    moves, subject_flows = _split_camera(flows * pixel)
    whole, subject = (
        magnitude(each).square().mean((1, 2)).sqrt() for each in (flows, subject_flows / pixel)
    )
    subject_moves = bool(subject[[0, 2]].min() > MIN_SUBJECT_FLOW)
    is_doubled = _pauses(whole) or (subject_moves and _pauses(subject))

    move = moves[1] if is_doubled else moves[1] - (moves[0] + moves[2]) / 2
    unsteadiness = 0 if is_doubled else _reach(moves[2] - moves[0])
    return is_doubled, move if _reach(move) > max(MIN_MOVE, unsteadiness) else None


def _easing_views(proxy: Proxy, rest: range, move: Tensor) -> dict[int, Tensor]:
    """(3, 3) views in which the frames before `rest` and those in it go half of the way each.

    They zoom in just enough to leave no border, and fade out along a raised cosine.
    """
    count, views = max(1, round(EASE_SECONDS * proxy.fps)), {}
    for index in range(max(0, rest.start - count), min(rest.stop, rest.start + count)):
        distance = index - rest.start + 0.5
        share = math.copysign((1 + math.cos(math.pi * distance / count)) / 4, distance)
        x, y, zoom = (share * move).tolist()
        scale = (1 + zoom) * (1 - abs(share) * _reach(move))
        views[index] = torch.tensor([[scale, 0, x], [0, scale, y], [0, 0, 1]])
    return views


def _split_camera(flows: Tensor) -> tuple[Tensor, Tensor]:
    """Each flow's (N, 3) move, by medians as in a Theil-Sen fit, and the flow that it leaves."""
    points, half = pixel_grid(*flows.shape[-2:], flows.device), flows.shape[-1] // 2
    spread = flows[:, 0, :, half : 2 * half] - flows[:, 0, :, :half]
    zooms = spread.flatten(1).median(1).values / (points[0, 0, half] - points[0, 0, 0])
    unzoomed = flows - zooms[:, None, None, None] * points
    shifts = unzoomed.flatten(2).median(2).values
    return torch.column_stack([shifts, zooms]), unzoomed - shifts[..., None, None]


def _pauses(sizes: Tensor) -> bool:
    before, across, after = sizes.tolist()
    return bool(across < MAX_DOUBLED_FLOW * min(before, after))


def _reach(move: Tensor) -> float:
    """The furthest that any point of the picture goes along x or y."""
    return float(move[:2].abs().max() + move[2].abs())


def _worst_step(proxy: Proxy, plan: FlashPlan, fault: range) -> float:
    """A step's RMS change of tones, plus how much more or less than usual the picture changes.

    A replaced frame takes an even share of the step across its gap.
    """
    around = _around(proxy, fault)
    steps = _steps(gaussian_blur(proxy.colours(around), STEP_BLUR))
    usual = steps[[not fault.start <= index <= fault.stop for index in around[1:]]].median()

    kept = [index for index in around if index not in plan.dropped]
    errors = []
    for first, second in pairwise(index for index in kept if index not in plan.replaced):
        if first < fault.stop and fault.start <= second:
            pictures = _mended(proxy, plan, (first, second))
            gap = kept.index(second) - kept.index(first)
            step = _steps(gaussian_blur(pictures, STEP_BLUR)) / gap
            errors.append(float(_steps(sorted_tones(pictures)) / gap + (step - usual).abs()))
    return max(errors, default=0)


def _around(proxy: Proxy, fault: range) -> range:
    reach = max(2, round(CONTEXT_SECONDS * proxy.fps))
    return range(max(0, fault.start - reach), min(proxy.count, fault.stop + reach))


def _mended(proxy: Proxy, plan: FlashPlan, indices: Iterable[int]) -> Tensor:
    """The proxy's (N, 3, h, w) colours, through the plan's curves and views."""
    pictures = []
    for index in indices:
        picture = proxy.colours([index])[0].movedim(0, -1)
        if index in plan.curves:
            picture = apply_curves(picture, plan.curves[index])
        if index in plan.views:
            inside = inside_bars(picture, proxy.bars)
            inside.copy_(warp(inside, plan.views[index]))
        pictures.append(picture.movedim(-1, 0))
    return torch.stack(pictures)


def _steps(pictures: Tensor) -> Tensor:
    """The RMS change from each picture, or its sorted tones, to the next."""
    return pictures.diff(dim=0).flatten(1).square().mean(1).sqrt()


def _rms(difference: Tensor) -> float:
    return float(difference.square().mean().sqrt())
