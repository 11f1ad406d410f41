"""Where one sampler's sigmas lie in the whole schedule, which may be split over several."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from torch import Tensor

# Samplers pass sigmas through logarithms and back; steps lie much further apart than this.
TOLERANCE = 1e-5
# uni_pc writes this over the final 0, in the tensor that ComfyUI caches.
LAST_SIGMA = 0.001 * (1 + TOLERANCE)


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

    def step_at(self, sigma: Tensor) -> int:
        """The step that a call of the model belongs to. Counting calls would fail with heun."""
        return self.numbers[_index(self.sigmas, float(sigma.flatten()[0]))]


def locate(sigmas: Tensor, model_sampling: Any, whole: Tensor | None = None) -> Schedule:
    """Place a sampler's sigmas in `whole` if that is given, else in the schedule they came from."""
    own = tuple(sigmas.tolist())
    if whole is not None:
        given = whole.tolist()
        numbers = tuple(_index(given, sigma) for sigma in own)
        return Schedule(own, numbers, len(given) - 1)
    source, offset = _sliced_from(sigmas)
    first, total, estimated = _infer(source, model_sampling)
    numbers = tuple(range(first + offset, first + offset + len(own)))
    return Schedule(own, numbers, total, estimated)


def _sliced_from(sigmas: Tensor) -> tuple[list[float], int]:
    """The tensor of which `sigmas` is a view, and where in it they start.

    KSamplerAdvanced, SplitSigmas and `denoise` all slice one tensor without copying, so the whole
    schedule is still there to read, whichever scheduler made it.
    """
    length = sigmas.untyped_storage().nbytes() // sigmas.element_size()
    stored = sigmas.as_strided((length,), (1,), 0).tolist()
    # A sampler that denoises fully in mid-schedule has written its last sigma over one of them.
    noisy = [sigma for sigma in stored if sigma > LAST_SIGMA]
    if sigmas.is_contiguous() and noisy == sorted(noisy, reverse=True):
        return stored, int(sigmas.storage_offset())
    return sigmas.tolist(), 0


def _infer(sigmas: Sequence[float], model_sampling: Any) -> tuple[int, int, bool]:
    """The first step's number, the whole schedule's length, and whether those are a guess.

    The `simple` scheduler is evenly spaced in the model's own measure of progress, so a part of
    it gives away the whole.
    """
    steps = len(sigmas) - 1
    finishes = sigmas[-1] <= LAST_SIGMA
    start = _progress(sigmas[0], model_sampling)
    if finishes and start < 0.002:
        return 0, steps, False
    progress = [_progress(sigma, model_sampling) for sigma in sigmas]
    stride = max((progress[-1] - start) / steps, 1e-4)
    even = all(abs(b - a - stride) < 0.003 for a, b in pairwise(progress))
    first = round(start / stride)
    if finishes and not even and first <= 1 and start < 0.3:
        return 0, steps, False  # Whole, but starting a little under full noise, like ddim_uniform.
    return first, max(round(1 / stride), first + steps), not even


def _progress(sigma: float, model_sampling: Any, resolution: int = 100_000) -> float:
    """The inverse of the model's `percent_to_sigma`."""
    reached = bisect_left(
        range(resolution),
        True,
        key=lambda tick: float(model_sampling.percent_to_sigma(tick / resolution)) <= sigma,
    )
    return reached / resolution
