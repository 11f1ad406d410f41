"""Choosing ALG's low-pass filter, and seeing what it does."""

from typing import Any

import comfy.nested_tensor
from comfy_api.latest import io
from torch import Tensor

from ..filters.lowpass import DownUp, Gaussian, LowPass
from .inputs import widget_inputs

FilterType = io.Custom("ALG_FILTER")
OUTPUT_TOOLTIP = "For the filter input of More Motion (ALG)."


class ALGFilterDownUp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ALGFilterDownUp",
            display_name="Blur Amount: Down and Up (ALG)",
            category="Unfreeze/blur for ALG",
            description="The paper's filter: shrink the start image and enlarge it again.",
            search_aliases=["ALG strength", "low-pass filter", "more motion"],
            inputs=widget_inputs(
                DownUp,
                factor="How far to shrink. More gives more motion and less likeness. The paper "
                "uses 2.5 for Wan and 4 for LTX-Video; 1 changes nothing.",
            ),
            outputs=[FilterType.Output(tooltip=OUTPUT_TOOLTIP)],
        )

    @classmethod
    def execute(cls, factor: float) -> io.NodeOutput:
        return io.NodeOutput(DownUp(factor))


class ALGFilterGaussian(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ALGFilterGaussian",
            display_name="Blur Amount: Gaussian (ALG)",
            category="Unfreeze/blur for ALG",
            description="A Gaussian blur, the paper's alternative to down and up.",
            search_aliases=["ALG strength", "low-pass filter"],
            inputs=widget_inputs(
                Gaussian,
                sigma="The blur's width in latent pixels. The paper's 80 weighs the whole kernel "
                "evenly; 0 changes nothing.",
                kernel_size="The blur's reach, as a fraction of the height. At least 3 pixels.",
            ),
            outputs=[FilterType.Output(tooltip=OUTPUT_TOOLTIP)],
        )

    @classmethod
    def execute(cls, sigma: float, kernel_size: float) -> io.NodeOutput:
        return io.NodeOutput(Gaussian(sigma, kernel_size))


class ALGApplyFilter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        same_type = io.MatchType.Template("pictures", allowed_types=[io.Latent, io.Image])
        return io.Schema(
            node_id="ALGApplyFilter",
            display_name="Apply Blur to Latent or Image (ALG)",
            category="Unfreeze/blur for ALG",
            description="Filters a latent or an image, to see what ALG shows the model.",
            search_aliases=["low-pass filter", "blur latent", "preview ALG"],
            inputs=[
                FilterType.Input("filter", tooltip="From one of the Blur Amount nodes."),
                io.MatchType.Input(
                    "input", same_type, tooltip="A latent or an image. Audio is left as it is."
                ),
            ],
            outputs=[io.MatchType.Output(same_type, display_name="output", tooltip="Filtered.")],
        )

    @classmethod
    def execute(cls, filter: LowPass, input: Tensor | dict[str, Any]) -> io.NodeOutput:
        if isinstance(input, Tensor) and input.ndim == 4:
            return io.NodeOutput(filter(input.movedim(-1, 1)).movedim(1, -1))
        if not isinstance(input, dict) or "samples" not in input:
            raise ValueError("This input is neither an IMAGE nor a LATENT. Wire one of those.")
        samples = input["samples"]
        if samples.is_nested:
            video, *audio = samples.unbind()
            samples = comfy.nested_tensor.NestedTensor([filter(video), *audio])
        elif input.get("type") == "audio" or samples.ndim < 4:
            raise ValueError("This latent holds no pictures to filter. Wire the video's latent.")
        else:
            samples = filter(samples)
        return io.NodeOutput(input | {"samples": samples})
