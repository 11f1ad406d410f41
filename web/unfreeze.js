// Shows on each of our nodes its last run, from the jobs that the node's own tab queued.
// The API works without this script.
import { api } from "../../scripts/api.js"
import { app } from "../../scripts/app.js"

const WIDTH = 400 // at which the captions of plots and drafts can be read
const KEPT_TABS = 50
const PANEL = "last_run"
const [MUTED, BYPASSED] = [2, 4]
const DID_NOT_ACT =
  "Did not act in the last run. Either no sampler ran with this model, or a later node of the " +
  "same kind took its place."

const tabs = () => app.extensionManager.workflow
const schemaOf = (type) => LiteGraph.registered_node_types[type]?.nodeData
const isOurs = (type) => schemaOf(type)?.category?.startsWith("Unfreeze")
const givesModel = (type) => ["MODEL", "GUIDER"].includes(schemaOf(type).output[0])
const getJson = async (route) => (await api.fetchApi(route)).json()

// A tab's memory: its unfinished `jobs`, and by execution id the `parts` that its `nodes` show.
const memories = new WeakMap()
// Two tabs that were opened from one file have the same id.
const storageKey = (tab) => `Unfreeze:${tab.activeState?.id}:${tab.path}`

function memoryOf(tab) {
  if (!memories.has(tab)) {
    memories.set(tab, JSON.parse(localStorage.getItem(storageKey(tab))) ?? { jobs: [], nodes: {} })
  }
  return memories.get(tab)
}

/** A tab that a reload has restored has no id until it is opened. */
const loadedTabs = () => tabs().openWorkflows.filter((tab) => tab.activeState)

function keepForReload(tab) {
  const memory = memoryOf(tab)
  try {
    if (memory.jobs.length || Object.keys(memory.nodes).length) {
      localStorage.setItem(storageKey(tab), JSON.stringify({ ...memory, savedAt: Date.now() }))
    }
  } catch (error) {
    console.warn("Unfreeze: a reload will lose the reports", error) // and no job may fail for it
  }
}

function forgetOldTabs() {
  const savedAt = (key) => JSON.parse(localStorage.getItem(key)).savedAt
  const keys = Object.keys(localStorage).filter((key) => key.startsWith("Unfreeze:"))
  keys.sort((a, b) => savedAt(b) - savedAt(a))
  for (const key of keys.slice(KEPT_TABS)) localStorage.removeItem(key)
}

/** A part is a text, or a picture or video. A node whose `text` is JSON has a `summary` too. */
const partsOf = (output) => [output?.summary ?? output?.text ?? [], output?.images ?? []].flat()
/** A model patch acts inside later samplers, and has reports from each. */
const patchParts = (bySampler) => [...new Set(Object.values(bySampler ?? {}).flat().flatMap(partsOf))]

function upstream(prompt, ids) {
  const found = new Set(ids)
  for (const id of found) {
    for (const link of Object.values(prompt[id].inputs)) {
      if (Array.isArray(link) && link[0] in prompt) found.add(link[0])
    }
  }
  return found
}

/** Take in a finished job. It says nothing of the nodes that it had no need to run. */
function learn({ nodes }, { prompt: [, , prompt, , targets], outputs, status }) {
  const needed = upstream(prompt, status.completed ? targets : [])
  const sampled = [...needed].some((id) => {
    const { class_type, inputs } = prompt[id]
    return (inputs.model || inputs.guider) && schemaOf(class_type)?.output.includes("LATENT")
  })
  // What a failed node showed before would read as the cause.
  for (const [event, { node_id }] of status.messages) {
    if (event === "execution_error") delete nodes[node_id]
  }
  for (const id in nodes) if (needed.has(id) || (sampled && !(id in prompt))) delete nodes[id]
  for (const [id, { class_type: type, inputs, _meta }] of Object.entries(prompt)) {
    if (!isOurs(type)) continue
    const parts = outputs[id] ? partsOf(outputs[id]) : patchParts(_meta?.unfreeze)
    if (!parts.length && sampled && inputs.model && givesModel(type)) parts.push(DID_NOT_ACT)
    if (parts.length) nodes[id] = { type, parts }
  }
}

/** The history also has the jobs that were cached, or that ended while the page was closed. */
async function catchUp() {
  for (const tab of loadedTabs()) {
    const memory = memoryOf(tab)
    const known = [...memory.jobs]
    if (!known.length) continue
    const { jobs } = await getJson("/jobs?status=pending,in_progress")
    const ended = known.filter((job) => !jobs.some(({ id }) => id === job))
    const replies = await Promise.all(ended.slice(-20).map((job) => getJson(`/history/${job}`)))
    const began = ({ status }) => status.messages[0][1].timestamp
    const entries = replies.flatMap(Object.values).sort((a, b) => began(a) - began(b))
    for (const entry of entries) learn(memory, entry)
    memory.jobs = memory.jobs.filter((job) => !ended.includes(job))
    keepForReload(tab)
  }
  paint()
}

let caughtUp = Promise.resolve() // one at a time, or an older job could be learned last
const refresh = () => (caughtUp = caughtUp.then(catchUp).catch(console.warn))

function hear(job, id, parts) {
  const tab = loadedTabs().find((tab) => memoryOf(tab).jobs.includes(job))
  if (tab && parts.length) memoryOf(tab).nodes[id] = { parts }
  paint()
}

/** Our nodes, each with its execution ids: one for each use of the subgraph that holds it. */
function ourNodes(graph, prefix = "", found = new Map()) {
  for (const node of graph.nodes) {
    const id = `${prefix}${node.id}`
    if (node.subgraph) ourNodes(node.subgraph, `${id}:`, found)
    else if (isOurs(node.type)) found.set(node, [...(found.get(node) ?? []), id])
  }
  return found
}

