from .gate import Selection

__all__ = ["Selection"]
