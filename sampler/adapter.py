"""Putting an adapter on a model: LoRA as weight patches, and the embedding as three wrappers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import comfy.conds
import comfy.lora
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..filters.lowpass import check_range
from ..media.weights import WeightsError
from ..motion.embedding import Adapter, IntensityEmbedding, load_adapter
from .adapter_families import Family, family_of, linear_widths
from .families.start_image import Cond
from .intensity import HONOURS_INTENSITY, INTENSITY_KEY, lend_intensities

# Names our wrappers, the adapter in the model's options, and its vector among a pass's inputs.
KEY = "unfreeze_adapter"
MAX_STRENGTH = 2.0


def apply_adapter(
    model: Any, path: Path, strength: float = 1.0, say: Callable[[str], None] = lambda _: None
) -> Any:
    """A clone of the model patcher that follows the intensities on its conditioning."""
    check_range("strength", strength, 0, MAX_STRENGTH)
    if KEY in model.model_options:
        raise ValueError(
            f"This model already has the adapter {model.model_options[KEY]}, and two would fight. "
            "Remove one, or turn off the miniature's `adapter`."
        )
    adapter, family = load_adapter(path), family_of(model)
    _check_fit(adapter, path.name, family, model.model.diffusion_model)

    patched = model.clone()
    lora = {name: t for name, t in adapter.named_tensors().items() if ".lora_" in name}
    targets = {f"diffusion_model.{n}": f"diffusion_model.{n}.weight" for n in adapter.layers}
    patched.add_patches(comfy.lora.load_lora(lora, targets), strength)
    patched.model_options[KEY] = path.name
    patched.model_options[HONOURS_INTENSITY] = True
    wrappers = _Wrappers(family, adapter.embedding, strength, say)
    patched.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, wrappers.start_run)
    patched.add_wrapper_with_key(WrappersMP.CALC_COND_BATCH, KEY, wrappers.embed)
    patched.add_wrapper_with_key(WrappersMP.APPLY_MODEL, KEY, wrappers.inject)
    return patched


def _check_fit(adapter: Adapter, name: str, family: Family, transformer: torch.nn.Module) -> None:
    if adapter.family != family.name:
        raise WeightsError(
            f"{name} is an adapter for {adapter.family}, but this model is {family.name}. "
            "Choose an adapter that was trained for this model."
        )
    layers = {layer: linear_widths(module) for layer, module in transformer.named_modules()}
    if (
        adapter.embedding.width != family.width(transformer)
        or any(layers.get(layer) != widths for layer, widths in adapter.layers.items())
        or family.layers(transformer).keys() - adapter.layers.keys()
    ):
        raise WeightsError(
            f"{name} was trained for a {family.name} model of another size. "
            "Choose an adapter that was trained for this model."
        )


@dataclass(frozen=True)
class _Wrappers:
    family: Family
    embedding: IntensityEmbedding
    strength: float
    say: Callable[[str], None]

    def start_run(self, executor: Any, *args: Any, **kwargs: Any) -> Any:
        conds = executor.class_obj.conds  # this run's own copy
        positive = conds.get("positive") or []
        for name in conds.keys() - {"positive"}:
            conds[name] = lend_intensities(positive, conds[name])
        self.say(self._report(positive))
        return executor(*args, **kwargs)

    def embed(
        self, executor: Any, model: Any, conds: list[list[Cond] | None], *args: Any, **kwargs: Any
    ) -> Any:
        """Make each cond's vector a model input, which the host then batches with the others."""

        def embedded(cond: Cond) -> Cond:
            if INTENSITY_KEY in cond:
                vector = self.embedding(torch.tensor([cond[INTENSITY_KEY]], dtype=torch.float32))
            else:
                vector = torch.zeros(1, self.embedding.width)  # trained to mean "any motion"
            extra = {KEY: comfy.conds.CONDRegular(self.strength * vector)}
            return cond | {"model_conds": cond["model_conds"] | extra}

        branches = [branch and [embedded(cond) for cond in branch] for branch in conds]
        return executor(model, branches, *args, **kwargs)

    def inject(self, executor: Any, *args: Any, **kwargs: Any) -> Any:
        vectors: Tensor | None = kwargs.pop(KEY, None)
        if vectors is None:
            raise ValueError(
                "The adapter cannot pass intensities through this sampler, which calls the model "
                "without ComfyUI's conditioning. Use a stock sampler, or remove the adapter."
            )
        with self.family.adding(executor.class_obj.diffusion_model, vectors):
            return executor(*args, **kwargs)

    def _report(self, positive: list[Cond]) -> str:
        asked = dict.fromkeys(cond[INTENSITY_KEY] for cond in positive if INTENSITY_KEY in cond)
        if self.strength == 0:
            return "The adapter is off: strength is 0."
        if not asked:
            return (
                "The adapter was given no intensities, so the seed chooses the motion. "
                "Put Set Object and Camera Motion (MotionStoneIntensity) on the positive."
            )
        pairs = "; ".join(f"object motion {o:g}, camera motion {c:g}" for o, c in asked)
        return f"The adapter asks for {pairs}."
