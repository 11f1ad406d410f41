from .patch import ALGReport

__all__ = ["ALGReport"]
