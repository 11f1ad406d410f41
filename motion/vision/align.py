from .maps import downweight_outliers, geometric_mean

__all__ = ["downweight_outliers", "geometric_mean"]
