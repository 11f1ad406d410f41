"""Picture files."""

from pathlib import Path

from PIL import Image


def check_picture(path: Path) -> None:
    try:
        with Image.open(path) as picture:
            picture.load()
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no picture {path}. Check the path.") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path} cannot be read as a picture ({error}). Save it as PNG or JPEG."
        ) from error
