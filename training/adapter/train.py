"""Training an adapter: the model's own denoising loss, with each clip's measured intensities."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import comfy.model_sampling
import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ...media.files import digest
from ...motion.embedding import Adapter, save_adapter
from ..clips import fingerprint
from ..loop import TrainingStep, training
from ..run import RunOptions
from .attach import attached, load_for_training
from .base import UNPROCESSED, FrozenModel
from .data import AdapterExamples, read_captions

PROMPT_DROPOUT = 0.1  # share of examples without their caption, for classifier-free guidance
INTENSITY_DROPOUT = 0.05  # share without intensities, so that the model still samples with none
LOG_NOISE_STD = 1.25  # of the log-normal ratio of noise to signal


@dataclass(frozen=True)
class AdapterRecipe:
    batch_size: int
    learning_rate: float
    rank: int
    shift: float  # the median ratio of noise to signal
    embedding: str = "decoupled"


def train_adapter(
    run: RunOptions,
    recipe: AdapterRecipe,
    videos: Path,
    load_frozen_model: Callable[[], FrozenModel],
    *,
    chosen_shape: Mapping[str, float],
    gradient_checkpointing: bool = True,
) -> list[float]:
    """Train, write the adapter to `run.output`, and return every step's loss.

    `chosen_shape` has the fields of `ClipShape` that the user gave. The others are defaults.
    """
    with training(run) as trainer:
        captions = read_captions(trainer, videos)
        base = load_frozen_model()
        resumed_shape = trainer.checkpoint.settings.get("shape", {}) if trainer.checkpoint else {}
        shape = base.clip_shape({**resumed_shape, **chosen_shape})
        trainer.log(
            f"Cutting each video to {shape.frames} frames of {shape.width}x{shape.height} "
            f"at {shape.fps:g} fps."
        )
        examples = AdapterExamples(trainer, base, shape, captions)
        trainer.log(examples.histogram())
        base.drop_encoders()
        load_for_training(base, trainer.dtype)

        torch.manual_seed(run.seed)  # Preprocessing uses the RNG, unless it was cached.
        sites, transformer = base.sites, base.model.model.diffusion_model
        width, layers = sites.width(transformer), sites.layers(transformer)
        adapter = Adapter(sites.name, width, layers, recipe.rank, recipe.embedding)
        optimiser = torch.optim.AdamW(
            adapter.to(trainer.device).parameters(),
            recipe.learning_rate,
            betas=(0.9, 0.98),
            weight_decay=0,
        )
        hyperparameters = asdict(recipe) | {
            "shape": asdict(shape),
            "steps": run.steps,
            "seed": run.seed,
            "clips": len(examples.clips),
            "meter": min(clip.meter for clip in examples.clips),
        }
        data = digest([fingerprint(examples.clips), examples.captions])
        with attached(base, adapter, gradient_checkpointing):
            losses = trainer.fit(
                adapter,
                [optimiser],
                partial(_loss, base, adapter, examples, recipe, shape.fps),
                settings=hyperparameters | {"data": data, "model": base.name},
                save=partial(save_adapter, run.output, adapter, hyperparameters),
            )
        trainer.log(
            f"Wrote {run.output}. Put it in ComfyUI's models/motionstone folder. "
            f"{run.cache} is needed only to train again."
        )
        return losses


def _loss(
    base: FrozenModel,
    adapter: Adapter,
    examples: AdapterExamples,
    recipe: AdapterRecipe,
    fps: float,
    step: TrainingStep,
) -> Tensor:
    indices = torch.randint(len(examples.clips), (recipe.batch_size,), generator=step.generator)
    prompted = torch.rand(len(indices), generator=step.generator) > PROMPT_DROPOUT
    batches = defaultdict(list)  # Prompts of different lengths cannot share a batch.
    for index, with_caption in zip(indices.tolist(), prompted.tolist(), strict=True):
        tensors = examples.load(index, with_caption=with_caption)
        batches[tensors["cross_attn"].shape].append(tensors)
    errors = [
        denoising_errors(base, adapter, _collate(batch), recipe.shift, fps, step)
        for batch in batches.values()
    ]
    # Averaged as logarithms, so that fast clips' large errors don't drown out the slow clips.
    return torch.cat(errors).log().mean()


def denoising_errors(
    base: FrozenModel,
    adapter: Adapter,
    batch: dict[str, Tensor],
    shift: float,
    fps: float,
    step: TrainingStep,
) -> Tensor:
    """For each clip, the mean squared error of the model's output at one random noise level."""
    model, device, generator = base.model.model, step.device, step.generator
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    clean = model.process_latent_in(batch.pop("latent"))
    count, sampling = len(clean), model.model_sampling

    ratio = shift * (LOG_NOISE_STD * torch.randn(count, generator=generator)).exp()
    ratio = ratio.to(device).view(-1, 1, 1, 1, 1)
    noise = torch.randn(clean.shape, generator=generator).to(device)
    if isinstance(sampling, comfy.model_sampling.CONST):  # flow matching
        sigma = ratio / (1 + ratio)
        noisy = clean.lerp(noise, sigma)
    else:
        sigma = ratio.clamp(float(sampling.sigma_min), float(sampling.sigma_max))
        noisy = clean + sigma * noise
    if isinstance(sampling, comfy.model_sampling.V_PREDICTION_DDPM):  # takes a pre-scaled input
        noisy = noisy / (1 + sigma**2).sqrt()

    generated = torch.ones_like(clean[:, :1])  # a mask: 0 on the start image's frame
    generated[:, :, 0] = 0
    if base.sites.holds_first_frame:
        noisy, batch["denoise_mask"] = clean.lerp(noisy, generated), generated
    else:
        batch["concat_mask"] = generated
    vision = None
    if "clip_fea" in batch:
        vision = SimpleNamespace(penultimate_hidden_states=batch.pop("clip_fea"))
    unprocessed = batch.pop(UNPROCESSED, None) is not None
    kept = (torch.rand(count, 1, generator=generator) > INTENSITY_DROPOUT).to(device)
    vectors = adapter.embedding(batch.pop("intensities")) * kept

    conds = model.extra_conds(
        **batch,
        clip_vision_output=vision,
        frame_rate=fps,
        latent_shapes=[clean.shape],  # LTX-2 then runs without its audio
        unprocessed_ltxav_embeds=unprocessed,
        noise=noise,
        device=device,
    )
    options = {"wrappers": base.model.wrappers, "optimized_attention_override": _torch_attention}
    with base.sites.add_to_time_embedding(model.diffusion_model, vectors):
        denoised = model.apply_model(
            noisy,
            sigma.flatten(),
            transformer_options=options,
            **{name: cond.cond for name, cond in conds.items()},
        )
    # ComfyUI returns the denoised latent. Dividing by EDM's c_out gives the raw output's error.
    c_out = sampling.calculate_denoised(sigma.flatten(), torch.ones_like(sigma), 0 * sigma)
    errors: Tensor = ((denoised - clean) / c_out).square()
    return (errors[:, :, 1:] if base.sites.holds_first_frame else errors).flatten(1).mean(1)


def _torch_attention(_chosen: Any, *args: Any, **kwargs: Any) -> Any:
    """Force torch's SDPA, which has a backward on every device and saves no attention matrix."""
    return attention_pytorch(*args, **kwargs)


def _collate(examples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """One batch in float32, since autocast to bfloat16 refuses the cache's float16."""

    def to_float32(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.is_floating_point() else tensor

    return {name: torch.cat([to_float32(each[name]) for each in examples]) for name in examples[0]}
