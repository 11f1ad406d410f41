"""Ray-cast clips with parallax: a camera travels among textured boxes.

Lengths are in camera heights. x points right, y down and z forward.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .scenes import as_texture, pixel_positions, sample_texture

MOVES = ("dolly", "truck", "crane", "orbit")
FOCAL_LENGTH = 1.2  # short sides of the frame
SUBJECT_DEPTH = 4.0
FLOOR = ((-99.0, 1.0, -99.0), (99.0, 2.0, 99.0))  # a box's two opposite corners


@dataclass(frozen=True)
class Room:
    move: str  # one of MOVES
    pace: float = 0.6  # the camera's speed, in lengths per second
    walk: float = 0.0  # the middle box's speed; at 0 nothing in the room moves
    seed: int = 0


def render_room(
    room: Room,
    stills: Sequence[Tensor],
    *,
    frames: int = 9,
    fps: float = 8.0,
    size: tuple[int, int] = (144, 256),
) -> Tensor:
    """The room as a (frames, height, width, 3) clip in 0..1."""
    rng = random.Random(room.seed)
    wall = ((-99.0, -99.0, rng.uniform(8, 16)), (99.0, 2.0, 99.0))
    centres = [(0.0, SUBJECT_DEPTH)]
    centres += [(side * rng.uniform(1.3, 2.5), rng.uniform(3, 7)) for side in (-1, 1)]
    boxes = [
        ((x - 0.5, rng.uniform(-0.7, 0.2), z - 0.5), (x + 0.5, 1.0, z + 0.5)) for x, z in centres
    ]
    corners = torch.tensor([*boxes, FLOOR, wall])
    textures = [as_texture(rng.choice(stills), min(size)) for _ in corners]
    heading = rng.uniform(0, math.tau)
    velocities = torch.zeros(len(corners), 3)
    velocities[0] = room.walk * torch.tensor([math.cos(heading), 0.0, 0.3 * math.sin(heading)])

    # Supersampled 2x, since the far floor would alias.
    screen = pixel_positions(2 * size[0], 2 * size[1])
    rays = torch.stack([screen.real, screen.imag, torch.full(screen.shape, FOCAL_LENGTH)], -1)
    pictures = []
    for index in range(frames):
        seconds = (index - (frames - 1) / 2) / fps
        eye, rotation = _camera_pose(room.move, room.pace * seconds)
        eyes = eye - velocities * seconds
        pictures.append(_cast_rays(eyes, rays @ rotation.T, corners, textures))
    return F.avg_pool2d(torch.stack(pictures), 2).movedim(1, -1)


def _camera_pose(move: str, distance: float) -> tuple[Tensor, Tensor]:
    """The camera's position and rotation matrix after it has travelled `distance`."""
    angle = distance / SUBJECT_DEPTH if move == "orbit" else 0.0
    sin, cos = math.sin(angle), math.cos(angle)
    eye = {
        "dolly": (0.0, 0.0, distance),
        "truck": (distance, 0.0, 0.0),
        "crane": (0.0, -distance, 0.0),
        "orbit": (SUBJECT_DEPTH * sin, 0.0, SUBJECT_DEPTH * (1 - cos)),
    }[move]
    return torch.tensor(eye), torch.tensor([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])


def _cast_rays(eyes: Tensor, rays: Tensor, corners: Tensor, textures: Sequence[Tensor]) -> Tensor:
    """Slab-method ray casting. `eyes` is (boxes, 3): the camera's position in each box's frame."""
    rays = rays.movedim(-1, 0).contiguous()
    nearest = torch.full(rays.shape[1:], math.inf)
    picture = torch.zeros_like(rays)
    for eye, box, texture in zip(eyes, corners, textures, strict=True):
        low, high = (box - eye)[..., None, None] / rays
        enter, leave = torch.minimum(low, high).amax(0), torch.maximum(low, high).amin(0)
        hit = (enter > 0) & (enter < torch.minimum(leave, nearest))
        x, y, z = eye[:, None] + enter[hit] * rays[:, hit]
        uv = torch.complex(x + z / 2, y + z / 3) / 4  # oblique, so that it varies on every face
        picture[:, hit] = sample_texture(texture, uv[None])[:, 0]
        nearest = torch.where(hit, enter, nearest)
    return picture
