"""Where one sampler's sigmas lie in the whole schedule, which may be split over several."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import comfy.samplers
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from .host.sampling import SamplerCall

# Relative. Samplers round sigmas by taking logarithms, but steps lie much further apart than this.
TOLERANCE = 1e-5
SAME_SCHEDULE = 1e-3  # relative; it allows for sigmas that were typed in, rounded
# A sigma up to this counts as 0: uni_pc overwrites the final 0 with 0.001, in ComfyUI's cache.
LAST_SIGMA = 0.001 * (1 + TOLERANCE)
MAX_MATCHED_STEPS = 100  # the longest stock schedule that sigmas are compared with
STOCK_SCHEDULERS = (
    *("simple", "normal", "beta", "sgm_uniform", "linear_quadratic"),
    *("karras", "exponential", "kl_optimal", "ddim_uniform"),
)
# These are in units of progress: the argument of `percent_to_sigma`, from 0 at pure noise to 1.
PURE_NOISE = 0.002  # a schedule that starts before this starts at the beginning
NEARLY_PURE_NOISE = 0.3  # and so may an uneven one that starts before this
EVEN_SPACING = 0.003  # the most by which evenly spaced steps differ from their mean
MIN_SPACING = 1e-4  # keeps equal sigmas from dividing by 0
PROGRESS_TICKS = 100_000  # progress is found to one part in this many


class StepPosition(NamedTuple):
    """Where a sampler starts in the whole schedule."""

    first: int  # step, from 0
    total: int  # steps in the whole schedule


def _step_index(sigmas: Sequence[float], sigma: float) -> int:
    """The step of `sigmas` during which the noise level is `sigma`."""
    return max(0, sum(start * (1 + TOLERANCE) >= sigma for start in sigmas) - 1)


@dataclass(frozen=True)
class Schedule:
    """One sampler's `sigmas`, and their step `numbers` (from 0) in a schedule of `total` steps."""

    sigmas: tuple[float, ...]
    numbers: tuple[int, ...]
    total: int
    estimated: bool = False  # whether the numbers and the total are a guess

    @property
    def steps(self) -> tuple[int, ...]:
        """The steps that this sampler takes."""
        return self.numbers[:-1]

    @property
    def finishes(self) -> bool:
        """Whether this sampler leaves no noise."""
        return self.sigmas[-1] <= LAST_SIGMA

    @property
    def cut_short(self) -> bool:
        """Whether it denoises fully in mid-schedule, so that a later stage must add noise again."""
        return self.finishes and self.steps[-1] < self.total - 1

    def step_at(self, sigma: Tensor) -> int:
        """The step that a call of the model belongs to. Counting calls would fail with heun."""
        return self.numbers[_step_index(self.sigmas, float(sigma.flatten()[0]))]


def schedule_of(
    call: SamplerCall, whole: Tensor | None = None, expected: StepPosition | None = None
) -> Schedule | None:
    """The sampler's part of the schedule, or None if it takes no step.

    `whole` is the whole schedule, if the user wired it. `expected` is where the sampler before
    this one stopped.
    """
    if not takes_a_step(call):
        return None
    own = _without_padding(call.sigmas.tolist())
    if whole is not None:
        given = _without_padding(whole.tolist())
        return Schedule(own, tuple(_step_index(given, sigma) for sigma in own), len(given) - 1)
    (first, total), estimated = _locate(call, own, expected)
    return Schedule(own, tuple(range(first, first + len(own))), total, estimated)


def takes_a_step(call: SamplerCall) -> bool:
    return len(_without_padding(call.sigmas.tolist())) >= 2


def is_part_of(call: SamplerCall, whole: Tensor) -> bool:
    """Whether the sampler's steps start at consecutive sigmas of `whole`."""
    own, given = (_without_padding(each.tolist())[:-1] for each in (call.sigmas, whole))
    return bool(_offsets(own, given, SAME_SCHEDULE))


def _offsets(part: Sequence[float], whole: Sequence[float], tolerance: float) -> list[int]:
    """Each index at which `whole` goes on with the sigmas of `part`."""
    if len(part) > len(whole):
        return []
    matches = abs(sliding_window_view(whole, len(part)) / np.array(part) - 1) < tolerance
    return [int(index) for index in np.flatnonzero(matches.all(1))]


def _without_padding(sigmas: list[float]) -> tuple[float, ...]:
    """Drop leading zeros and repeated final ones, which some packs' samplers pad sigmas with."""
    noisy = np.trim_zeros(sigmas)
    return (*noisy, *sigmas[-1:]) if sigmas[-1:] == [0] else tuple(noisy)


