from .warp import fill_border

__all__ = ["fill_border"]
