"""A canvas as version 0.1.0 saved it, opened in Chromium."""

import json
from pathlib import Path

from canvas_page import open_canvas
from servers import shared_server

RELEASED = Path(__file__).parents[1] / "data/released"


def test_it_opens_with_every_value_and_wire_in_its_place_and_runs(tmp_path):
    with open_canvas(shared_server(), tmp_path) as canvas:
        assert canvas.load(json.loads((RELEASED / "scout_canvas.json").read_bytes())) == []
        graph = canvas.api_form()
        for key, node in json.loads((RELEASED / "scout_api.json").read_bytes()).items():
            assert graph[key]["class_type"] == node["class_type"]
            assert {name: graph[key]["inputs"][name] for name in node["inputs"]} == node["inputs"]
        [clip] = canvas.run(graph).clips
    assert len(clip) == 9
