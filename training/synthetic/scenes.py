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
STILL_SPAN = 1.3  # short sides that a still's own short side covers; beyond, it is mirrored
PATH_RADIUS = 0.22  # fast paths bend into circles of this size, so the object stays in view
FASTEST_ZOOM = 25.0  # any faster, and two seconds take the object from a speck to the whole frame


@dataclass(frozen=True)
class Scene:
    """What happens in a clip. Speeds are in percent of the short side per second."""

    object_speed: float = 0.0  # against the background
    camera_speed: float = 0.0
    move: Literal["pan", "zoom", "roll"] = "pan"
    heading: float = 0.0  # radians: 0 pans right, zooms in, rolls clockwise; pi / 2 tilts down
    curved: bool = False  # a pan bends round, to keep the object in view
    coverage: float = 0.15  # the object's share of the frame
    tracking: bool = False  # the camera follows the object; give both the same speed
    blank: bool = False  # a background of one colour
    flicker: float = 0.0  # spread of the exposure from frame to frame
    grain: float = 0.0  # standard deviation of the noise
    hold: int = 1  # how many times each picture is shown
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
    draw = random.Random(seed)
    kind = kind or draw.choice(KINDS)
    subject = scale.object_speed(draw.uniform(1, 10))
    camera = scale.camera_speed(draw.uniform(1, 10))
    subject, camera = draw.choice([(subject, 0.0), (0.0, camera), *[(subject, camera)] * 2])
    scene = Scene(
        object_speed=subject,
        camera_speed=camera,
        move=draw.choice(["pan", "pan", "zoom", "roll"]) if camera < FASTEST_ZOOM else "pan",
        heading=draw.uniform(0, math.tau),
        curved=True,
        coverage=draw.uniform(0.08, 0.3),
        seed=seed,
    )
    speed = camera or subject / 2
    return {
        "plain": scene,
        "large": replace(scene, coverage=draw.uniform(0.6, 0.65)),
        "tracking": replace(
            scene, tracking=True, move="pan", object_speed=speed, camera_speed=speed
        ),
        # Over one flat colour a camera move and an object move would look the same.
        "blank": replace(scene, blank=True, object_speed=subject or camera, camera_speed=0.0),
        "flicker": replace(scene, flicker=0.1),
        "grain": replace(scene, grain=0.05),
        "held": replace(scene, hold=draw.choice([2, 3, 4])),
        "bars": replace(scene, bars=0.25),
        "cut": replace(scene, cut=draw.uniform(0.3, 0.7)),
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
    draw = random.Random(scene.seed)
    textures = [as_texture(still, short) for still in draw.sample(list(stills), 2)]

    shown = torch.arange(frames) // scene.hold * scene.hold / fps
    clock = (shown - scene.still_for).clamp(min=0)
    lens, centre, place = _paths(scene, clock, screen.abs().mean().item(), draw)
    stretch = math.sqrt(width / height)
    radius = math.sqrt(scene.coverage * height * width / math.pi) / short
    lobes, phase = draw.randint(2, 5), draw.uniform(0, math.tau)
    shift = complex(draw.uniform(-0.15, 0.15), draw.uniform(-0.15, 0.15))

    pictures = []
    for index in range(frames):
        after_cut = scene.cut is not None and shown[index] >= scene.cut
        backdrop, skin = reversed(textures) if after_cut else textures
        world = screen / lens[index] + centre[index]
        body = world - place[index]
        round_body = torch.complex(body.real / stretch, body.imag * stretch)
        outline = radius * (1 + 0.08 * torch.cos(lobes * round_body.angle() + phase))
        cover = ((outline - round_body.abs()) * short + 0.5).clamp(0, 1)
        behind = backdrop.mean((1, 2), True) if scene.blank else look_up(backdrop, world)
        pictures.append(torch.lerp(behind, look_up(skin, body + shift), cover))
    clip = _spoil(torch.stack(pictures), scene)
    return F.pad(clip, (0, 0, bar, bar)).movedim(1, -1).contiguous()


def pixel_positions(height: int, width: int) -> Tensor:
    x = torch.arange(width) - (width - 1) / 2
    y = torch.arange(height) - (height - 1) / 2
    return (x + 1j * y[:, None]) / min(height, width)


def as_texture(still: Tensor, short: int) -> Tensor:
    """A still as (3, H, W), at about one texel a pixel so that sampling it does not alias."""
    factor = STILL_SPAN * short / min(still.shape[:2])
    planes = still.movedim(-1, 0)[None]
    return F.interpolate(planes, scale_factor=factor, mode="bilinear", antialias=True)[0]


def look_up(texture: Tensor, points: Tensor) -> Tensor:
    height, width = texture.shape[1:]
    reach = torch.tensor([width, height]) / min(height, width) * STILL_SPAN / 2
    grid = (torch.view_as_real(points) / reach)[None]
    return F.grid_sample(texture[None], grid, padding_mode="reflection", align_corners=False)[0]


def _paths(
    scene: Scene, clock: Tensor, mean_radius: float, draw: random.Random
) -> tuple[Tensor, Tensor, Tensor]:
    """Per frame: the camera's zoom and roll as one factor, its position, and the object's."""
    step = 1 / 960
    time = torch.arange(round(clock[-1].item() / step) + 1) * step

    def travel(speed: float, heading: float, curved: bool, lens: Tensor) -> Tensor:
        turn = speed / PATH_RADIUS if curved else 0.0
        path = (speed * torch.exp(1j * (heading + turn * time)) / lens * step).cumsum(0)
        return path - path.mean()

    camera = scene.camera_speed / 100
    rate = math.copysign(camera / mean_radius, math.cos(scene.heading))
    growth = {"pan": 0j, "zoom": complex(rate), "roll": -1j * rate}[scene.move]
    lens = torch.exp(growth * (time - time.mean()))
    centre = travel(camera * (scene.move == "pan"), scene.heading, scene.curved, lens)
    own = travel(scene.object_speed / 100, draw.uniform(0, math.tau), True, lens)
    place = (centre if scene.tracking else own) + cmath.rect(0.03, draw.uniform(0, math.tau))
    at = (clock / step).round().long()
    return lens[at], centre[at], place[at]


def _spoil(clip: Tensor, scene: Scene) -> Tensor:
    generator = torch.Generator().manual_seed(scene.seed)
    if scene.flicker:
        clip *= 1 + scene.flicker * torch.randn(len(clip), 1, 1, 1, generator=generator)
    if scene.grain:
        clip += scene.grain * torch.randn(clip[:, :1].shape, generator=generator)
    return clip.clamp(0, 1)
