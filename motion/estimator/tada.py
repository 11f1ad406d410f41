"""MotionStone's estimator network: a TAdaConv backbone, average pooling and two heads.

Activations are (B, T, C, H, W).
"""

from einops import rearrange
from torch import Tensor, cat, nn
from torch.nn import functional as F


class TAdaConv(nn.Module):
    """A 2-D convolution whose kernel is rescaled for each frame: W_t = alpha_t * W.

    alpha_t has a factor for each input channel, and comes from the pooled frames near t (local
    context) and the pooled clip (global context). It starts at 1, as a plain convolution.
    """

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.base = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
        self.whole_clip = nn.Conv1d(inputs, inputs, 1)
        self.reduce = nn.Conv1d(inputs, inputs // 2, 3, padding=1)
        self.expand = nn.Conv1d(inputs // 2, inputs, 3, padding=1, bias=False)
        nn.init.zeros_(self.expand.weight)

    def calibration(self, x: Tensor) -> Tensor:
        """alpha, (B, T, C)."""
        frames = x.mean((3, 4)).mT
        context = frames + self.whole_clip(frames.mean(2, keepdim=True))
        alpha: Tensor = 1 + self.expand(F.relu(self.reduce(context)))
        return alpha.mT

    def forward(self, x: Tensor) -> Tensor:
        # Scaling the input's channels is the same as scaling the kernel's, in one convolution.
        scaled = x * self.calibration(x)[..., None, None]
        output: Tensor = self.base(scaled.flatten(0, 1)).unflatten(0, x.shape[:2])
        return output


class TAdaNet(nn.Module):
    """From (B, T, C, H, W) cues to (B, 2) intensities: object motion, then camera motion.

    There is no normalisation layer: the activations' magnitude carries the speed.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.stem = nn.Linear(channels, width)
        self.layers = nn.ModuleList(
            [
                TAdaConv(width, 2 * width, stride=2),
                TAdaConv(2 * width, 2 * width),
                TAdaConv(2 * width, 3 * width, stride=2),
                TAdaConv(3 * width, 3 * width),
            ]
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, 1))
            for _ in range(2)
        )

    def features(self, cues: Tensor) -> Tensor:
        x = F.relu(self.stem(rearrange(cues, "b t c h w -> b t h w c"))).movedim(-1, 2)
        for layer in self.layers:
            y = F.relu(layer(x))
            x = x + y if y.shape == x.shape else y
        return x.mean((1, 3, 4))

    def intensities(self, pooled: Tensor) -> Tensor:
        # Outputs of about -1 to 1 span the scale.
        return 5.5 + 4.5 * cat([head(pooled) for head in self.heads], -1).float()

    def forward(self, cues: Tensor) -> Tensor:
        return self.intensities(self.features(cues))
