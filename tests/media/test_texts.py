import pytest

from unfreeze.media.texts import MAX_TEXT_BYTES, read_caption


@pytest.mark.parametrize("name", ["a.txt", "a.TXT", "a.png.txt"])
def test_a_caption_is_the_same_however_it_was_saved(tmp_path, name):
    assert read_caption(tmp_path / "a.png") is None
    (tmp_path / name).write_bytes("\ufeff a café\r\nat night\r\n".encode())
    assert read_caption(tmp_path / "a.png") == "a café\nat night"


@pytest.mark.parametrize(
    "content", ["a cat".encode("utf-16"), "a cat".encode("utf-16-le"), "café".encode("cp1252")]
)
def test_a_caption_in_another_encoding_is_refused_with_the_remedy(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.txt is not UTF-8 text\. Save it as UTF-8"):
        read_caption(tmp_path / "a.png")


def test_a_huge_file_is_not_read_as_text(tmp_path):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 100 MB"):
        read_caption(tmp_path / "a.png")
