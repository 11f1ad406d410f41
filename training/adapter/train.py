"""Training an adapter: the model's own denoising loss, with each clip's measured intensities."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import comfy.model_sampling
import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ...media.files import digest
from ...motion.embedding import Adapter, save_adapter
from ..clips import fingerprint, oldest_meter
from ..loop import Step, Trainer, training, warmup_cosine
from ..run import Run
from .attach import attached, load_for_training
from .base import UNPROCESSED, Base, Shape
from .data import Example, load_prompt, prepare_examples, read_captions

# The shares of examples without their caption, and without their intensities. Negative prompts
# need the first; the second keeps a model usable when nothing is asked of it.
UNPROMPTED_SHARE = 0.1
UNASKED_SHARE = 0.05
NOISE_SPREAD = 1.25


@dataclass(frozen=True)
class Recipe:
    batch_size: int
    learning_rate: float
    rank: int
    shift: float  # the median ratio of noise to signal
    embedding: str = "decoupled"


def train_adapter(
    run: Run,
    recipe: Recipe,
    videos: Path,
    load_base: Callable[[], Base],
    *,
    chosen_shape: Mapping[str, float],
    gradient_checkpointing: bool = True,
) -> list[float]:
    """Train, write the adapter to `run.output`, and return every step's loss.

    `chosen_shape` has the fields of `Shape` that the user gave. The others are the model's usual.
    """
    with training(run) as trainer:
        captions = read_captions(trainer, videos)
        base = load_base()
        begun = trainer.unfinished.settings.get("shape", {}) if trainer.unfinished else {}
        shape = base.shape({**begun, **chosen_shape})
        trainer.say(
            f"Cutting each video to {shape.frames} frames of {shape.width}x{shape.height} "
            f"at {shape.fps:g} fps."
        )
        examples, no_prompt = prepare_examples(trainer, base, shape, captions)
        trainer.say(_coverage(examples))
        base.drop_encoders()
        load_for_training(base, trainer.dtype)
        return _fit(trainer, base, recipe, shape, examples, no_prompt, gradient_checkpointing)


def _fit(
    trainer: Trainer,
    base: Base,
    recipe: Recipe,
    shape: Shape,
    examples: list[Example],
    no_prompt: Path,
    gradient_checkpointing: bool,
) -> list[float]:
    run, sites, transformer = trainer.run, base.sites, base.model.model.diffusion_model
    torch.manual_seed(run.seed)  # Loading and caching may have drawn numbers, or been skipped.
    adapter = Adapter(
        sites.name,
        sites.width(transformer),
        sites.layers(transformer),
        recipe.rank,
        recipe.embedding,
    ).to(trainer.device)

    def loss(step: Step) -> Tensor:
        picks = torch.randint(len(examples), (recipe.batch_size,), generator=step.generator)
        prompted = torch.rand(len(picks), generator=step.generator) > UNPROMPTED_SHARE
        # Prompts of different lengths cannot share a batch.
        batches = defaultdict(list)
        for pick, keep in zip(picks.tolist(), prompted.tolist(), strict=True):
            clip = examples[pick].clip
            tensors = clip.load() | load_prompt(examples[pick].prompt if keep else no_prompt)
            tensors["intensities"] = torch.tensor([[clip.object_motion, clip.camera_motion]])
            batches[tensors["cross_attn"].shape].append(tensors)
        errors = [
            denoising_errors(base, adapter, _stacked(batch), recipe.shift, shape.fps, step)
            for batch in batches.values()
        ]
        # The logarithm, or fast clips and their large errors would drown out the slow ones.
        return torch.cat(errors).log().mean()

    clips = [example.clip for example in examples]
    data = digest([fingerprint(clips), [example.caption for example in examples]])
    record = asdict(recipe) | {"shape": asdict(shape), "steps": run.steps, "seed": run.seed}
    record |= {"clips": len(clips), "meter": oldest_meter(clips)}

    def save() -> None:
        save_adapter(run.output, adapter, record)
        trainer.say(
            f"Wrote {run.output}. Put it in ComfyUI's models/motionstone folder. "
            f"{run.cache} is needed only to train again."
        )

    with attached(base, adapter, gradient_checkpointing):
        return trainer.fit(
            adapter,
            [torch.optim.AdamW(adapter.parameters(), recipe.learning_rate, (0.9, 0.98), 1e-8, 0)],
            loss,
            settings=record | {"data": data, "model": base.name},
            save=save,
            schedule=warmup_cosine(),
        )


def denoising_errors(
    base: Base, adapter: Adapter, batch: dict[str, Tensor], shift: float, fps: float, step: Step
) -> Tensor:
    """For each clip, the mean squared error of the model's output at one random noise level."""
    model, device, generator = base.model.model, step.device, step.generator
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    clean = model.process_latent_in(batch.pop("latent"))
    count, sampling = len(clean), model.model_sampling

    ratio = shift * (NOISE_SPREAD * torch.randn(count, generator=generator)).exp()
    ratio = ratio.to(device).view(-1, 1, 1, 1, 1)
    noise = torch.randn(clean.shape, generator=generator).to(device)
    if isinstance(sampling, comfy.model_sampling.CONST):
        sigma = ratio / (1 + ratio)
        noisy = clean.lerp(noise, sigma)
    else:
        sigma = ratio.clamp(float(sampling.sigma_min), float(sampling.sigma_max))
        noisy = clean + sigma * noise
    if isinstance(sampling, comfy.model_sampling.V_PREDICTION_DDPM):  # which does not scale it
        noisy = noisy / (1 + sigma**2).sqrt()

    generated = torch.ones_like(clean[:, :1])
    generated[:, :, 0] = 0
    if base.sites.holds_first_frame:
        noisy, batch["denoise_mask"] = clean.lerp(noisy, generated), generated
    else:
        batch["concat_mask"] = generated
    vision, unprocessed = batch.pop("clip_fea", None), batch.pop(UNPROCESSED, None) is not None
    asked = (torch.rand(count, 1, generator=generator) > UNASKED_SHARE).to(device)
    vectors = adapter.embedding(batch.pop("intensities")) * asked

    conds = model.extra_conds(
        **batch,
        clip_vision_output=None
        if vision is None
        else SimpleNamespace(penultimate_hidden_states=vision),
        frame_rate=fps,
        latent_shapes=[clean.shape],  # LTX-2 then runs without its audio
        unprocessed_ltxav_embeds=unprocessed,
        noise=noise,
        device=device,
    )
    options = {"wrappers": base.model.wrappers, "optimized_attention_override": _attention}
    with base.sites.adding(model.diffusion_model, vectors):
        denoised = model.apply_model(
            noisy,
            sigma.flatten(),
            transformer_options=options,
            **{name: cond.cond for name, cond in conds.items()},
        )
    # The host gives the denoised clip. This is how much of the model's output is in it.
    share = sampling.calculate_denoised(sigma.flatten(), torch.ones_like(sigma), 0 * sigma)
    errors: Tensor = ((denoised - clean) / share).square()
    return (errors[:, :, 1:] if base.sites.holds_first_frame else errors).flatten(1).mean(1)


def _attention(_chosen: Any, *args: Any, **kwargs: Any) -> Any:
    """torch's own, which has a gradient on every device and keeps no attention matrix for it."""
    return attention_pytorch(*args, **kwargs)


def _stacked(examples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """In float32: the cache is float16, which autocast to bfloat16 refuses."""

    def widened(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.is_floating_point() else tensor

    return {name: torch.cat([widened(each[name]) for each in examples]) for name in examples[0]}


def _coverage(examples: list[Example]) -> str:
    """An adapter learns only the intensities that its clips have."""
    lines = [f"{len(examples)} clips. How many have each intensity:"]
    lines.append(" " * 16 + "".join(f"{level:7}" for level in range(1, 11)))
    for axis in ("object_motion", "camera_motion"):
        levels = [round(getattr(example.clip, axis)) for example in examples]
        lines.append(f"  {axis:14}" + "".join(f"{levels.count(n):7}" for n in range(1, 11)))
    return "\n".join(lines)
