import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from unfreeze.media.pictures import PictureError, find_pictures, open_picture, portable_picture

# Red rises from left to right, and green from top to bottom.
SHOWN = np.stack([*np.meshgrid(np.arange(64) * 4, np.arange(32) * 8), np.zeros((32, 64))], -1)
SHOWN = SHOWN.astype(np.uint8)
# What a camera stores under each EXIF orientation, for a viewer to show `SHOWN`.
STORED = {
    1: SHOWN,
    2: SHOWN[:, ::-1],
    3: SHOWN[::-1, ::-1],
    4: SHOWN[::-1],
    5: SHOWN.swapaxes(0, 1),
    6: np.rot90(SHOWN),
    7: SHOWN[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(SHOWN, -1),
}


def assert_everyone_sees(path, expected):
    """Both our reader, and ComfyUI's in the file that we would upload."""
    from comfy_api.latest import InputImpl

    content, suffix = portable_picture(path)
    path.with_name(f"sent{suffix}").write_bytes(content)
    loaded = InputImpl.VideoFromFile(str(path.with_name(f"sent{suffix}"))).get_components()
    (theirs,) = loaded.images.numpy() * 255
    for seen in (np.asarray(open_picture(path), float), theirs):
        assert seen.shape == expected.shape
        assert np.abs(seen - expected).mean() < 3


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_a_picture_is_turned_and_mirrored_as_its_exif_says(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / f"a{suffix}", exif=exif, quality=95)
    assert_everyone_sees(tmp_path / f"a{suffix}", SHOWN)


@pytest.mark.parametrize("name", ["a.avif", "a.jfif", "a.bmp", "a.tiff"])
def test_each_format_is_read(tmp_path, name):
    Image.fromarray(SHOWN).save(tmp_path / name, quality=95 if name != "a.tiff" else None)
    assert_everyone_sees(tmp_path / name, SHOWN)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_grey_is_not_white(tmp_path, suffix):
    Image.fromarray(SHOWN[..., 0].astype(np.uint16) * 257).save(tmp_path / f"a{suffix}")
    assert_everyone_sees(tmp_path / f"a{suffix}", SHOWN[..., [0, 0, 0]])


def test_what_is_transparent_is_black_unless_it_is_a_mask(tmp_path):
    alpha = SHOWN[..., :1]
    Image.fromarray(np.concatenate([SHOWN, alpha], -1)).save(tmp_path / "a.png")
    assert_everyone_sees(tmp_path / "a.png", SHOWN * (alpha / 255))
    (tmp_path / "b.png").write_bytes(portable_picture(tmp_path / "a.png", keep_alpha=True)[0])
    with Image.open(tmp_path / "b.png") as sent:
        assert np.array_equal(sent, np.concatenate([SHOWN, alpha], -1))


def test_an_animation_gives_its_first_frame(tmp_path):
    first, second = Image.fromarray(SHOWN), Image.fromarray(255 - SHOWN)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    assert_everyone_sees(tmp_path / "a.png", SHOWN)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".avif"])
@pytest.mark.parametrize("share", [0, 0.1, 0.8])
def test_part_of_a_picture_is_named(tmp_path, suffix, share):
    Image.fromarray(SHOWN).save(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(PictureError, match=f"a{suffix} cannot be read as a picture"):
        open_picture(path)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(PictureError, match="limit of 150 megapixels"):
        open_picture(path)


def test_each_file_in_a_folder_is_taken_or_named(tmp_path):
    (tmp_path / "dogs").mkdir()
    for name in ["a.AVIF", "a.txt", "b.jfif", "c.heic", "c.txt", "._a.png", ".DS_Store"]:
        (tmp_path / name).touch()
    said = []
    assert [file.name for file in find_pictures(tmp_path, said.append)] == ["a.AVIF", "b.jfif"]
    assert [line.removeprefix(f"Left out of {tmp_path} ") for line in said] == [
        "(hidden): ._a.png",
        "(.txt is not read as a picture): c.txt",
        "(.heic is not read as a picture): c.heic",
        "(sub-folders are not searched): dogs",
    ]
