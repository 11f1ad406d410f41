"""Small clips whose motion is known from how they are made."""

from functools import cache

import torch

from unfreeze.training.synthetic.scenes import load_stills

FPS = 8
stills = cache(load_stills)


def patch_clip(step=4, pan=0, frames=6, backdrop=1):
    """A 48-pixel patch moves `step` pixels a frame over a photo, and the view moves `pan`."""
    clip = []
    for t in range(frames):
        scene = stills()[backdrop][:128, 150:].clone()
        scene[20:68, 50 + step * t : 98 + step * t] = stills()[6][:48, :48]
        clip.append(scene[:, pan * t : pan * t + 160])
    return torch.stack(clip)


def cut_clip():
    return torch.cat([patch_clip(frames=5), patch_clip(frames=6, backdrop=0).flip(1)])
