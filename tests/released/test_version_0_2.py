"""Files as version 0.2.0 wrote them, in data/released/0.2.0: workflows, reports and a study."""

import csv
import json
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
import stand_ins
from PIL import Image
from servers import shared_server

from unfreeze.cli.main import main
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow, with_setting

RELEASED = Path(__file__).parents[1] / "data/released/0.2.0"
REPORTING_NODES = (
    "MotionGate",
    "MotionRepair",
    "MotionStoneEstimate",
    "MotionStoneSampler",
    "UnfreezeReport",
    "VideoMetrics",
)
COMMANDS = {"measure": [], "repair": ["--object-motion", "4"]}
STUDY = ["study", "cases.csv", "--workflow=miniature_adapter", "--set=steps=6", "-o=results"]
ARMS = ["full,strength=1.5", "sampler,object_motion=6", "repair,lock_camera=true"]
# What that version's page for services told programs to import.
PUBLIC_NAMES = {
    "unfreeze.client.queue": ["Client"],
    "unfreeze.client.workflow": ["load_workflow", "with_inputs", "with_setting"],
    "unfreeze.client.errors": ["JobError", "ServerLostError"],
    "unfreeze.media.pictures": ["PictureError"],
}


def released(name):
    return json.loads((RELEASED / name).read_bytes())


def fields(value, path=""):
    """Each key's path in a JSON value, with the kind of its value."""
    if isinstance(value, dict):
        return {(path, dict)}.union(*(fields(v, f"{path}.{key}") for key, v in value.items()))
    if isinstance(value, list):
        return {(path, list)}.union(*(fields(item, f"{path}[]") for item in value))
    return {(path, float if type(value) is int else type(value))}


def missing_fields(before, now):
    """A key that was null may hold anything now."""
    found = fields(now)
    found |= {(path, type(None)) for path, _ in found}
    return fields(before) - found


@pytest.fixture(scope="module")
def reports():
    """Today's reports from the workflow that gave the released ones, by node class."""
    graph = released("workflows/miniature_api.json")
    result = Client(shared_server().url).run(graph)
    assert len(result.videos) == 1
    keys = {node["class_type"]: key for key, node in graph.items()}
    return {name: result.report(keys[name]) for name in REPORTING_NODES}


@pytest.mark.parametrize("name", REPORTING_NODES)
def test_a_nodes_report_keeps_its_version_and_every_field(reports, name):
    before = released(f"reports/{name}.json")
    assert reports[name]["version"] == before["version"]
    assert missing_fields(before, reports[name]) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_json_keeps_its_version_and_every_field(command, tmp_path, capsys):
    clip = shutil.copy(RELEASED / "reports/take.mp4", tmp_path)
    assert main([command, clip, *COMMANDS[command], "--format", "json"]) == 0
    before, now = released(f"reports/{command}.json"), json.loads(capsys.readouterr().out)
    assert now["version"] == before["version"]
    assert missing_fields(before, now) == set()


@pytest.mark.parametrize("name", ["wan22_dials", "wan22_keep_good_takes"])
def test_a_template_that_was_exported_runs(name):
    graph = stand_ins.shrink(released(f"workflows/{name}_api.json"), "wan22")
    result = Client(shared_server().url).run(graph)
    [key] = (key for key, node in graph.items() if node["class_type"] == "UnfreezeReport")
    assert any(run["filtered_steps"] for run in result.report(key)["alg"])


def test_the_script_of_its_page_for_services_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.open(RELEASED / "study/ball.jpg").save("ball.png")
    graph = with_setting(load_workflow("miniature_adapter"), "steps", "8")
    Path("mine.json").write_text(json.dumps(graph))
    words = [shared_server().url, "mine.json", "ball.png", "pan left"]
    monkeypatch.setattr(sys, "argv", ["keep_or_retry.py", *words])
    result = runpy.run_path(str(RELEASED / "services_script.txt"))["result"]
    assert capsys.readouterr().out.startswith("Seed 1: ")
    assert Path("kept.mp4").stat().st_size > 0
    assert result.seconds > 0
    assert any("moving" in text for _, text in result.notes)


@pytest.mark.parametrize("module", PUBLIC_NAMES)
def test_the_names_on_its_page_for_services_can_be_imported(module):
    assert [name for name in PUBLIC_NAMES[module] if not hasattr(import_module(module), name)] == []


def rows(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["clip"]: row for row in csv.DictReader(file)}


def test_a_study_opens_whole_and_runs_no_job_again(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "study", tmp_path / "study"))
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path))  # no ComfyUI, so that no job can run
    for name in ("results.csv", "summary.json", "report.html"):
        Path("results", name).unlink()

    assert main([*STUDY, "--encoder=none", *(f"--arm={arm}" for arm in ARMS)]) == 0

    before, now = rows(RELEASED / "study/results"), rows(Path("results"))
    assert now.keys() == before.keys()
    for clip, row in before.items():
        assert row.keys() <= now[clip].keys()
        for column in ("arm", "image", "prompt", "seed", "status", "seconds"):
            assert now[clip][column] == row[column]
        clip_before = RELEASED / "study/results" / clip
        assert Path("results", clip).read_bytes() == clip_before.read_bytes()
    summary = json.loads(Path("results/summary.json").read_bytes())
    assert missing_fields(released("study/results/summary.json"), summary) == set()
    assert Path("results/report.html").is_file()
