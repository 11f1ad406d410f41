"""A seeded Wan model and the ways of sampling it that `unfreeze bench speed` compares."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.samplers
import comfy.supported_models
import torch
from torch import Tensor

from ..filters.lowpass import DownUp
from ..sampler.alg.patch import patch_model
from ..sampler.alg.settings import MODES, Settings
from .peak_memory import peak_bytes

ARMS = ("stock", *MODES, "batch of three")
DURATION = 0.2  # The paper's setting for Wan 2.1.
SECONDS_A_PASS = 0.3
WAN_14B = {"dim": 5120, "ffn_dim": 13824, "num_heads": 40, "num_layers": 40}
CPU = torch.device("cpu")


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
    """The authors' way: in the window, all three passes in one batch."""

    last_filtered_sigma: float

    def predict_noise(self, x: Tensor, sigma: Tensor, model_options: Any, seed: int) -> Any:
        if sigma[0] < self.last_filtered_sigma:
            return super().predict_noise(x, sigma, model_options, seed)
        conds = [
            self.conds[name] for name in ("filtered_positive", "filtered_negative", "negative")
        ]
        cond, uncond, sharp = comfy.samplers.calc_cond_batch(
            self.inner_model, conds, x, sigma, model_options
        )
        return sharp + self.cfg * (cond - uncond)


@dataclass
class Timing:
    steps: list[float] = field(default_factory=list)
    in_model: float = 0.0
    passes: int = 0


@dataclass(frozen=True)
class Cost:
    passes: int
    seconds: float
    outside_model: float  # a share of the time
    working_memory: int


class _Turns:
    """Lets one thread run at a time, a step each, in an order that rotates."""

    def __init__(self, arms: Sequence[str], steps: int) -> None:
        rounds = (r % len(arms) for r in range(steps + 1))
        self.ahead = [arm for r in rounds for arm in (*arms[r:], *arms[:r])]
        self.changed = threading.Condition()

    def wait(self, arm: str) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.ahead[0] == arm)

    def pass_on(self, arm: str, *, for_good: bool = False) -> None:
        with self.changed:
            self.ahead = [other for other in self.ahead[1:] if not (for_good and other == arm)]
            self.changed.notify_all()


class Rig:
    def __init__(self, model: Any, cfg: float, frames: int, height: int, width: int) -> None:
        self.model, self.cfg, self.size = model, cfg, f"{frames} frames of {width}x{height}"
        shape = (1, 16, (frames + 3) // 4, height // 8, width // 8)
        self.noise, self.image, self.latent = (
            torch.randn(shape),
            torch.randn(shape),
            torch.zeros(shape),
        )
        self.mask = torch.ones_like(self.image[:, :1]).index_fill(2, torch.tensor(0), 0)
        tokens = 64 if model.load_device == CPU else 512
        self.prompts = {name: torch.randn(1, tokens, 4096) for name in ("positive", "negative")}

    @classmethod
    def for_this_machine(cls, cfg: float) -> "Rig":
        """Wan's real size on a GPU; on a CPU, as many layers as make a pass slow enough."""
        device = comfy.model_management.get_torch_device()
        if device != CPU:
            return cls(seeded_wan(device, **WAN_14B), cfg, 81, 480, 832)
        layers = 1
        while True:
            model = seeded_wan(CPU, dim=1024, ffn_dim=4096, num_heads=8, num_layers=layers)
            rig = cls(model, cfg, 9, 240, 416)
            if (seconds := rig.seconds_a_pass()) >= SECONDS_A_PASS:
                return rig
            layers = math.ceil(layers * SECONDS_A_PASS / seconds)

    def seconds_a_pass(self) -> float:
        timing = self.timed(["stock"], 3)["stock"]
        return min(timing.steps) * 3 / timing.passes

    def describe(self) -> str:
        network, device = self.model.model.diffusion_model, self.model.load_device
        where = f"{device}, {torch.get_num_threads()} threads"
        return (
            f"Seeded Wan, {len(network.blocks)} layers of width {network.dim}, {self.size}, "
            f"on {where}: {self.seconds_a_pass():.2f} s a pass."
        )

    def _conds(self, image: Tensor, prefix: str = "") -> dict[str, Any]:
        values = {"concat_latent_image": image, "concat_mask": self.mask}
        return {prefix + name: [[text, values]] for name, text in self.prompts.items()}

    def sample(self, arm: str, steps: int, callback: Callable[..., None] | None = None) -> None:
        sampling = self.model.get_model_object("model_sampling")
        sigmas = comfy.samplers.calculate_sigmas(sampling, "simple", steps)
        conds, model = self._conds(self.image), self.model
        if arm in MODES:
            model = patch_model(model, Settings(DURATION, mode=arm))
        guider = comfy.samplers.CFGGuider(model)
        if arm == "batch of three":
            guider = BatchOfThree(model)
            guider.last_filtered_sigma = float(sigmas[max(Settings(DURATION).window(steps))])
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
        return time.perf_counter()

    def timed(self, arms: Sequence[str], steps: int) -> dict[str, Timing]:
        """Sample every arm at once, taking turns by step, so that noise reaches all alike."""
        timings, turns = {arm: Timing() for arm in arms}, _Turns(arms, steps)

        def before(module: Any, args: tuple[Tensor, ...]) -> None:
            timings[turns.ahead[0]].passes += len(args[0])
            timings[turns.ahead[0]].in_model -= self._now()

        def after(*_: Any) -> None:
            timings[turns.ahead[0]].in_model += self._now()

        @torch.inference_mode()
        def run(arm: str) -> None:
            turns.wait(arm)
            started = self._now()

            def on_step(*_: Any) -> None:
                nonlocal started
                timings[arm].steps.append(self._now() - started)
                turns.pass_on(arm)
                turns.wait(arm)
                started = self._now()

            try:
                self.sample(arm, steps, on_step)
            finally:
                turns.pass_on(arm, for_good=True)

        network = self.model.model.diffusion_model
        with (
            network.register_forward_pre_hook(before),
            network.register_forward_hook(after),
            ThreadPoolExecutor(len(arms)) as pool,
        ):
            list(pool.map(run, arms))
        return timings

    def costs(self, steps: int, repeats: int) -> dict[str, Cost]:
        """Each step's best time counts."""
        runs = [self.timed(ARMS, steps) for _ in range(repeats)]
        return {
            arm: Cost(
                runs[0][arm].passes,
                sum(map(min, zip(*(run[arm].steps for run in runs), strict=True))),
                min(1 - run[arm].in_model / sum(run[arm].steps) for run in runs),
                self.working_memory(arm),
            )
            for arm in ARMS
        }

    def working_memory(self, arm: str) -> int:
        """The peak of live tensors, less the weights, over a run with a window of two steps."""
        if self.model.load_device != CPU:
            torch.accelerator.reset_peak_memory_stats()
            weights = torch.accelerator.memory_allocated()
            self.sample(arm, 6)
            return torch.accelerator.max_memory_allocated() - weights
        return peak_bytes(lambda: self.sample(arm, 6))


def set_up_seconds(frames: int, repeats: int = 5) -> float:
    """What ALG adds to a one-step run whose passes take no time."""
    model = seeded_wan(CPU, dim=128, ffn_dim=128, num_heads=1, num_layers=1)
    model.set_model_sampler_calc_cond_batch_function(lambda call: [call["input"]] * 2)
    rig = Rig(model, 5.0, frames, 720, 1280)

    def best(arm: str) -> float:
        return min(rig.timed([arm], 1)[arm].steps[0] for _ in range(repeats))

    return best("filtered_only") - best("stock")
