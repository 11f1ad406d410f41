"""DyMoS (arXiv 2605.19398): more or less motion, by a bias on attention to the first frame."""
