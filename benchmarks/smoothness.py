"""Whether Motion Smoothness ranks real clips above the same clips made jerky."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..motion.frames import with_times
from ..motion.smoothness import Smoothness


def shaken(frames: Tensor) -> Tensor:
    """Each frame moved at random by up to 1% of the short side."""
    height, width = frames.shape[1:3]
    reach = max(1, round(min(height, width) / 100))
    padded = pad(frames.movedim(-1, 1), (reach,) * 4, "replicate").movedim(1, -1)
    seeded = torch.Generator().manual_seed(0)
    corners = torch.randint(2 * reach + 1, (len(frames), 2), generator=seeded).tolist()
    crops = zip(padded, corners, strict=True)
    return torch.stack([frame[y : y + height, x : x + width] for frame, (y, x) in crops])


def held(frames: Tensor, times: int) -> Tensor:
    """The same length and pace, with each frame that is kept shown `times` times."""
    return frames[torch.arange(len(frames)) // times * times]


FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "shaken by up to 1%": shaken,
    "each frame held twice": lambda frames: held(frames, 2),
    "each frame held three times": lambda frames: held(frames, 3),
}


def smoothness(frames: Tensor, fps: float) -> float:
    tally = Smoothness()
    for seconds, frame in with_times(frames, fps):
        tally.add(seconds, frame)
    score = tally.result()
    assert score is not None
    return score


def drops(clips: Iterable[tuple[Tensor, float]]) -> dict[str, list[float]]:
    """For each fault, how much lower each clip scores with it."""
    found: dict[str, list[float]] = {name: [] for name in FAULTS}
    for frames, fps in clips:
        real = smoothness(frames, fps)
        for name, spoil in FAULTS.items():
            found[name].append(real - smoothness(spoil(frames), fps))
    return found
