"""What an API caller and `unfreeze run` learn of DyMoS, from a real server."""

import json

import pytest
from PIL import Image
from servers import shared_server
from stand_ins import shrink

from unfreeze.cli.main import main
from unfreeze.client.graph import of_class
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow, with_report
from unfreeze.study.edits import remove_alg


def two_experts(high, low=()):
    """The 4-step workflow, with a DyMoS node for each of the settings on either expert's wire."""
    graph = shrink(load_workflow("wan22_4step"), "wan22")
    remove_alg(graph)
    samplers = of_class(graph, "KSamplerAdvanced").values()
    for name, sampler, patches in zip(("high", "low"), samplers, (high, low), strict=True):
        for number, settings in enumerate(patches):
            inputs = {"model": sampler["inputs"]["model"], **settings}
            graph[f"{name}{number}"] = {"class_type": "DyMoSPatchModel", "inputs": inputs}
            sampler["inputs"]["model"] = [f"{name}{number}", 0]
    return graph


def report_of(graph):
    client = Client(shared_server().url)
    graph = with_report(graph, client.schemas_for([graph]))
    (key,) = of_class(graph, "UnfreezeReport")
    return client.run(graph).report(key)


def test_the_report_has_each_experts_biased_steps():
    report = report_of(two_experts([{"duration": 0.75}], [{"duration": 0.75}]))
    facts = [(e["node"], e["biased_steps"], e["biased_passes"]) for e in report["dymos"]]
    assert facts == [("high0", [1, 2], 2), ("low0", [3], 1)]
    assert report["alg"] == []
    assert "DyMoS (strength 0.6, for more motion)" in report["text"]
    assert "did not bias" not in report["text"]


def test_a_window_that_reaches_a_sampler_without_dymos_is_named_as_unfinished():
    assert "DyMoS did not bias step 3" in report_of(two_experts([{"duration": 0.75}]))["text"]


def test_of_two_nodes_on_one_wire_the_later_acts_and_the_report_says_so():
    report = report_of(two_experts([{"strength": 2}, {"strength": -1}]))
    assert [(entry["node"], entry["strength"]) for entry in report["dymos"]] == [("high1", -1)]
    assert "One DyMoS node did not act" in report["text"]
    assert "for less motion" in report["text"]


@pytest.mark.parametrize(
    ("high", "low", "said"),
    [([{"strength": 0}], [], "DyMoS is off: strength is 0"), ([], [{}], "runs there needs DyMoS")],
)
def test_a_node_that_biased_nothing_says_why(high, low, said):
    report = report_of(two_experts(high, low))
    assert [entry["biased_steps"] for entry in report["dymos"]] == [[]]
    assert said in report["text"]


def test_the_run_command_says_what_it_did(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (160, 120), (200, 40, 40)).save("car.png")
    (tmp_path / "tiny.json").write_text(json.dumps(two_experts([{}])))
    words = ["car.png", "--workflow=tiny.json", "--prompt=it drives", "--set=DyMoS.strength=-1"]
    assert main(["run", *words, f"--server={shared_server().url}"]) == 0
    said = capsys.readouterr().err
    assert "DyMoS (strength -1, for less motion)" in said
    assert "biased step 1 of 4" in said
