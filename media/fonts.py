"""A font for any text. Pillow's own has only basic Latin letters, so the rest need the system's."""

from contextlib import suppress
from functools import cache, lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont

# Pillow looks for a bare file name in the system's font folders.
SYSTEM_FONTS = (
    *("segoeui.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "LeelawUI.ttf", "Nirmala.ttf"),
    *("Helvetica.ttc", "Hiragino Sans GB.ttc", "AppleSDGothicNeo.ttc", "Arial Unicode.ttf"),
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "LiberationSans-Regular.ttf"),
    *("NotoSansCJK-Regular.ttc", "NotoSansCJK-VF.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc"),
)
_UNASSIGNED = "\U0010ffff"  # every font draws its box for this


def font_for(text: str, size: int) -> Font:
    """The first font that has all the letters of `text`, or else the one with most of them."""
    return _most_complete(text).font_variant(size=size)


def undrawable(text: str) -> set[str]:
    """The letters that `font_for` would draw as boxes."""
    return _lacking(_most_complete(text), text)


def _most_complete(text: str) -> Font:
    own = _own_font()
    if not _lacking(own, text):
        return own
    return min([own, *_installed(SYSTEM_FONTS)], key=lambda font: len(_lacking(font, text)))


@cache
def _own_font() -> Font:
    font = ImageFont.load_default(16)
    assert isinstance(font, Font)
    return font


@cache
def _installed(names: tuple[str, ...]) -> list[Font]:
    fonts = []
    for name in names:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name, 16))
    return fonts


def _lacking(font: Font, text: str) -> set[str]:
    box = _drawn(font, _UNASSIGNED)
    return {letter for letter in text if not letter.isspace() and _drawn(font, letter) == box}


@lru_cache(maxsize=4096)
def _drawn(font: Font, letter: str) -> bytes:
    return bytes(font.getmask(letter))
