"""Loading the published CogVideoX-5B-I2V weights into ComfyUI's own CogVideoX class."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.model_sampling
import comfy.sd
import comfy.utils
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from .host.hooks import set_loader, wrap_network
from .host.sampling import SamplerCall, wrap_sampler

KEY = "unfreeze_cogvideox"
# Its learned position embedding covers a prompt of this length, then a clip of this size.
PROMPT_TOKENS, WIDTH, HEIGHT, FRAMES = 226, 720, 480, 49
POSITIONS = "patch_embed.pos_embedding"
_TOKENS = PROMPT_TOKENS + (FRAMES // 4 + 1) * (HEIGHT // 16) * (WIDTH // 16)

# From diffusers' names to the host's.
_RENAMED = {
    "transformer_blocks.": "blocks.",
    "time_embedding.": "time_embedding_",
    "attn1.to_out.0": "attn_out",
    "attn1.to_": "",
    "attn1.": "",
    "ff.net.0.proj": "ff_proj",
    "ff.net.2": "ff_out",
}
_SHARD_NAME = re.compile(r"(.+)-\d{5}-of-(\d{5})(\.\w+)")


class _ModelSampling(comfy.model_sampling.ModelSamplingDiscrete, comfy.model_sampling.V_PREDICTION):
    """V-prediction scaled for the stock samplers, so euler is DDIM. The host's suits only VOID."""


def parts_of(path: Path) -> list[Path]:
    """The files of a checkpoint, which may be sharded as NAME-00001-of-00003.safetensors is."""
    if not (match := _SHARD_NAME.fullmatch(path.name)):
        return [path]
    stem, count, suffix = match.groups()
    return [path.with_name(f"{stem}-{n + 1:05}-of-{count}{suffix}") for n in range(int(count))]


def read_parts(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The tensors of all of a checkpoint's files, and its metadata."""
    weights: dict[str, Tensor] = {}
    for part in parts_of(path):
        if not part.is_file():
            raise FileNotFoundError(
                f"{part.name} is missing. Put all the parts of the model in one folder."
            )
        try:
            tensors, metadata = comfy.utils.load_torch_file(str(part), return_metadata=True)
        except SafetensorError as error:
            raise ValueError(f"{part.name} is damaged ({error}). Download it again.") from error
        weights |= tensors
    return weights, metadata


def is_published(weights: Mapping[str, Tensor]) -> bool:
    """Whether these are 5B-I2V's, the only CogVideoX with a learned position embedding."""
    return (
        POSITIONS in weights
        and weights[POSITIONS].shape[:2] == (1, _TOKENS)
        and weights.get("patch_embed.proj.weight", torch.empty(0)).shape[1:] == (32, 2, 2)
    )


def load_cogvideox(
    path: Path, dtype: torch.dtype | None = None, *, disable_dynamic: bool = False
) -> Any:
    """A model patcher whose forward pass is diffusers'. `path` is the file, or any of its parts."""
    weights, _ = read_parts(path)
    if not is_published(weights):
        raise ValueError(
            f"{path.name} is not CogVideoX-5B-I2V. Choose a file from that model's `transformer` "
            "folder. CogVideoX 1.5, 2B and the text-to-video models are not supported."
        )
    model = comfy.sd.load_diffusion_model_state_dict(
        {_host_name(name): tensor for name, tensor in weights.items()},
        model_options={"dtype": dtype},
        disable_dynamic=disable_dynamic,
    )
    set_loader(model, load_cogvideox, path, dtype)
    # This model has learned and rotary positions. The host would turn off the rotary ones, and
    # interpolate them for another size.
    model.add_object_patch("diffusion_model.use_rotary_positional_embeddings", True)
    model.add_object_patch("diffusion_model.spatial_interpolation_scale", 1.0)
    model.add_object_patch("latent_format", comfy.latent_formats.CogVideoX1_5())  # as all 5B models
    model.add_object_patch("model_sampling", _ModelSampling(model.model.model_config))
    # The host adds the learned positions to the video's tokens, but not to the prompt's.
    add = partial(_add_positions, weights[POSITIONS][:, :PROMPT_TOKENS].clone())
    model.get_model_object("diffusion_model.patch_embed.text_proj").register_forward_hook(add)
    wrap_network(model, KEY, _refuse_other_sizes)
    return wrap_sampler(model, KEY, _refuse_void_sampler)


def check_size(width: int, height: int, frames: int) -> None:
    if (width, height) != (WIDTH, HEIGHT) or frames > FRAMES:
        raise ValueError(
            f"CogVideoX-5B-I2V has learned one size of clip. Set width to {WIDTH}, height to "
            f"{HEIGHT}, and the length to {FRAMES} frames or fewer."
        )


def _host_name(name: str) -> str:
    for old, new in _RENAMED.items():
        name = name.replace(old, new)
    return name


def _add_positions(positions: Tensor, _layer: nn.Module, _inputs: Any, prompt: Tensor) -> Tensor:
    return prompt + F.pad(positions.to(prompt), (0, 0, 0, prompt.shape[1] - PROMPT_TOKENS))


def _refuse_other_sizes(forward: Any, latent: Tensor, *args: Any, **kwargs: Any) -> Any:
    frames, height, width = latent.shape[2:]
    check_size(8 * width, 8 * height, 4 * frames - 3)
    return forward(latent, *args, **kwargs)


def _refuse_void_sampler(call: SamplerCall) -> Tensor:
    if type(call.sampler).__name__ == "VOID_DDIM":
        raise ValueError(
            "VOIDSampler would give this model noise of the wrong size. Use KSampler with euler "
            "and the simple scheduler, which is CogVideoX's own DDIM."
        )
    return call.run()
