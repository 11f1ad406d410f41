import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unfreeze.media.tables import read_table, write_table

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
        ("image,prompt,Prompt\na,b,c\n", 'two columns.*"prompt" and "Prompt"'),
        ("image,prompt\na.png,a cat, running\n", "line 2 has more cells"),
        ('image,prompt\na.png,"a cat\nb.png,a dog\n', "line 2 opens a quote"),
        ('image,prompt\na.png,"a cat\nb.png,"a dog\n', "line 2 opens a quote"),
        ('image,prompt\na.png,"Run!" she says\n', "line 2 opens a quote"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, encoding)


def test_a_row_knows_its_other_columns(tmp_path):
    rows = read(tmp_path, "image,Caption,prompt,\na.png,a cat,x,y\nb.png,,x,\n")
    assert [row.others for row in rows] == [{"Caption": "a cat", "column 4": "y"}, {}]


def test_a_column_may_go_by_another_title(tmp_path):
    (tmp_path / "t.csv").write_text("File Name;caption\na.png;a cat\n")
    aliases = {"image": ["filename"], "prompt": ["caption"]}
    (row,) = read_table(tmp_path / "t.csv", ["image"], ["prompt"], aliases)
    assert (row, row.others) == ({"image": "a.png", "prompt": "a cat"}, {})


AWKWARD = st.text(',;\t|"\n é快a=', max_size=8)


@settings(max_examples=300)
@given(
    prompts=st.lists(AWKWARD, min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    columns=st.permutations(["Image", "PROMPT", "notes"]),
    title=st.sampled_from(["", "My takes\n\n", "\ufeff"]),
)
def test_what_a_spreadsheet_writes_comes_back(
    tmp_path_factory, prompts, separator, quoting, line_end, columns, title
):
    text = io.StringIO()
    writer = csv.DictWriter(
        text, columns, delimiter=separator, quoting=quoting, lineterminator=line_end
    )
    writer.writeheader()
    writer.writerows({"Image": "a.png", "PROMPT": p, "notes": p[::-1]} for p in prompts)
    rows = read(tmp_path_factory.getbasetemp(), title + text.getvalue())
    assert [row["prompt"] for row in rows] == [prompt.strip() for prompt in prompts]


@settings(max_examples=300)
@given(st.lists(AWKWARD, max_size=5))
def test_any_text_gives_rows_or_an_error_that_names_the_file(tmp_path_factory, lines):
    try:
        rows = read(tmp_path_factory.getbasetemp(), "\n".join(["image,prompt", *lines]))
        places = [row.where for row in rows]
    except ValueError as error:
        places = [str(error)]
    assert {"t.csv" in place for place in places} == {True}


def test_written_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\tx", "a = b", -1.5]
    write_table(tmp_path / "t.csv", ["cell"], [{"cell": cell} for cell in cells])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["cell"] for row in csv.DictReader(file)]
    assert written == ["'=1+1", "'+1", "'-x", "'@SUM(A1)", "' =1", "'\tx", "a = b", "-1.5"]
