"""ComfyUI's own page in headless Chromium."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import requests
from playwright.sync_api import sync_playwright

from unfreeze.client.queue import Client, Result
from unfreeze.media.video import read_frames

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

LOAD = """async (workflow) => {
  await app.loadGraphData(workflow)
  return app.graph.nodes.filter((node) => !LiteGraph.registered_node_types[node.type])
                        .map((node) => node.type)
}"""
API_FORM = "async () => JSON.parse(JSON.stringify((await app.graphToPrompt()).output))"
BOXES = """() => {
  app.canvas.draw(true, true)
  const boxes = (all) => all.map((it) => [it.title, ...it.getBounding?.() ?? it._bounding])
  return [boxes(app.graph.nodes), boxes(app.graph.groups)]
}"""
QUEUE = """(output) => new Promise((resolve, reject) => {
  const notes = [], ended = new AbortController()
  const on = (event, act) => app.api.addEventListener(event, ({detail}) => act(detail), {signal: ended.signal})
  on("progress_text", ({nodeId, text}) => notes.push([nodeId, text]))
  on("execution_error", (error) => { ended.abort(); reject(error.exception_message + error.traceback.at(-1)) })
  on("execution_success", ({prompt_id}) => { ended.abort(); resolve([prompt_id, notes]) })
  app.api.queuePrompt(0, {output, workflow: {}}).catch((error) => reject(JSON.stringify(error.response)))
})"""  # noqa: E501


@dataclass
class Run:
    notes: list  # the texts that nodes show
    log: str
    clips: list  # a list of frames for each saved video


class CanvasPage:
    def __init__(self, page, server, folder):
        self.page, self.server, self.folder = page, server, folder

    def load(self, workflow):
        """Open a workflow. Returns the node types that the page does not know."""
        return self.page.evaluate(LOAD, workflow)

    def api_form(self):
        return self.page.evaluate(API_FORM)

    def boxes(self):
        """(title, x, y, width, height) of the nodes as drawn, and of the groups."""
        return self.page.evaluate(BOXES)

    def run(self, graph):
        start = len(self.server.log())
        job, notes = self.page.evaluate(QUEUE, graph)
        for _ in range(600):  # the history is written just after the page hears of success
            if history := requests.get(f"{self.server.url}/history/{job}", timeout=60).json():
                break
            self.page.wait_for_timeout(100)
        clips = []
        for video in Result(history[job]["outputs"], notes, 0).videos:
            Client(self.server.url).download(video, self.folder / "clip.mp4")
            clips.append([frame for _, frame in read_frames(self.folder / "clip.mp4")])
        return Run(list(dict(notes).values()), self.server.log()[start:], clips)


@contextmanager
def open_canvas(server, folder, size=(640, 480)):
    requests.post(f"{server.url}/api/settings", json={"Comfy.TutorialCompleted": True}, timeout=60)
    with sync_playwright() as playwright:
        # With none on PATH, Playwright takes the one that it installed.
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page = browser.new_page(
            viewport={"width": size[0], "height": size[1]}, reduced_motion="reduce"
        )
        page.set_default_timeout(300_000)
        # The page would ask each model's link for its size.
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(server.url)
        page.wait_for_function(
            "window.LiteGraph?.registered_node_types.ALGPatchModel"
            " && window.app?.extensionManager?.workflow.activeWorkflow",
            polling=250,
        )
        page.evaluate("app.canvas.stopRendering()")
        yield CanvasPage(page, server, folder)
        browser.close()
