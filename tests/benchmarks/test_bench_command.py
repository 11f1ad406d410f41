"""`unfreeze bench` itself, and the benchmarks that have no test file of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from unfreeze.benchmarks import study
from unfreeze.benchmarks.tables import TOTAL, Row
from unfreeze.cli.main import main

ROOT = Path(__file__).parents[2]
BENCHMARKS = ("speed", "meter", "repair", "smoothness", "estimator", "control", "study")
HELP_WITHOUT_TORCH = f"""
import contextlib, sys, types
sys.modules["torch"] = None
sys.modules["unfreeze"] = types.ModuleType("unfreeze")
sys.modules["unfreeze"].__path__ = [{str(ROOT)!r}]
from unfreeze.cli.main import main
for name in {BENCHMARKS}:
    with contextlib.suppress(SystemExit):
        main(["bench", name, "--help"])
"""


def test_help_needs_no_torch():
    printed = subprocess.check_output([sys.executable, "-c", HELP_WITHOUT_TORCH], text=True)
    assert all(f"usage: unfreeze bench {name} " in printed for name in BENCHMARKS)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("study --jobs 39", "Give 40 or more"),
        ("speed --steps 4", "Give 5 or more"),
        ("speed --cfg nan", "not a number above 0"),
        ("meter --scenes 3", "Give 4 or more"),
        ("repair --clips 0", "not a whole number above 0"),
        ("control --hits --alg", "not allowed with"),
    ],
)
def test_bad_options_are_refused_before_any_work(words, message, capsys):
    with pytest.raises(SystemExit):
        main(["bench", *words.split()])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("meter --only pairs", "needs --folder"),
        ("repair --only holds", "needs --sounds"),
        ("repair --sounds sounds", "is for --only holds"),
        ("control smapler", "There is no arm smapler"),
    ],
)
def test_what_the_options_lack_is_a_usage_error(words, message, capsys):
    assert main(["bench", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_rows_of_one_name_are_merged_as_their_figures_names_say(tabulate):
    columns = "right", "median x", "mean x", "most x"
    cases = [(True, 1, 1, 1), (None, 2, 2, 2), (False, 9, 9, 9)]
    rows = [Row(TOTAL, dict(zip(columns, case, strict=True))) for case in cases]
    printed = tabulate([*rows, rows[0]._replace(name="one", case="a clip")])
    assert [printed.cell(TOTAL, name) for name in columns] == ["1 of 2, 50.0%", "2", "4", "9"]
    assert printed.count("a clip, one: right True, median x 1") == 1
    assert printed.splitlines()[-1].startswith(TOTAL)
    with pytest.raises(ValueError, match="None of the clips suits"):
        tabulate([])


def test_without_opencv_the_error_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert main(["bench", "meter", "--only", "speed"]) == 1
    assert "pip install opencv-python-headless" in capsys.readouterr().err


@pytest.mark.usefixtures("three_clips")
def test_jerky_clips_score_as_less_smooth(bench):
    printed = bench("smoothness", "--frames", 9)
    for fault in ("shaken by up to 1%", "each frame held twice", "each frame held three times"):
        assert printed.tally(fault, "scores lower") == (3, 3)


@pytest.mark.usefixtures("three_clips")
def test_the_estimator_is_shown_beside_the_meter_on_scenes_and_real_clips(bench):
    printed = bench("estimator", "--scenes", 3)
    for axis in ("object", "camera"):
        errors = printed.cells("estimator", f"mean error: {axis}")
        assert [0 < float(error) < 2 for error in errors] == [True, True]
        assert printed.cells("meter", f"pairs ranked right: {axis}")[-1] == "100.0%"


def test_a_large_study_is_timed_between_two_small_ones(bench, monkeypatch):
    sizes, time_study = [], study._time_study
    monkeypatch.setattr(study, "_time_study", lambda n, url: sizes.append(n) or time_study(n, url))
    printed = bench("study", "--jobs", 40)
    assert sizes[1:] == [4, 40, 4]
    small, large = (printed.number(f"{jobs} jobs", "CPU ms a job") for jobs in (4, 40))
    assert printed.number("40 jobs", "over the small study's") == pytest.approx(large / small, 0.01)
