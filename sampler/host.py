"""ComfyUI's sampling hooks, by name. Only this file knows their argument order and private keys."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial, wraps
from typing import Any

import comfy.conds
import comfy.model_patcher
import comfy.samplers
import comfy.utils
import torch
from comfy.patcher_extension import WrappersMP
from torch import Size, Tensor

Cond = dict[str, Any]
Options = dict[str, Any]  # a model's, or one run's copy of them
Callback = Callable[[int, Any, Any, int], Any]  # step, prediction, noisy latent, steps in all

_BRANCHES = "sampler_calc_cond_batch_function"


class HostError(RuntimeError):
    """This ComfyUI lacks a hook that the pack needs."""

    def __init__(self, lack: str) -> None:
        super().__init__(
            f"Unfreeze cannot work with this ComfyUI, {lack}. Update both, or bypass this node."
        )


@dataclass(frozen=True)
class SamplerCall:
    """One call of a sampler. With sound, its tensors are video and sound packed flat."""

    noise: Tensor
    latent_image: Tensor
    sampler: Any
    sigmas: Tensor
    denoise_mask: Tensor | None
    callback: Callback | None
    disable_pbar: bool
    seed: int | None
    latent_shapes: list[Size]
    # What follows is no argument of the host's.
    executor: Any
    conds: dict[str, list[Cond]]  # as the nodes gave them
    later: dict[str, Any]  # arguments that a newer host has added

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
        return None if self.denoise_mask is None else self.video_of(self.denoise_mask)

    @property
    def adds_noise(self) -> bool:
        """False where the sampler goes on from the noise that another has left."""
        return bool(self.noise.any())

    @property
    def sampler_function(self) -> Any:
        return getattr(self.sampler, "sampler_function", type(self.sampler))

    @property
    def is_stock_sampler(self) -> bool:
        return getattr(self.sampler_function, "__module__", "").startswith("comfy.")

    @property
    def may_drop_a_sigma(self) -> bool:
        """KSampler plans one step more for these samplers, and leaves out the last but one."""
        name = getattr(self.sampler_function, "__name__", "")
        return name.startswith(("sample_unipc", "sample_dpm_2"))

    def first(self, key: str) -> Any:
        """The value of a key in the positive conditioning, or None."""
        return next((cond[key] for cond in self.positive if cond.get(key) is not None), None)

    def video_of(self, packed: Tensor) -> Tensor:
        video: Tensor = comfy.utils.unpack_latents(packed, self.latent_shapes)[0]
        return video

    def with_video(self, packed: Tensor, video: Tensor) -> Tensor:
        """`packed` with another video beside its sound."""
        _, *sound = comfy.utils.unpack_latents(packed, self.latent_shapes)
        joined: Tensor = comfy.utils.pack_latents([video, *sound])[0] if sound else video
        return joined

    def but(self, **changes: Any) -> "SamplerCall":
        return replace(self, **changes)

    @contextmanager
    def own_options(self) -> Iterator[Options]:
        """Options to add hooks to, for the runs inside the block alone."""
        original = self.options
        self.guider.model_options = comfy.model_patcher.create_model_options_clone(original)
        try:
            yield self.options
        finally:
            self.guider.model_options = original

    def run(self) -> Tensor:
        """Sample, through the wrappers inside ours. A run uses up its conds, so it gets copies."""
        self.guider.conds = {name: [*map(dict, each)] for name, each in self.conds.items()}
        *arguments, shapes = (getattr(self, name) for name in _SAMPLER_ARGUMENTS)
        samples: Tensor = self.executor(*arguments, latent_shapes=shapes, **self.later)
        return samples

    def sampler_from(self, samples: Tensor) -> Any:
        """The sampler, going on from `samples`. As its latent they would spoil the held frames."""
        sampler, model = self.sampler, self.patcher.model
        sampling = self.patcher.get_model_object("model_sampling")

        @wraps(sampler.sampler_function)
        def sample(denoiser: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Any:
            denoiser.noise = self.noise.to(x)  # for the parts under a noise mask
            clean = model.process_latent_in(samples.to(x))
            noisy = sampling.noise_scaling(sigmas[0], torch.zeros_like(x), clean)
            return sampler.sampler_function(denoiser, noisy, sigmas, **options)

        return comfy.samplers.KSAMPLER(sample, sampler.extra_options)

    def encoded(self, name: str) -> list[Cond]:
        """During a run: the "positive" or "negative" conds with their model inputs."""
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


_SAMPLER_ARGUMENTS = [field.name for field in fields(SamplerCall)][:-3]


def wrap_sampler(
    model: Any, key: str, wrapper: Callable[[SamplerCall], Tensor], *, outermost: bool = False
) -> Any:
    """A clone of the model patcher whose samplers run `wrapper`, in place of any under `key`."""
    taken = list(inspect.signature(comfy.samplers.CFGGuider.outer_sample).parameters)[1:]
    # A pack may have wrapped that method in one that takes *args.
    if "noise" in taken and taken[: len(_SAMPLER_ARGUMENTS)] != _SAMPLER_ARGUMENTS:
        raise HostError(f"whose samplers take ({', '.join(taken)})")

    def wrapped(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
        given = dict(zip(_SAMPLER_ARGUMENTS, args, strict=False)) | kwargs
        known = {name: given.pop(name, None) for name in _SAMPLER_ARGUMENTS}
        conds = dict(executor.class_obj.conds)
        return wrapper(SamplerCall(**known, executor=executor, conds=conds, later=given))

    patched = model.clone()
    _add(patched.wrappers, "OUTER_SAMPLE", key, wrapped, outermost)
    return patched


def wrap_network(model: Any, key: str, wrapper: Callable[..., Tensor]) -> None:
    """On a model that we load: `wrapper(forward, *args, **kwargs)` runs in the network's place."""
    _add(model.wrappers, "DIFFUSION_MODEL", key, wrapper, outermost=False)


