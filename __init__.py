"""Unfreeze: more motion from image-to-video models, on request and measured."""

import logging
from typing import Any

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> Any:
    """Hand ComfyUI our nodes. They load here so that the command works without ComfyUI."""
    try:
        from .nodes import Unfreeze
    except Exception:
        # ComfyUI would report this without its traceback.
        logging.getLogger("unfreeze").exception("Unfreeze could not load its nodes")
        raise
    return Unfreeze()
