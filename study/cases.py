"""Reading a study's cases, its start images and prompts, from a folder or a CSV."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from ..media.folders import Log, warn
from ..media.pictures import PICTURE_SUFFIXES, check_picture, find_pictures
from ..media.tables import Row, read_table
from ..media.texts import read_caption

SEED_COUNT = 2**64  # ComfyUI's seeds are 64-bit
SAMPLES = Path(__file__).with_name("samples") / "cases.csv"

_COLUMN_ALIASES = {
    "image": ("images", "filename", "file", "picture", "image path", "path"),
    "prompt": ("prompts", "caption", "captions", "text", "positive", "positive prompt"),
}
_WHOLE_NUMBER = re.compile(r"([0-9]{1,20})(?:[.,]0{1,2})?")  # a spreadsheet may write 7.00
_TYPO_SIMILARITY = 0.8  # difflib's ratio, 0 to 1, from which a column's name is a misspelling
_SETTING_WORDS = ("prompt", "seed", "negative")


@dataclass(frozen=True)
class Case:
    """A start image and a prompt. None means the workflow's own."""

    image: Path | None = None
    digest: str = ""  # of the image's bytes, so that moving or renaming it changes no job's key
    prompt: str | None = None
    seed: int | None = None  # None derives one from the study's seed


def read_cases(
    source: Path,
    default_prompt: str | None,
    needs_prompt: bool,
    inputs: Collection[str] = (),
    log: Log = warn,
) -> list[Case]:
    """Read a folder, a picture or a CSV. In `default_prompt`, {name} is the image's file name.

    A column named like one of the workflow's `inputs` is refused. `log` is told what is left out.
    """
    rows = _read_rows(source, inputs, log)
    if default_prompt is not None and all(prompt for _, _, prompt, _ in rows):
        raise ValueError("--prompt would not be used: every picture has its own. Leave it out.")
    image_digest = cache(_image_digest)
    first_seen: dict[tuple[str, str, int | None], str] = {}
    cases = []
    for where, image, own_prompt, seed in rows:
        digest = image_digest(image)
        prompt = own_prompt or (default_prompt or "").replace("{name}", image.stem)
        if needs_prompt and not prompt:
            home = "the prompt column" if where != str(image) else image.with_suffix(".txt").name
            raise ValueError(f"{where} has no prompt. Write one in {home}, or give --prompt.")
        if (first := first_seen.setdefault((digest, prompt, seed), where)) == where:
            cases.append(Case(image, digest, prompt or None, seed))
        else:  # a duplicate would count one result twice
            log(f"Left out {where}: it has the same picture and prompt as {first}.")
    return cases


def _read_rows(
    source: Path, inputs: Collection[str], log: Log
) -> list[tuple[str, Path, str | None, int | None]]:
    """Each case's location for messages, image, prompt and seed."""
    if source == Path("samples") and not source.exists():
        source = SAMPLES
    if source.is_dir() or source.suffix.lower() in PICTURE_SUFFIXES:
        images = find_pictures(source, log) if source.is_dir() else [source]
        return [(str(image), image, read_caption(image), None) for image in images]
    if not source.is_file():
        raise FileNotFoundError(f"There is no folder or CSV {source}. Check the path.")
    rows = read_table(source, ["image"], ["prompt", "seed"], aliases=_COLUMN_ALIASES)
    _check_other_columns(source, rows, inputs, log)
    return [(row.where, _image_path(row, source), row["prompt"], _parse_seed(row)) for row in rows]


def _check_other_columns(
    table: Path, rows: Sequence[Row], inputs: Collection[str], log: Log
) -> None:
    """Refuse a column that looks like a setting, and list the rest as unused."""
    titles = list(dict.fromkeys(title for row in rows for title in row.others))
    for title in titles:
        words = re.findall(r"[^\W_]+", title.casefold())
        matches = (get_close_matches(word, _SETTING_WORDS, 1, _TYPO_SIMILARITY) for word in words)
        if any(matches) or "_".join(words) in inputs:
            raise ValueError(
                f'{table} has a column "{title}", which a study would not use: it reads image, '
                "prompt and seed. Rename or remove it. --seeds repeats each row, and --set or an "
                "arm changes an input."
            )
    if titles:
        log(f"These columns of {table} are not used: {', '.join(titles)}.")


def _image_path(row: Row, table: Path) -> Path:
    path = table.parent / Path(row["image"].replace("\\", "/")).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"{row.where}: there is no picture {row['image']!r}. "
            "Give its path, whole or from the CSV's folder."
        )
    return path


def _parse_seed(row: Row) -> int | None:
    if not row["seed"]:
        return None
    if not (match := _WHOLE_NUMBER.fullmatch(row["seed"])) or int(match[1]) >= SEED_COUNT:
        raise ValueError(
            f"{row.where}: the seed {row['seed'][:40]!r} is not a plain whole number from 0 to "
            f"{SEED_COUNT - 1}. Format the column as text, and write digits only."
        )
    return int(match[1])


def _image_digest(image: Path) -> str:
    check_picture(image)
    return hashlib.sha256(image.read_bytes()).hexdigest()[:20]
