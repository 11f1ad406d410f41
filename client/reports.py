"""Making a workflow say what acted on its takes."""

from copy import deepcopy

from .graph import ALG, Graph, is_link, sources, upstream
from .inputs import Schemas, declared_inputs

REPORT = "UnfreezeReport"
_PATCHES = (*ALG, "MotionStoneScout", "MotionStoneAdapter", "MotionStoneIntensity")


def with_report(graph: Graph, schemas: Schemas) -> Graph:
    """A copy with a report after each last sampler, if it has one of our patches and no report.

    A report runs what it is wired to, so a sampler that may never run gets none.
    """
    graph = deepcopy(graph)
    classes = {node["class_type"] for node in graph.values()}
    if REPORT in classes or REPORT not in schemas or classes.isdisjoint(_PATCHES):
        return graph
    running = running_nodes(graph, schemas, surely=True)
    samplers = [key for key in running if is_link(graph[key]["inputs"].get("latent_image"))]
    earlier = set(upstream(graph, [source for key in samplers for source in sources(graph[key])]))
    wires = [v for key in running for v in graph[key]["inputs"].values() if is_link(v)]
    for sampler, slot in sorted(set(map(tuple, wires))):
        kinds = schemas.get(graph[sampler]["class_type"], {}).get("output", [])
        if sampler in samplers and sampler not in earlier and kinds[slot : slot + 1] == ["LATENT"]:
            report = {"class_type": REPORT, "inputs": {"latent": [sampler, slot]}}
            graph.setdefault(f"{sampler} report", report | {"_meta": {"title": "Report"}})
    return graph


def running_nodes(graph: Graph, schemas: Schemas, *, surely: bool = False) -> set[str]:
    """The nodes that an output needs. With `surely`, not those behind a lazy input."""
    wired = deepcopy(graph)
    for node in wired.values() if surely else ():
        for name, declared in declared_inputs(node["class_type"], schemas).items():
            if declared.options.get("lazy"):
                node["inputs"].pop(name, None)
    outputs = [
        key
        for key, node in graph.items()
        # One that the server lacks counts, so that the server's own error comes first.
        if schemas.get(node["class_type"], {}).get("output_node", node["class_type"] not in schemas)
    ]
    return set(upstream(wired, outputs))
