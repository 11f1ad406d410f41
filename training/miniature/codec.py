"""Training the network that sharpens the miniature's decoded frames."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...media.weights import save_weights
from ...miniature.codec import SHRINK, Codec, small_frames, to_latent
from ...miniature.network import FRAMES, SIZE
from ...miniature.scenes import Scenes, draw_scenes, geometry, render
from ..loop import Step, training, warmup_cosine
from ..muon import Muon
from ..run import Run

KIND = "miniature codec"
BATCH_SIZE = 24
RATE = 0.006
FARTHEST = 2.0  # the ball's field levels off at this squared distance, in radii


def train_codec(run: Run) -> None:
    with training(run) as trainer:
        codec = Codec().to(trainer.device)
        matrices = [layer.get_parameter("weight") for layer in codec.middle]
        rest = [p for p in codec.parameters() if all(p is not matrix for matrix in matrices)]
        trainer.fit(
            codec,
            [Muon(matrices, lr=RATE), torch.optim.AdamW(rest, lr=RATE / 2, weight_decay=0)],
            lambda step: _loss(codec, step),
            settings={},
            save=lambda: save_weights(run.output, codec.state_dict(), kind=KIND, version=1),
            schedule=warmup_cosine(),
        )


def _loss(codec: Codec, step: Step) -> Tensor:
    generator, side = step.generator, SIZE // SHRINK
    with torch.autocast(step.device.type, enabled=False):
        scenes = _one_frame(draw_scenes(BATCH_SIZE, generator), step.index % FRAMES)
        # Start images have details, and what the transformer adds to them has none.
        pictures = render(scenes, 4 * side, detailed=step.index % 2 == 0).transpose(1, 2)
        small = small_frames(to_latent(pictures * 2 - 1, 4))[:, :, 0]
        sand, x, y, radius = geometry(scenes, 2 * side)
    offsets = torch.cat(torch.broadcast_tensors(x, y), dim=1) / radius
    ball = FARTHEST - F.softplus(FARTHEST - offsets.square().sum(1, keepdim=True), beta=6)

    # Some noise in the colours of the picture, like the transformer's errors.
    level = 0.15 * torch.rand(BATCH_SIZE, 1, 1, 1, generator=generator) ** 2
    shared = torch.randn(BATCH_SIZE, 1, side, side, generator=generator)
    small = small + level * (shared + torch.randn(small.shape, generator=generator)) / 2**0.5

    found: Tensor = codec(small.to(step.device)).cpu().float()
    errors = (found - torch.cat([sand, ball, offsets], dim=1)).abs()
    # The sand counts only beside the ball, and the offsets only on it.
    weights = [10.0 * (ball > 0.8), torch.full_like(ball, 3), *[4.0 * (ball < 1.4)] * 2]
    return (errors * torch.cat(weights, dim=1)).sum(1).mean()


def _one_frame(scenes: Scenes, frame: int) -> Scenes:
    camera, zoom, ball = (
        path[:, frame, None] for path in (scenes.camera, scenes.zoom, scenes.ball)
    )
    return replace(scenes, camera=camera, zoom=zoom, ball=ball)
