"""Generated clips whose true motion is known: a cut-out of one photo moves over another.

Points are complex numbers x + iy, in short sides from the frame's centre, with y pointing down.
"""

import cmath
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ...motion import scale

KINDS = ("plain", "large", "tracking", "blank", "flicker", "grain", "held", "bars", "cut")
PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "camera", "immunohistochemistry", "gravel")
TEXTURE_SPAN = 1.3  # frame short sides that a photo's short side covers; beyond, it is mirrored
PATH_RADIUS = 0.22  # short sides; curved paths are circles, so that the object stays in view
MAX_ZOOM_SPEED = 25.0  # percent a second; any faster, and the object soon outgrows the frame
PATH_STEP = 1 / 960  # seconds; the interval at which paths are integrated


@dataclass(frozen=True)
class Scene:
    """What happens in a clip. Speeds are in percent of the short side per second."""

    object_speed: float = 0.0  # relative to the background
    camera_speed: float = 0.0
    move: Literal["pan", "zoom", "roll"] = "pan"
    heading: float = 0.0  # radians: 0 pans right, zooms in, rolls clockwise; pi / 2 tilts down
    curved: bool = False  # a pan bends round, to keep the object in view
    coverage: float = 0.15  # the object's share of the frame
    tracking: bool = False  # the camera follows the object; give both the same speed
    blank: bool = False  # a background of one colour
    flicker: float = 0.0  # standard deviation of each frame's gain
    grain: float = 0.0  # standard deviation of the noise
    hold: int = 1  # how many times each frame is shown
    bars: float = 0.0  # share of the height that is black bars
    cut: float | None = None  # seconds until both photos change
    still_for: float = 0.0  # seconds until anything moves
    seed: int = 0  # picks the photos, the object's outline and its direction

    @property
    def object_motion(self) -> float:
        return scale.object_intensity(self.object_speed)

    @property
    def camera_motion(self) -> float:
        return scale.camera_intensity(self.camera_speed)


def load_stills(names: Sequence[str] = PHOTOS) -> list[Tensor]:
    """The photos that scikit-image installs, each (H, W, 3) in 0..1."""
    try:
        from skimage import data
    except ImportError as error:
        raise ValueError(
            "Generated scenes are made of scikit-image's photos. Run: pip install scikit-image"
        ) from error
    photos = [torch.tensor(getattr(data, name)()) / 255 for name in names]
    return [torch.atleast_3d(photo).expand(-1, -1, 3) for photo in photos]


def random_scene(seed: int, kind: str | None = None) -> Scene:
    """A scene of one of `KINDS`, with intensities spread evenly over the scale.

    In about a quarter of the scenes only the object moves, and in a quarter only the camera.
    """
    rng = random.Random(seed)
    kind = kind or rng.choice(KINDS)
    subject = scale.object_speed(rng.uniform(1, 10))
    camera = scale.camera_speed(rng.uniform(1, 10))
    subject, camera = rng.choice([(subject, 0.0), (0.0, camera), *[(subject, camera)] * 2])
    scene = Scene(
        object_speed=subject,
        camera_speed=camera,
        move=rng.choice(["pan", "pan", "zoom", "roll"]) if camera < MAX_ZOOM_SPEED else "pan",
        heading=rng.uniform(0, math.tau),
        curved=True,
        coverage=rng.uniform(0.08, 0.3),
        seed=seed,
    )
    speed = camera or subject / 2
    return {
        "plain": scene,
        "large": replace(scene, coverage=rng.uniform(0.6, 0.65)),
        "tracking": replace(
            scene, tracking=True, move="pan", object_speed=speed, camera_speed=speed
        ),
        # Over one flat colour a camera move and an object move would look the same.
        "blank": replace(scene, blank=True, object_speed=subject or camera, camera_speed=0.0),
        "flicker": replace(scene, flicker=0.1),
        "grain": replace(scene, grain=0.05),
        "held": replace(scene, hold=rng.choice([2, 3, 4])),
        "bars": replace(scene, bars=0.25),
        "cut": replace(scene, cut=rng.uniform(0.3, 0.7)),
    }[kind]


