from .metrics import Smoothness

__all__ = ["Smoothness"]
