"""What every arm is asked to animate: start images and prompts, from a folder or a CSV."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from ..media.folders import Say, warn
from ..media.pictures import PICTURE_SUFFIXES, check_picture, find_pictures
from ..media.tables import Row, read_table
from ..media.texts import read_caption

SEEDS = 2**64  # as many as ComfyUI has
SAMPLES = Path(__file__).with_name("samples") / "cases.csv"

_ALIASES = {
    "image": ("images", "filename", "file", "picture", "image path", "path"),
    "prompt": ("prompts", "caption", "captions", "text", "positive", "positive prompt"),
}
_WHOLE_NUMBER = re.compile(r"([0-9]{1,20})(?:[.,]0{1,2})?")


@dataclass(frozen=True)
class Case:
    """None stands for the workflow's own image or prompt."""

    image: Path | None = None
    digest: str = ""  # of the image's bytes, so that moving or renaming it loses no work
    prompt: str | None = None
    seed: int | None = None


class _Entry(NamedTuple):
    where: str
    image: Path
    prompt: str | None
    seed: int | None = None


def read_cases(
    source: Path,
    default_prompt: str | None,
    needs_prompt: bool,
    *,
    inputs: Collection[str] = (),
    say: Say = warn,
) -> list[Case]:
    """In `default_prompt`, {name} stands for the image's name.

    A column named as one of the workflow's `inputs` is refused. `say` is told what is left out.
    """
    entries = _entries(source, inputs, say)
    if default_prompt is not None and all(entry.prompt for entry in entries):
        raise ValueError("--prompt would not be used: every picture has its own. Leave it out.")
    digests = {image: _digest(image) for image in dict.fromkeys(entry.image for entry in entries)}
    first_at: dict[tuple[str, str, int | None], str] = {}
    cases = []
    for where, image, own_prompt, seed in entries:
        prompt = own_prompt or (default_prompt or "").replace("{name}", image.stem)
        if needs_prompt and not prompt:
            place = "the prompt column" if where != str(image) else image.with_suffix(".txt").name
            raise ValueError(f"{where} has no prompt. Write one in {place}, or give --prompt.")
        if (first := first_at.setdefault((digests[image], prompt, seed), where)) == where:
            cases.append(Case(image, digests[image], prompt or None, seed))
        else:  # it would count one result twice
            say(f"Left out {where}: it has the same picture and prompt as {first}.")
    return cases


def _entries(source: Path, inputs: Collection[str], say: Say) -> list[_Entry]:
    if source == Path("samples") and not source.exists():
        source = SAMPLES
    if source.is_dir() or source.suffix.lower() in PICTURE_SUFFIXES:
        images = find_pictures(source, say) if source.is_dir() else [source]
        return [_Entry(str(image), image, read_caption(image)) for image in images]
    if not source.is_file():
        raise FileNotFoundError(f"There is no folder or CSV {source}. Check the path.")
    rows = read_table(source, ["image"], ["prompt", "seed"], aliases=_ALIASES)
    _check_other_columns(source, rows, inputs, say)
    return [_Entry(row.where, _image(row, source), row["prompt"], _seed(row)) for row in rows]


def _check_other_columns(
    table: Path, rows: Sequence[Row], inputs: Collection[str], say: Say
) -> None:
    """One that looks meant to change the jobs is refused. The rest are someone's notes."""
    titles = list(dict.fromkeys(title for row in rows for title in row.others))
    for title in titles:
        words = re.findall(r"[^\W_]+", title.casefold())
        ours = (get_close_matches(word, ("prompt", "seed", "negative"), 1, 0.8) for word in words)
        if any(ours) or "_".join(words) in inputs:
            raise ValueError(
                f'{table} has a column "{title}", which a study would not use: it reads image, '
                "prompt and seed. Rename or remove it. --seeds repeats each row, and --set or an "
                "arm changes an input."
            )
    if titles:
        say(f"These columns of {table} are not used: {', '.join(titles)}.")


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
    if not (match := _WHOLE_NUMBER.fullmatch(row["seed"])) or int(match[1]) >= SEEDS:
        raise ValueError(
            f"{row.where}: the seed {row['seed'][:40]!r} is not a plain whole number from 0 to "
            f"{SEEDS - 1}. Format the column as text, and write digits only."
        )
    return int(match[1])


def _digest(image: Path) -> str:
    check_picture(image)
    return hashlib.sha256(image.read_bytes()).hexdigest()[:20]
