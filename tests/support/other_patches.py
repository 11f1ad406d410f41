"""The patches, caches and guiders that users put beside a lever, for the tiny Wan."""

import comfy.samplers
import comfy.sd
import torch
from comfy.patcher_extension import WrappersMP
from comfy_extras import nodes_cfg, nodes_custom_sampler, nodes_easycache, nodes_slg
from comfy_extras.nodes_apg import APG
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from comfy_extras.nodes_model_advanced import RescaleCFG
from comfy_extras.nodes_nag import NAGuidance
from comfy_extras.nodes_perpneg import PerpNegGuider
from comfy_extras.nodes_tcfg import TCFG
from tiny_jobs import reference_job, seeded


def lora(model):
    name = "diffusion_model.blocks.0.self_attn.v"
    weights = {
        f"{name}.lora_up.weight": seeded(48, 4, seed=0) / 4,
        f"{name}.lora_down.weight": seeded(4, 48, seed=1) / 4,
    }
    return comfy.sd.load_lora_for_models(model, None, weights, 1.0, 0)[0]


def context_windows(model):
    return WanContextWindowsManualNode.execute(
        model, 5, 4, "standard_static", 1, False, "pyramid", freenoise=False
    )[0]


PATCHES = {
    "RescaleCFG": lambda m: RescaleCFG().patch(m, 0.7)[0],
    "CFGNorm": lambda m: nodes_cfg.CFGNorm.execute(m, 1.0)[0],
    "CFGZeroStar": lambda m: nodes_cfg.CFGZeroStar.execute(m)[0],
    "APG": lambda m: APG.execute(m, 0.5, 5.0, 0.2)[0],
    "TCFG": lambda m: TCFG.execute(m)[0],
    "NAG": lambda m: NAGuidance.execute(m, 5.0, 0.5, 1.5)[0],
    "SLG": lambda m: nodes_slg.SkipLayerGuidanceDiT.execute(m, 2.0, 0.0, 0.5, "1")[0],
    "SLGSimple": lambda m: nodes_slg.SkipLayerGuidanceDiTSimple.execute(m, 0.0, 0.5, "1")[0],
    "LoRA": lora,
    "context_windows": context_windows,
}


def tea_cache(model):
    """Works as that pack does: a switch set before each pass, and one residual a branch."""
    model, residuals = model.clone(), {}

    def switch_on(apply_model, call):
        call["c"]["transformer_options"]["enable_teacache"] = True
        return apply_model(call["input"], call["timestep"], **call["c"])

    def always_reuse(executor, x, *args, **kwargs):
        options = next(a for a in args if isinstance(a, dict))
        branches = options["cond_or_uncond"]
        if not (options["enable_teacache"] and residuals.keys() >= set(branches)):
            output = executor(x, *args, **kwargs)
            residuals.update(zip(branches, output.chunk(len(branches)), strict=True))
        return torch.cat([residuals[branch] for branch in branches])

    model.set_model_unet_function_wrapper(switch_on)
    model.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "tea", always_reuse)
    return model


CACHES = {
    "EasyCache": lambda m: nodes_easycache.EasyCacheNode.execute(m, 100.0, 0.0, 1.0, False)[0],
    "LazyCache": lambda m: nodes_easycache.LazyCacheNode.execute(m, 100.0, 0.0, 1.0, False)[0],
    "TeaCache": tea_cache,
}


def on_two_devices(model):
    model, second = model.clone(), reference_job().model
    second.load_device = second.offload_device = torch.device("cpu", 1)
    second.is_multigpu_base_clone = True
    model.set_additional_models("multigpu", [second])
    return model


GUIDERS = {
    "DualCFG": lambda m, j: nodes_custom_sampler.DualCFGGuider.execute(
        m, j.positive, j.positive, j.negative, 3.0, 3.0, "regular"
    ),
    "PerpNeg": lambda m, j: PerpNegGuider.execute(m, j.positive, j.negative, j.negative, 3.0, 1.0),
    "DualModel": lambda m, j: nodes_custom_sampler.DualModelGuider.execute(
        m, j.positive, 3.0, j.model, j.negative
    ),
}


def is_first(call):
    return call["sigma"][0] >= call["model_options"]["transformer_options"]["sample_sigmas"][0]


def no_velocity(model):
    model.set_model_sampler_cfg_function(lambda call: call["cond"] * (not is_first(call)))


def empty_prediction(model):
    model.set_model_sampler_post_cfg_function(lambda call: call["denoised"] * (not is_first(call)))


def with_attention(model, override):
    """As the nodes that choose an attention backend do."""
    model = model.clone()
    model.model_options["transformer_options"]["optimized_attention_override"] = override
    return model
