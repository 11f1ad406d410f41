from statistics import median

import torch

from unfreeze.benchmarks.control.fast import distance_from_full
from unfreeze.miniature.loader import load_miniature


@torch.inference_mode()
def test_on_trained_weights_fast_ends_at_most_a_third_as_far_from_full_as_stock():
    model, vae = load_miniature()
    assert 0 < median(distance_from_full(model, vae, scene, 20, 1.0) for scene in range(5)) < 1 / 3