def _locate(
    call: SamplerCall, own: Sequence[float], expected: StepPosition | None
) -> tuple[StepPosition, bool]:
    """The position of the sigmas `own`, and whether it is an estimate.

    They are matched against the stock schedulers. If that finds no position or several, the
    tensor that they were sliced from and their spacing decide.
    """
    sampling = call.patcher.get_model_object("model_sampling")
    whole = StepPosition(0, len(own) - 1)
    if call.adds_noise and whole in _stock_positions(call, sampling, own, [whole.total]):
        return whole, False
    positions = _stock_positions(call, sampling, own, range(1, MAX_MATCHED_STEPS + 1))
    if expected in positions:
        return expected, False
    # With ddim_uniform, BasicScheduler's first sigma is KSampler's second. Only a first step adds
    # noise, which tells them apart.
    positions = [each for each in positions if (each.first == 0) == call.adds_noise] or positions
    if len(positions) == 1:
        return positions[0], False
    stored = _position_in_storage(call, sampling)
    if positions:
        return stored if stored in positions else min(positions, key=lambda each: each.total), True
    spaced, estimated = _position_by_spacing(own, sampling)
    if stored is None or (spaced == whole and stored.first > 0 and call.adds_noise):
        return spaced, estimated
    return stored, estimated or stored != spaced


def _stock_positions(
    call: SamplerCall, sampling: Any, own: Sequence[float], counts: Sequence[int]
) -> list[StepPosition]:
    """Every position at which one of ComfyUI's schedulers has these sigmas."""
    finishes = own[-1] <= LAST_SIGMA
    wanted = own[:-1] if finishes else own
    at_end: list[StepPosition] = []
    elsewhere: list[StepPosition] = []
    for scheduler, steps in product(STOCK_SCHEDULERS, counts):
        for sigmas in _stock_variants(sampling, scheduler, steps, call.discards_penultimate_sigma):
            for first in _offsets(wanted, sigmas[:-1] if finishes else sigmas, TOLERANCE):
                ends = first + len(own) == len(sigmas)
                (at_end if ends else elsewhere).append(StepPosition(first, len(sigmas) - 1))
    # A sampler that denoises fully in mid-schedule has a 0 in place of its last sigma.
    return list(dict.fromkeys(at_end or elsewhere))


def _stock_variants(
    sampling: Any, scheduler: str, steps: int, discards_penultimate: bool
) -> Iterator[Any]:
    """A scheduler's sigmas, in each form that ComfyUI's nodes hand to a sampler."""
    sigmas = _stock_sigmas(sampling, scheduler, steps)
    yield sigmas
    if len(sigmas) > steps + 1:  # ddim_uniform makes too many, and BasicScheduler cuts them
        yield sigmas[-steps - 1 :]
    if discards_penultimate:
        yield np.delete(_stock_sigmas(sampling, scheduler, steps + 1), -2)


@lru_cache(maxsize=8 * MAX_MATCHED_STEPS * len(STOCK_SCHEDULERS))
def _stock_sigmas(sampling: Any, scheduler: str, steps: int) -> Any:
    return np.array(comfy.samplers.calculate_sigmas(sampling, scheduler, steps).tolist())


def _position_in_storage(call: SamplerCall, sampling: Any) -> StepPosition | None:
    """The position of the sampler's sigmas in the schedule that they are a slice of, if any."""
    if (unsliced := call.unsliced_sigmas()) is None:
        return None
    sigmas, offset = unsliced
    noisy = [sigma for sigma in sigmas if sigma > LAST_SIGMA]
    if noisy != sorted(noisy, reverse=True):
        return None
    (first, total), _ = _position_by_spacing(sigmas, sampling)
    return StepPosition(first + offset, total)


def _position_by_spacing(sigmas: Sequence[float], sampling: Any) -> tuple[StepPosition, bool]:
    """The position of sigmas if their progress is evenly spaced, and whether that is a guess."""
    steps = len(sigmas) - 1
    finishes = sigmas[-1] <= LAST_SIGMA
    start = _progress(sigmas[0], sampling)
    if finishes and start < PURE_NOISE:
        return StepPosition(0, steps), False
    progress = [_progress(sigma, sampling) for sigma in sigmas]
    spacing = max((progress[-1] - start) / steps, MIN_SPACING)
    even = all(abs(b - a - spacing) < EVEN_SPACING for a, b in pairwise(progress))
    first = round(start / spacing)
    if finishes and not even and first <= 1 and start < NEARLY_PURE_NOISE:
        return StepPosition(0, steps), False  # whole, but from a little under pure noise
    return StepPosition(first, max(round(1 / spacing), first + steps)), not even


def _progress(sigma: float, sampling: Any) -> float:
    """The inverse of the model's `percent_to_sigma`."""
    reached = bisect_left(
        range(PROGRESS_TICKS),
        True,
        key=lambda tick: float(sampling.percent_to_sigma(tick / PROGRESS_TICKS)) <= sigma,
    )
    return reached / PROGRESS_TICKS