def _hook(name: str) -> str:
    if not hasattr(WrappersMP, name):
        raise HostError(f"which has no {name} hook")
    return str(getattr(WrappersMP, name))


def _add(wrappers: dict[str, Any], hook: str, key: str, wrapper: Any, outermost: bool) -> None:
    others = {name: each for name, each in wrappers.get(_hook(hook), {}).items() if name != key}
    ours = {key: [wrapper]}
    wrappers[_hook(hook)] = ours | others if outermost else others | ours


def _wrappers(options: Options) -> dict[str, Any]:
    wrappers: dict[str, Any] = options["transformer_options"].setdefault("wrappers", {})
    return wrappers


def on_step(options: Options, key: str, callback: Callback) -> None:
    """Call back after each step, even under a patch that replaces the sampler's own callback."""

    def wrapped(executor: Any, *args: Any, **kwargs: Any) -> Any:
        guider, sigmas, extra, theirs, *rest = args

        def both(*progress: Any) -> None:
            if theirs is not None:
                theirs(*progress)
            callback(*progress)

        return executor(guider, sigmas, extra, both, *rest, **kwargs)

    _add(_wrappers(options), "SAMPLER_SAMPLE", key, wrapped, outermost=False)


def on_prediction(
    options: Options, key: str, wrapper: Callable[[Tensor, Tensor, Callable[[], Tensor]], Tensor]
) -> None:
    """Run `wrapper(x, sigma, predict)` whenever the sampler asks for a guided prediction."""

    def wrapped(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return wrapper(x, sigma, partial(executor, x, sigma, *args, **kwargs))

    _add(_wrappers(options), "PREDICT_NOISE", key, wrapped, outermost=True)


def on_conds(options: Options, key: str, change: Callable[[Cond], Cond]) -> None:
    """Change each cond just before the host batches it with the others."""

    def wrapped(executor: Any, model: Any, conds: Any, *args: Any, **kwargs: Any) -> Any:
        changed = [branch and [*map(change, branch)] for branch in conds]
        return executor(model, changed, *args, **kwargs)

    _add(_wrappers(options), "CALC_COND_BATCH", key, wrapped, outermost=False)


@dataclass
class Pass:
    """One batch on its way into the model."""

    x: Tensor
    sigma: Tensor
    inputs: dict[str, Any]
    _executor: Any
    _between: list[Any]
    _options: Options

    @property
    def network(self) -> torch.nn.Module:
        network: torch.nn.Module = self._executor.class_obj.diffusion_model
        return network

    @property
    def video_shape(self) -> Size:
        return Size(self.inputs.get("latent_shapes", [self.x.shape])[0])

    @property
    def positive_part(self) -> int | None:
        """Which of the batch's equal parts is the positive's."""
        branches: list[int] = self._options.get("cond_or_uncond", [])
        return branches.index(0) if 0 in branches else None

    def run(self) -> Tensor:
        denoised: Tensor = self._executor(
            self.x, self.sigma, *self._between, self._options, **self.inputs
        )
        return denoised

    def pause_teacache(self) -> None:
        """TeaCache sets its switch just before each pass, and its model code reads it after."""
        if "enable_teacache" in self._options:
            self._options["enable_teacache"] = False

    def watch_block(self, index: int, watcher: Callable[[Tensor], None]) -> None:
        """Show `watcher` the video tokens that leave a block of the transformer."""
        replaced, key = self._options.get("patches_replace", {}), ("double_block", index)
        patch = replaced.get("dit", {}).get(key)

        def watch(inputs: dict[str, Any], extra: dict[str, Any]) -> Any:
            outputs = patch(inputs, extra) if patch else extra["original_block"](inputs)
            tokens = outputs["img"]
            watcher(tokens if isinstance(tokens, Tensor) else tokens[0])  # LTX-2 adds its sound
            return outputs

        blocks = replaced.get("dit", {}) | {key: torch.compiler.disable(watch)}
        self._options = self._options | {"patches_replace": replaced | {"dit": blocks}}


def on_pass(options: Options, key: str, wrapper: Callable[[Pass], Tensor]) -> None:
    def wrapped(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **inputs: Any) -> Tensor:
        *between, transformer_options = args
        return wrapper(Pass(x, sigma, inputs, executor, between, transformer_options))

    _add(_wrappers(options), "APPLY_MODEL", key, wrapped, outermost=False)


@dataclass(frozen=True)
class Branches:
    """The host's request for the positive and negative predictions, which it then combines."""

    _arguments: dict[str, Any]
    _predict: Callable[[dict[str, Any]], list[Tensor]]

    @property
    def conds(self) -> list[Any]:
        """The positive's and the negative's, which is None at cfg 1."""
        return list(self._arguments["conds"])

    @property
    def x(self) -> Tensor:
        x: Tensor = self._arguments["input"]
        return x

    @property
    def sigma(self) -> Tensor:
        sigma: Tensor = self._arguments["sigma"]
        return sigma

    @property
    def _options(self) -> Options:
        options: Options = self._arguments["model_options"]
        return options

    @property
    def has_several_gpus(self) -> bool:
        return "multigpu_clones" in self._options

    def predict(self, conds: list[Any], x: Tensor) -> list[Tensor]:
        return list(self._predict(self._arguments | {"conds": conds, "input": x}))

    def weight(self, *, noisy: float = 0, output: float = 0) -> float:
        """A prediction is linear in the noisy input and the model's output: one of its weights."""
        sigma, sampling = self.sigma[:1], self._arguments["model"].model_sampling
        unit = torch.ones_like(sigma)
        return float(sampling.calculate_denoised(sigma, unit * output, unit * noisy))

    def mask_now(self, mask: Tensor, guider: Any) -> Tensor:
        """The noise mask at this step, since DifferentialDiffusion changes it."""
        if reshape := self._options.get("denoise_mask_function"):
            sigmas = self._options["transformer_options"]["sample_sigmas"]
            mask = reshape(self.sigma, mask, extra_options={"model": guider, "sigmas": sigmas})
        return mask

    def without_easycache(self) -> "Branches":
        wrappers = {
            hook: {key: chain for key, chain in keyed.items() if key != "easycache"}
            for hook, keyed in _wrappers(self._options).items()
        }
        transformer_options = self._options["transformer_options"] | {"wrappers": wrappers}
        options = self._options | {"transformer_options": transformer_options}
        return replace(self, _arguments=self._arguments | {"model_options": options})


def on_branches(options: Options, predict: Callable[[Branches], list[Tensor]]) -> None:
    """Let `predict` make both branches, on top of any other patch that does."""

    def stock(arguments: dict[str, Any]) -> list[Tensor]:
        names = ("model", "conds", "input", "sigma", "model_options")
        return list(comfy.samplers.calc_cond_batch(*(arguments[name] for name in names)))

    inner = options.get(_BRANCHES, stock)
    options[_BRANCHES] = lambda arguments: predict(Branches(arguments, inner))


def pause_lazycache(options: Options, is_paused: Callable[[Tensor], bool]) -> None:
    """LazyCache skips whole steps before the branches are asked for."""

    def gated(lazycache: Any, executor: Any, x: Tensor, sigma: Tensor, *rest: Any) -> Any:
        if is_paused(sigma):
            return executor(x, sigma, *rest)
        return lazycache(executor, x, sigma, *rest)

    keyed = _wrappers(options).get(_hook("PREDICT_NOISE"), {})
    if "lazycache" in keyed:
        keyed["lazycache"] = [partial(gated, wrapper) for wrapper in keyed["lazycache"]]


def model_inputs(cond: Cond) -> dict[str, Any]:
    inputs: dict[str, Any] = cond["model_conds"]
    return inputs


def with_model_inputs(cond: Cond, inputs: dict[str, Any]) -> Cond:
    """A copy of a cond. Tensors among `inputs` are batched, and reach `Pass.inputs`."""
    batched = {
        name: comfy.conds.CONDRegular(value) if isinstance(value, Tensor) else value
        for name, value in inputs.items()
    }
    return cond | {"model_conds": model_inputs(cond) | batched}


class _CheckedInputs(dict[str, Any]):
    check: Callable[[], None]

    def copy(self) -> dict[str, Any]:
        self.check()
        return dict(self)


def checked_by_samplers(conditioning: Any, check: Callable[[], None]) -> Any:
    """A copy of a node's conditioning that calls `check` in every sampler, before the first pass.

    The host copies a cond's model inputs then. A `comfy.hooks.Hook` would be called as well, but
    any hook makes the host load the model a second time, without its dynamic memory management.
    """
    checked = []
    for text, values in conditioning:
        inputs = _CheckedInputs(values.get("model_conds", {}))
        inputs.check = check
        checked.append([text, values | {"model_conds": inputs}])
    return checked