def render(
    scene: Scene,
    stills: Sequence[Tensor],
    *,
    frames: int = 25,
    fps: float = 16.0,
    size: tuple[int, int] = (144, 256),
) -> Tensor:
    """The scene as a (frames, height, width, 3) clip in 0..1. Needs two stills or more."""
    bar = round(size[0] * scene.bars / 2)
    height, width = size[0] - 2 * bar, size[1]
    short = min(height, width)
    screen = pixel_positions(height, width)
    rng = random.Random(scene.seed)
    textures = [as_texture(still, short) for still in rng.sample(list(stills), 2)]

    frame_times = torch.arange(frames) // scene.hold * scene.hold / fps
    motion_times = (frame_times - scene.still_for).clamp(min=0)
    zoom_roll, camera_at, object_at = _paths(scene, motion_times, screen.abs().mean().item(), rng)
    stretch = math.sqrt(width / height)
    radius = math.sqrt(scene.coverage * height * width / math.pi) / short
    lobes, phase = rng.randint(2, 5), rng.uniform(0, math.tau)
    shift = complex(rng.uniform(-0.15, 0.15), rng.uniform(-0.15, 0.15))

    pictures = []
    for index in range(frames):
        after_cut = scene.cut is not None and frame_times[index] >= scene.cut
        background, object_texture = reversed(textures) if after_cut else textures
        world = screen / zoom_roll[index] + camera_at[index]
        local = world - object_at[index]
        unstretched = torch.complex(local.real / stretch, local.imag * stretch)
        outline = radius * (1 + 0.08 * torch.cos(lobes * unstretched.angle() + phase))
        alpha = ((outline - unstretched.abs()) * short + 0.5).clamp(0, 1)
        behind = background.mean((1, 2), True) if scene.blank else sample_texture(background, world)
        pictures.append(torch.lerp(behind, sample_texture(object_texture, local + shift), alpha))
    clip = _add_flicker_and_grain(torch.stack(pictures), scene)
    return F.pad(clip, (0, 0, bar, bar)).movedim(1, -1).contiguous()


def pixel_positions(height: int, width: int) -> Tensor:
    """(height, width) complex points: the centres of the pixels."""
    x = torch.arange(width) - (width - 1) / 2
    y = torch.arange(height) - (height - 1) / 2
    return (x + 1j * y[:, None]) / min(height, width)


def as_texture(still: Tensor, short: int) -> Tensor:
    """A still as (3, H, W), at about one texel a pixel so that sampling it does not alias."""
    factor = TEXTURE_SPAN * short / min(still.shape[:2])
    planes = still.movedim(-1, 0)[None]
    return F.interpolate(planes, scale_factor=factor, mode="bilinear", antialias=True)[0]


def sample_texture(texture: Tensor, points: Tensor) -> Tensor:
    """Bilinear (3, h, w) samples at (h, w) complex points."""
    height, width = texture.shape[1:]
    half_extent = torch.tensor([width, height]) / min(height, width) * TEXTURE_SPAN / 2
    grid = (torch.view_as_real(points) / half_extent)[None]
    return F.grid_sample(texture[None], grid, padding_mode="reflection", align_corners=False)[0]


def _paths(
    scene: Scene, motion_times: Tensor, mean_radius: float, rng: random.Random
) -> tuple[Tensor, Tensor, Tensor]:
    """Per frame, as complex numbers: the zoom and roll, the camera's position, and the object's."""
    time = torch.arange(round(motion_times[-1].item() / PATH_STEP) + 1) * PATH_STEP

    def integrate(speed: float, heading: float, curved: bool, zoom_roll: Tensor) -> Tensor:
        angular_speed = speed / PATH_RADIUS if curved else 0.0
        velocity = speed * torch.exp(1j * (heading + angular_speed * time)) / zoom_roll
        path = (velocity * PATH_STEP).cumsum(0)
        return path - path.mean()

    camera = scene.camera_speed / 100
    rate = math.copysign(camera / mean_radius, math.cos(scene.heading))
    growth = {"pan": 0j, "zoom": complex(rate), "roll": -1j * rate}[scene.move]
    zoom_roll = torch.exp(growth * (time - time.mean()))
    camera_at = integrate(camera * (scene.move == "pan"), scene.heading, scene.curved, zoom_roll)
    object_path = integrate(scene.object_speed / 100, rng.uniform(0, math.tau), True, zoom_roll)
    off_centre = cmath.rect(0.03, rng.uniform(0, math.tau))
    object_at = (camera_at if scene.tracking else object_path) + off_centre
    at = (motion_times / PATH_STEP).round().long()
    return zoom_roll[at], camera_at[at], object_at[at]


def _add_flicker_and_grain(clip: Tensor, scene: Scene) -> Tensor:
    generator = torch.Generator().manual_seed(scene.seed)
    if scene.flicker:
        clip *= 1 + scene.flicker * torch.randn(len(clip), 1, 1, 1, generator=generator)
    if scene.grain:
        clip += scene.grain * torch.randn(clip[:, :1].shape, generator=generator)
    return clip.clamp(0, 1)
