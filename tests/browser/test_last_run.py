"""What nodes show on the canvas, in a graph built by hand that has no report node."""

import itertools

import pytest

from unfreeze.miniature.network import FPS, FRAMES, SIZE

ALG, SAMPLER, METER, COMPARE = "3", "4", "6", "7"
MARKUP = "<img src=x onerror=alert(1)>"
SEEDS = itertools.count(100)  # so that no test is served another's cached result

ADD = """(graph) => {
  for (const [id, {class_type, inputs}] of Object.entries(graph)) {
    const node = Object.assign(LiteGraph.createNode(class_type), {pos: [450 * id, 0]})
    app.graph.add(node)
  }
  for (const [id, {inputs}] of Object.entries(graph)) {
    const node = app.graph.getNodeById(id)
    for (const [name, value] of Object.entries(inputs)) {
      if (Array.isArray(value)) app.graph.getNodeById(value[0]).connect(value[1], node, name)
      else node.widgets.find((widget) => widget.name === name).value = value
    }
  }
}"""
SET = """([id, name, value]) => {
  app.graph.getNodeById(id).widgets.find((widget) => widget.name === name).value = value
}"""
CHANGED = "app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()"


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def hand_built():
    start = {"positive": ["1", 2], "negative": ["1", 3], "vae": ["1", 1], "start_image": ["1", 4]}
    started = {"positive": ["2", 0], "negative": ["2", 1], "latent_image": ["2", 2]}
    return {
        "1": node("UnfreezeMiniature", adapter=False),
        "2": node("WanImageToVideo", width=SIZE, height=SIZE, length=FRAMES, **start),
        ALG: node("ALGPatchModel", model=["1", 0]),
        SAMPLER: node("KSampler", model=[ALG, 0], seed=next(SEEDS), steps=4, cfg=1, **started),
        "5": node("VAEDecode", samples=[SAMPLER, 0], vae=["1", 1]),
        METER: node("MotionStoneEstimate", images=["5", 0], fps=FPS),
    }


def build(canvas, graph=None):
    canvas.load({"nodes": [], "links": [], "version": 0.4}, f"by hand {next(SEEDS)}")
    canvas.page.evaluate(ADD, graph or hand_built())
    canvas.page.evaluate(CHANGED)


def look_at(canvas, node_id):
    """The classic renderer hides what is off the screen."""
    centre = """(id) => {
      app.canvas.ds.scale = 0.8
      app.canvas.centerOnNode(app.canvas.graph.getNodeById(id))
    }"""
    canvas.page.evaluate(centre, node_id)
    return canvas.panel(node_id)


def shown(canvas, node_id):
    panel = look_at(canvas, node_id)
    return panel.inner_text().strip() if panel else ""


def wait_until_shown(canvas, node_id, text):
    for _ in range(200):
        if text in (now := shown(canvas, node_id)):
            return
        canvas.page.wait_for_timeout(100)
    pytest.fail(f"Node {node_id} shows {now!r}, not {text!r}")


def run(canvas):
    """Returns the job's history, once the page has read it too."""
    job = canvas.queue()
    history = canvas.finished(job)
    forgotten = """(job) => Object.entries(localStorage).some(([key, kept]) =>
      key.endsWith(`${app.graph.id}:${app.extensionManager.workflow.activeWorkflow.path}`)
      && !JSON.parse(kept).jobs.includes(job))"""
    canvas.page.wait_for_function(forgotten, arg=job, polling=100)
    return history


def set_mode(canvas, node_id, mode):
    canvas.page.evaluate(f"app.graph.getNodeById({node_id}).mode = {mode}; {CHANGED}")


def wire_to_sampler(canvas, node_id):
    nodes = f"app.graph.getNodeById({node_id}).connect(0, app.graph.getNodeById({SAMPLER}), 0)"
    canvas.page.evaluate(f"{nodes}; {CHANGED}")


@pytest.fixture(params=["classic", "Nodes 2.0"])
def drawn(canvas, request):
    canvas.use_nodes_2(request.param != "classic")
    return canvas


def test_reports_and_plots_are_whole_and_stay_text(drawn):
    compare = node("MotionCompare", images_a=["5", 0], images_b=["5", 0], fps=FPS, label_a=MARKUP)
    build(drawn, hand_built() | {COMPARE: compare})
    before = drawn.api_form()
    outputs = run(drawn)["outputs"]
    assert drawn.api_form() == before

    for node_id in (METER, COMPARE):
        [text] = outputs[node_id]["text"]
        assert "\n" in text
        assert shown(drawn, node_id) == text
        panel = look_at(drawn, node_id)
        [picture] = panel.query_selector_all("img, video")
        assert picture.evaluate("(it) => it.offsetWidth") > 350
        title = before[node_id]["_meta"]["title"]
        [(_, _, top, _, height)] = (box for box in drawn.boxes()[0] if box[0] == title)
        offset = drawn.page.locator("#graph-canvas").bounding_box()["y"]
        content = picture.bounding_box()
        spare = top + height - (content["y"] + content["height"] - offset)
        assert 0 <= spare < 60
    assert MARKUP in shown(drawn, COMPARE)


