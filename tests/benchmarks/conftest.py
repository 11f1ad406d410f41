"""Runs `unfreeze bench`, and reads its tables."""

import json
import re

import pytest

from unfreeze.benchmarks import clips
from unfreeze.benchmarks.tables import print_tables
from unfreeze.cli.main import main


class Printed(str):
    def cells(self, row, column):
        """The cell in that row and column, of each table that has both."""
        found = []
        for table in self.split("\n\n"):
            header, *lines = (re.split(r" {2,}", line) for line in table.splitlines() or [""])
            if column in header:
                found += [line[header.index(column)] for line in lines if line[0] == row]
        return found

    def cell(self, row, column):
        (cell,) = self.cells(row, column)
        return cell

    def number(self, row, column):
        return float(self.cell(row, column).rstrip("%"))

    def tally(self, row, column):
        """(3, 4) for "3 of 4, 75.0%"."""
        return tuple(map(int, re.match(r"(\d+) of (\d+)", self.cell(row, column)).groups()))


@pytest.fixture
def tabulate(capsys):
    def run(rows):
        print_tables("test", rows)
        return Printed(capsys.readouterr().out)

    return run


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
