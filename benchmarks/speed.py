"""The time and memory of ALG's modes and DyMoS beside stock CFG, on a Wan with random weights."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.samplers
import comfy.supported_models
import numpy as np
import torch
from comfy.ldm.modules import attention
from torch import Tensor

from ..filters.lowpass import DownUp
from ..sampler.alg import patch as alg
from ..sampler.alg.settings import MODES, ALGSettings
from ..sampler.dymos import patch as dymos
from ..sampler.dymos.settings import DyMoSSettings
from .profiling import one_thread, peak_bytes
from .tables import Row, Rows, print_tables

ARMS = ("stock", *MODES, "batch of three")
DURATION = 0.2  # the paper's setting for Wan 2.1
MIN_PASS_SECONDS = 0.3  # on a CPU, so that the model outweighs the sampler's overhead
MEMORY_STEPS = 6  # enough for ALG to filter two steps
SET_UP_FRAMES = (81, 801)
WAN_FOR_CPU = {"dim": 1024, "ffn_dim": 4096, "num_heads": 8}
WAN_14B = {"dim": 5120, "ffn_dim": 13824, "num_heads": 40, "num_layers": 40}
CPU = torch.device("cpu")

DYMOS, DYMOS_STEPS = DyMoSSettings(duration=0.5), 6
# 8,190 tokens on a model so narrow that attention is most of a pass, which is DyMoS's worst case.
DYMOS_WAN_FOR_CPU = {"dim": 128, "ffn_dim": 512, "num_heads": 1, "num_layers": 1}
DYMOS_CLIP_FOR_CPU = {"frames": 81, "height": 240, "width": 416}


@torch.inference_mode()
def run(steps: int, cfg: float, repeats: int) -> None:
    timer = SamplingTimer.for_this_machine(cfg)
    print_tables(f"ALG, {steps} steps at cfg {cfg:g}. {timer}", _alg(timer, steps, repeats))
    if timer.model.load_device == CPU:
        timer = SamplingTimer(seeded_wan(CPU, **DYMOS_WAN_FOR_CPU), cfg, **DYMOS_CLIP_FOR_CPU)
        timer.clock = time.process_time
    with one_thread():
        print_tables(f"DyMoS over stock. {timer}", _dymos(timer, repeats))


def _alg(timer: "SamplingTimer", steps: int, repeats: int) -> Rows:
    runs = [timer.time_arms(ARMS, steps) for _ in range(repeats)]
    # Each step's best time over the repeats counts.
    seconds = np.min([[run[arm].steps for arm in ARMS] for run in runs], axis=0).sum(1)
    passes = [runs[0][arm].passes for arm in ARMS]
    per_pass, memory = seconds / passes, list(map(timer.working_memory, ARMS))
    for index, arm in enumerate(ARMS):
        figures = {
            "passes": passes[index],
            "seconds a pass": per_pass[index],
            "against stock": f"{per_pass[index] / per_pass[0] - 1:+.1%}",
            "working memory": f"{memory[index] / memory[0] - 1:+.1%}",
        }
        yield Row(arm, figures)
    for frames in SET_UP_FRAMES:
        yield Row(f"{frames} frames of 720p", {"set-up seconds": _set_up_seconds(frames)})


def _dymos(timer: "SamplingTimer", repeats: int) -> Rows:
    """Under the host's attention and PyTorch's. At cfg 1 a biased step has no plain pass."""
    own_backend = attention.optimized_attention.__name__.removeprefix("attention_")
    models = {"pytorch": _with_pytorch_attention(timer.model), own_backend: timer.model}
    for (backend, model), cfg in product(models.items(), sorted({1.0, timer.cfg})):
        timer.model, timer.cfg = model, cfg
        yield Row(f"{backend} at cfg {cfg:g}", timer.dymos_ratios(repeats))


def seeded_wan(device: torch.device, **sizes: int) -> Any:
    dtype = torch.float32 if device == CPU else torch.bfloat16
    config = comfy.supported_models.WAN21_I2V({"model_type": "i2v", "in_dim": 36, **sizes})
    config.set_inference_dtype(dtype, None)
    model = config.get_model({}, device=device)
    torch.manual_seed(0)
    for weight in model.diffusion_model.parameters():
        weight.normal_(std=weight[0].numel() ** -0.5)
    return comfy.model_patcher.ModelPatcher(model, load_device=device, offload_device=device)


class BatchOfThree(comfy.samplers.CFGGuider):
    """ALG as in the authors' code: a filtered step runs its three passes as one batch."""

    last_filtered_sigma: float

    def predict_noise(self, x: Tensor, sigma: Tensor, model_options: Any, seed: int) -> Any:
        if sigma[0] < self.last_filtered_sigma:
            return super().predict_noise(x, sigma, model_options, seed)
        conds = [
            self.conds[name] for name in ("filtered_positive", "filtered_negative", "negative")
        ]
        cond, uncond, unfiltered = comfy.samplers.calc_cond_batch(
            self.inner_model, conds, x, sigma, model_options
        )
        return unfiltered + self.cfg * (cond - uncond)


