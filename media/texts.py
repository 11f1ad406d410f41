"""Reading the text files that people save: tables, captions and workflows."""

from contextlib import suppress
from pathlib import Path

MOST_TEXT_BYTES = 100_000_000


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MOST_TEXT_BYTES + 1)
    if len(content) > MOST_TEXT_BYTES:
        raise ValueError(
            f"{path} is over the limit of {MOST_TEXT_BYTES // 10**6} MB for a text file. "
            "Check that it is the right file."
        )
    return content


def read_text(path: Path, save_as: str = "UTF-8") -> str:
    """UTF-8 text with plain line ends. `save_as` is what the user's editor calls that format."""
    with suppress(UnicodeDecodeError):
        text = read_bytes(path).decode("utf-8-sig")
        if "\0" not in text:  # as UTF-16 has, which can pass for UTF-8
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError(f"{path} is not UTF-8 text. Save it as {save_as}.")


def caption_files(media: Path) -> tuple[Path, ...]:
    """Where the caption of a picture or a video may be."""
    return media.with_suffix(".txt"), media.with_suffix(".TXT"), Path(f"{media}.txt")


def read_caption(media: Path) -> str | None:
    file = next(filter(Path.is_file, caption_files(media)), None)
    return read_text(file).strip() if file else None
