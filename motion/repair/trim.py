"""Choose the frozen frames to cut, and say why any stay.

The meter knows cuts and frozen stretches to 1/8 s. Here they are refined to the frame.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...media.audio import Span
from ..meter import Measurement, Stretch
from ..meter.verdict import MIN_FROZEN_SECONDS
from ..vision.maps import cells_of, top_mean
from ..vision.resample import gaussian_blur, gaussian_pool
from ..vision.tones import sorted_tones
from ..vision.warp import homography_grid, in_view, sample
from .proxy import Proxy

SEARCH_SECONDS = 0.3  # to either side of a time that the meter gives
INVISIBLE_CHANGE = 0.004  # brightness: one level of 255
JUMP_RATIO = 1.5  # times the largest change nearby, for a change between frames to stand out
JOIN_CONTEXT = 3  # frames to each side of a join
CHANGED_PERCENT = 1  # of a frame's cells: those that change most give its change
MIN_CUT_SECONDS = 0.5  # a shorter pause in speech or music stays, and a shorter hold isn't named

# The end of a shot.
MAX_TRANSITION_SECONDS = 1.5
DETAIL_SIGMAS = 0.7, 1.5, 3.0  # working pixels: the edges of a fine and a coarse band
NO_DETAIL = (INVISIBLE_CHANGE / 10) ** 2  # a band's mean square, on a plain card
# Shares of the held picture's detail that are left in place:
GONE, BEGUN = 0.25, 0.9  # the second must be reached within `SEARCH_SECONDS`
MAX_BAND_GAP = 0.1  # between the coarse band's share and the fine one's
TONE_SECONDS = 0.5  # by when even a slow dissolve shows in the tones
MIN_TONE_CHANGE = 0.04  # brightness, RMS between sorted tones
MIN_TONE_SHARE = 0.65  # of the whole change. Motion in real clips seldom gives over a half

# A title card.
INK_CONTRAST = 0.016  # brightness by which a pixel differs from the card
MAX_INK = 0.3  # share of the picture
SOLID_SIDE, SOLID_INK = 16, 0.95  # working pixels, and share: a patch that no lettering would fill

WHOLE_SHOT = "it is a whole shot, such as a title or a slow view"
CARD = "it looks like a title card, or a small subject on a plain backdrop"
HAS_SOUND = "speech or music plays over it"
WOULD_JUMP = "the picture would jump at the join"
TOO_SHORT = "it is too short to tell from a natural pause"


class Hold(NamedTuple):
    """Frozen frames that stay."""

    frames: range
    reason: str


class Trim(NamedTuple):
    """Both are in order."""

    cut: tuple[range, ...] = ()
    holds: tuple[Hold, ...] = ()


def plan_trim(proxy: Proxy, motion: Measurement, foreground: Iterable[Span] = ()) -> Trim:
    """Cut each frozen stretch to the one frame that is next to its shot's motion.

    Frames under `foreground`, the speech and music, stay. It is read only if needed.
    """
    frozen, holds = [], list(_short_frozen_start(proxy, motion))
    for stretch in motion.frozen:
        opens, ends = stretch.start <= motion.pairs[0].start, stretch.end >= motion.pairs[-1].end
        first = 0 if opens else _boundary(proxy, stretch, -1)
        last = proxy.count - 1 if ends else _boundary(proxy, stretch, 1)
        opens_shot = opens or _is_shot_edge(proxy, motion, first, -1)
        if opens_shot and (ends or _is_shot_edge(proxy, motion, last, 1)):
            holds.append(Hold(range(first, last + 1), WHOLE_SHOT))
        elif _is_card(proxy.pictures([(first + last) // 2])):
            holds.append(Hold(range(first, last + 1), CARD))
        elif first < last:
            frozen.append(range(first, last) if opens_shot else range(first + 1, last + 1))

    cut = []
    heard = [_frames_in(span, proxy.fps) for span in foreground] if frozen else []
    for frames in frozen:
        pauses = _without(frames, heard)
        if pauses != [frames]:
            pauses = [pause for pause in pauses if len(pause) >= MIN_CUT_SECONDS * proxy.fps]
        cut += pauses
        holds += [Hold(rest, HAS_SOUND) for rest in _without(frames, pauses)]
    return Trim(tuple(cut), _in_order(holds))


def keep_jumping_stalls(trim: Trim, proxy: Proxy, views: Mapping[int, Tensor]) -> Trim:
    """Take back each cut whose join would show, once frames are warped by their (3, 3) `views`."""
    stalls = [frames for frames in trim.cut if frames.start > 0 and frames.stop < proxy.count]
    jumping = [stall for stall in stalls if _join_is_visible(proxy, stall, views)]
    return Trim(
        tuple(frames for frames in trim.cut if frames not in jumping),
        _in_order([*trim.holds, *(Hold(stall, WOULD_JUMP) for stall in jumping)]),
    )


def find_shots(proxy: Proxy, motion: Measurement, frames: range) -> list[range]:
    starts = {frames.start, frames.stop}
    for seconds in motion.cuts:
        first, last = (proxy.frame_at(seconds + way * SEARCH_SECONDS) for way in (-1, 1))
        if first < last:
            changes = proxy.read(range(first, last + 1)).diff(dim=0).abs().mean((1, 2, 3))
            starts.add(first + 1 + int(changes.argmax()))
    edges = sorted(start for start in starts if frames.start <= start <= frames.stop)
    return [range(*pair) for pair in pairwise(edges)]


def _short_frozen_start(proxy: Proxy, motion: Measurement) -> Iterator[Hold]:
    """One that is too short for the meter to call frozen."""
    still = list(takewhile(lambda pair: max(pair.change, pair.slow_change) < 1, motion.pairs))
    joins_a_stretch = any(s.start < MIN_FROZEN_SECONDS + SEARCH_SECONDS for s in motion.frozen)
    if still and motion.subject_moves and not joins_a_stretch:
        frames = range(_boundary(proxy, Stretch(0, still[-1].end), 1))
        if len(frames) >= MIN_CUT_SECONDS * proxy.fps and still[-1].end < MIN_FROZEN_SECONDS:
            yield Hold(frames, TOO_SHORT)


def _is_shot_edge(proxy: Proxy, motion: Measurement, held: int, direction: int) -> bool:
    """Whether a cut, dissolve or fade comes before (`direction` -1) or after (1) a held frame."""
    seconds = held / proxy.fps
    transitions = (event for event in motion.events if event.kind in ("cut", "dissolve"))
    if any(e.start - SEARCH_SECONDS <= seconds <= e.end + SEARCH_SECONDS for e in transitions):
        return True
    furthest = proxy.frame_at(seconds + direction * MAX_TRANSITION_SECONDS)
    # The template is the frame before, so that the held frame's own noise isn't taken for detail.
    template = min(proxy.count - 1, max(0, held - direction))
    pictures = proxy.pictures([template, *range(held, furthest + direction, direction)])
    later = proxy.pictures([proxy.frame_at(seconds + direction * TONE_SECONDS)])
    return _has_other_tones(pictures[0], later[0]) or _detail_fades(pictures, proxy.fps)


def _has_other_tones(held: Tensor, later: Tensor) -> bool:
    """Motion mostly rearranges a picture's tones. A brighter or darker shot replaces them."""
    tone_change = (sorted_tones(later) - sorted_tones(held)).square().mean().sqrt()
    whole_change = (later - held).square().mean().sqrt()
    return bool(tone_change > max(MIN_TONE_CHANGE, MIN_TONE_SHARE * float(whole_change)))


