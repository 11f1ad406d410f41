from pathlib import Path

import pytest
from PIL import Image

from unfreeze.study.cases import read_cases


@pytest.fixture
def pictures(tmp_path):
    for shade, name in enumerate(["a dog.PNG", "b.jpg", ".hidden.png"]):
        Image.new("RGB", (32, 32), (shade, 0, 0)).save(tmp_path / name)
    (tmp_path / "b.txt").write_text("a café\r\n", encoding="utf-8-sig")
    return tmp_path


def test_a_folder_and_a_csv_give_the_same_cases(pictures):
    (pictures / "c.csv").write_text(
        "Image;Prompt\na dog.PNG;\nb.jpg;a café\nb.jpg;a café\n", "utf-8"
    )
    cases = read_cases(pictures, "{name} runs", True)
    assert [case.prompt for case in cases] == ["a dog runs", "a café"]
    assert read_cases(pictures / "c.csv", "{name} runs", True) == cases


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.jpg,,", "line 2 has no prompt"),
        ("gone.png,x,", "line 2: there is no picture"),
        ("b.txt,x,", "cannot be read as a picture"),
        ("b.jpg,x,1.2E+15", "line 2: the seed"),
        ("b.jpg,x,18446744073709551616", "line 2: the seed"),
        ("b.jpg,x,1.000", "line 2: the seed"),
    ],
)
def test_a_bad_row_is_named(pictures, row, message):
    (pictures / "c.csv").write_text(f"image,prompt,seed\n{row}\n")
    with pytest.raises((ValueError, OSError), match=message):
        read_cases(pictures / "c.csv", None, True)


@pytest.mark.parametrize("header", ["image,caption,Seed", "File name,Prompts,seed"])
def test_other_names_for_the_columns_and_the_largest_seed_are_used(pictures, header):
    (pictures / "c.csv").write_text(f"{header}\nb.jpg,zoom in,18446744073709551615\n")
    (case,) = read_cases(pictures / "c.csv", None, False)
    assert (case.image.name, case.prompt, case.seed) == ("b.jpg", "zoom in", 2**64 - 1)


@pytest.mark.parametrize("column", ["seeds", "Promt", "Negative prompt", "Sampler name"])
def test_a_column_that_looks_like_a_setting_is_refused(pictures, column):
    (pictures / "c.csv").write_text(f"image,{column}\nb.jpg,7\n")
    with pytest.raises(ValueError, match=f'column "{column}"'):
        read_cases(pictures / "c.csv", "a dog", True, inputs={"sampler_name"})


def test_notes_and_repeats_are_named(pictures):
    (pictures / "copy.jpg").write_bytes((pictures / "b.jpg").read_bytes())
    (pictures / "c.csv").write_text("image,prompt,Notes\nb.jpg,a,good\ncopy.jpg,a,\n")
    said = []
    assert len(read_cases(pictures / "c.csv", None, True, log=said.append)) == 1
    assert said[0].endswith("are not used: Notes.")
    assert "line 3: it has the same picture" in said[1]


def test_a_prompt_that_no_picture_would_get_is_refused(pictures):
    with pytest.raises(ValueError, match="--prompt would not be used"):
        read_cases(pictures / "b.jpg", "a dog", True)


def test_the_samples_are_there_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(read_cases(Path("samples"), None, True)) == 12
