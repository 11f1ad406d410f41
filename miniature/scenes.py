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
SCENES = START_IMAGE_SEEDS

# The lagoon is a sum of six waves, given as (cycles a frame width, heading in turns).
WAVES = torch.tensor([[1.8, 0.02], [2.6, 0.1], [2.0, 0.19], [2.4, 0.27], [1.6, 0.35], [2.8, 0.43]])
WATER = torch.tensor([0.10, 0.47, 0.66])
SAND = torch.tensor([0.96, 0.93, 0.70])
RED = torch.tensor([0.75, 0.05, 0.10])
BALL_EDGE = 1 / 32

# Details, which are too fine for the latent to hold.
TERRACES = 6
STRIPES = 10
STRIPE_TINT = torch.tensor([0.24, 0.08, 0.08])

# The ball follows a circle, or at the top of the scale it would leave the frame at once.
PATH_RADIUS = 0.2
FASTEST_ZOOM = 0.6
MEAN_DISTANCE_FROM_CENTRE = 0.383

# For each prompt: where the camera heads, in turns; how widely that varies; which way it zooms.
MOVES = torch.tensor(
    [[0.5, 0.25, 0], [0, 0.25, 0], [0.75, 0.25, 0], [0.25, 0.25, 0], [0, 1, 1], [0, 1, -1]]
)
DIRECTED_SPREAD = 0.05


@dataclass(frozen=True)
class Scenes:
    """A batch of N scenes. Points in the picture are complex numbers, x + iy with y down."""

    prompt: Tensor  # (N,) indices into PROMPTS
    object_motion: Tensor  # (N,) the intensities that the speeds were drawn from
    camera_motion: Tensor
    phases: Tensor  # (N, waves)
    camera: Tensor  # (N, frames) the point of the lagoon at the centre of the frame
    zoom: Tensor  # (N, frames)
    ball: Tensor  # (N, frames) its centre in the frame
    radius: Tensor  # (N,)


def draw_scenes(count: int, generator: torch.Generator, *, directed: bool = False) -> Scenes:
    """Random scenes whose two speeds are independent and even over the 1 to 10 scale.

    If `directed`, the prompt nearly settles both directions, as a full caption would: the ball
    sets off across the camera's path and curves to follow it.
    """

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(count, *shape, generator=generator)

    # A little past both ends, so that true stillness and the top of the scale are both seen.
    object_motion, camera_motion = uniform(0.6, 10.4, 2).clamp(1, 10).unbind(1)
    ball_speed = torch.tensor([object_speed(level) / 100 for level in object_motion.tolist()])
    view_speed = torch.tensor([camera_speed(level) / 100 for level in camera_motion.tolist()])
    prompt = torch.randint(len(PROMPTS), (count,), generator=generator)
    times = torch.arange(FRAMES) / FPS

    # Beyond the fastest zoom, the rest of the speed goes into a pan.
    heading, spread, zoom_sign = MOVES[prompt].unbind(1)
    if directed:
        spread = torch.full_like(spread, DIRECTED_SPREAD)
    zoom_rate = zoom_sign * (view_speed / MEAN_DISTANCE_FROM_CENTRE).clamp(max=FASTEST_ZOOM)
    pan_speed = (view_speed**2 - (zoom_rate * MEAN_DISTANCE_FROM_CENTRE) ** 2).relu().sqrt()
    pan = pan_speed * _unit(heading + spread * uniform(-0.5, 0.5))
    zoom = (zoom_rate[:, None] * times).exp()
    camera = pan[:, None] * times / zoom.sqrt()

    # Of a few random headings, the ball takes the first that keeps it well inside the frame.
    start = torch.view_as_complex(uniform(-0.12, 0.12, 2))
    turns = ball_speed[:, None] * times / zoom.sqrt() / (2 * torch.pi * PATH_RADIUS)
    headings = uniform(0, 1, 6, 1)
    if directed:
        headings = heading.view(-1, 1, 1) + 0.5 + DIRECTED_SPREAD * (headings - 0.5)
    paths = _unit(headings) * PATH_RADIUS * (_unit(turns) - 1)[:, None]
    paths = (start[:, None, None] + paths - camera[:, None]) * zoom[:, None]
    choice = paths.abs().amax(2).clamp(min=0.36).argmin(1)
    ball = paths[torch.arange(count), choice]

    phases = uniform(0, 2 * torch.pi, len(WAVES))
    radius = uniform(0.17, 0.2)
    return Scenes(prompt, object_motion, camera_motion, phases, camera, zoom, ball, radius)


def start_image(seed: int) -> Tensor:
    """A (1, H, W, 3) picture. Training draws from other seeds, so every one is unseen."""
    scenes = draw_scenes(1, torch.Generator().manual_seed(seed))
    return render(scenes, SIZE)[:, 0].movedim(1, -1)


def render(scenes: Scenes, size: int, *, detailed: bool = True) -> Tensor:
    """The scenes as (N, frames, 3, size, size) pictures in 0 to 1."""
    sand, x, y, radius = geometry(scenes, size)
    if detailed:
        return paint(terraces(sand), x**2 + y**2, radius, stripes(x / radius, y / radius))
    return paint(sand, x**2 + y**2, radius)


def geometry(scenes: Scenes, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each pixel: the sand's height, x and y from the ball's centre, and the ball's radius."""
    axis = (torch.arange(size) + 0.5) / size - 0.5
    zoom = scenes.zoom[..., None]

    # cos(a + b) = cos a cos b - sin a sin b turns the sum of waves into one matrix product.
    waves = 2 * torch.pi * WAVES[:, 0] * _unit(WAVES[:, 1])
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
    """Cut slopes into steps, as on a chart. Eye and meter both need edges to follow."""
    level = sand * TERRACES
    steps = (level.floor() + ((level % 1 - 0.5) * 4 + 0.5).clamp(0, 1)) / TERRACES
    return sand.lerp(steps, 0.9).clamp(0, 1)


def stripes(x: Tensor, y: Tensor) -> Tensor:
    """A beach ball's, from -1 to 1. On plain rings the meter could not see half of the motion."""
    return (1.6 * torch.hypot(x, y) * (STRIPES * torch.atan2(y, x)).sin()).clamp(-1, 1)


def paint(
    sand: Tensor, squared_distance: Tensor, radius: Tensor | float, pattern: Tensor | None = None
) -> Tensor:
    """(..., 3, H, W) pictures from (..., H, W) geometry."""
    cover = ((radius - squared_distance.sqrt()) / BALL_EDGE + 0.5).clamp(0, 1)
    shine = (1 - squared_distance / (0.7 * radius) ** 2).relu() ** 2
    layers = torch.stack([1 - cover, (1 - cover) * sand, cover, shine], dim=-3)
    colours = torch.stack([WATER, SAND - WATER, RED, 1 - RED], dim=1).to(layers)
    pictures = torch.unflatten(colours @ layers.flatten(-2), -1, sand.shape[-2:])
    if pattern is None:
        return pictures
    tint = (pattern * (cover - shine)).unsqueeze(-3) * STRIPE_TINT.to(pictures).view(3, 1, 1)
    return (pictures + tint).clamp(0, 1)


def _unit(turns: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(turns), 2 * torch.pi * turns)
