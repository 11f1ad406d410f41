"""CogVideoX-5B-I2V, which both papers use. ComfyUI has no loader or start image node for it."""

from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.utils
import folder_paths
import torch
from comfy_api.latest import io
from node_helpers import conditioning_set_values
from torch import Tensor

from ..filters.ranges import check_choice
from ..sampler.cogvideox import load_cogvideox, parts_of
from .model_folder import find_weights

FOLDER = "diffusion_models"
DTYPES = {"default": None, "fp8_e4m3fn": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}


def _model_names() -> list[str]:
    """Safetensors files only, and of a sharded model just the first shard."""
    return [
        name
        for name in folder_paths.get_filename_list(FOLDER)
        if name.lower().endswith(".safetensors") and Path(name) in parts_of(Path(name))[:1]
    ]


class CogVideoXLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="UnfreezeCogVideoXLoader",
            display_name="Load CogVideoX-5B-I2V",
            category="Unfreeze/models",
            description="Loads CogVideoX-5B-I2V as it is published, which Load Diffusion Model "
            "cannot. Sample it with KSampler.",
            search_aliases=["CogVideoX loader", "cog i2v", "diffusers"],
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=_model_names(),
                    tooltip="The first of the three files in the model's transformer folder. Put "
                    "all three in models/diffusion_models.",
                ),
                io.Combo.Input(
                    "weight_dtype",
                    options=list(DTYPES),
                    default="default",
                    optional=True,
                    tooltip="fp8 halves the memory that the weights take.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For More Motion (ALG), or the sampler.")],
        )

    @classmethod
    def execute(cls, model_name: str, weight_dtype: str = "default") -> io.NodeOutput:
        check_choice("weight_dtype", weight_dtype, DTYPES)
        path = find_weights(model_name, FOLDER)
        return io.NodeOutput(load_cogvideox(path, DTYPES[weight_dtype]))


class CogVideoXStartImage(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="UnfreezeCogVideoXImageToVideo",
            display_name="CogVideoX Image to Video",
            category="Unfreeze/models",
            description="Gives CogVideoX-5B-I2V its start image, as WanImageToVideo does for Wan.",
            search_aliases=["CogVideoX start image", "cog i2v"],
            inputs=[
                io.Conditioning.Input("positive", tooltip="The prompt."),
                io.Conditioning.Input("negative", tooltip="The negative prompt."),
                io.Vae.Input("vae", tooltip="CogVideoX's VAE."),
                io.Int.Input(
                    "width", default=720, min=16, max=8192, step=16, tooltip="Trained at 720."
                ),
                io.Int.Input(
                    "height", default=480, min=16, max=8192, step=16, tooltip="Trained at 480."
                ),
                io.Int.Input(
                    "length", default=49, min=1, max=8193, step=4, tooltip="Frames; trained at 49."
                ),
                io.Int.Input("batch_size", default=1, min=1, max=4096, tooltip="Clips at once."),
                io.Image.Input("start_image", tooltip="The first frame; cropped to fit."),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive"),
                io.Conditioning.Output(display_name="negative"),
                io.Latent.Output(display_name="latent"),
            ],
        )

    @classmethod
    def execute(
        cls,
        positive: Any,
        negative: Any,
        vae: Any,
        width: int,
        height: int,
        length: int,
        batch_size: int,
        start_image: Tensor,
    ) -> io.NodeOutput:
        picture = start_image[:1, :, :, :3].movedim(-1, 1)
        picture = comfy.utils.common_upscale(picture, width, height, "bilinear", "center")
        # One latent frame: the model pads it with zeros, as it was trained.
        image = vae.encode(picture.movedim(1, -1))
        shape = (batch_size, image.shape[1], (length - 1) // 4 + 1, *image.shape[-2:])
        latent = torch.zeros(shape, device=comfy.model_management.intermediate_device())
        values = {"concat_latent_image": image}
        return io.NodeOutput(
            conditioning_set_values(positive, values),
            conditioning_set_values(negative, values),
            {"samples": latent},
        )
