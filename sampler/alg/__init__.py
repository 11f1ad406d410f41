"""Adaptive Low-Pass Guidance (ALG): the first steps are guided by a blurred start image."""
