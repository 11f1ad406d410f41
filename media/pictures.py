"""Read a picture as a viewer shows it: upright, in 8-bit RGB, with transparency over black."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .folders import Log, list_folder, warn

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".webp", ".avif"),
    *(".bmp", ".tif", ".tiff"),
)
MAX_PIXELS = 150_000_000
# A whitelist, since Pillow opens some other formats by running external programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "TGA", "PPM", "JPEG2000")
# What Pillow's decoders raise on a damaged or truncated file.
DECODE_ERRORS = (OSError, EOFError, IndexError, RuntimeError, SyntaxError, ValueError, struct.error)


class PictureError(ValueError):
    """A file that cannot be read as a picture. The message names it."""


def find_pictures(folder: Path, log: Log = warn) -> list[Path]:
    """The pictures directly in a folder. Skipped files are reported to `log`."""
    pictures = list_folder(
        folder,
        lambda file: file.suffix.lower() in PICTURE_SUFFIXES,
        "a picture",
        recursive=False,
        log=log,
    )
    if not pictures:
        raise PictureError(f"{folder} holds no pictures. Looked for {', '.join(PICTURE_SUFFIXES)}.")
    return pictures


def open_picture(path: Path) -> Image.Image:
    """Upright 8-bit RGB. An animation gives its first frame."""
    with _open_decoded(path) as image:
        return over_black(to_upright_rgb(image))


def check_picture(path: Path) -> None:
    """Raise PictureError unless the picture can be decoded."""
    open_picture(path)


def portable_picture(path: Path, *, keep_alpha: bool = False) -> tuple[bytes, str]:
    """The bytes and suffix of a plain JPEG or PNG with the pixels that `open_picture` gives."""
    with _open_decoded(path) as image:
        is_jpeg = image.format in ("JPEG", "MPO")
        suffix = ".jpg" if is_jpeg else ".png"
        if (
            image.format in ("JPEG", "PNG")
            and image.mode == "RGB"
            and not image.has_transparency_data
            and not getattr(image, "is_animated", False)
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        ):
            return path.read_bytes(), suffix
        picture = to_upright_rgb(image) if keep_alpha else over_black(to_upright_rgb(image))
    picture.info.clear()
    content = io.BytesIO()
    if is_jpeg:  # a phone's photograph as PNG could exceed a server's upload limit
        picture.save(content, "JPEG", quality=100, subsampling=0)
    else:
        picture.save(content, "PNG", compress_level=1)
    return content.getvalue(), suffix


def open_lazily(path: Path) -> Image.Image:
    """`Image.open`, which reads only the header. The caller must check the size."""
    Image.init()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def to_upright_rgb(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, or RGBA if the file has transparency."""
    picture = ImageOps.exif_transpose(image)
    if picture.mode.startswith(("I", "F")):  # 16-bit and float modes, which `convert` would clip
        white = 1 if picture.mode == "F" else 65535
        grey = np.asarray(picture, np.float32) * (255 / white)
        picture = Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def over_black(picture: Image.Image) -> Image.Image:
    """Composite RGBA over black. RGB is returned as it is."""
    if picture.mode == "RGB":
        return picture
    black = Image.new("RGB", picture.size)
    black.paste(picture, mask=picture)
    return black


@contextmanager
def _open_decoded(path: Path) -> Iterator[Image.Image]:
    try:
        with open_lazily(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            yield image
    except FileNotFoundError:
        raise PictureError(f"There is no picture {path}. Check the path.") from None
    except Image.DecompressionBombError:
        raise PictureError(
            f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Save it smaller."
        ) from None
    except DECODE_ERRORS as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "its format is unknown" if unknown else getattr(error, "strerror", None) or error
        raise PictureError(
            f"{path} cannot be read as a picture ({cause}). Save it as PNG or JPEG."
        ) from error
