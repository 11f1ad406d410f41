"""Measuring and representing motion, on plain tensors."""
