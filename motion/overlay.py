"""Moved. This file goes once its last caller has followed."""

from .tint import MotionTint

Overlay = MotionTint
