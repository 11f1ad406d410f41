"""What every arm is asked to animate: start images and prompts, from a folder or a CSV."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ..media.files import read_caption
from ..media.pictures import check_picture
from ..media.tables import Row, read_table

_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,19})(?:[.,]0{1,2})?")


@dataclass(frozen=True)
class Case:
    """None stands for the workflow's own image or prompt."""

    image: Path | None = None
    digest: str = ""  # of the image's bytes, so that moving or renaming it loses no work
    prompt: str | None = None
    seed: int | None = None


def read_cases(source: Path, default_prompt: str | None, needs_prompt: bool) -> list[Case]:
    """In `default_prompt`, {name} stands for the image's name."""
    entries: list[tuple[str, Path, str | None, int | None]]  # where, image, prompt, seed
    if source.is_dir():
        entries = [(str(image), image, read_caption(image), None) for image in _pictures(source)]
    elif source.suffix.lower() in _PICTURES:
        entries = [(str(source), source, read_caption(source), None)]
    elif source.is_file():
        rows = read_table(source, ["image"], ["prompt", "seed"])
        entries = [(row.where, _image(row, source), row["prompt"], _seed(row)) for row in rows]
    else:
        raise FileNotFoundError(f"There is no folder or CSV {source}. Check the path.")

    digests = {image: _digest(image) for image in dict.fromkeys(entry[1] for entry in entries)}
    cases: dict[tuple[str, str, int | None], Case] = {}
    for where, image, own_prompt, seed in entries:
        prompt = own_prompt or (default_prompt or "").replace("{name}", image.stem)
        if needs_prompt and not prompt:
            place = "the prompt column" if where != str(image) else image.with_suffix(".txt").name
            raise ValueError(f"{where} has no prompt. Write one in {place}, or give --prompt.")
        # A repeated row would count one result twice.
        case = Case(image, digests[image], prompt or None, seed)
        cases.setdefault((case.digest, prompt, seed), case)
    return list(cases.values())


def _pictures(folder: Path) -> list[Path]:
    pictures = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in _PICTURES and not file.name.startswith(".")
    )
    if not pictures:
        raise ValueError(f"{folder} holds no pictures. Looked for {', '.join(_PICTURES)}.")
    return pictures


def _image(row: Row, table: Path) -> Path:
    path = table.parent / Path(row["image"].replace("\\", "/")).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"{row.where}: there is no picture {row['image']!r}. "
            "Give its path, whole or from the CSV's folder."
        )
    return path


def _seed(row: Row) -> int | None:
    if not row["seed"]:
        return None
    if not (match := _WHOLE_NUMBER.fullmatch(row["seed"])):
        raise ValueError(
            f"{row.where}: the seed {row['seed']!r} is not a plain whole number. "
            "Format the column as text, and write digits only."
        )
    return int(match[1])


def _digest(image: Path) -> str:
    check_picture(image)
    return hashlib.sha256(image.read_bytes()).hexdigest()[:20]
