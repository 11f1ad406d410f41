"""A node pack for test servers: stand-ins for the models whose size cannot be shrunk.

The diffusion model is a tiny checkpoint of the host's real class, through the host's own loader.
"""

import inspect
import logging
import pkgutil
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType, SimpleNamespace

import comfy.clip_vision
import comfy.model_patcher
import nodes
import torch
from comfy.patcher_extension import WrappersMP
from torch.nn import functional as F

# family: (latent channels, frames to a latent frame, pixels to a latent pixel)
CODECS = {
    "wan21": (16, 4, 8),
    "wan22": (16, 4, 8),
    "causal_forcing": (16, 4, 8),
    "wan22_5b": (48, 4, 16),
    "ltxv": (128, 8, 32),
    "ltx23": (128, 8, 32),
    "hunyuan15": (32, 4, 16),
    "cogvideox": (16, 4, 8),
    "kandinsky5": (16, 4, 8),
    "minimax_h3": (24, 4, 16),
}


def seeded(key, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(key.encode())))


def same(value):
    return value


class TextEncoder:
    def __init__(self, family, width):
        self.width = width
        self.extras = {"attention_mask": torch.ones(1, 8).long()} if family == "ltxv" else {}

    def tokenize(self, text, **_):
        return text

    def encode_from_tokens_scheduled(self, text):
        logging.info("stand-in encoded: %r", text)
        extras = self.extras | {"pooled_output": seeded(text, 1, 768)}
        return [[seeded(text, 1, 8, self.width), extras]]

    def generate(self, text, **_):
        return text.splitlines()[-1].upper()

    decode = staticmethod(same)


