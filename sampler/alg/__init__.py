"""Adaptive Low-Pass Guidance."""
