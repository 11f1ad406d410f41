from .encoding import convert_video

__all__ = ["convert_video"]
