"""Train the miniature's transformer from scratch, on new random scenes at every step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...miniature import codec
from ...miniature.network import CONFIG, MASK_CHANNELS, PROMPTS, SIZE, predict_clip
from ...miniature.scenes import draw_scenes, render
from ..loop import TrainingStep, training
from ..muon import Muon
from ..run import RunOptions

# The latent cannot hold fine detail, so scenes are rendered without it, at twice the latent's size.
OVERSAMPLING = 2
RENDER_SIZE = SIZE // codec.SPATIAL_STRIDE * OVERSAMPLING
PROMPT_DROPOUT = 0.1  # share of examples without their prompt, for classifier-free guidance
WARMUP, DECAY = 0.005, 0.8  # shares of the run, at the two ends of a trapezoidal schedule
# The ratio of noise to signal is log-normal. It must span 1/3, where the slowest motion becomes
# visible, to 30, where the fastest does.
LOG_NOISE_MEAN, LOG_NOISE_STD = 1.0, 1.4


def train_transformer(
    run: RunOptions, batch_size: int, learning_rate: float, save: Callable[[nn.Module], None]
) -> None:
    with training(run) as trainer:
        transformer = _new_transformer().to(trainer.device)
        trainer.fit(
            transformer,
            _optimisers(transformer, learning_rate),
            lambda step: _loss(transformer, step, batch_size),
            settings={"batch size": batch_size, "learning rate": learning_rate},
            save=lambda: save(transformer),
            schedule=lambda done: min(done / WARMUP, 1, (1 - done) / DECAY),
        )


class _OneTokenAttention(nn.Module):
    """Cross-attention to a one-token prompt. Its softmax is 1, so queries and keys are unused."""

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


class _ComplexRopeAttention(nn.Module):
    """Wan's self-attention with RoPE as a complex product, which has a cheaper backward."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = attention.q, attention.k, attention.v, attention.o
        self.norm_q, self.norm_k = attention.norm_q, attention.norm_k

    def forward(self, x: Tensor, rotations: Tensor, **_: Any) -> Any:
        phasors = torch.complex(rotations[..., 0, 0], rotations[..., 1, 0])

        def rotate(values: Tensor) -> Tensor:
            pairs = values.float().unflatten(-1, (CONFIG["num_heads"], -1, 2))
            return torch.view_as_real(torch.view_as_complex(pairs) * phasors).flatten(-2)

        q, k = rotate(self.norm_q(self.q(x))), rotate(self.norm_k(self.k(x)))
        q, k, v = (part.transpose(1, 2) for part in (q, k, self.v(x).view(q.shape)))
        return self.o(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def _new_transformer() -> Any:
    """ComfyUI's Wan transformer, initialised from torch's global generator."""
    from comfy.ldm.wan.model import WanModel

    transformer = WanModel(**CONFIG, operations=nn)
    for block in transformer.blocks:
        block.self_attn = _ComplexRopeAttention(block.self_attn)
        block.cross_attn = _OneTokenAttention(block.cross_attn)
        block.norm3.requires_grad_(False)
        nn.init.zeros_(block.modulation)
        nn.init.ones_(block.modulation[:, 2::3])  # the attention's and the FFN's gates
    nn.init.zeros_(transformer.head.modulation)
    nn.init.zeros_(transformer.head.head.weight)
    nn.init.zeros_(transformer.head.head.bias)
    nn.init.zeros_(transformer.time_projection[1].weight)
    nn.init.normal_(transformer.text_embedding[0].weight)
    return transformer


def _optimisers(transformer: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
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


def _loss(transformer: nn.Module, step: TrainingStep, batch_size: int) -> Tensor:
    """Squared error of the predicted clean latent, weighted so that noise levels count alike."""
    generator = step.generator
    with torch.autocast(step.device.type, enabled=False):
        scenes = draw_scenes(batch_size, generator)
        pictures = render(scenes, RENDER_SIZE, detailed=False).transpose(1, 2)
        clean = codec.to_latent(pictures, OVERSAMPLING) * 2 - 1
    image = F.pad(clean[:, :, :1], (0, 0, 0, 0, 0, clean.shape[2] - 1))
    prompted = torch.rand(batch_size, 1, 1, generator=generator) > PROMPT_DROPOUT
    context = F.one_hot(scenes.prompt, len(PROMPTS))[:, None].float() * prompted

    log_noise_ratio = LOG_NOISE_MEAN + LOG_NOISE_STD * torch.randn(batch_size, generator=generator)
    noise_ratio = log_noise_ratio.exp()
    sigma = noise_ratio / (1 + noise_ratio)
    noise = torch.randn(clean.shape, generator=generator)
    noisy = clean.lerp(noise, sigma.view(-1, 1, 1, 1, 1))
    model_input = torch.cat([noisy, torch.zeros_like(noisy[:, :MASK_CHANNELS]), image], dim=1)

    model_input, sigma, context, clean, noise_ratio = (
        tensor.to(step.device) for tensor in (model_input, sigma, context, clean, noise_ratio)
    )
    predicted = predict_clip(lambda x, time: transformer(x, time, context), model_input, sigma)
    weight = 500 / (noise_ratio**2 + 2) + 10
    return (weight * (predicted - clean).square().flatten(1).mean(1)).mean()