def _detail_fades(pictures: Tensor, fps: float) -> bool:
    """Whether the first picture's fine and coarse detail vanish from the others at one pace.

    They do in any transition, whatever the next shot does. Motion displaces the fine detail first.
    """
    bands = torch.cat([gaussian_blur(pictures, sigma) for sigma in DETAIL_SIGMAS], 1).diff(dim=1)
    in_place = (bands[1:] * bands[0]).mean((2, 3))
    fine, coarse = (in_place / (in_place[0].abs() + NO_DETAIL)).T
    if coarse.min() > GONE or fine[: 1 + math.ceil(SEARCH_SECONDS * fps)].min() > BEGUN:
        return False
    last = int((coarse <= GONE).nonzero()[0])
    return bool((coarse - fine)[: last + 1].max() < MAX_BAND_GAP)


def _is_card(picture: Tensor) -> bool:
    """Whether it is one flat tone with at most lettering on it. A filmed subject is solid."""
    ink = ((picture - picture.median()).abs() > INK_CONTRAST).float()
    return bool(ink.mean() < MAX_INK and F.avg_pool2d(ink, SOLID_SIDE, 1).max() < SOLID_INK)


def _join_is_visible(proxy: Proxy, stall: range, views: Mapping[int, Tensor]) -> bool:
    """Whether going from the frame before a stall to the one after it would add a jump."""
    before = range(stall.start - JOIN_CONTEXT, stall.start + 1)  # up to its first frame
    after = range(stall.stop - 1, stall.stop + JOIN_CONTEXT)  # from its last
    indices = [min(proxy.count - 1, max(0, index)) for index in (*before, *after)]
    pictures = proxy.pictures(indices)
    if all(index in views for index in indices):
        transforms = torch.stack([views[index] for index in indices])
        grid = homography_grid(transforms, pictures.shape[-2:], pictures.device)
        pictures = sample(pictures, grid) * in_view(grid).all(0)
    leading, following = pictures.chunk(2)
    join = _peak_changes(torch.stack([leading[-2], following[1]]))
    return bool(_stand_out(join, torch.cat([_peak_changes(leading), _peak_changes(following)])))


