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

from .host import SamplerCall

# Samplers pass sigmas through logarithms and back; steps lie much further apart than this.
TOLERANCE = 1e-5
# uni_pc writes this over the final 0, in the tensor that ComfyUI caches.
LAST_SIGMA = 0.001 * (1 + TOLERANCE)
MOST_STEPS = 100  # in a schedule that is recognised by its values
STOCK_SCHEDULERS = (
    *("simple", "normal", "beta", "sgm_uniform", "linear_quadratic"),
    *("karras", "exponential", "kl_optimal", "ddim_uniform"),
)


class Place(NamedTuple):
    first: int  # a sampler's first step, from 0
    total: int  # the steps of the whole schedule


def _index(sigmas: Sequence[float], sigma: float) -> int:
    """The step of `sigmas` during which the noise level is `sigma`."""
    return max(0, sum(start * (1 + TOLERANCE) >= sigma for start in sigmas) - 1)


@dataclass(frozen=True)
class Schedule:
    """One sampler's `sigmas`, each with its step, from 0, among the `total` of the whole."""

    sigmas: tuple[float, ...]
    numbers: tuple[int, ...]
    total: int
    estimated: bool = False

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
        return self.numbers[_index(self.sigmas, float(sigma.flatten()[0]))]


def schedule_of(
    call: SamplerCall, whole: Tensor | None = None, expected: Place | None = None
) -> Schedule | None:
    """None if the sampler takes no step. `expected` is where an earlier sampler left off."""
    own = _without_padding(call.sigmas.tolist())
    if len(own) < 2:
        return None
    if whole is not None:
        given = _without_padding(whole.tolist())
        return Schedule(own, tuple(_index(given, sigma) for sigma in own), len(given) - 1)
    (first, total), estimated = _place(call, own, expected)
    return Schedule(own, tuple(range(first, first + len(own))), total, estimated)


def _without_padding(sigmas: list[float]) -> tuple[float, ...]:
    """A sampler that resumes by itself may have a 0 at each end."""
    noisy = np.trim_zeros(sigmas)
    return (*noisy, *sigmas[-1:]) if sigmas[-1:] == [0] else tuple(noisy)


def _place(call: SamplerCall, own: Sequence[float], expected: Place | None) -> tuple[Place, bool]:
    """The values decide. Only where they cannot is the tensor's storage asked, as an estimate."""
    sampling = call.patcher.get_model_object("model_sampling")
    whole = Place(0, len(own) - 1)
    if call.adds_noise and whole in _stock_places(call, sampling, own, [whole.total]):
        return whole, False
    places = _stock_places(call, sampling, own, range(1, MOST_STEPS + 1))
    if expected in places:
        return expected, False
    # ddim_uniform's second sigma is the first of BasicScheduler, and the second of KSampler.
    places = [place for place in places if (place.first == 0) == call.adds_noise] or places
    if len(places) == 1:
        return places[0], False
    hint = _sliced_from(call.sigmas, sampling)
    if places:
        return hint if hint in places else min(places, key=lambda place: place.total), True
    spaced, estimated = _by_spacing(own, sampling)
    if hint is None or (spaced == whole and hint.first > 0 and call.adds_noise):
        return spaced, estimated
    return hint, estimated or hint != spaced


def _stock_places(
    call: SamplerCall, sampling: Any, own: Sequence[float], counts: Sequence[int]
) -> list[Place]:
    """Every place where one of ComfyUI's schedulers has these sigmas."""
    finishes = own[-1] <= LAST_SIGMA
    run = np.array(own[:-1] if finishes else own)
    ending: list[Place] = []
    elsewhere: list[Place] = []
    for scheduler, steps in product(STOCK_SCHEDULERS, counts):
        for sigmas in _as_given_out(sampling, scheduler, steps, call.may_drop_a_sigma):
            if len(sigmas) >= len(own):
                runs = sliding_window_view(sigmas[:-1] if finishes else sigmas, len(run))
                for first in np.flatnonzero((abs(runs / run - 1) < TOLERANCE).all(1)).tolist():
                    ends = first + len(own) == len(sigmas)
                    (ending if ends else elsewhere).append(Place(first, len(sigmas) - 1))
    # A sampler that denoises fully in mid-schedule has a 0 in place of its last sigma.
    return list(dict.fromkeys(ending or elsewhere))


def _as_given_out(sampling: Any, scheduler: str, steps: int, may_drop: bool) -> Iterator[Any]:
    sigmas = _stock_sigmas(sampling, scheduler, steps)
    yield sigmas
    if len(sigmas) > steps + 1:  # BasicScheduler cuts what ddim_uniform makes too many
        yield sigmas[-steps - 1 :]
    if may_drop:
        yield np.delete(_stock_sigmas(sampling, scheduler, steps + 1), -2)


@lru_cache(maxsize=8 * MOST_STEPS * len(STOCK_SCHEDULERS))
def _stock_sigmas(sampling: Any, scheduler: str, steps: int) -> Any:
    return np.array(comfy.samplers.calculate_sigmas(sampling, scheduler, steps).tolist())


def _sliced_from(sigmas: Tensor, sampling: Any) -> Place | None:
    """KSamplerAdvanced, SplitSigmas and `denoise` slice one tensor, and the rest is still there."""
    length = sigmas.untyped_storage().nbytes() // sigmas.element_size()
    stored = sigmas.as_strided((length,), (1,), 0).tolist()
    noisy = [sigma for sigma in stored if sigma > LAST_SIGMA]
    if length == len(sigmas) or not sigmas.is_contiguous() or noisy != sorted(noisy, reverse=True):
        return None
    (first, total), _ = _by_spacing(stored, sampling)
    return Place(first + int(sigmas.storage_offset()), total)


def _by_spacing(sigmas: Sequence[float], sampling: Any) -> tuple[Place, bool]:
    """The place of sigmas that are evenly spaced in the model's own measure of progress.

    The flag says that they are not, so that the place is a guess.
    """
    steps = len(sigmas) - 1
    finishes = sigmas[-1] <= LAST_SIGMA
    start = _progress(sigmas[0], sampling)
    if finishes and start < 0.002:
        return Place(0, steps), False
    progress = [_progress(sigma, sampling) for sigma in sigmas]
    stride = max((progress[-1] - start) / steps, 1e-4)
    even = all(abs(b - a - stride) < 0.003 for a, b in pairwise(progress))
    first = round(start / stride)
    if finishes and not even and first <= 1 and start < 0.3:
        return Place(0, steps), False  # Whole, but starting a little under full noise.
    return Place(first, max(round(1 / stride), first + steps)), not even


def _progress(sigma: float, sampling: Any, resolution: int = 100_000) -> float:
    """The inverse of the model's `percent_to_sigma`."""
    reached = bisect_left(
        range(resolution),
        True,
        key=lambda tick: float(sampling.percent_to_sigma(tick / resolution)) <= sigma,
    )
    return reached / resolution
