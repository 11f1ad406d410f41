"""The bundled model, in place of all the loaders and text encoders of a workflow."""

from comfy_api.latest import io

from ..miniature.loader import ADAPTER, conditioning, load_miniature
from ..miniature.network import FPS, FRAMES, PROMPTS, SIZE
from ..miniature.scenes import START_IMAGE_SEEDS, start_image
from ..sampler.adapter import apply_adapter
from .status import PatchNode


class UnfreezeMiniature(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="UnfreezeMiniature",
            display_name="Try It With No Download (Miniature Model)",
            category="Unfreeze/models",
            description="A tiny trained Wan model that animates a ball over a lagoon on any CPU. "
            f"Use WanImageToVideo at {SIZE}x{SIZE} and length {FRAMES}, and KSampler with 20 euler "
            f"steps at cfg 1. Its clips are {FPS:g} fps.",
            search_aliases=["demo model", "toy model", "test model", "tiny Wan", "miniature"],
            inputs=[
                io.Boolean.Input(
                    "adapter",
                    default=True,
                    optional=True,
                    tooltip="On: the model follows MotionStoneIntensity. Off: the seed chooses the "
                    "motion, as with any stock model.",
                ),
                io.Combo.Input(
                    "prompt",
                    options=list(PROMPTS),
                    default="pan right",
                    optional=True,
                    tooltip="Which way the camera goes. These are all the prompts that it knows.",
                ),
                io.Int.Input(
                    "scene",
                    default=0,
                    min=0,
                    max=START_IMAGE_SEEDS - 1,
                    optional=True,
                    tooltip="Each number is another start image, which the model has never seen.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="For the sampler, or for ALG or the scout before it."),
                io.Vae.Output(tooltip="For WanImageToVideo and VAEDecode."),
                io.Conditioning.Output(display_name="positive", tooltip="The prompt."),
                io.Conditioning.Output(display_name="negative", tooltip="The empty prompt."),
                io.Image.Output(display_name="start_image", tooltip="For WanImageToVideo."),
            ],
            not_idempotent=True,
        )

    @classmethod
    def execute(
        cls, adapter: bool = True, prompt: str = "pan right", scene: int = 0
    ) -> io.NodeOutput:
        model, vae = load_miniature()
        if adapter:
            model = apply_adapter(model, ADAPTER)
        return io.NodeOutput(model, vae, conditioning(prompt), conditioning(""), start_image(scene))
