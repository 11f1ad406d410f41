"""Parsing ComfyUI's replies into a job's result, or into a message on why it failed."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..media.decoding import MOVIE_SUFFIXES
from .errors import JobError
from .graph import Graph, title
from .workflow import model_links

VIDEO_SUFFIXES = (*MOVIE_SUFFIXES, ".gif", ".webp")


class Output(NamedTuple):
    node_id: str
    filename: str
    subfolder: str
    type: str  # "output", or "temp" for a preview

    @property
    def path(self) -> str:
        """Relative to ComfyUI's base directory."""
        return "/".join(filter(None, (self.type, self.subfolder, self.filename)))


@dataclass(frozen=True)
class Result:
    outputs: dict[str, dict[str, Any]]  # each node's UI output, in the order of the node ids
    seconds: float  # run time, without the wait in the queue

    def report(self, node_id: str | int) -> dict[str, Any]:
        """The JSON report of one of the pack's nodes, such as UnfreezeReport or MotionGate."""
        if "report" not in (ui := self.outputs.get(str(node_id), {})):
            raise JobError(f"Node {node_id} gave no report. Check its id, and that it ran.")
        return dict(json.loads(ui["report"][0]))

    @property
    def notes(self) -> list[tuple[str, str]]:
        """(node id, text) for each node that shows text, such as Unfreeze Report."""
        return [(key, text) for key, ui in self.outputs.items() if (text := _text_output(ui))]

    @property
    def files(self) -> list[Output]:
        """What the job saved or previewed, in node order."""
        return [
            Output(node_id, item["filename"], item.get("subfolder", ""), item.get("type", "output"))
            for node_id, ui in self.outputs.items()
            for items in ui.values()
            if isinstance(items, list)
            for item in items
            if isinstance(item, dict) and isinstance(item.get("filename"), str)
            if item.get("type") != "input"
        ]

    @property
    def videos(self) -> list[Output]:
        """The saved videos, else the previews. Animations in our nodes' reports are left out."""
        videos = [
            file
            for file in self.files
            if "report" not in (ui := self.outputs[file.node_id])
            if file.filename.lower().endswith(VIDEO_SUFFIXES) or ui.get("animated") == [True]
        ]
        return [video for video in videos if video.type == "output"] or videos

    def require_videos(self) -> list[Output]:
        """`videos`, or a JobError that says why there is none."""
        if videos := self.videos:
            return videos
        if failed := next(filter(self._reports_failure, self.outputs), None):
            raise JobError(
                f"No take passed node {failed}, and no video was saved. Try another seed, or set "
                "its on_fail or on_miss to keep best."
            )
        raise JobError("The workflow ran, but saved no video. Add a Save Video node to it.")

    def _reports_failure(self, node_id: str) -> bool:
        with suppress(LookupError, TypeError, ValueError):  # another pack's report can be anything
            return self.report(node_id)["passed"] is False
        return False


def read_history(entry: dict[str, Any], graph: Graph) -> Result:
    """Parse a job's entry in /history, which also has the outputs of cached nodes."""
    events = dict(entry["status"]["messages"])
    if failure := events.get("execution_error"):
        node = graph.get(failure["node_id"], {"class_type": failure["node_type"]})
        message = failure["exception_message"].strip()
        raise JobError(f"{title(node)} (node {failure['node_id']}) failed: {message}")
    if "execution_interrupted" in events:
        raise JobError("The job was cancelled in ComfyUI.")
    elapsed = events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]
    node_ids = sorted(entry["outputs"], key=lambda node_id: (len(node_id), node_id))
    return Result({key: dict(entry["outputs"][key] or {}) for key in node_ids}, elapsed / 1000)


def _text_output(ui: dict[str, Any]) -> str:
    text = ui.get("summary", ui.get("text"))  # Video Metrics' text is JSON
    parts = text if isinstance(text, list) else [text]
    return "\n".join(part for part in parts if isinstance(part, str))


def explain_refusal(reply: dict[str, Any], graph: Graph) -> str:
    """A message for the validation errors in a reply from /prompt."""
    problems = [
        _explain_input(error, f"{title(graph[node_id])} (node {node_id})")
        for node_id, node in (reply.get("node_errors") or {}).items()
        for error in node["errors"]
    ]
    if not problems:
        error = reply["error"]
        if error["type"] == "missing_node_type":
            return (
                f"This ComfyUI has no node {error['extra_info']['class_type']}. "
                "Install or update the pack that has it, and restart ComfyUI."
            )
        problems = [f"{error['message']}. {error['details']}".strip()]
    return "\n  ".join(["ComfyUI refused the workflow:", *dict.fromkeys(problems)])


def _explain_input(error: dict[str, Any], node: str) -> str:
    value = str(error["extra_info"].get("received_value"))
    if error["type"] == "value_not_in_list":
        if model := model_links().get(value):
            return f"{value} is missing. Download it to models/{model['directory']}: {model['url']}"
        if value.endswith((".safetensors", ".gguf", ".ckpt", ".pt", ".pth")):
            return f"{value} is missing. Put it in the folder under models/ that {node} reads."
    if error["type"] == "custom_validation_failed" and " - " in error["details"]:
        # ComfyUI repeats a node's own message for each input, as "INPUT - MESSAGE".
        return f"{node}: {error['details'].partition(' - ')[2]}"
    return f"{node}: {error['message']} ({error['details']})"
