"""Putting an adapter on a model: LoRA as weight patches, and the embedding at each pass."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import comfy.lora
import torch
from torch import Tensor

from ..filters.ranges import check_range
from ..media.weights import WeightsError
from ..motion.embedding import Adapter, IntensityEmbedding, load_adapter
from . import record, reporting
from .families import adapter_sites
from .families.family import AdapterSites, linear_widths
from .host import hooks
from .host.conds import Cond, with_model_inputs
from .host.graph import running_node
from .host.hooks import ModelPass
from .host.sampling import SamplerCall, wrap_sampler
from .intensity import INTENSITY_KEY, Intensities, copy_intensities, intensities_in, mark_handled

# The key of our wrappers, of the file's name in the model's options, and of the embedding among a
# pass's inputs.
KEY = "unfreeze_adapter"
MAX_STRENGTH = 2.0
BYPASSED = (
    "The adapter cannot act through this sampler, which calls the model without ComfyUI's "
    "conditioning. Use a stock sampler, or remove the adapter."
)


@dataclass(frozen=True)
class AdapterReport(record.RunReport):
    kind: ClassVar[str] = "adapter"

    file: str
    strength: float
    asked: list[Intensities]

    def text(self) -> str:
        if self.strength == 0:
            return "The adapter is off: strength is 0."
        if not self.asked:
            return (
                "The adapter was given no motion target, so the seed chooses the motion. "
                "Put Motion Target (MotionStoneIntensity) on the positive."
            )
        pairs = "; ".join(f"object motion {o:g}, camera motion {c:g}" for o, c in self.asked)
        return f"The adapter asks for {pairs}."


def apply_adapter(model: Any, path: Path, strength: float = 1.0) -> Any:
    """A clone of the model patcher that follows the intensities on its conditioning."""
    check_range("strength", strength, 0, MAX_STRENGTH)
    if KEY in model.model_options:
        raise ValueError(
            f"This model already has the adapter {model.model_options[KEY]}, and two would fight. "
            "Remove one, or turn off the miniature's `adapter`."
        )
    adapter, sites = load_adapter(path), adapter_sites(model)
    _check_fits_model(adapter, path.name, sites, model.model.diffusion_model)

    patch = _AdapterPatch(sites, adapter.embedding, strength, running_node())
    patched = wrap_sampler(model, KEY, reporting.recorded(patch.sample, patch.node))
    lora = {name: t for name, t in adapter.named_tensors().items() if ".lora_" in name}
    targets = {f"diffusion_model.{n}": f"diffusion_model.{n}.weight" for n in adapter.layers}
    patched.add_patches(comfy.lora.load_lora(lora, targets), strength)
    patched.model_options[KEY] = path.name
    return patched


def _check_fits_model(adapter: Adapter, name: str, sites: AdapterSites, transformer: Any) -> None:
    if adapter.family != sites.name:
        raise WeightsError(
            f"{name} is an adapter for {adapter.family}, but this model is {sites.name}. "
            "Choose an adapter that was trained for this model."
        )
    layers = {layer: linear_widths(module) for layer, module in transformer.named_modules()}
    if (
        adapter.embedding.width != sites.width(transformer)
        or any(layers.get(layer) != widths for layer, widths in adapter.layers.items())
        or sites.layers(transformer).keys() - adapter.layers.keys()
    ):
        raise WeightsError(
            f"{name} was trained for a {sites.name} model of another size. "
            "Choose an adapter that was trained for this model."
        )


@dataclass(frozen=True)
class _AdapterPatch:
    """Embeds each cond's intensities, and adds that to the time embedding of the cond's passes."""

    sites: AdapterSites
    embedding: IntensityEmbedding
    strength: float
    node: str | None

    def sample(self, call: SamplerCall) -> Tensor:
        conds = {
            name: each if name == "positive" else copy_intensities(call.positive, each)
            for name, each in call.conds.items()
        }
        mark_handled(intensities_in(cond for each in conds.values() for cond in each))
        report = AdapterReport(call.options[KEY], self.strength, intensities_in(call.positive))
        reporting.add(report, self.node, early=True)
        with call.temporary_options() as options:
            hooks.on_conds(options, KEY, self._embed)
            hooks.on_pass(options, KEY, self._inject)
            return call.replace(conds=conds).run()

    def _embed(self, cond: Cond) -> Cond:
        if INTENSITY_KEY in cond:
            vector = self.embedding(torch.tensor([cond[INTENSITY_KEY]], dtype=torch.float32))
        else:
            vector = torch.zeros(1, self.embedding.width)  # trained to mean "any motion"
        return with_model_inputs(cond, {KEY: self.strength * vector})

    def _inject(self, model_pass: ModelPass) -> Tensor:
        vectors: Tensor | None = model_pass.inputs.pop(KEY, None)
        if vectors is None:
            raise reporting.shown(ValueError(BYPASSED), self.node)
        with self.sites.add_to_time_embedding(model_pass.network, vectors):
            return model_pass.run()
