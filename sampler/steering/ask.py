from ...motion.target import RULES, Dial

__all__ = ["RULES", "Dial"]
