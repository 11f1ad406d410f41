"""Runs `unfreeze bench`, and reads its tables."""

import json
import re

import pytest

from unfreeze.benchmarks import clips
from unfreeze.cli.main import main


class Printed(str):
    def rows(self, name):
        """The other cells of each row whose first cell is `name`."""
        lines = (re.split(r" {2,}", line.strip()) for line in self.splitlines())
        return [cells for first, *cells in lines if first == name and cells]

    def row(self, name):
        (cells,) = self.rows(name)
        return cells

    def numbers(self, name):
        return [float(cell) for cell in self.row(name)]


@pytest.fixture
def bench(capsys):
    def run(*words):
        assert main(["bench", *map(str, words)]) == 0, capsys.readouterr().err
        return Printed(capsys.readouterr().out)

    return run


@pytest.fixture
def three_clips(tmp_path, monkeypatch):
    """Only three of the labelled clips: under a fixed, a slow and a fast camera."""
    names = (
        "api_sync_so_lip_sync_video-1",
        "api_google_gemini_omni_flash_t2v-1",
        "api_minimax_h3_flf2v-1",
    )
    entries = json.loads(clips.LABELS.read_bytes())["clips"]
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps({"clips": [each for each in entries if each["name"] in names]}))
    monkeypatch.setattr(clips, "LABELS", labels)
