"""Shrinking a real workflow: its loaders and sizes are swapped, and nothing else."""

import json
import re
import shutil
import uuid
from copy import deepcopy
from itertools import groupby
from pathlib import Path

import tiny_models
import torch
from safetensors.torch import save_file

from unfreeze.client.graph import is_link

FAMILIES = ("wan21", "wan22", "wan22_5b", "ltxv", "ltx23", "hunyuan15")
FAMILIES += ("cogvideox", "kandinsky5", "minimax_h3")
MODEL, CLIP, VAE, AUDIO_VAE, CLIP_VISION, UPSCALER = range(6)  # the outputs of StandIn
LOADERS = {
    "UNETLoader": [MODEL],
    "UnfreezeCogVideoXLoader": [MODEL],
    "CheckpointLoaderSimple": [MODEL, CLIP, VAE],
    "CLIPLoader": [CLIP],
    "DualCLIPLoader": [CLIP],
    "LTXAVTextEncoderLoader": [CLIP],
    "VAELoader": [VAE],
    "LTXVAudioVAELoader": [AUDIO_VAE],
    "CLIPVisionLoader": [CLIP_VISION],
    "LatentUpscaleModelLoader": [UPSCALER],
}
SIZES = {"width": 128, "height": 96, "length": 9, "frames_number": 9, "longer_edge": 128}
SIZES |= {"megapixels": 0.012}


def install(base, families=FAMILIES):
    """Put the stand-in nodes, tiny checkpoints and LoRAs into a ComfyUI's base folder."""
    for folder in ("custom_nodes/stand_ins", "models/diffusion_models", "models/loras"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("stand_in_nodes.py")
    shutil.copy(source, base / "custom_nodes/stand_ins/__init__.py")
    for family in families:
        name = f"{family}.safetensors"
        tiny_models.write_checkpoint(family, base / "models/diffusion_models" / name)
        weights = tiny_models.weights(family).items()
        key, weight = next((k, w) for k, w in weights if "blocks" in k and w.ndim == 2)
        layer = f"diffusion_model.{key.removesuffix('.weight')}"
        lora = {
            f"{layer}.lora_up.weight": torch.full((weight.shape[0], 1), 0.1),
            f"{layer}.lora_down.weight": torch.full((1, weight.shape[1]), 0.1),
        }
        save_file(lora, base / "models/loras" / name)
    # Causal Forcing has Wan's weights, and the host knows it by a flag in the file.
    config = {"transformer": tiny_models.FAMILIES["wan_t2v"].sizes | {"causal_ar": True}}
    causal = base / "models/diffusion_models/causal_forcing.safetensors"
    save_file(tiny_models.weights("wan_t2v"), causal, {"config": json.dumps(config)})


def shrink(graph, family):
    graph, job = deepcopy(graph), uuid.uuid4().hex
    width = tiny_models.FAMILIES["wan_t2v" if family == "causal_forcing" else family].text_width
    # These follow `megapixels`.
    picture_sizes = {key for key, node in graph.items() if node["class_type"] == "GetImageSize"}
    slots = {}
    for node_id, node in graph.items():
        inputs = node["inputs"]
        if node["class_type"] in LOADERS:
            is_audio = "audio" in inputs.get("vae_name", "")
            slots[node_id] = [AUDIO_VAE] if is_audio else LOADERS[node["class_type"]]
            node.update(class_type="StandIn")
            node.update(inputs={"family": family, "text_width": width, "job": job})
        elif "lora_name" in inputs:
            inputs["lora_name"] = f"{family}.safetensors"
        elif node["class_type"] == "LoadImage":
            inputs["image"] = "example.png"
        for name, value in inputs.items():
            if _last(name) in SIZES and not (is_link(value) and value[0] in picture_sizes):
                inputs[name] = SIZES[_last(name)]
    for node in graph.values():
        for link in filter(is_link, node["inputs"].values()):
            if link[0] in slots:
                link[1] = slots[link[0]][link[1]]
    return graph


def steps_of(log):
    """Each sigma that the stand-in models were called at, in order, with its count of passes."""
    calls = re.findall(r"stand-in pass: ([\d.]+) x (\d+)", log)
    steps = groupby(calls, key=lambda call: float(call[0]))
    return [(sigma, sum(int(n) for _, n in step)) for sigma, step in steps]


def passes_by_step(log):
    return [passes for _, passes in steps_of(log)]


def predictions(log):
    """A checksum of what the stand-in models returned, for each call."""
    return re.findall(r"stand-in pass: .* gave (\S+)", log)


def _last(name):
    return name.rpartition(".")[2]