@dataclass
class ArmTimes:
    steps: list[float] = field(default_factory=list)  # seconds
    passes: int = 0


class _RoundRobin:
    """Lets one thread run at a time, a step each, in an order that rotates."""

    def __init__(self, arms: Sequence[str], steps: int) -> None:
        firsts = (step % len(arms) for step in range(steps + 1))
        self.queue = [arm for first in firsts for arm in (*arms[first:], *arms[:first])]
        self.changed = threading.Condition()

    def wait(self, arm: str) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.queue[0] == arm)

    def end_turn(self, arm: str, *, finished: bool = False) -> None:
        with self.changed:
            self.queue = [other for other in self.queue[1:] if not (finished and other == arm)]
            self.changed.notify_all()


class SamplingTimer:
    """Samples random noise and prompts with each of ARMS, or with "dymos"."""

    clock: Callable[[], float] = time.perf_counter

    def __init__(self, model: Any, cfg: float, frames: int, height: int, width: int) -> None:
        self.model, self.cfg, self.size = model, cfg, f"{frames} frames of {width}x{height}"
        shape = (1, 16, (frames + 3) // 4, height // 8, width // 8)
        self.noise, self.image = torch.randn(shape), torch.randn(shape)
        self.latent = torch.zeros(shape)
        self.mask = torch.ones_like(self.image[:, :1]).index_fill(2, torch.tensor(0), 0)
        tokens = 64 if model.load_device == CPU else 512
        self.prompts = {name: torch.randn(1, tokens, 4096) for name in ("positive", "negative")}

    @classmethod
    def for_this_machine(cls, cfg: float) -> "SamplingTimer":
        """Wan's real size on a GPU; on a CPU, as many layers as make a pass slow enough."""
        device = comfy.model_management.get_torch_device()
        if device != CPU:
            return cls(seeded_wan(device, **WAN_14B), cfg, frames=81, height=480, width=832)
        layers = 1
        while True:
            model = seeded_wan(CPU, **WAN_FOR_CPU, num_layers=layers)
            timer = cls(model, cfg, frames=9, height=240, width=416)
            if (seconds := timer.seconds_per_pass()) >= MIN_PASS_SECONDS:
                return timer
            layers = math.ceil(layers * MIN_PASS_SECONDS / seconds)

    def seconds_per_pass(self) -> float:
        """From the quickest step, since the first includes loading the model."""
        times = self.time_arms(["stock"], 3)["stock"]
        return min(times.steps) * len(times.steps) / times.passes

    def __str__(self) -> str:
        network, device = self.model.model.diffusion_model, self.model.load_device
        return f"Wan, {len(network.blocks)} layers of width {network.dim}, {self.size}, {device}"

    def _conds(self, image: Tensor, prefix: str = "") -> dict[str, Any]:
        values = {"concat_latent_image": image, "concat_mask": self.mask}
        return {prefix + name: [[text, values]] for name, text in self.prompts.items()}

    def sample(self, arm: str, steps: int, callback: Callable[..., None] | None = None) -> None:
        sampling = self.model.get_model_object("model_sampling")
        sigmas = comfy.samplers.calculate_sigmas(sampling, "simple", steps)
        conds, model = self._conds(self.image), self.model
        if arm in MODES:
            model = alg.patch_model(model, ALGSettings(DURATION, mode=arm))
        elif arm == "dymos":
            model = dymos.patch_model(model, DYMOS)
        guider = comfy.samplers.CFGGuider(model)
        if arm == "batch of three":
            guider = BatchOfThree(model)
            guider.last_filtered_sigma = float(sigmas[max(ALGSettings(DURATION).window(steps))])
            conds |= self._conds(DownUp()(self.image), "filtered_")
        guider.inner_set_conds(conds)
        guider.set_cfg(self.cfg)
        euler = comfy.samplers.sampler_object("euler")
        guider.sample(
            self.noise, self.latent, euler, sigmas, callback=callback, disable_pbar=True, seed=0
        )

    def _now(self) -> float:
        if self.model.load_device != CPU:
            torch.accelerator.synchronize()
        return self.clock()

    def time_arms(self, arms: Sequence[str], steps: int) -> dict[str, ArmTimes]:
        """The arms alternate step by step, so that the machine's load affects all alike."""
        times, turns = {arm: ArmTimes() for arm in arms}, _RoundRobin(arms, steps)

        def count_passes(_network: Any, inputs: tuple[Tensor, ...]) -> None:
            times[turns.queue[0]].passes += len(inputs[0])

        @torch.inference_mode()
        def time_arm(arm: str) -> None:
            turns.wait(arm)
            started = self._now()

            def on_step(*_: Any) -> None:
                nonlocal started
                times[arm].steps.append(self._now() - started)
                turns.end_turn(arm)
                turns.wait(arm)
                started = self._now()

            try:
                self.sample(arm, steps, on_step)
            finally:
                turns.end_turn(arm, finished=True)

        network = self.model.model.diffusion_model
        with network.register_forward_pre_hook(count_passes), ThreadPoolExecutor(len(arms)) as pool:
            list(pool.map(time_arm, arms))
        return times

    def dymos_ratios(self, repeats: int) -> dict[str, float]:
        """DyMoS over stock: the median time of a biased step and of any other, and the memory."""
        runs = [self.time_arms(("stock", "dymos"), DYMOS_STEPS) for _ in range(repeats)]
        ratios = np.array([np.divide(run["dymos"].steps, run["stock"].steps) for run in runs])
        biased, other = np.hsplit(ratios, [len(DYMOS.window(DYMOS_STEPS))])
        return {
            "biased step": float(np.median(biased)),
            "other step": float(np.median(other)),
            "working memory": self.working_memory("dymos", 1) / self.working_memory("stock", 1),
        }

    def working_memory(self, arm: str, steps: int = MEMORY_STEPS) -> int:
        """Peak bytes of tensors during a short run, not counting the weights."""
        if self.model.load_device != CPU:
            torch.accelerator.reset_peak_memory_stats()
            weights = torch.accelerator.memory_allocated()
            self.sample(arm, steps)
            return torch.accelerator.max_memory_allocated() - weights
        return peak_bytes(lambda: self.sample(arm, steps))


def _set_up_seconds(frames: int, repeats: int = 5) -> float:
    """The time that ALG adds to a one-step run in which the model's passes are skipped."""
    model = seeded_wan(CPU, dim=128, ffn_dim=128, num_heads=1, num_layers=1)
    model.set_model_sampler_calc_cond_batch_function(lambda call: [call["input"]] * 2)
    timer = SamplingTimer(model, cfg=5.0, frames=frames, height=720, width=1280)

    def best(arm: str) -> float:
        return min(timer.time_arms([arm], 1)[arm].steps[0] for _ in range(repeats))

    return best("filtered_only") - best("stock")


def _with_pytorch_attention(model: Any) -> Any:
    """A clone of the model patcher that uses PyTorch's attention, whichever the host chose."""

    def override(_backend: Any, *args: Any, **kwargs: Any) -> Any:
        return attention.attention_pytorch(*args, **kwargs)

    patched = model.clone()
    patched.model_options["transformer_options"]["optimized_attention_override"] = override
    return patched
