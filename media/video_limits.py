from .decoding import VideoError

__all__ = ["VideoError"]
