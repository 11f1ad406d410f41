"""Adding to a latent's record, and showing it in the log, on the canvas and in the history."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor

from . import record
from .host import server
from .host.graph import JobGraph, read_graph
from .host.sampling import SamplerCall
from .record import RecordEntry, RunReport, open_record

log = logging.getLogger("unfreeze")


def recorded(
    wrapper: Callable[[SamplerCall], Tensor], node: str | None = None
) -> Callable[[SamplerCall], Tensor]:
    """Open a record around a sampler's wrapper, which `add`s to it. Nested wrappers share one.

    If the wrapper refuses the job, that is shown on `node`: ComfyUI blames only the sampler.
    """

    def attempt(call: SamplerCall) -> Tensor:
        try:
            return wrapper(call)
        except ValueError as error:
            if not _came_through_host(error):
                shown(error, node)
            raise

    def run(call: SamplerCall) -> Tensor:
        if open_record.get() is not None:
            return attempt(call)
        graph = read_graph()
        with record.opened(record.for_sampler(call, graph)) as current:
            inherited = len(current.entries)
            samples = attempt(call)
            record.store(current, graph, call.video_of(samples))
            _announce(current.entries[inherited:], graph)
        return samples

    return run


def add(
    report: RunReport,
    node: str | None,
    images: Sequence[dict[str, str]] = (),
    *,
    early: bool = False,
) -> None:
    """Add to the open record. With `early`, the text is shown now, and not when sampling ends."""
    graph = read_graph()
    sampler, signature = graph.running_display_id, graph.signature(graph.running)
    record.current().entries.append(RecordEntry(report, node, sampler, signature, images))
    if early:
        log_early(report.text(), node)


def log_early(text: str, node: str | None) -> None:
    """Show now, in the log and on `node`, what the user would otherwise learn after sampling."""
    graph = read_graph()
    if _log_once(text) and graph.running_display_id and node in graph.nodes:
        with _may_fail():
            server.send_to_canvas(graph, node, {graph.running_display_id: [{"text": text}]})


def shown(refusal: ValueError, node: str | None) -> ValueError:
    """Show `refusal` on `node`, and return it. A hook inside a sampler raises its own this way."""
    graph = read_graph()
    if graph.running_display_id and node in graph.nodes:
        entry = {"kind": "refusal", "text": f"Refused: {refusal}"}
        with _may_fail():
            server.write_meta(graph, node, {graph.running_display_id: [entry]})
    return refusal


def save_preview(frames: Tensor, fps: float) -> list[dict[str, str]]:
    """A (T, H, W, 3) clip as the `images` of an entry or a node. Empty if no page can show it."""
    if read_graph().running:
        with _may_fail():
            return [server.save_animation(frames, fps)]
    return []


def restore_meta() -> None:
    """As a job starts: write what the running patch node did in samplers that may be cached."""
    graph = read_graph()
    if graph.running:
        with _may_fail():
            server.write_meta(graph, graph.running, record.entries_by_sampler(graph, graph.running))


def _announce(entries: Sequence[RecordEntry], graph: JobGraph) -> None:
    """Send a finished sampler's entries to the log, the job's history and the canvas."""
    for entry in entries:
        _log_once(entry.report.text())
    for node in {entry.node for entry in entries if entry.node in graph.nodes}:
        for send in (server.write_meta, server.send_to_canvas):
            with _may_fail():
                send(graph, node, record.entries_by_sampler(graph, node))


def _log_once(text: str) -> bool:
    """Whether the text was logged now."""
    current = open_record.get()
    if current is None or current.logged is None or text in current.logged:
        return False
    current.logged.add(text)
    log.info(text)
    return True


def _came_through_host(error: Exception) -> bool:
    """Such an error may be the model's, or that of another patch."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(frame.f_globals.get("__name__", "").startswith("comfy.") for frame in frames)


@contextmanager
def _may_fail() -> Iterator[None]:
    """Around a use of `host.server`: a failure becomes a gap in the open record."""
    try:
        yield
    except Exception as error:
        log.warning("Unfreeze cannot show a part of its report: %r", error)
        if current := open_record.get():
            current.gaps.add(record.NOT_SHOWN)
