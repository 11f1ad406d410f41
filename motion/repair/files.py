from . import repair_file

__all__ = ["repair_file"]
