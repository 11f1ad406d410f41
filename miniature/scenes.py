"""The miniature's world: a red beach ball over a lagoon, under a camera that pans, tilts or zooms.

Lengths are in frame widths with the origin at the centre, and times in seconds.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..motion.scale import camera_speed, object_speed
from .network import FPS, FRAMES, PROMPTS, SIZE

# Start images take seeds below this, and the adapter's clips the seeds from here on.
START_IMAGE_SEEDS = 2**31

# The lagoon is a sum of six waves, given as (cycles a frame width, heading in turns).
WAVES = torch.tensor([[1.8, 0.02], [2.6, 0.1], [2.0, 0.19], [2.4, 0.27], [1.6, 0.35], [2.8, 0.43]])
WATER = torch.tensor([0.10, 0.47, 0.66])
SAND = torch.tensor([0.96, 0.93, 0.70])
RED = torch.tensor([0.75, 0.05, 0.10])
BALL_EDGE = 1 / 32  # the width of the ball's soft outline

# Fine detail, which the latent cannot hold and the decoder adds.
TERRACES = 6
STRIPES = 10
STRIPE_TINT = torch.tensor([0.24, 0.08, 0.08])

PATH_RADIUS = 0.2  # The ball follows a circle, since a fast one would leave the frame at once.
BALL_BOUNDS = 0.36  # the distance from the centre that the ball's path should stay within
MAX_ZOOM_RATE = 0.6  # log of the scale, per second
MEAN_DISTANCE_FROM_CENTRE = 0.383  # of a frame's pixels; turns a zoom rate into a mean speed

# For each prompt: the camera's heading and its random range, in turns, and the sign of its zoom.
MOVES = torch.tensor(
    [[0.5, 0.25, 0], [0, 0.25, 0], [0.75, 0.25, 0], [0.25, 0.25, 0], [0, 1, 1], [0, 1, -1]]
)
DIRECTED_SPREAD = 0.05  # turns


@dataclass(frozen=True)
class SceneBatch:
    """A batch of N scenes. Points in the picture are complex numbers, x + iy with y down."""

    prompt: Tensor  # (N,) indices into PROMPTS
    object_motion: Tensor  # (N,) the intensities that the speeds were drawn from
    camera_motion: Tensor
    phases: Tensor  # (N, waves)
    camera: Tensor  # (N, frames) the point of the lagoon at the centre of the frame
    zoom: Tensor  # (N, frames)
    ball: Tensor  # (N, frames) its centre in the frame
    radius: Tensor  # (N,)


def draw_scenes(count: int, generator: torch.Generator, *, directed: bool = False) -> SceneBatch:
    """Random scenes whose two intensities are independent and uniform over the 1 to 10 scale.

    If `directed`, the prompt nearly determines both directions, as a full caption would: the ball
    sets off across the camera's path and curves to follow it.
    """

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(count, *shape, generator=generator)

    # Drawn from a wider range and clamped, so that exactly 1 and exactly 10 both occur.
    object_motion, camera_motion = uniform(0.6, 10.4, 2).clamp(1, 10).unbind(1)
    ball_speed = torch.tensor([object_speed(level) / 100 for level in object_motion.tolist()])
    view_speed = torch.tensor([camera_speed(level) / 100 for level in camera_motion.tolist()])
    prompt = torch.randint(len(PROMPTS), (count,), generator=generator)
    times = torch.arange(FRAMES) / FPS

    # Camera speed that the fastest zoom cannot supply becomes a pan.
    heading, spread, zoom_sign = MOVES[prompt].unbind(1)
    if directed:
        spread = torch.full_like(spread, DIRECTED_SPREAD)
    zoom_rate = zoom_sign * (view_speed / MEAN_DISTANCE_FROM_CENTRE).clamp(max=MAX_ZOOM_RATE)
    pan_speed = (view_speed**2 - (zoom_rate * MEAN_DISTANCE_FROM_CENTRE) ** 2).relu().sqrt()
    pan = pan_speed * _direction(heading + spread * uniform(-0.5, 0.5))
    zoom = (zoom_rate[:, None] * times).exp()
    camera = pan[:, None] * times / zoom.sqrt()

    # Of a few random headings, the ball takes the first that keeps it well inside the frame.
    start = torch.view_as_complex(uniform(-0.12, 0.12, 2))
    turns = ball_speed[:, None] * times / zoom.sqrt() / (2 * torch.pi * PATH_RADIUS)
    headings = uniform(0, 1, 6, 1)
    if directed:
        headings = heading.view(-1, 1, 1) + 0.5 + DIRECTED_SPREAD * (headings - 0.5)
    paths = _direction(headings) * PATH_RADIUS * (_direction(turns) - 1)[:, None]
    paths = (start[:, None, None] + paths - camera[:, None]) * zoom[:, None]
    choice = paths.abs().amax(2).clamp(min=BALL_BOUNDS).argmin(1)
    ball = paths[torch.arange(count), choice]

    phases = uniform(0, 2 * torch.pi, len(WAVES))
    radius = uniform(0.17, 0.2)
    return SceneBatch(prompt, object_motion, camera_motion, phases, camera, zoom, ball, radius)


def start_image(seed: int) -> Tensor:
    """A (1, H, W, 3) picture. Training draws from other seeds, so every one is unseen."""
    scenes = draw_scenes(1, torch.Generator().manual_seed(seed))
    return render(scenes, SIZE)[:, 0].movedim(1, -1)


def render(scenes: SceneBatch, size: int, *, detailed: bool = True) -> Tensor:
    """The scenes as (N, frames, 3, size, size) pictures in 0 to 1."""
    sand, x, y, radius = geometry(scenes, size)
    if detailed:
        return paint(terraces(sand), x**2 + y**2, radius, stripes(x / radius, y / radius))
    return paint(sand, x**2 + y**2, radius)


def geometry(scenes: SceneBatch, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pixel: the sand's height, x and y from the ball's centre, and the ball's radius."""
    axis = (torch.arange(size) + 0.5) / size - 0.5
    zoom = scenes.zoom[..., None]

    # cos(a + b) = cos a cos b - sin a sin b turns the sum of waves into one matrix product.
    waves = 2 * torch.pi * WAVES[:, 0] * _direction(WAVES[:, 1])
    across = (scenes.camera.real[..., None] + axis / zoom)[..., None] * waves.real
    down = (scenes.camera.imag[..., None] + axis / zoom)[..., None] * waves.imag
    down = down + scenes.phases[:, None, None]
    rows = torch.cat([down.cos(), -down.sin()], -1)
    columns = torch.cat([across.cos(), across.sin()], -1)
    sand = (0.5 + 0.115 * (rows @ columns.mT)).clamp(0, 1)

    x = (axis - scenes.ball.real[..., None])[..., None, :]
    y = (axis - scenes.ball.imag[..., None])[..., None]
    return sand, x, y, (scenes.radius[:, None] * scenes.zoom)[..., None, None]


