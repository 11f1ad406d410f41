from .segments import draft_seeds

__all__ = ["draft_seeds"]
