"""The file format of all our weights and caches: safetensors with a kind, version and checksum."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .files import atomic_write

# All metadata is under one key: safetensors writes several keys in arbitrary order, and equal
# weights should give identical files.
HEADER_KEY = "unfreeze"


class WeightsError(ValueError):
    """A file that is damaged, of another kind, or too new."""


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    settings: dict[str, Any]


def checksum(tensors: Mapping[str, Tensor]) -> str:
    """The CRC-32, in hex, of every tensor's name, dtype, shape and values."""
    crc = 0
    for name in sorted(tensors):
        tensor = tensors[name].detach().cpu().contiguous()
        crc = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def save_weights(
    path: Path,
    tensors: Mapping[str, Tensor],
    *,
    kind: str,
    version: int,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Write `tensors` and JSON `settings` atomically."""
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    header = {
        "kind": kind,
        "version": version,
        "settings": dict(settings or {}),
        "checksum": checksum(copies),
    }
    with atomic_write(path, check=_read_header) as partial:
        partial.write_bytes(save(copies, {HEADER_KEY: json.dumps(header, sort_keys=True)}))


def load_weights(path: Path, *, kind: str, version: int) -> Weights:
    """Read a file of this `kind` onto the CPU. `version` is the newest that the caller knows."""
    header = _read_header(path)
    if header is None:
        raise WeightsError(
            f"{path.name} is not an Unfreeze {kind}: something else wrote it. Choose another file."
        )
    if header["kind"] != kind:
        raise WeightsError(
            f"{path.name} is an Unfreeze {header['kind']}, not an Unfreeze {kind}. "
            "Choose another file."
        )
    if header["version"] > version:
        raise WeightsError(
            f"{path.name} has {kind} format version {header['version']}, newer than the version "
            f"{version} that this Unfreeze reads. Update Unfreeze."
        )
    with safe_open(path, "pt") as file:
        # Copies, because Windows cannot replace a file that is still memory-mapped.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if checksum(tensors) != header["checksum"]:
        raise _damaged_error(path, "its checksum is wrong")
    return Weights(tensors, header["settings"])


def kind_of(path: Path) -> str | None:
    """The kind in a file's header, or None if the file is not ours or cannot be read."""
    try:
        header = _read_header(path)
    except (WeightsError, OSError):
        return None
    return None if header is None else str(header["kind"])


def _read_header(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check the name.")
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(HEADER_KEY)
        header = None if text is None else json.loads(text)
    except (SafetensorError, ValueError) as error:
        raise _damaged_error(path, str(error)) from error
    match header:
        case None:
            return None
        case {"kind": str(), "version": int(), "settings": dict(), "checksum": str()}:
            return dict(header)
    raise _damaged_error(path, "its header is incomplete")


def _damaged_error(path: Path, cause: str) -> WeightsError:
    return WeightsError(
        f"{path.name} is damaged or not a safetensors file ({cause}). Download or make it again."
    )