def terraces(sand: Tensor) -> Tensor:
    """Quantise the sand's height into soft steps, so that optical flow has edges to track."""
    level = sand * TERRACES
    steps = (level.floor() + ((level % 1 - 0.5) * 4 + 0.5).clamp(0, 1)) / TERRACES
    return sand.lerp(steps, 0.9).clamp(0, 1)


def stripes(x: Tensor, y: Tensor) -> Tensor:
    """The ball's radial stripes, from -1 to 1. Rings alone suffer from the aperture problem."""
    return (1.6 * torch.hypot(x, y) * (STRIPES * torch.atan2(y, x)).sin()).clamp(-1, 1)


def paint(
    sand: Tensor, squared_distance: Tensor, radius: Tensor | float, pattern: Tensor | None = None
) -> Tensor:
    """(..., 3, H, W) pictures from (..., H, W) geometry."""
    alpha = ((radius - squared_distance.sqrt()) / BALL_EDGE + 0.5).clamp(0, 1)
    highlight = (1 - squared_distance / (0.7 * radius) ** 2).relu() ** 2
    layers = torch.stack([1 - alpha, (1 - alpha) * sand, alpha, highlight], dim=-3)
    colours = torch.stack([WATER, SAND - WATER, RED, 1 - RED], dim=1).to(layers)
    pictures = torch.unflatten(colours @ layers.flatten(-2), -1, sand.shape[-2:])
    if pattern is None:
        return pictures
    tint = (pattern * (alpha - highlight)).unsqueeze(-3) * STRIPE_TINT.to(pictures).view(3, 1, 1)
    return (pictures + tint).clamp(0, 1)


def _direction(turns: Tensor) -> Tensor:
    """Unit complex numbers at these angles."""
    return torch.polar(torch.ones_like(turns), 2 * torch.pi * turns)
