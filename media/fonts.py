"""Font fallback: Pillow's built-in font covers only basic Latin, so other text needs a system's."""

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
_NONCHARACTER = "\U0010ffff"  # every font draws its missing-glyph box for it


def font_for(text: str, size: int) -> Font:
    """The first font that has a glyph for every character, or else the one with the most."""
    return _best_font(text).font_variant(size=size)


def undrawable(text: str) -> set[str]:
    """The characters that `font_for`'s font has no glyph for."""
    return _missing(_best_font(text), text)


def _best_font(text: str) -> Font:
    built_in = _built_in_font()
    if not _missing(built_in, text):
        return built_in
    return min([built_in, *_installed(SYSTEM_FONTS)], key=lambda font: len(_missing(font, text)))


@cache
def _built_in_font() -> Font:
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


def _missing(font: Font, text: str) -> set[str]:
    box = _glyph_bitmap(font, _NONCHARACTER)
    return {char for char in text if not char.isspace() and _glyph_bitmap(font, char) == box}


@lru_cache(maxsize=4096)
def _glyph_bitmap(font: Font, char: str) -> bytes:
    return bytes(font.getmask(char))
