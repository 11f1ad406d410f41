"""MotionStoneScout: a model patch that drafts several seeds and finishes the nearest to the ask."""

from typing import Any

from comfy_api.latest import io

from ..sampler.drafts import MAX_DRAFTS
from ..sampler.drafts.reader import MAX_FPS
from ..sampler.drafts.scout import Scout, patch_model
from ..sampler.vae import TINY_DECODERS
from .status import PatchNode


class MotionStoneScout(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneScout",
            display_name="Find the Seed That Moves (Scout)",
            category="Unfreeze",
            description="Runs the first steps of several seeds, measures each draft, and finishes "
            "the one nearest to the intensities that you asked for. Needs no training.",
            search_aliases=["reroll", "seed search", "best of", "static video", "more motion"],
            inputs=[
                io.Model.Input("model", tooltip="Any video model, with or without ALG."),
                io.Int.Input(
                    "drafts",
                    default=Scout.drafts,
                    min=1,
                    max=MAX_DRAFTS,
                    optional=True,
                    tooltip="The most seeds to try. The first is the sampler's own.",
                ),
                io.Float.Input(
                    "draft_length",
                    default=Scout.draft_length,
                    min=0.01,
                    max=1.0,
                    step=0.01,
                    optional=True,
                    tooltip="The least share of the steps that a draft runs. It always runs on "
                    "until little enough noise is left to predict the clip.",
                    advanced=True,
                ),
                io.Float.Input(
                    "tolerance",
                    default=Scout.tolerance,
                    min=0.0,
                    max=9.0,
                    step=0.1,
                    optional=True,
                    tooltip="A draft is near when both intensities are within this of the ask.",
                ),
                io.Boolean.Input(
                    "stop_when_near",
                    default=Scout.stop_when_near,
                    optional=True,
                    tooltip="Finish the first draft that is near, and try no more.",
                    advanced=True,
                ),
                io.Boolean.Input(
                    "steer_alg",
                    default=Scout.steer_alg,
                    optional=True,
                    tooltip="With ALG on the model: raise its strength after a draft whose "
                    "subject is too slow, and lower it after one that is too fast.",
                    advanced=True,
                ),
                io.Float.Input(
                    "fps",
                    default=Scout.fps,
                    min=0.0,
                    max=MAX_FPS,
                    step=1.0,
                    optional=True,
                    tooltip="The rate that the final clip will play at. 0 takes it from the "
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
            not_idempotent=True,  # Cached by node id, so that reports reach the right node.
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, Scout(**settings)))
