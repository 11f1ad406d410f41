"""ComfyUI's own page in headless Chromium."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import requests
from playwright.sync_api import sync_playwright

from unfreeze.client.queue import Client
from unfreeze.client.replies import Output
from unfreeze.media.video import read_frames

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
WINDOW = {"width": 1440, "height": 800}  # what a 13-inch laptop leaves to a page

READY = "window.LiteGraph?.registered_node_types.ALGPatchModel && window.app?.extensionManager?.workflow.activeWorkflow"  # noqa: E501
LOAD = """async ([workflow, name]) => {
  await app.loadGraphData(workflow, true, true, name, {openSource: "template", skipAssetScans: true})
  return app.graph.nodes.filter((node) => !LiteGraph.registered_node_types[node.type])
                        .map((node) => node.type)
}"""  # noqa: E501
API_FORM = "async () => JSON.parse(JSON.stringify((await app.graphToPrompt()).output))"
QUEUE = """async (output) => {
  const job = output ? {output, workflow: {}} : await app.graphToPrompt()
  return app.api.queuePrompt(0, job).then((reply) => reply.prompt_id,
                                          (error) => Promise.reject(JSON.stringify(error.response)))
}"""
DRAW = """async () => {
  for (let frame = 0; frame < 3; frame++) {  // a report is placed, then measured, then given room
    await Promise.allSettled([...document.querySelectorAll(".unfreeze-last-run img")].map((it) => it.decode()))
    app.canvas.draw(true, true)
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))
  }
}"""  # noqa: E501
BOXES = """() => {
  const {ds, graph} = app.canvas
  const onScreen = (x, y, ...size) => [...ds.convertOffsetToCanvas([x, y]), ...size.map((n) => n * ds.scale)]
  const box = (node) => {
    const drawn = document.querySelector(`[data-node-id="${node.id}"]`)?.getBoundingClientRect()
    const page = app.canvas.canvas.getBoundingClientRect()
    return drawn ? [drawn.x - page.x, drawn.y - page.y, drawn.width, drawn.height] : onScreen(...node.getBounding())
  }
  return [graph.nodes.map((node) => [node.title, ...box(node)]),
          graph.groups.map((group) => [group.title, ...onScreen(...group._bounding)])]
}"""  # noqa: E501
# Only what is really in the page, and not hidden, counts as shown.
PANEL = """(id) => {
  const element = app.canvas.graph.getNodeById(id).widgets?.find((it) => it.name === "last_run")?.element
  return element?.checkVisibility() ? element : null
}"""  # noqa: E501


def acted_steps(reports):
    """The steps in which these texts say that a lever acted, each as "1-2 of 20"."""
    return re.findall(r"(?:filtered|biased) steps? ([\d-]+ of \d+)", "\n".join(reports))


@dataclass
class Run:
    history: dict
    log: str
    clips: list  # a list of frames for each saved video

    @property
    def reports(self):
        """The text of each UnfreezeReport."""
        graph, outputs = self.history["prompt"][2], self.history["outputs"]
        keys = (key for key in outputs if graph[key]["class_type"] == "UnfreezeReport")
        return [outputs[key]["text"][0] for key in keys]


class CanvasPage:
    def __init__(self, page, server, folder):
        self.page, self.server, self.folder = page, server, folder

    def visit(self):
        """Open the page, or reload it."""
        self.page.goto(self.server.url)
        self.page.wait_for_function(READY, polling=250)
        self.page.locator("#splash-loader").wait_for(state="hidden")
        self.page.evaluate("app.canvas.stopRendering()")

    def use_nodes_2(self, on):
        setting = "(on) => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)"
        self.page.evaluate(setting, on)

    def load(self, workflow, name=None):
        """Open a template in a new tab. Returns the node types that the page does not know."""
        return self.page.evaluate(LOAD, [workflow, name])

    def skip_without(self, node_types):
        """Skip the test, naming them, if this ComfyUI is too old to have these nodes."""
        if missing := set(node_types) - Client(self.server.url).node_schemas(node_types).keys():
            pytest.skip(f"This ComfyUI has no {', '.join(sorted(missing))}")

    def api_form(self):
        return self.page.evaluate(API_FORM)

    def draw(self):
        self.page.evaluate(DRAW)

    def boxes(self):
        """(title, x, y, width, height) on the screen, of the nodes and of the groups."""
        self.draw()
        return self.page.evaluate(BOXES)

    def panel(self, node_id):
        """The element in which a node shows its last run, or None."""
        self.draw()
        return self.page.evaluate_handle(PANEL, node_id).as_element()

    def queue(self, graph=None):
        """From the open tab: its own graph, or another with the same node ids."""
        return self.page.evaluate(QUEUE, graph)

    def finished(self, job):
        while not (history := requests.get(f"{self.server.url}/history/{job}", timeout=60).json()):
            self.page.wait_for_timeout(100)
        assert history[job]["status"]["completed"], history[job]["status"]["messages"][-1]
        return history[job]

    def run(self, graph=None):
        start = len(self.server.log())
        history = self.finished(self.queue(graph))
        clips = []
        for key, output in history["outputs"].items():
            for file in (file for file in output.get("images", ()) if file["type"] == "output"):
                Client(self.server.url).download(Output(key, **file), self.folder / "clip.mp4")
                clips.append([frame for _, frame in read_frames(self.folder / "clip.mp4")])
        return Run(history, self.server.log()[start:], clips)


@contextmanager
def open_canvas(server, folder):
    settings = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False}
    settings |= {"Comfy.VueNodes.Enabled": False}
    requests.post(f"{server.url}/api/settings", json=settings, timeout=60)
    with sync_playwright() as playwright:
        # With none on PATH, Playwright takes the one that it installed.
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page = browser.new_page(viewport=WINDOW, reduced_motion="reduce")
        page.set_default_timeout(300_000)
        # The page would ask each model's link for its size.
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        canvas = CanvasPage(page, server, folder)
        canvas.visit()
        yield canvas
        browser.close()