function paint() {
  if (!tabs().activeWorkflow?.activeState) return
  const { nodes } = memoryOf(tabs().activeWorkflow)
  for (const [node, ids] of ourNodes(app.rootGraph)) {
    const parts = ids
      .filter((id) => nodes[id] && (nodes[id].type ?? node.type) === node.type)
      .flatMap((id) => [...(ids.length > 1 ? [`As node ${id}`] : []), ...nodes[id].parts])
    const unwired = givesModel(node.type) && !node.outputs[0].links?.length
    if ([MUTED, BYPASSED].includes(node.mode)) show(node, [])
    else if (parts.length && unwired) show(node, ["Did not act: no sampler is wired to it."])
    else show(node, parts)
  }
}

function show(node, parts) {
  const panel = node.widgets?.find((widget) => widget.name === PANEL)
  const shown = JSON.stringify(parts)
  if (shown === (panel?.element.dataset.shown ?? "[]")) return
  const { element } = panel ?? addPanel(node)
  element.dataset.shown = shown
  element.firstChild.replaceChildren(...parts.map(render))
}

function render(part) {
  if (typeof part === "string") {
    const text = document.createElement("div")
    text.textContent = part
    return text
  }
  const video = /\.(mp4|webm)$/.test(part.filename)
  const media = document.createElement(video ? "video" : "img")
  if (video) Object.assign(media, { autoplay: true, loop: true, muted: true, controls: true })
  media.onerror = () => media.remove() // ComfyUI empties its temp folder when it restarts
  media.src = api.apiURL(`/view?${new URLSearchParams(part)}`)
  media.style.cssText = "width: 100%; max-height: 900px; object-fit: contain"
  return media
}

function addPanel(node) {
  const element = document.createElement("div")
  const content = element.appendChild(document.createElement("div"))
  element.className = "unfreeze-last-run"
  content.style.cssText = `display: flex; flex-direction: column; gap: 8px; white-space: pre-wrap;
    font: 14px/1.35 sans-serif; color: var(--input-text); overflow-wrap: anywhere; user-select: text`
  let height = 0
  const panel = node.addDOMWidget(PANEL, PANEL, element, {
    serialize: false, // not in the job
    hideOnZoom: false,
    getMinHeight: () => height && height + 2 * panel.margin,
  })
  panel.serialize = false // nor in the saved workflow
  new ResizeObserver(() => {
    const placed = Math.abs(node.size[0] - 2 * panel.margin - content.offsetWidth) < 10
    if (placed) height = content.offsetHeight
    node.setDirtyCanvas(true, true) // which makes the node grow
  }).observe(content)
  element.addEventListener("wheel", (event) => {
    if (!LiteGraph.vueNodesMode) app.canvas.canvas.dispatchEvent(new WheelEvent("wheel", event))
  })
  return panel
}

/** ComfyUI would draw our pictures again, and on any tab that has a node of the same id. */
function hideHostPictures(node) {
  node.hideOutputImages = true
  const draw = node.onDrawBackground
  node.onDrawBackground = function (...args) {
    const locator = this.graph.isRootGraph ? this.id : `${this.graph.id}:${this.id}`
    if (app.nodePreviewImages[locator]) return draw.apply(this, args) // a sampler's live preview
  }
}

/** ComfyUI fits a whole template to the window, too small to read. Ours open on their top row. */
function openOnTopRow() {
  const width = app.rootGraph.extra.unfreeze_top_row
  if (!width) return
  delete app.rootGraph.extra.unfreeze_top_row // a saved copy opens where it was left
  const [left, top] = [80, 110] // clear of the toolbars
  const { ds } = app.canvas
  ds.scale = Math.max(0.7, Math.min(1, (innerWidth - left - 20) / width))
  ds.offset = [left / ds.scale, top / ds.scale]
}

app.registerExtension({
  name: "Unfreeze.LastRun",
  nodeCreated(node) {
    if (!isOurs(node.comfyClass)) return
    hideHostPictures(node)
    node.setSize([Math.max(node.size[0], WIDTH), node.size[1]])
  },
  afterConfigureGraph: openOnTopRow,
  setup: forgetOldTabs,
  init() {
    // No event says which tab queued a job, or that another tab has become the active one.
    const [queuePrompt, loadGraphData] = [api.queuePrompt, app.loadGraphData]
    api.queuePrompt = async function (...args) {
      const tab = ourNodes(app.rootGraph).size && tabs().activeWorkflow
      const job = await queuePrompt.apply(this, args)
      if (tab && job.prompt_id) {
        memoryOf(tab).jobs.push(job.prompt_id)
        keepForReload(tab)
        refresh()
      }
      return job
    }
    app.loadGraphData = function (...args) {
      return loadGraphData.apply(this, args).finally(() => void (paint(), refresh()))
    }
    const on = (event, act) => api.addEventListener(event, ({ detail }) => act(detail))
    on("executed", ({ prompt_id, display_node, output }) => {
      hear(prompt_id, display_node, partsOf(output))
    })
    on("unfreeze.acted", ({ prompt_id, by_node }) => {
      for (const id in by_node) hear(prompt_id, id, patchParts(by_node[id]))
    })
    on("status", refresh) // a job has begun or ended, or the socket is back
    on("graphChanged", paint)
    addEventListener("pagehide", () => loadedTabs().forEach(keepForReload)) // Save changes a path
  },
})
