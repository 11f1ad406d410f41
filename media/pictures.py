"""The one way to read a picture: as a viewer shows it, with what is transparent over black."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .folders import Say, list_folder, warn

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".webp", ".avif"),
    *(".bmp", ".tif", ".tiff"),
)
MOST_PIXELS = 150_000_000
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "TGA", "PPM", "JPEG2000")
# Its decoders raise any of these on a file that is damaged or cut short.
DAMAGE = (OSError, EOFError, IndexError, RuntimeError, SyntaxError, ValueError, struct.error)


class PictureError(ValueError):
    """A file that cannot be read as a picture. The message names it."""


def find_pictures(folder: Path, say: Say = warn) -> list[Path]:
    """The pictures directly in a folder. `say` is told what is left out."""
    pictures = list_folder(
        folder,
        lambda file: file.suffix.lower() in PICTURE_SUFFIXES,
        "a picture",
        deep=False,
        say=say,
    )
    if not pictures:
        raise PictureError(f"{folder} holds no pictures. Looked for {', '.join(PICTURE_SUFFIXES)}.")
    return pictures


def open_picture(path: Path) -> Image.Image:
    """Upright 8-bit RGB. Of an animation, the first frame."""
    with _loaded(path) as stored:
        return flatten(as_shown(stored))


def check_picture(path: Path) -> None:
    open_picture(path)


def portable_picture(path: Path, *, keep_alpha: bool = False) -> tuple[bytes, str]:
    """The content and suffix of a file in which any reader sees what `open_picture` does."""
    with _loaded(path) as stored:
        is_jpeg = stored.format in ("JPEG", "MPO")
        suffix = ".jpg" if is_jpeg else ".png"
        if (
            stored.format in ("JPEG", "PNG")
            and stored.mode == "RGB"
            and not stored.has_transparency_data
            and not getattr(stored, "is_animated", False)
            and stored.getexif().get(ExifTags.Base.Orientation, 1) == 1
        ):
            return path.read_bytes(), suffix
        picture = as_shown(stored) if keep_alpha else flatten(as_shown(stored))
    picture.info.clear()
    content = io.BytesIO()
    if is_jpeg:  # a phone's photograph as PNG could be over a server's limit
        picture.save(content, "JPEG", quality=100, subsampling=0)
    else:
        picture.save(content, "PNG", compress_level=1)
    return content.getvalue(), suffix


def open_stored(path: Path) -> Image.Image:
    """Pillow's view of a file, with no pixel decoded yet. The caller applies its own limit."""
    Image.init()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def as_shown(stored: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, or RGBA if any of it can be transparent."""
    picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them
        white = 1 if picture.mode == "F" else 65535
        grey = np.asarray(picture, np.float32) * (255 / white)
        picture = Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def flatten(picture: Image.Image) -> Image.Image:
    """RGB or RGBA as RGB, over black."""
    if picture.mode == "RGB":
        return picture
    black = Image.new("RGB", picture.size)
    black.paste(picture, mask=picture)
    return black


@contextmanager
def _loaded(path: Path) -> Iterator[Image.Image]:
    try:
        with open_stored(path) as stored:
            if stored.width * stored.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            stored.load()
            yield stored
    except FileNotFoundError:
        raise PictureError(f"There is no picture {path}. Check the path.") from None
    except Image.DecompressionBombError:
        raise PictureError(
            f"{path} is over the limit of {MOST_PIXELS // 10**6} megapixels. Save it smaller."
        ) from None
    except DAMAGE as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "its format is unknown" if unknown else getattr(error, "strerror", None) or error
        raise PictureError(
            f"{path} cannot be read as a picture ({cause}). Save it as PNG or JPEG."
        ) from error
