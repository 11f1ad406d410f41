"""A sampler that also draws one transformer block's activations.

It samples for itself because ComfyUI caches outputs: a patch that recorded some other sampler's
run would have nothing, or an old run, to show whenever that sampler came from the cache.
"""

from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io, ui
from torch import Tensor

from ..media.components import draw_sheet
from ..sampler.features import FeatureSettings, sample_with_maps
from ..sampler.ksampler import KSamplerInputs
from .inputs import widget_inputs
from .sampler_inputs import ksampler_inputs


class ALGFeatureMap(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ALGFeatureMap",
            display_name="See Why a Video Freezes (ALG Feature Map)",
            category="Unfreeze/inspect",
            description="Samples like KSampler, and draws one block's activations across the "
            "steps. Fine detail in the first tiles is the shortcut that ALG cures.",
            search_aliases=["feature map", "PCA", "activations", "shortcut", "static video"],
            is_output_node=True,
            inputs=[
                io.Model.Input("model", tooltip="A video model, with or without ALG on it."),
                io.Conditioning.Input("positive", tooltip="As on KSampler. This pass is drawn."),
                io.Conditioning.Input("negative", tooltip="As on KSampler."),
                io.Latent.Input("latent_image", tooltip="The video latent to denoise."),
                *ksampler_inputs(
                    cfg=5.0,
                    seed_tooltip="Use the same seed to compare sheets with and without ALG.",
                ),
                *widget_inputs(
                    FeatureSettings,
                    block="The transformer block to draw, from 0. -1 is the middle one.",
                    frame="The latent frame to draw, from 0. -1 is the fifth, as in the paper, "
                    "or the last of a shorter clip.",
                    tiles="How many steps to draw. They are closest together at the start.",
                    end_at_step="Stop after this many steps and leave the noise in the latent: for "
                    "a quick look, or to hand over to Wan 2.2's second sampler.",
                ),
                io.Sigmas.Input(
                    "sigmas",
                    optional=True,
                    tooltip="A schedule, such as LTXVScheduler's, in place of steps and scheduler.",
                ),
            ],
            outputs=[
                io.Image.Output("sheet", tooltip="One captioned tile for each step drawn."),
                io.Latent.Output("latent", tooltip="Exactly what KSampler would have given."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        positive: Any,
        negative: Any,
        latent_image: dict[str, Any],
        seed: int,
        steps: int,
        cfg: float,
        sampler_name: str,
        scheduler: str,
        sigmas: Tensor | None = None,
        **settings: int,
    ) -> io.NodeOutput:
        steps = steps if sigmas is None else len(sigmas) - 1
        if steps < 1:
            raise ValueError("sigmas holds no step, so there is nothing to draw. Give it one.")
        sampler = KSamplerInputs(
            positive, negative, latent_image, seed, steps, cfg, sampler_name, scheduler
        )
        latent, maps = sample_with_maps(model, sampler, sigmas, FeatureSettings(**settings))
        sheet = draw_sheet([each.components for each in maps], [each.caption for each in maps])
        return io.NodeOutput(sheet, latent, ui=ui.PreviewImage(sheet, cls=cls))
