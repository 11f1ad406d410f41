"""The hook that computes the two branches of classifier-free guidance (CFG)."""

from collections.abc import Callable
from typing import Any

import comfy.samplers
import torch
from torch import Tensor

from .hooks import Options

_HOOK = "sampler_calc_cond_batch_function"


class CFGRequest:
    """The host's request for the positive and negative predictions, which it then combines."""

    def __init__(
        self, arguments: dict[str, Any], predict: Callable[[dict[str, Any]], list[Tensor]]
    ) -> None:
        self._arguments, self._predict = arguments, predict
        self.conds: list[Any] = list(arguments["conds"])  # At cfg 1 the negative's are None.
        self.x: Tensor = arguments["input"]
        self.sigma: Tensor = arguments["sigma"]
        self.options: Options = arguments["model_options"]
        self.has_several_gpus = "multigpu_clones" in self.options

    def predict(self, conds: list[Any], x: Tensor) -> list[Tensor]:
        """The denoised latent under each of `conds`."""
        return list(self._predict(self._arguments | {"conds": conds, "input": x}))

    @property
    def c_skip(self) -> float:
        """In `denoised = c_skip * x + c_out * model_output`, at this sigma."""
        return self._denoised(x=1, model_output=0)

    @property
    def c_out(self) -> float:
        return self._denoised(x=0, model_output=1)

    def _denoised(self, x: float, model_output: float) -> float:
        sigma, sampling = self.sigma[:1], self._arguments["model"].model_sampling
        one = torch.ones_like(sigma)
        return float(sampling.calculate_denoised(sigma, one * model_output, one * x))

    def current_mask(self, mask: Tensor, guider: Any) -> Tensor:
        """The noise mask at this step, since DifferentialDiffusion changes it over time."""
        if mask_function := self.options.get("denoise_mask_function"):
            sigmas = self.options["transformer_options"]["sample_sigmas"]
            extra_options = {"model": guider, "sigmas": sigmas}
            mask = mask_function(self.sigma, mask, extra_options=extra_options)
        return mask


def on_cfg(options: Options, predict: Callable[[CFGRequest], list[Tensor]]) -> None:
    """Let `predict` compute both branches. It wraps any other patch on the same hook."""

    def stock(arguments: dict[str, Any]) -> list[Tensor]:
        names = ("model", "conds", "input", "sigma", "model_options")
        return list(comfy.samplers.calc_cond_batch(*(arguments[name] for name in names)))

    inner = options.get(_HOOK, stock)
    options[_HOOK] = lambda arguments: predict(CFGRequest(arguments, inner))
