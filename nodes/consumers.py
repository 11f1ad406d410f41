"""Whether anything in the running job reads one of a node's outputs."""

from comfy_execution.utils import get_executing_context


def output_is_wired(slot: int) -> bool:
    """True unless it is known not to be. Return it from `fingerprint_inputs` too.

    The host's cache looks only at inputs, so it would go on serving a result that lacks the
    output. It gives `fingerprint_inputs` no graph, which is why this reads the queue.
    """
    context = get_executing_context()
    if context is None:
        return True
    from server import PromptServer  # late: a script that calls our nodes has no server

    server = getattr(PromptServer, "instance", None)
    running = server.prompt_queue.get_current_queue_volatile()[0] if server else []
    graph = next((job[2] for job in running if job[1] == context.prompt_id), {})
    # A node that another one made while running, as loops do, is not in the graph.
    return context.node_id not in graph or any(
        [context.node_id, slot] in node.get("inputs", {}).values() for node in graph.values()
    )
