"""What an API caller gets from the miniature's workflows, wired rightly and wrongly."""

import re

import pytest
from servers import shared_server

from unfreeze.client.queue import Client, JobError
from unfreeze.client.workflow import load_workflow, with_setting


def find(graph, class_type):
    return next(key for key, node in graph.items() if node["class_type"] == class_type)


def test_the_history_holds_the_scores_and_the_socket_the_scouts_report():
    graph = with_setting(load_workflow("miniature_scout"), "camera_motion", "8")
    result = Client(shared_server().url).run(graph)
    (report,) = result.outputs[find(graph, "MotionStoneEstimate")]["text"]
    assert float(re.search(r"Camera motion: ([\d.]+)", report)[1]) > 5
    assert "Finished draft" in dict(result.notes)[find(graph, "MotionStoneScout")]


@pytest.mark.parametrize("behind_alg", [False, True])
def test_a_sampler_left_on_the_stock_model_is_refused(behind_alg):
    graph = load_workflow("miniature_scout")
    sampler, ask = (
        graph[find(graph, kind)]["inputs"] for kind in ("KSampler", "MotionStoneIntensity")
    )
    if behind_alg:
        graph["alg"] = {"class_type": "ALGPatchModel", "inputs": {"model": ask["model"]}}
        ask["model"] = ["alg", 0]
        Client(shared_server().url).run(with_setting(graph, "object_motion", "2"))
    sampler["model"] = [find(graph, "UnfreezeMiniature"), 0]
    with pytest.raises(JobError, match="Wire the same model to the sampler"):
        Client(shared_server().url).run(with_setting(graph, "object_motion", "3"))
