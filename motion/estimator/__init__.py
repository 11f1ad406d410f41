"""MotionStone's learned estimator, on the meter's scale."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from ...media.weights import WeightsError, load_weights, save_weights
from ..frames import TimedFrame, with_times
from ..scale import HIGHEST, LOWEST
from .cues import CHANNELS, stream_cues
from .tada import TAdaNet

KIND = "estimator"
VERSION = 1  # covers the network and its cues
BUNDLED = Path(__file__).with_name("estimator.safetensors")

WIDTH = 24
PAIRS_PER_VIEW = 4  # frame pairs that the network sees together, spread over the clip


class Estimator(nn.Module):
    def __init__(self, width: int = WIDTH) -> None:
        super().__init__()
        self.network = TAdaNet(CHANNELS, width)

    def score(self, frames: Tensor, fps: float) -> tuple[float, float]:
        """Object and camera motion of a (T, H, W, C) clip in 0..1, on this module's device."""
        return self.score_stream(with_times(frames, fps))

    @torch.no_grad()
    def score_stream(self, timed_frames: Iterable[TimedFrame]) -> tuple[float, float]:
        cues = stream_cues(timed_frames, self.network.stem.weight.device)
        return self.score_cues(torch.cat(list(cues)))

    @torch.no_grad()
    def score_cues(self, cues: Tensor) -> tuple[float, float]:
        """Average the features of enough views to cover every pair. Each view spans the clip."""
        count = -(-len(cues) // PAIRS_PER_VIEW)
        views = spread_indices(len(cues), (torch.arange(count)[:, None] + 0.5) / count)
        cues = cues.to(self.network.stem.weight)
        pooled = torch.cat([self.network.features(cues[batch]) for batch in views.split(16)])
        scores = self.network.intensities(pooled.mean(0))
        if not scores.isfinite().all():
            raise WeightsError("The estimator overflowed. Train it again, or use the meter.")
        subject, camera = scores.clamp(LOWEST, HIGHEST).tolist()
        return subject, camera

    def save(self, path: Path) -> None:
        save_weights(path, self.state_dict(), kind=KIND, version=VERSION)


def spread_indices(pairs: int, phase: Tensor) -> Tensor:
    """One pair's index from each equal part of a clip, `phase` (0 to 1) of the way through it."""
    positions = (torch.arange(PAIRS_PER_VIEW) + phase) * pairs / PAIRS_PER_VIEW
    return positions.long().clamp(max=pairs - 1)


def load_estimator(path: Path = BUNDLED) -> Estimator:
    weights = load_weights(path, kind=KIND, version=VERSION)
    try:
        # Built without memory or random numbers: the file's tensors become the parameters.
        with torch.device("meta"):
            estimator = Estimator(len(weights.tensors["network.stem.bias"]))
        estimator.load_state_dict(weights.tensors, assign=True)
    except (KeyError, TypeError, RuntimeError) as error:
        raise WeightsError(
            f"{path.name} does not hold an estimator's tensors. Download or train it again."
        ) from error
    if not all(tensor.isfinite().all() for tensor in weights.tensors.values()):
        raise WeightsError(
            f"{path.name} holds NaN or infinite weights, so its training diverged. "
            "Train it again with a lower learning rate, or choose another file."
        )
    return estimator.float().eval()
