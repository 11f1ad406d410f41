"""A DINO image encoder for the commands, which have no ComfyUI to load one.

Their --help needs this module, so torch and transformers are imported late.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .metrics import Encoder

SMALL_DINO = "facebook/dinov2-small"
_SIDE = 224
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation


def check_encoder(name: str) -> None:
    """Refuse a model that is missing or of another kind, without reading its weights."""
    from transformers import AutoConfig

    with _loading(name):
        kind = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        if not kind.startswith(("dinov", "vit")):
            raise ValueError(f"it is a {kind} model")


def load_encoder(name: str) -> "Encoder | None":
    """By Hugging Face name or folder, or "none". It stays on the CPU: the GPU is ComfyUI's."""
    if name.casefold() == "none":
        return None
    from torch import Tensor, tensor
    from torch.nn.functional import interpolate
    from transformers import AutoModel

    check_encoder(name)
    with _loading(name):
        model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)

    mean, deviation = tensor(_IMAGENET)[..., None, None]

    def encode(pictures: Tensor) -> Tensor:
        planes = pictures.movedim(-1, 1)
        planes = interpolate(planes, (_SIDE, _SIDE), mode="bicubic", antialias=True).clamp(0, 1)
        tokens: Tensor = model((planes - mean) / deviation).last_hidden_state
        return tokens[:, 0]

    return encode


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load the encoder {name} ({str(error).splitlines()[0]}). Give --encoder the "
            f"name or folder of a DINO model, such as {SMALL_DINO}, or none."
        ) from error
