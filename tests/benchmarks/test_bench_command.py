"""`unfreeze bench` itself, and the benchmarks that have no test file of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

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
        ("meter --scenes 3", "Give 4 or more"),
        ("repair --clips 0", "not a whole number above 0"),
        ("control --hits --alg", "not allowed with"),
    ],
)
def test_bad_options_are_refused_before_any_work(words, message, capsys):
    with pytest.raises(SystemExit):
        main(["bench", *words.split()])
    assert message in capsys.readouterr().err


def test_without_opencv_the_error_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert main(["bench", "meter", "--only", "speed"]) == 1
    assert "pip install opencv-python-headless" in capsys.readouterr().err


@pytest.mark.usefixtures("three_clips")
def test_jerky_clips_score_as_less_smooth(bench):
    printed = bench("smoothness", "--frames", 9)
    for fault in ("shaken by up to 1%", "each frame held twice", "each frame held three times"):
        assert printed.row(fault)[0] == "3 of 3, 100.0%"


@pytest.mark.usefixtures("three_clips")
def test_the_estimator_is_shown_beside_the_meter_on_scenes_and_real_clips(bench):
    printed = bench("estimator", "--scenes", 3)
    errors = printed.rows("estimator, mean absolute error")
    assert len(errors) == 2
    assert all(0 < float(error) < 2 for row in errors for error in row)
    assert printed.row("meter, in the labelled order") == ["100.0%", "100.0%"]


def test_a_large_study_is_timed_between_two_small_ones(bench):
    printed = bench("study", "--jobs", 40)
    assert (len(printed.rows("4")), len(printed.rows("40"))) == (2, 1)
    assert "Large over small" in printed
