"""Train the miniature's decoder, which predicts the scene's geometry from a downscaled frame."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...media.weights import save_weights
from ...miniature.codec import SPATIAL_STRIDE, Codec, from_latent, to_latent
from ...miniature.network import FRAMES, SIZE
from ...miniature.scenes import SceneBatch, draw_scenes, geometry, render
from ..loop import TrainingStep, training
from ..muon import Muon
from ..run import RunOptions

CODEC_KIND = "miniature codec"
BATCH_SIZE = 24
LEARNING_RATE = 0.006
MAX_INPUT_NOISE = 0.15  # standard deviation, in latent units

# Squared distances from the ball's centre, in radii.
MAX_DISTANCE = 2.0  # the distance target saturates here
SAND_FROM = 0.8  # the sand's height is supervised beyond this
OFFSETS_UNTIL = 1.4  # and the offsets within this


def train_codec(run: RunOptions) -> None:
    with training(run) as trainer:
        codec = Codec().to(trainer.device)
        matrices = [layer.get_parameter("weight") for layer in codec.middle]
        rest = [p for p in codec.parameters() if all(p is not matrix for matrix in matrices)]
        trainer.fit(
            codec,
            [
                Muon(matrices, lr=LEARNING_RATE),
                torch.optim.AdamW(rest, lr=LEARNING_RATE / 2, weight_decay=0),
            ],
            lambda step: _loss(codec, step),
            settings={},
            save=lambda: save_weights(run.output, codec.state_dict(), kind=CODEC_KIND, version=1),
        )


def _loss(codec: Codec, step: TrainingStep) -> Tensor:
    generator, side = step.generator, SIZE // SPATIAL_STRIDE
    with torch.autocast(step.device.type, enabled=False):
        scenes = _one_frame(draw_scenes(BATCH_SIZE, generator), step.index % FRAMES)
        # Alternate, since start images have fine detail and the transformer's output has none.
        pictures = render(scenes, 4 * side, detailed=step.index % 2 == 0).transpose(1, 2)
        small = from_latent(to_latent(pictures * 2 - 1, 4))[:, :, 0]
        sand, x, y, radius = geometry(scenes, 2 * side)
    offsets = torch.cat(torch.broadcast_tensors(x, y), dim=1) / radius
    ball = MAX_DISTANCE - F.softplus(MAX_DISTANCE - offsets.square().sum(1, keepdim=True), beta=6)

    # Luminance and colour noise, for robustness to the transformer's errors.
    level = MAX_INPUT_NOISE * torch.rand(BATCH_SIZE, 1, 1, 1, generator=generator) ** 2
    luma_noise = torch.randn(BATCH_SIZE, 1, side, side, generator=generator)
    small = small + level * (luma_noise + torch.randn(small.shape, generator=generator)) / 2**0.5

    predicted: Tensor = codec(small.to(step.device)).cpu().float()
    errors = (predicted - torch.cat([sand, ball, offsets], dim=1)).abs()
    sand_weight, offset_weight = 10.0 * (ball > SAND_FROM), 4.0 * (ball < OFFSETS_UNTIL)
    weights = [sand_weight, torch.full_like(ball, 3), offset_weight, offset_weight]
    return (errors * torch.cat(weights, dim=1)).sum(1).mean()


def _one_frame(scenes: SceneBatch, frame: int) -> SceneBatch:
    camera, zoom, ball = (
        path[:, frame, None] for path in (scenes.camera, scenes.zoom, scenes.ball)
    )
    return replace(scenes, camera=camera, zoom=zoom, ball=ball)
