"""torchvision's RAFT as the meter's flow."""

import torch
from torch import Tensor, nn


def raft_flow(model: nn.Module, frames: Tensor) -> Tensor:
    """From (N + 1, 3, h, w) frames in 0..1 to (N, 2, h, w) flows in pixels."""
    frames = frames.clamp(0, 1) * 2 - 1
    # A pair at a time: RAFT keeps a table of every place against every other.
    pairs = zip(frames[:-1].split(1), frames[1:].split(1), strict=True)
    return torch.cat([model(first, second)[-1] for first, second in pairs])
