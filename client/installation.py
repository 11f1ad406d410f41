"""Finding a ComfyUI on this computer, and importing it into this process.

scripts/dev.py runs this file by path, so it imports only the standard library at the top.
"""

import atexit
import gc
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

PACK_ROOT = Path(__file__).parents[1]


def pack_version() -> str:
    project = PACK_ROOT / "pyproject.toml"  # a clone in custom_nodes is not an installed package
    if project.exists():
        return str(re.findall(r'(?m)^version = "(.+)"', project.read_text(encoding="utf-8"))[0])
    return version("unfreeze")


def _is_host(folder: Path) -> bool:
    return (folder / "main.py").is_file() and (folder / "comfy" / "samplers.py").is_file()


def find_host() -> Path:
    """`COMFYUI_PATH`, else the ComfyUI that holds this pack or the current folder."""
    if named := os.environ.get("COMFYUI_PATH"):
        folder = Path(named).expanduser().resolve()
        if not _is_host(folder):
            raise FileNotFoundError(
                f"COMFYUI_PATH is {named}, which is not a ComfyUI. "
                "Set it to the folder that holds ComfyUI's main.py."
            )
        return folder
    for folder in (*PACK_ROOT.parents, Path.cwd(), *Path.cwd().parents):
        if _is_host(folder):
            return folder
    raise FileNotFoundError(
        "No ComfyUI was found. Set COMFYUI_PATH to the folder that holds ComfyUI's main.py."
    )


def import_host(*, cpu: bool = False) -> None:
    """Make `comfy` and ComfyUI's `nodes` importable. They use a GPU if any, unless `cpu` is set."""
    import torch

    host = str(find_host())
    if host not in sys.path:
        sys.path.insert(0, host)
    from comfy.cli_args import args

    # ModelPatcher.__del__ prints a traceback if it runs after ComfyUI's modules are unloaded.
    atexit.register(gc.collect)
    args.cpu = cpu or not torch.accelerator.is_available()
