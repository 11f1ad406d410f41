import torch

from unfreeze.media.components import components_to_rgb, draw_sheet, principal_components


def features(seed=0):
    """Three planted patterns of falling strength, among 200 channels of noise."""
    generator = torch.Generator().manual_seed(seed)
    patterns = torch.linalg.qr(torch.randn(600, 3, generator=generator)).Q
    axes = torch.linalg.qr(torch.randn(200, 3, generator=generator)).Q
    planted = patterns * torch.tensor([900, 500, 300]) @ axes.T
    mixed = planted + torch.randn(600, 200, generator=generator) + 7
    return mixed.view(20, 30, 200), patterns


def test_planted_patterns_are_found_in_order_in_half_precision():
    mixed, patterns = features()
    found = principal_components(mixed.bfloat16()).flatten(0, 1)
    assert (torch.cosine_similarity(found, patterns, dim=0).abs() > 0.99).all()


def test_the_global_random_state_is_untouched():
    before = torch.get_rng_state()
    principal_components(features()[0])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_change_of_sign_or_scale_keeps_the_colours():
    components = principal_components(features()[0])
    first, second = components_to_rgb([components * torch.tensor([-3, 2, -1]), components])
    torch.testing.assert_close(first, second)
    assert (first.min(), first.max()) == (0, 1)


def test_a_flat_frame_of_one_token_is_drawn():
    assert draw_sheet([principal_components(torch.ones(1, 1, 8))], ["Step 1"]).isfinite().all()