def test_a_node_that_fails_shows_why_in_place_of_its_earlier_run(canvas):
    graph = hand_built() | {"4": node("EmptyImage", width=64, height=64, batch_size=4)}
    graph["5"] = node("ImageInvert", image=["4", 0])
    build(canvas, graph)
    run(canvas)
    assert "frozen" in shown(canvas, METER)
    canvas.page.evaluate(SET, ["4", "batch_size", 1])
    canvas.queue()
    wait_until_shown(canvas, METER, "Stopped: Motion needs at least 2 frames")
    assert "frozen" not in shown(canvas, METER)


def test_a_refusal_shows_on_the_node_that_refused_and_no_other(canvas):
    build(canvas, hand_built() | {"7": node("DyMoSPatchModel", model=[ALG, 0])})
    run(canvas)
    assert "step 1 of 4" in shown(canvas, ALG)

    wire_to_sampler(canvas, "7")  # DyMoS refuses the miniature, from inside the sampler
    canvas.queue()
    wait_until_shown(canvas, "7", "Refused: DyMoS has no later frames")
    assert shown(canvas, ALG) == shown(canvas, METER) == ""

    wire_to_sampler(canvas, ALG)
    run(canvas)
    canvas.page.evaluate(SET, [METER, "fps", -1])
    with pytest.raises(Exception, match="fps"):
        canvas.queue()
    wait_until_shown(canvas, METER, "Refused")
    assert shown(canvas, ALG).startswith("From an earlier run:")


def test_a_refusal_stays_on_its_node_while_the_rest_of_the_job_runs(canvas):
    graph = hand_built() | {"7": node("MotionGate", images=["5", 0])}
    build(canvas, graph | {"8": node("PreviewImage", images=["7", 0])})
    run(canvas)
    assert shown(canvas, "7").startswith("Refused: fps is 0")
    assert shown(canvas, "7").count("Refused") == 1
    canvas.page.evaluate(SET, ["7", "fps", FPS])
    run(canvas)
    assert "Refused" not in shown(canvas, "7")


def test_a_cached_gate_on_the_branch_not_taken_does_not_claim_the_result(canvas):
    graph = hand_built() | {"7": node("MotionGate", images=["5", 0], fps=FPS)}
    graph["8"] = node("ComfySwitchNode", switch=True, on_true=["7", 0], on_false=["5", 0])
    graph[METER]["inputs"]["images"] = ["8", 0]
    build(canvas, graph)
    run(canvas)
    assert "moving subject" in shown(canvas, "7")
    assert "earlier" not in shown(canvas, "7")
    canvas.page.evaluate(SET, ["8", "switch", False])
    run(canvas)
    assert shown(canvas, "7").startswith("From an earlier run:")
    assert "earlier" not in shown(canvas, METER)


def test_alg_shows_only_what_is_true_of_the_last_run(drawn):
    build(drawn)
    run(drawn)
    assert "step 1 of 4" in shown(drawn, ALG)

    drawn.page.evaluate(SET, [ALG, "duration", 0.5])
    run(drawn)
    assert "steps 1-2 of 4" in shown(drawn, ALG)

    drawn.load(drawn.page.evaluate("app.graph.serialize()"), "a tab that has seen no run")
    messages = dict(run(drawn)["status"]["messages"])
    assert SAMPLER in messages["execution_cached"]["nodes"]
    assert "steps 1-2 of 4" in shown(drawn, ALG)

    set_mode(drawn, ALG, 4)
    assert shown(drawn, ALG) == ""
    run(drawn)
    set_mode(drawn, ALG, 0)
    assert shown(drawn, ALG) == ""

    run(drawn)
    assert "steps 1-2 of 4" in shown(drawn, ALG)
    wire_to_sampler(drawn, "1")
    assert "steps 1-2 of 4" in shown(drawn, ALG)  # which is still true of the last run
    run(drawn)
    assert shown(drawn, ALG).startswith("Did not act")


def test_dymos_shows_its_last_run_as_alg_does(drawn):
    graph = hand_built() | {"7": node("DyMoSPatchModel", model=[ALG, 0])}
    graph["2"]["inputs"] |= {"positive": ["8", 0], "negative": ["8", 0], "vae": ["1", 2]}
    graph["2"]["inputs"]["start_image"], graph["5"]["inputs"]["vae"] = ["9", 0], ["1", 2]
    graph |= {  # A tiny Wan, since DyMoS cannot act on the miniature.
        "1": node("StandIn", family="wan22", text_width=32, job=str(next(SEEDS))),
        "8": node("CLIPTextEncode", clip=["1", 1], text="it moves"),
        "9": node("LoadImage", image="example.png"),
    }
    build(drawn, graph)
    wire_to_sampler(drawn, "7")
    run(drawn)
    assert "biased step 1 of 4" in shown(drawn, "7")
    assert "filtered step 1 of 4" in shown(drawn, ALG)
    assert "ALG" not in shown(drawn, "7")

    wire_to_sampler(drawn, ALG)
    run(drawn)
    assert shown(drawn, "7").startswith("Did not act")


