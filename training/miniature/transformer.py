"""Training the miniature's transformer from nothing, on scenes drawn afresh for every step."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...media.weights import save_weights
from ...miniature import codec
from ...miniature.network import CONFIG, MASK_CHANNELS, PROMPTS, SIZE, predict_clip
from ...miniature.scenes import draw_scenes, render
from ..loop import Step, training
from ..muon import Muon
from ..run import Run

# Details are too fine for the latent, and without them scenes can be drawn small.
OVERSAMPLING = 2
DRAWN_SIZE = SIZE // codec.SHRINK * OVERSAMPLING
UNPROMPTED_SHARE = 0.1
KIND = "miniature transformer"


def train_transformer(run: Run, *, batch_size: int, learning_rate: float) -> list[float]:
    """Train, write the weights to `run.output`, and return every step's loss."""
    with training(run) as trainer:
        transformer = new_transformer().to(trainer.device)
        recipe = {"batch size": batch_size, "learning rate": learning_rate}

        def save() -> None:
            halves = {name: tensor.half() for name, tensor in transformer.state_dict().items()}
            settings = {**recipe, "steps": run.steps, "seed": run.seed}
            save_weights(run.output, halves, kind=KIND, version=1, settings=settings)

        return trainer.fit(
            transformer,
            new_optimisers(transformer, learning_rate),
            lambda step: denoising_loss(transformer, step, batch_size),
            settings=recipe,
            save=save,
            schedule=lambda done: min(done / 0.005, 1, (1 - done) / 0.8),
        )


class _OneTokenAttention(nn.Module):
    """What cross-attention comes to when the prompt is one token: no queries or keys needed."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.k, self.norm_q, self.norm_k = (
            part.requires_grad_(False)
            for part in (attention.q, attention.k, attention.norm_q, attention.norm_k)
        )
        self.v, self.o = attention.v, attention.o
        nn.init.zeros_(self.q.weight)
        nn.init.zeros_(self.k.weight)

    def forward(self, x: Tensor, context: Tensor, **_: Any) -> Any:
        return self.o(self.v(context))


class _QuickSelfAttention(nn.Module):
    """Wan's self-attention with its rotation as a complex product, whose gradient is cheaper."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = attention.q, attention.k, attention.v, attention.o
        self.norm_q, self.norm_k = attention.norm_q, attention.norm_k

    def forward(self, x: Tensor, rotations: Tensor, **_: Any) -> Any:
        turn = torch.complex(rotations[..., 0, 0], rotations[..., 1, 0])

        def rotate(values: Tensor) -> Tensor:
            pairs = values.float().unflatten(-1, (CONFIG["num_heads"], -1, 2))
            return torch.view_as_real(torch.view_as_complex(pairs) * turn).flatten(-2)

        q, k = rotate(self.norm_q(self.q(x))), rotate(self.norm_k(self.k(x)))
        q, k, v = (part.transpose(1, 2) for part in (q, k, self.v(x).view(q.shape)))
        return self.o(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def new_transformer() -> Any:
    """The host's Wan transformer, initialised from torch's global generator."""
    from comfy.ldm.wan.model import WanModel

    transformer = WanModel(**CONFIG, operations=nn)
    for block in transformer.blocks:
        block.self_attn = _QuickSelfAttention(block.self_attn)
        block.cross_attn = _OneTokenAttention(block.cross_attn)
        block.norm3.requires_grad_(False)
        nn.init.zeros_(block.modulation)
        nn.init.ones_(block.modulation[:, 2::3])  # the two gates
    nn.init.zeros_(transformer.head.modulation)
    nn.init.zeros_(transformer.head.head.weight)
    nn.init.zeros_(transformer.head.head.bias)
    nn.init.zeros_(transformer.time_projection[1].weight)
    nn.init.normal_(transformer.text_embedding[0].weight)
    return transformer


def new_optimisers(transformer: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the matrices that every token passes through, and AdamW for the rest."""
    matrices: list[Tensor] = []
    rest: list[Tensor] = []
    for name, parameter in transformer.named_parameters():
        per_token = any(part in name for part in ("patch_", "self_attn", "ffn", "head.head"))
        is_matrix = per_token and name.endswith("weight") and parameter.ndim > 1
        if parameter.requires_grad:
            (matrices if is_matrix else rest).append(parameter)
    return [
        Muon(matrices, lr=rate, weight_decay=0.05),
        torch.optim.AdamW(rest, lr=rate / 3, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def denoising_loss(transformer: nn.Module, step: Step, batch_size: int) -> Tensor:
    """The error of the predicted clean clip, weighted so that all noise levels count alike."""
    generator = step.generator
    with torch.autocast(step.device.type, enabled=False):
        scenes = draw_scenes(batch_size, generator)
        pictures = render(scenes, DRAWN_SIZE, detailed=False).transpose(1, 2)
        clean = codec.to_latent(pictures, OVERSAMPLING) * 2 - 1
    image = F.pad(clean[:, :, :1], (0, 0, 0, 0, 0, clean.shape[2] - 1))
    prompted = torch.rand(batch_size, 1, 1, generator=generator) > UNPROMPTED_SHARE
    context = F.one_hot(scenes.prompt, len(PROMPTS))[:, None].float() * prompted

    # The slowest motion shows through noise of a third of the signal, the fastest through 30 times.
    noise_ratio = (1.0 + 1.4 * torch.randn(batch_size, generator=generator)).exp()
    sigma = noise_ratio / (1 + noise_ratio)
    noise = torch.randn(clean.shape, generator=generator)
    noisy = clean.lerp(noise, sigma.view(-1, 1, 1, 1, 1))
    packed = torch.cat([noisy, torch.zeros_like(noisy[:, :MASK_CHANNELS]), image], dim=1)

    packed, sigma, context, clean, noise_ratio = (
        tensor.to(step.device) for tensor in (packed, sigma, context, clean, noise_ratio)
    )
    predicted = predict_clip(lambda x, time: transformer(x, time, context), packed, sigma)
    weight = 500 / (noise_ratio**2 + 2) + 10
    return (weight * (predicted - clean).square().flatten(1).mean(1)).mean()
