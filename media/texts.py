"""Read the user's text files, up to a size limit: tables, captions and workflows."""

from contextlib import suppress
from pathlib import Path

MAX_TEXT_BYTES = 100_000_000


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise ValueError(
            f"{path} is over the limit of {MAX_TEXT_BYTES // 10**6} MB for a text file. "
            "Check that it is the right file."
        )
    return content


def read_text(path: Path, save_as: str = "UTF-8") -> str:
    """UTF-8 text with LF line ends. `save_as` is the format's name in the error's remedy."""
    with suppress(UnicodeDecodeError):
        text = read_bytes(path).decode("utf-8-sig")
        if "\0" not in text:  # UTF-16 can decode as UTF-8, but with NULs
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError(f"{path} is not UTF-8 text. Save it as {save_as}.")


def caption_files(media: Path) -> tuple[Path, ...]:
    """The paths at which a picture's or a video's caption is looked for."""
    return media.with_suffix(".txt"), media.with_suffix(".TXT"), Path(f"{media}.txt")


def read_caption(media: Path) -> str | None:
    file = next(filter(Path.is_file, caption_files(media)), None)
    return read_text(file).strip() if file else None
