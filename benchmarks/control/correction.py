"""The sampler's correction with no model: its accuracy on real clips, and its cost on Wan 14B."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import comfy.ops
import numpy as np
import torch
from comfy.ldm.modules.attention import attention_basic
from comfy.ldm.modules.diffusionmodules.model import pytorch_attention
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import AttentionBlock, WanVAE
from comfy.taesd.taehv import TAEHV, apply_model_with_memblocks
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode
from tqdm import tqdm

from ...motion.meter import measure
from ...sampler.steering.correction import corrected
from ...training.synthetic.faults import zoom_towards
from ...training.synthetic.scenes import pixel_positions
from ..clips import labelled_clips
from ..printing import AXES, print_table
from ..speed import WAN_14B

ZOOM_RATE = 0.04  # natural logarithm of the scale, per second
ZOOM_TARGET = 0.1875  # frame widths right of the centre

FRAMES, HEIGHT, WIDTH = 81, 480, 832
WAN_VAE = {"dim": 96, "z_dim": 16, "attn_scales": [], "temperal_downsample": [False, True, True]}
# The sampler's passes, decodes and encodes.
TYPICAL_RUNS = {"4 steps": (7, 3, 2), "20 steps": (26, 4, 3), "20 steps with cfg": (52, 4, 3)}
# ComfyUI's default attention asks the device for its free memory, which the meta device lacks.
_BASIC_ATTENTION = {"optimized_attention_override": lambda _, *a, **k: attention_basic(*a, **k)}


class CorrectionCase(NamedTuple):
    given: Tensor
    answer: Tensor
    tempo: float = 1.0
    camera_speed: float | None = None  # percent of the short side per second


def _zoom_in(frames: Tensor, fps: float, rate: float) -> tuple[Tensor, float]:
    """The clip under a steady off-centre zoom, and the mean speed of that zoom's flow."""
    count, height, width = frames.shape[:3]
    target = ZOOM_TARGET * width / min(height, width)
    scales = (-rate * torch.arange(count) / fps).exp()
    speed = 100 * rate * float((pixel_positions(height, width) - target).abs().mean())
    return zoom_towards(frames, scales, target), speed


def correction_cases(frames: Tensor, fps: float) -> dict[str, CorrectionCase]:
    """From a clip with a fixed camera."""
    fast = frames[::2]
    slow = frames[: len(fast)]
    slow_zoom, _ = _zoom_in(slow, fps, ZOOM_RATE)
    fast_zoom, speed = _zoom_in(slow, fps, 3 * ZOOM_RATE)
    return {
        "camera stopped": CorrectionCase(slow_zoom, slow, camera_speed=0),
        "camera 3 times as fast": CorrectionCase(slow_zoom, fast_zoom, camera_speed=speed),
        "subject half as fast": CorrectionCase(fast, slow, tempo=0.5),
        "subject twice as fast": CorrectionCase(slow, fast, tempo=2),
    }


def correction_errors(case: CorrectionCase, fps: float) -> list[list[float]]:
    """(3, 2): the error in pixel levels, object score and camera score, each before and after."""
    before, answer = measure(case.given, fps), measure(case.answer, fps)
    result, _ = corrected(case.given, fps, before, case.tempo, case.camera_speed)
    after = measure(result, fps)
    # A sped-up clip runs out of source frames, and the rest of it is extrapolated.
    real = slice(int((len(result) - 1) / max(1, case.tempo)) + 1)
    return [
        [255 * float((clip - case.answer)[real].abs().mean()) for clip in (case.given, result)],
        [abs(motion.object_motion - answer.object_motion) for motion in (before, after)],
        [abs(motion.camera_motion - answer.camera_motion) for motion in (before, after)],
    ]


def report_correction() -> None:
    errors = defaultdict(list)
    fixed = [clip for clip in labelled_clips("blind") if "fixed" in clip.tags]
    for labelled in tqdm(fixed, unit="clip", leave=False):
        clip = labelled.load()
        for name, case in correction_cases(clip.frames, clip.fps).items():
            errors[name].append(correction_errors(case, clip.fps))
    rows = [
        (name, *(f"{before:.2f} to {after:.2f}" for before, after in np.mean(by_clip, axis=0)))
        for name, by_clip in errors.items()
    ]
    title = f"Distance from the right answer, before and after: means over {len(fixed)} real clips"
    print_table(title, ("", "pixels, of 255", *AXES), rows)


def report_vae_cost() -> None:
    """By counting operations on the meta device, which needs no weights."""
    shape = (FRAMES + 3) // 4, HEIGHT // 8, WIDTH // 8
    with torch.inference_mode(False), torch.no_grad(), torch.device("meta"):
        operations = comfy.ops.disable_weight_init
        wan = WanModel(in_dim=36, **WAN_14B, operations=operations, dtype=torch.float32)
        vae, tiny_decoder, latent = WanVAE(**WAN_VAE), TAEHV(16).decoder, torch.empty(1, 16, *shape)
        for block in vae.modules():
            if isinstance(block, AttentionBlock):
                block.optimized_attention = pytorch_attention
        inputs = torch.empty(1, 36, *shape), torch.empty(1), torch.empty(1, 512, 4096)
        one_pass = _teraflops(lambda: wan(*inputs, transformer_options=_BASIC_ATTENTION))
        decode = _teraflops(lambda: vae.decode(latent))
        encode = _teraflops(lambda: vae.encode(torch.empty(1, 3, FRAMES, HEIGHT, WIDTH)))
        tiny_decode = _teraflops(
            lambda: apply_model_with_memblocks(tiny_decoder, latent.movedim(2, 1), True, False)
        )
    costs = {"pass": one_pass, "decode": decode, "encode": encode, "tiny decode": tiny_decode}
    print_table(f"Wan 14B at {WIDTH}x{HEIGHT} and {FRAMES} frames", ("", "TFLOP"), costs.items())

    rows = []
    for name, (passes, decodes, encodes) in TYPICAL_RUNS.items():
        in_vae = decodes * decode + encodes * encode
        share = in_vae / (in_vae + passes * one_pass)
        rows.append((name, passes, decodes, encodes, f"{share:.1%}"))
    print_table("The VAE's share of a run", ("", "passes", "decodes", "encodes", "share"), rows)


def _teraflops(task: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        task()
    return float(counter.get_total_flops()) / 1e12