def test_the_first_of_two_in_a_row_says_that_it_did_not_act(canvas):
    build(canvas, hand_built() | {"7": node("ALGPatchModel", model=[ALG, 0])})
    wire_to_sampler(canvas, "7")
    run(canvas)
    assert "step 1 of 4" in shown(canvas, "7")
    assert "of 4" not in shown(canvas, ALG)
    assert "did not act" in shown(canvas, ALG).lower()


def test_a_report_stays_with_its_tab_and_outlives_the_page(drawn):
    build(drawn)
    same_file = drawn.page.evaluate("app.graph.serialize()")
    job = drawn.queue()
    drawn.load(same_file, "the same file again")
    [text] = drawn.finished(job)["outputs"][METER]["text"]
    drawn.page.evaluate(SET, [ALG, "duration", 0.5])
    drawn.page.evaluate(CHANGED)
    assert shown(drawn, ALG) == shown(drawn, METER) == ""
    assert not drawn.page.evaluate(f"app.graph.getNodeById({METER}).imgs?.length")

    job = drawn.queue()
    drawn.page.goto("about:blank")
    drawn.finished(job)
    drawn.visit()
    wait_until_shown(drawn, ALG, "steps 1-2 of 4")

    drawn.page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    wait_until_shown(drawn, ALG, "step 1 of 4")
    assert shown(drawn, METER) == text
    assert look_at(drawn, METER).query_selector("img").evaluate("(it) => it.naturalWidth")


def test_nodes_in_a_subgraph_show_their_reports(drawn):
    build(drawn)
    container = drawn.page.evaluate(
        """(ids) => {
          const nodes = new Set(ids.map((id) => app.graph.getNodeById(id)))
          return app.graph.convertToSubgraph(nodes).node.id
        }""",
        [ALG, SAMPLER, "5", METER],
    )
    [text] = run(drawn)["outputs"][f"{container}:{METER}"]["text"]
    enter = "(id) => app.canvas.openSubgraph(app.graph.getNodeById(id).subgraph)"
    drawn.page.evaluate(enter, container)
    assert "step 1 of 4" in shown(drawn, ALG)
    assert shown(drawn, METER) == text


# Each is what to run just before our script's `init`, and just after it.
FRONTEND_FAULTS = {
    "damaged storage": (
        """const getItem = Storage.prototype.getItem
        Storage.prototype.getItem = function (key) {
          return key.startsWith("Unfreeze:") ? "{not JSON" : getItem.call(this, key)
        }""",
        "",
    ),
    "wrappers that return no promise": (
        """const [load, queue] = [app.loadGraphData, api.queuePrompt]
        app.loadGraphData = (...args) => void (window.loading = load.apply(app, args))
        api.queuePrompt = (...args) => void (window.queueing = queue.apply(api, args))""",
        """const [load, queue] = [app.loadGraphData, api.queuePrompt]
        app.loadGraphData = async (...args) => (await load.apply(app, args), window.loading)
        api.queuePrompt = async (...args) => (await queue.apply(api, args), window.queueing)""",
    ),
    "no functions to wrap": (
        "app.loadGraphData = api.queuePrompt = undefined",
        """if (!app.loadGraphData) delete app.loadGraphData
        if (!api.queuePrompt) delete api.queuePrompt""",
    ),
    "a changed node definition": (
        """const startsWith = String.prototype.startsWith
        String.prototype.startsWith = function (prefix, ...rest) {
          if (prefix === "Unfreeze") throw new TypeError("changed")
          return startsWith.call(this, prefix, ...rest)
        }""",
        "",
    ),
}


@pytest.mark.parametrize("fault", FRONTEND_FAULTS)
def test_a_graph_loads_and_queues_whatever_goes_wrong_in_our_script(canvas, fault):
    def extension(name, code):
        return f"app.registerExtension({{name: '{name}', init() {{ {code} }}}});\n"

    def between_other_packs(route):
        before, after = FRONTEND_FAULTS[fault]
        ours = route.fetch()
        body = extension("before", before) + ours.text() + extension("after", after)
        route.fulfill(response=ours, body=body)

    canvas.page.route("**/unfreeze.js", between_other_packs)
    try:
        canvas.visit()
        assert canvas.page.evaluate("app.extensions.some(({name}) => name === 'after')")
        build(canvas)
        assert canvas.load(canvas.page.evaluate("app.graph.serialize()"), fault) == []
        assert METER in canvas.finished(canvas.queue())["outputs"]
        if fault == "damaged storage":  # which loses only the old reports
            wait_until_shown(canvas, ALG, "step 1 of 4")
    finally:
        canvas.page.unroute("**/unfreeze.js")
        canvas.visit()
