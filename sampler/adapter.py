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
from . import host, record
from .families import adapter_sites
from .families.family import AdapterSites, linear_widths
from .host import Cond, Pass, SamplerCall
from .intensity import INTENSITY_KEY, Intensities, asked_of, honour, lend_intensities
from .job import running_node

# Names our wrappers, the adapter in the model's options, and its vector among a pass's inputs.
KEY = "unfreeze_adapter"
MAX_STRENGTH = 2.0


@dataclass(frozen=True)
class AdapterFacts(record.Facts):
    kind: ClassVar[str] = "adapter"

    file: str
    strength: float
    asked: list[Intensities]

    def text(self) -> str:
        if self.strength == 0:
            return "The adapter is off: strength is 0."
        if not self.asked:
            return (
                "The adapter was given no intensities, so the seed chooses the motion. "
                "Put Ask for Motion (MotionStoneIntensity) on the positive."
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
    _check_fit(adapter, path.name, sites, model.model.diffusion_model)

    patch = _Patch(sites, adapter.embedding, strength, running_node())
    patched = host.wrap_sampler(model, KEY, record.recorded(patch.sample))
    lora = {name: t for name, t in adapter.named_tensors().items() if ".lora_" in name}
    targets = {f"diffusion_model.{n}": f"diffusion_model.{n}.weight" for n in adapter.layers}
    patched.add_patches(comfy.lora.load_lora(lora, targets), strength)
    patched.model_options[KEY] = path.name
    return patched


def _check_fit(adapter: Adapter, name: str, sites: AdapterSites, transformer: Any) -> None:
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
class _Patch:
    sites: AdapterSites
    embedding: IntensityEmbedding
    strength: float
    node: str | None

    def sample(self, call: SamplerCall) -> Tensor:
        conds = {
            name: each if name == "positive" else lend_intensities(call.positive, each)
            for name, each in call.conds.items()
        }
        honour(asked_of(cond for each in conds.values() for cond in each))
        facts = AdapterFacts(call.options[KEY], self.strength, asked_of(call.positive))
        record.note(facts, self.node, early=True)
        with call.own_options() as options:
            host.on_conds(options, KEY, self._embed)
            host.on_pass(options, KEY, self._inject)
            return call.but(conds=conds).run()

    def _embed(self, cond: Cond) -> Cond:
        if INTENSITY_KEY in cond:
            vector = self.embedding(torch.tensor([cond[INTENSITY_KEY]], dtype=torch.float32))
        else:
            vector = torch.zeros(1, self.embedding.width)  # trained to mean "any motion"
        return host.with_model_inputs(cond, {KEY: self.strength * vector})

    def _inject(self, batch: Pass) -> Tensor:
        vectors: Tensor | None = batch.inputs.pop(KEY, None)
        if vectors is None:
            raise ValueError(
                "The adapter cannot pass intensities through this sampler, which calls the model "
                "without ComfyUI's conditioning. Use a stock sampler, or remove the adapter."
            )
        with self.sites.adding(batch.network, vectors):
            return batch.run()
