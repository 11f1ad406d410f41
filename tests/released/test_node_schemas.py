"""Every released node keeps the inputs and outputs that saved workflows rely on."""

import asyncio
import json
from pathlib import Path

import pytest

import unfreeze

RELEASED = Path(__file__).parents[1] / "data/released"
NODES = {
    "0.1.0": json.loads((RELEASED / "0.1.0/nodes.json").read_bytes()),
    "0.2.0": json.loads((RELEASED / "0.2.0/nodes.json").read_bytes()),
}
WIDGETS = ("INT", "FLOAT", "BOOLEAN", "STRING", "COMBO")


@pytest.fixture(scope="module")
def schemas():
    nodes = asyncio.run(asyncio.run(unfreeze.comfy_entrypoint()).get_node_list())
    return {info["name"]: info for info in (node.GET_NODE_INFO_V1() for node in nodes)}


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in NODES for name in NODES[v]])
def test_a_released_node_takes_and_gives_what_it_did(schemas, version, name):
    before, now = NODES[version][name], schemas[name]
    required = now["input"].get("required", {})
    inputs = required | now["input"].get("optional", {})
    assert required.keys() <= {each["name"] for each in before["inputs"] if not each["optional"]}

    for old in before["inputs"]:
        kind, options = inputs[old["name"]]
        assert set(old["type"].split(",")) <= set(kind.split(",")), old
        assert set(old.get("options", ())) <= set(options.get("options", ())), old
        assert options.get("min", old.get("min", 0)) <= old.get("min", 0), old
        assert options.get("max", old.get("max", 0)) >= old.get("max", 0), old
        if old["optional"]:  # an API job that leaves it out gets the default
            assert options.get("default") == old.get("default"), old

    # A canvas file holds widget values, and a link its output, by position.
    widgets = [each["name"] for each in before["inputs"] if each["type"] in WIDGETS]
    assert [n for n, (kind, _) in inputs.items() if kind in WIDGETS][: len(widgets)] == widgets
    outputs = [list(pair) for pair in zip(now["output_name"], now["output"], strict=True)]
    assert outputs[: len(before["outputs"])] == before["outputs"]
    assert now["output_node"] >= before["output_node"]
