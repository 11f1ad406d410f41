"""Moved. This file goes once its last caller has followed."""

from ..motion.vision.warp import as_frame, as_planes, warp

__all__ = ["as_frame", "as_planes", "warp"]