class VideoCodec:
    """Block averages, mixed into the family's channels."""

    def __init__(self, family):
        self.latent_channels, self.frames, self.pixels = CODECS[family]
        self.is_h3 = family == "minimax_h3"  # whose 17k + 5 frames are 5k + 2 latent frames
        self.downscale_index_formula = (self.frames, self.pixels, self.pixels)
        self.mix = seeded("codec", 3, self.latent_channels)
        statistics = SimpleNamespace(normalize=same, un_normalize=same)
        self.first_stage_model = SimpleNamespace(per_channel_statistics=statistics)

    def encode(self, images):
        kept = images[:: self.frames]
        if self.is_h3:
            count = max(1, (len(images) - 5) // 17 * 5 + 2)
            kept = images[torch.linspace(0, len(images) - 1, count).long()]
        blocks = F.avg_pool2d(kept.movedim(-1, 1) * 2 - 1, self.pixels)
        return torch.einsum("tchw,cd->dthw", blocks, self.mix)[None]

    def decode(self, latent):
        blocks = torch.einsum("bdthw,dc->bcthw", latent, self.mix.pinverse())
        size = [n * k for n, k in zip(latent.shape[2:], self.downscale_index_formula, strict=True)]
        size[0] -= self.frames - 1
        if self.is_h3:
            size[0] = max(1, (latent.shape[2] - 2) // 5 * 17 + 5)
        video = F.interpolate(blocks, size, mode="trilinear", align_corners=True)
        return (video.movedim(1, -1) / 2 + 0.5).clamp(0, 1)

    def decode_tiled(self, latent, **_):
        return self.decode(latent)

    def spacial_compression_encode(self):
        return self.pixels

    spacial_compression_decode = spacial_compression_encode

    def temporal_compression_decode(self):
        return self.frames


class AudioCodec:
    latent_channels = 8
    first_stage_model = SimpleNamespace(
        latent_frequency_bins=16,
        output_sample_rate=44100,
        num_of_latents_from_frames=lambda frames, fps: round(25 * frames / fps),
    )

    def decode(self, latent):
        return latent.reshape(1, -1, 2).tanh().repeat(1, 8, 1)


class ImageEncoder:
    def __init__(self, family):
        self.width = 1152 if family == "hunyuan15" else 1280

    def encode_image(self, image, crop=True):
        output = comfy.clip_vision.Output()
        output.penultimate_hidden_states = seeded("image", 1, 4, self.width)
        output.last_hidden_state = output.penultimate_hidden_states
        return output


def log_pass(executor, x, sigma, *args, **kwargs):
    """A record of the model's work that owes nothing to the pack's own reports."""
    output = executor(x, sigma, *args, **kwargs)
    logging.info("stand-in pass: %.6f x %d gave %r", sigma[0], len(x), output.double().sum().item())
    return output


class StandIn:
    RETURN_TYPES = ("MODEL", "CLIP", "VAE", "VAE", "CLIP_VISION", "LATENT_UPSCALE_MODEL")
    FUNCTION = "load"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        # A job of its own keeps the host from serving an earlier job's results.
        return {"required": {"family": ("STRING",), "text_width": ("INT",), "job": ("STRING",)}}

    def load(self, family, text_width, job):
        [model] = nodes.UNETLoader().load_unet(f"{family}.safetensors", "default")
        model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, "log", log_pass)
        cpu = torch.device("cpu")
        enlarge = torch.nn.Upsample(scale_factor=(1, 2, 2))
        upscaler = comfy.model_patcher.ModelPatcher(enlarge, cpu, cpu)
        text = TextEncoder(family, text_width)
        return model, text, VideoCodec(family), AudioCodec(), ImageEncoder(family), upscaler


class Audit:
    """Lists the host's functions whose code comes from a folder, and the blocked imports."""

    RETURN_TYPES = ()
    FUNCTION = "audit"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"folder": ("STRING",)}}

    def audit(self, folder):
        host = str(Path(nodes.__file__).parent)
        files = {m: vars(m).get("__file__") for m in filter(inspect.ismodule, sys.modules.values())}
        modules = [
            m
            for m, file in files.items()
            if file and file.startswith(host) and "custom_" not in file
        ]
        classes = [c for m in modules for c in vars(m).values() if type(c) is type]
        found = [
            f"{owner.__name__}.{name}"
            for owner in modules + classes
            for name, value in vars(owner).items()
            if inspect.isfunction(function := value.__func__ if type(value) in METHODS else value)
            and Path(function.__code__.co_filename).resolve().is_relative_to(folder)
        ]
        blocked = [name for name, module in sys.modules.items() if module is None]
        return {"ui": {"replaced": found, "blocked": blocked}}


class AlterHost:
    """Takes a part away from the running host, or changes it, until the next job of this node."""

    RETURN_TYPES = ()
    FUNCTION = "alter"
    OUTPUT_NODE = True
    undo = ExitStack()

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"part": ("STRING",), "how": (["delete", "return None", "restore"],)}}

    def alter(self, part, how):
        self.undo.close()
        path, name = part.rsplit(".", 1)
        owner = pkgutil.resolve_name(path)
        if inspect.ismodule(owner):  # The module's own code goes on using the original.
            original, owner = owner, ModuleType(path)
            vars(owner).update(vars(original))
            self.undo.callback(sys.modules.__setitem__, path, original)
            sys.modules[path] = owner
        self.undo.callback(setattr, owner, name, vars(owner)[name])
        if how == "delete":
            delattr(owner, name)
        elif how == "return None":
            setattr(owner, name, lambda *args, **kwargs: None)
        return ()


class Pipe:
    """As other packs have: a latent inside a wire of the pack's own type."""

    RETURN_TYPES = ("STAND_IN_PIPE", "LATENT")
    FUNCTION = "carry"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {}, "optional": {"pipe": ("STAND_IN_PIPE",), "latent": ("LATENT",)}}

    def carry(self, pipe=None, latent=None):
        return pipe or latent, pipe or latent


METHODS = (classmethod, staticmethod)
NODE_CLASS_MAPPINGS = {"StandIn": StandIn, "Audit": Audit, "AlterHost": AlterHost, "Pipe": Pipe}
