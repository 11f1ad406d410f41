"""Canvases as released versions saved them, opened in Chromium."""

import json
from pathlib import Path

import pytest
from canvas_page import open_canvas
from servers import shared_server

RELEASED = Path(__file__).parents[1] / "data/released"
ON_THE_MINIATURE = ("0.1.0/scout", "0.2.0/workflows/miniature")
ON_WAN = ("0.2.0/workflows/wan22_dials", "0.2.0/workflows/wan22_keep_good_takes")


@pytest.fixture(scope="module")
def canvas(tmp_path_factory):
    with open_canvas(shared_server(), tmp_path_factory.mktemp("canvas")) as canvas:
        yield canvas


@pytest.mark.parametrize("name", [*ON_THE_MINIATURE, *ON_WAN])
def test_it_opens_with_every_value_and_wire_in_its_place(canvas, name):
    assert canvas.load(json.loads((RELEASED / f"{name}_canvas.json").read_bytes())) == []
    graph = canvas.api_form()
    for key, node in json.loads((RELEASED / f"{name}_api.json").read_bytes()).items():
        assert graph[key]["class_type"] == node["class_type"]
        assert {name: graph[key]["inputs"][name] for name in node["inputs"]} == node["inputs"]


@pytest.mark.parametrize("name", ON_THE_MINIATURE)
def test_it_runs(canvas, name):
    canvas.load(json.loads((RELEASED / f"{name}_canvas.json").read_bytes()))
    run = canvas.run()
    shown = run.history["outputs"].values()
    reports = [json.loads(each["report"][0]) for each in shown if "report" in each]
    repaired = [report["after"]["frames"] for report in reports if "after" in report]
    assert [len(clip) for clip in run.clips] == (repaired or [9])
