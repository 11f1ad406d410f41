"""Moved. This file goes once its last caller has followed."""

from ..vision.interpolate import Interpolator, interpolate_frame

Between = Interpolator
between = interpolate_frame
