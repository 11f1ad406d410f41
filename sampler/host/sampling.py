"""One call of a sampler, as ComfyUI's outermost sampling hook sees it."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import comfy.model_patcher
import comfy.nested_tensor
import comfy.samplers
import comfy.utils
import torch
from comfy.model_base import BaseModel
from torch import Size, Tensor

from .conds import ID_KEY, Cond, model_inputs
from .hooks import HostError, ModelPass, Options, StepCallback, add_wrapper


@dataclasses.dataclass(frozen=True)
class SamplerCall:
    """The arguments of `CFGGuider.outer_sample`. With audio, its latents are packed flat."""

    noise: Tensor
    latent_image: Tensor
    sampler: Any
    sigmas: Tensor
    denoise_mask: Tensor | None
    callback: StepCallback | None
    disable_pbar: bool
    seed: int | None
    latent_shapes: list[Size]
    # The last three fields are not among those arguments.
    executor: Any
    conds: dict[str, list[Cond]]  # as the nodes gave them, before the host encodes them
    extra_kwargs: dict[str, Any]  # arguments that a newer host has added

    @property
    def guider(self) -> Any:
        return self.executor.class_obj

    @property
    def patcher(self) -> Any:
        return self.guider.model_patcher

    @property
    def options(self) -> Options:
        options: Options = self.guider.model_options
        return options

    @property
    def positive(self) -> list[Cond]:
        return self.conds.get("positive") or []

    @property
    def negative(self) -> list[Cond]:
        return self.conds.get("negative") or []

    @property
    def video(self) -> Tensor:
        """The latent's video: (batch, channels, frames, height, width)."""
        return self.video_of(self.latent_image)

    @property
    def noise_mask(self) -> Tensor | None:
        """The video's part of the mask. Where it is 0, the latent is held as given."""
        return None if self.denoise_mask is None else self.video_of(self.denoise_mask)

    @property
    def has_sound(self) -> bool:
        return len(self.latent_shapes) > 1

    @property
    def adds_noise(self) -> bool:
        """False if this sampler continues from an earlier one's leftover noise."""
        return bool(self.noise.any())

    @property
    def sampler_function(self) -> Any:
        return getattr(self.sampler, "sampler_function", type(self.sampler))

    @property
    def is_stock_sampler(self) -> bool:
        return getattr(self.sampler_function, "__module__", "").startswith("comfy.")

    @property
    def can_resume(self) -> bool:
        """Whether `resuming_sampler` works. dpm_fast and dpm_adaptive choose their own steps."""
        name = getattr(self.sampler_function, "__name__", "")
        is_adaptive = name.startswith(("dpm_fast", "dpm_adaptive"))
        return hasattr(self.sampler, "sampler_function") and not is_adaptive

    @property
    def discards_penultimate_sigma(self) -> bool:
        """KSampler makes a schedule one step longer for these samplers, and drops that sigma."""
        name = getattr(self.sampler_function, "__name__", "")
        return name.startswith(("sample_unipc", "sample_dpm_2"))

    @property
    def model_sees_held_frames_clean(self) -> bool:
        """By default the host noises the frames under a noise mask like all the others."""
        return type(self.patcher.model).scale_latent_inpaint is not BaseModel.scale_latent_inpaint

    @property
    def has_ic_lora(self) -> bool:
        """Whether the model has one of LTX's in-context LoRAs, which take a control video."""
        metadata = self.patcher.get_attachment("lora_metadata") or {}
        return any(key.endswith("reference_downscale_factor") for key in metadata)

    def positive_value(self, key: str) -> Any:
        """The value of `key` in the first positive cond that has one, or None."""
        return next((cond[key] for cond in self.positive if cond.get(key) is not None), None)

    def video_of(self, packed: Tensor) -> Tensor:
        video: Tensor = comfy.utils.unpack_latents(packed, self.latent_shapes)[0]
        return video

    def with_video(self, packed: Tensor, video: Tensor) -> Tensor:
        """`packed` with its video replaced and its audio kept."""
        _, *audio = comfy.utils.unpack_latents(packed, self.latent_shapes)
        joined: Tensor = comfy.utils.pack_latents([video, *audio])[0] if audio else video
        return joined

    def unpacked(self, packed: Tensor) -> Any:
        """A latent as the `samples` of a node's LATENT."""
        parts = comfy.utils.unpack_latents(packed, self.latent_shapes)
        return comfy.nested_tensor.NestedTensor(parts) if self.has_sound else packed

    def replace(self, **changes: Any) -> "SamplerCall":
        return dataclasses.replace(self, **changes)

    @contextmanager
    def temporary_options(self) -> Iterator[Options]:
        """A copy of the options to add hooks to, which only the runs inside the block use."""
        original = self.options
        self.guider.model_options = comfy.model_patcher.create_model_options_clone(original)
        try:
            yield self.options
        finally:
            self.guider.model_options = original

    def run(self) -> Tensor:
        """Sample, through the wrappers inside ours."""
        # The host changes the conds in place, so each run gets copies.
        self.guider.conds = {name: [*map(dict, conds)] for name, conds in self.conds.items()}
        *arguments, shapes = (getattr(self, name) for name in _SAMPLER_ARGUMENTS)
        samples: Tensor = self.executor(*arguments, latent_shapes=shapes, **self.extra_kwargs)
        return samples

    def resuming_sampler(self, samples: Tensor) -> Any:
        """This call's sampler, made to start from the noisy `samples`.

        Passing them as `latent_image` would not do: the held frames are read from that too.
        """
        sampler, model = self.sampler, self.patcher.model
        sampling = self.patcher.get_model_object("model_sampling")

        @wraps(sampler.sampler_function)
        def sample(denoiser: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Any:
            denoiser.noise = self.noise.to(x)  # for the parts under a noise mask
            latent = model.process_latent_in(samples.to(x))
            start = sampling.noise_scaling(sigmas[0], torch.zeros_like(x), latent)
            return sampler.sampler_function(denoiser, start, sigmas, **options)

        return comfy.samplers.KSAMPLER(sample, sampler.extra_options)

    def positive_chunks(self, model_pass: ModelPass) -> list[bool]:
        """During a run: whether each chunk of a pass's batch is the positive's, under any guider.

        The host mirrors a positive's area into the negative under the same id. Only there does the
        branch's number decide, since guiders order their branches as they like.
        """
        ids = {name: {c[ID_KEY] for c in conds or ()} for name, conds in self.guider.conds.items()}
        positive = ids.pop("positive", set())
        options = model_pass.transformer_options
        return [
            cond in positive and (branch == 0 or not any(cond in other for other in ids.values()))
            for cond, branch in zip(options["uuids"], options["cond_or_uncond"], strict=True)
        ]

    def encoded_conds(self, name: str) -> list[Cond]:
        """During a run: the "positive" or "negative" conds, with their model inputs."""
        conds: list[Cond] = self.guider.conds[name]
        return conds

    def encode(self, cond: Cond, x: Tensor) -> dict[str, Any]:
        """During a run: the model inputs that the host makes from a cond."""
        (encoded,) = comfy.samplers.encode_model_conds(
            model_function=self.patcher.model.extra_conds,
            conds=[cond],
            noise=x,
            device=x.device,
            prompt_type="positive",
            latent_image=self.latent_image,
            denoise_mask=self.denoise_mask,
            seed=self.seed,
            latent_shapes=self.latent_shapes,
        )
        return model_inputs(encoded)

    def inpainted(self, latent: Tensor, x: Tensor, sigma: Tensor, mask: Tensor) -> Tensor:
        """What the host writes into `x` where `mask` holds `latent`, leaving out the noise."""
        held: Tensor = self.patcher.model.scale_latent_inpaint(
            x=x, sigma=sigma, noise=torch.zeros_like(x), latent_image=latent, denoise_mask=mask
        )
        return held

    def unsliced_sigmas(self) -> tuple[list[float], int] | None:
        """The values of the tensor that `sigmas` is a slice of, and the slice's offset.

        KSamplerAdvanced, SplitSigmas and `denoise` give a view, whose storage has the whole.
        """
        length = self.sigmas.untyped_storage().nbytes() // self.sigmas.element_size()
        if length == len(self.sigmas) or not self.sigmas.is_contiguous():
            return None
        whole = self.sigmas.as_strided((length,), (1,), 0)
        return whole.tolist(), int(self.sigmas.storage_offset())


_SAMPLER_ARGUMENTS = [field.name for field in dataclasses.fields(SamplerCall)][:-3]


def wrap_sampler(
    model: Any, key: str, wrapper: Callable[[SamplerCall], Tensor], *, outermost: bool = False
) -> Any:
    """A clone of the model patcher whose samplers run `wrapper`, in place of any under `key`."""
    parameters = list(inspect.signature(comfy.samplers.CFGGuider.outer_sample).parameters)[1:]
    # Another pack may have wrapped that method in one that takes *args.
    if "noise" in parameters and parameters[: len(_SAMPLER_ARGUMENTS)] != _SAMPLER_ARGUMENTS:
        raise HostError(f"whose samplers take ({', '.join(parameters)})")

    def wrapped(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
        given = dict(zip(_SAMPLER_ARGUMENTS, args, strict=False)) | kwargs
        known = {name: given.pop(name, None) for name in _SAMPLER_ARGUMENTS}
        conds = dict(executor.class_obj.conds)
        return wrapper(SamplerCall(**known, executor=executor, conds=conds, extra_kwargs=given))

    patched = model.clone()
    add_wrapper(patched.wrappers, "OUTER_SAMPLE", key, wrapped, outermost=outermost)
    return patched
