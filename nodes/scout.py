"""MotionStoneScout: a model patch that drafts several seeds and finishes the best."""

from typing import Any

from comfy_api.latest import io

from ..sampler.drafts.scout import Scout, patch_model
from ..sampler.vae import TINY_DECODERS
from .inputs import widget_inputs
from .status import PatchNode


class MotionStoneScout(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneScout",
            display_name="Seed Scout (Preview Many, Finish One)",
            category="Unfreeze/scout and adapter",
            description="Runs the first steps of several seeds, measures each draft, and finishes "
            "the one nearest to the intensities that you asked for. Needs no training.",
            search_aliases=["reroll", "seed search", "best of", "static video", "more motion"],
            inputs=[
                io.Model.Input("model", tooltip="Any video model, with or without ALG."),
                *widget_inputs(
                    Scout,
                    drafts="The most seeds to try. The first is the sampler's own.",
                    draft_length="The least share of the steps that a draft runs. It always runs "
                    "on until little enough noise is left to predict the clip.",
                    tolerance="A draft is near when both scores are within this of the target.",
                    stop_when_near="Finish the first draft that is near, and try no more.",
                    steer_alg="With ALG on the model: raise its strength after a draft whose "
                    "subject is too slow, and lower it after one that is too fast.",
                    fps="The rate that the final clip will play at. 0 takes it from the "
                    "conditioning, or else uses the model's usual rate.",
                ),
                io.Vae.Input(
                    "vae",
                    optional=True,
                    tooltip="The model's VAE or a tiny decoder, to read the drafts. Only Wan 14B "
                    "and others with fine latents can do without. The tiny decoders are "
                    f"{TINY_DECODERS}.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For the sampler that starts from noise.")],
            not_idempotent=True,
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, Scout(**settings)))
