"""The tiny models in each way that users store weights, on whatever device the host now has."""

import comfy.sd
import tiny_models
import torch

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp8": torch.float8_e4m3fn}
STORAGES = (*DTYPES, "scaled fp8")


def load_stored(family, storage):
    weights = tiny_models.weights(family)
    if storage == "scaled fp8":  # as ComfyUI's own Wan 2.2 files are
        for name in [n for n, w in weights.items() if "blocks" in n and w.ndim == 2]:
            if name.endswith(".weight"):
                scale = weights[name].abs().max() / 448
                weights[name] = (weights[name] / scale).to(DTYPES["fp8"])
                weights[name.removesuffix("weight") + "scale_weight"] = scale
        weights["scaled_fp8"] = torch.zeros(2, dtype=DTYPES["fp8"])
    return comfy.sd.load_diffusion_model_state_dict(
        weights, {"dtype": DTYPES.get(storage)}, tiny_models.metadata(family)
    )