def _boundary(proxy: Proxy, stretch: Stretch, direction: int) -> int:
    """A frozen stretch's first frame (`direction` -1) or last (1), by a search from inside it."""
    seconds = stretch.end if direction > 0 else stretch.start
    inside = min(2 * SEARCH_SECONDS, stretch.end - stretch.start)
    start = proxy.frame_at(seconds - direction * inside)
    stop = proxy.frame_at(seconds + direction * SEARCH_SECONDS)
    outwards = range(start, stop + direction, direction)
    changes = _peak_changes(proxy.pictures(outwards))
    frozen = len(changes) // 3  # The first third is surely frozen, and so gives the noise level.
    if frozen:
        moving = _stand_out(changes[frozen:], changes[:frozen]).nonzero()
        if len(moving):
            return outwards[frozen + int(moving[0])]
    return proxy.frame_at(seconds)


def _peak_changes(pictures: Tensor) -> Tensor:
    """From each picture to the next, the mean absolute difference where it changes most."""
    change = gaussian_pool(pictures.diff(dim=0).abs_(), cells_of(pictures.shape), sigma=2.0)
    return top_mean(change, change.shape[1:].numel() * CHANGED_PERCENT // 100)


def _stand_out(changes: Tensor, usual: Tensor) -> Tensor:
    return changes > JUMP_RATIO * usual.max() + INVISIBLE_CHANGE


def _frames_in(span: Span, fps: float) -> range:
    return range(math.floor(span[0] * fps), math.ceil(span[1] * fps))


def _without(frames: range, others: Sequence[range]) -> list[range]:
    """The parts of `frames` that none of `others` covers."""
    parts, start = [], frames.start
    for other in sorted(others, key=lambda other: other.start):
        parts.append(range(start, min(other.start, frames.stop)))
        start = max(start, other.stop)
    return [part for part in (*parts, range(start, frames.stop)) if part]


def _in_order(holds: Iterable[Hold]) -> tuple[Hold, ...]:
    return tuple(sorted(holds, key=lambda hold: hold.frames.start))
