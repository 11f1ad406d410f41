import csv

import pytest

from unfreeze.media.tables import TableError, read_table, write_table

ROWS = [
    {"image": "a.png", "prompt": 'a café, "busy"; at night', "first_seed": "1"},
    {"image": "b.png", "prompt": "two\nlines", "first_seed": ""},
]
CLEAN = 'image,prompt,first_seed\na.png,"a café, ""busy""; at night",1\nb.png,"two\nlines",\n'
SEMICOLONS = CLEAN.replace(",", ";").replace("café;", "café,")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv", ["image", "prompt"], ["first_seed"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(",\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace(",", "\t").replace("café\t", "café,"),
        'My "best image,,\n,,\n' + CLEAN + ",,\n\n",
        CLEAN.replace("image,prompt,first_seed", ' Image ,"PROMPT", First Seed,notes'),
        CLEAN.replace(',"a', ' , "a').replace('night",', 'night" , '),
        CLEAN.replace("b.png", "image,prompt,first_seed\nb.png"),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, text):
    assert read(tmp_path, text) == ROWS


def test_rows_know_their_line(tmp_path):
    rows = read(tmp_path, "title\n" + CLEAN + "\nc.png,x\n")
    assert [row.where.split()[-1] for row in rows] == ["3", "4", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png,a cat\n", "no header.*image, prompt"),
        ("image,prompt\n", "no rows"),
        ("image,prompt,Prompt\na,b,c\n", 'two columns named "prompt"'),
        ("image,prompt\na.png,a cat, running\n", "line 2 has more cells"),
        ('image,prompt\na.png,"a cat\nb.png,a dog\n', "line 2 opens a quote"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(TableError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(TableError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, "cp1252")


def test_written_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\tx", "a = b", -1.5]
    write_table(tmp_path / "t.csv", ["cell"], [{"cell": cell} for cell in cells])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["cell"] for row in csv.DictReader(file)]
    assert written == ["'=1+1", "'+1", "'-x", "'@SUM(A1)", "' =1", "'\tx", "a = b", "-1.5"]
