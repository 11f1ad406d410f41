// Shows on each of our nodes its last run, which nodes/last_run.py finds from the jobs that the
// node's own tab queued. The API works without this script.
import { api } from "../../scripts/api.js"
import { app } from "../../scripts/app.js"

const WIDTH = 400 // at which the captions of plots and drafts can be read
const PANEL = "last_run"
const MUTED = 2
const BYPASSED = 4

const queuedBy = new WeakMap() // tab -> the ids of its jobs
let answer = { nodes: {}, unfinished: [] }
let running = { outputs: {} } // what is not yet in the history
let requests = 0

const tabs = () => app.extensionManager?.workflow
const activeTab = () => tabs()?.activeWorkflow
const isOurs = (node) => node.constructor.nodeData?.category?.startsWith("Unfreeze")
// Two tabs that were opened from one file have the same id.
const storageKey = (tab) => `Unfreeze.jobs:${tab.activeState?.id}:${tab.path}`

function jobsOf(tab) {
  if (!queuedBy.has(tab)) {
    queuedBy.set(tab, new Set(JSON.parse(localStorage.getItem(storageKey(tab)))))
  }
  return queuedBy.get(tab)
}

function keepForReload(tab) {
  const jobs = [...(queuedBy.get(tab) ?? [])]
  try {
    if (jobs.length) localStorage.setItem(storageKey(tab), JSON.stringify(jobs))
  } catch (error) {
    console.warn("Unfreeze: a reload will lose the reports", error) // and no job may fail for it
  }
}

async function refresh() {
  const tab = activeTab()
  if (!tab?.activeState) return
  const asked = [...jobsOf(tab)]
  if (asked.length) {
    const request = ++requests
    const body = new URLSearchParams(asked.map((job) => ["job", job]))
    const reply = await (await api.fetchApi("/unfreeze/last_run", { method: "POST", body })).json()
    if (request !== requests) return
    answer = { ...reply, tab }
    for (const job of asked) if (!reply.jobs.includes(job)) jobsOf(tab).delete(job)
  }
  paint()
}

/** Our nodes, each with its execution ids: one for each use of the subgraph that holds it. */
function ourNodes(graph, prefix = "", found = new Map()) {
  for (const node of graph.nodes) {
    const id = `${prefix}${node.id}`
    if (node.subgraph) ourNodes(node.subgraph, `${id}:`, found)
    else if (isOurs(node)) found.set(node, [...(found.get(node) ?? []), id])
  }
  return found
}

function outputOf(node, id) {
  if (answer.tab !== activeTab()) return {}
  const live = answer.unfinished.includes(running.job) && running.outputs[id]
  return live || (answer.nodes[id]?.type === node.type ? answer.nodes[id].output : {})
}

function paint() {
  for (const [node, ids] of ourNodes(app.rootGraph)) {
    const off = node.mode === MUTED || node.mode === BYPASSED
    const parts = ids.flatMap((id) => {
      const { text = [], images = [] } = outputOf(node, id)
      const heading = ids.length > 1 && text.length ? [`As node ${id}`] : []
      return [...heading, ...text, ...images]
    })
    const patch = ["MODEL", "GUIDER"].includes(node.outputs[0]?.type)
    if (parts.length && off) show(node, ["Switched off, so it does nothing."])
    else if (parts.length && patch && !node.outputs[0].links?.length) {
      show(node, ["Did not act: its output is not wired to a sampler."])
    } else show(node, parts)
  }
}

/** Each part is a text, or a picture or video in ComfyUI's folders. */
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
  media.src = api.apiURL(`/view?${new URLSearchParams(part)}`)
  media.style.cssText = "width: 100%; max-height: 480px; object-fit: contain"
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
    if (content.offsetParent) height = content.offsetHeight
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
  ds.scale = Math.max(0.6, Math.min(1, (innerWidth - left - 20) / width))
  ds.offset = [left / ds.scale, top / ds.scale]
}

app.registerExtension({
  name: "Unfreeze.LastRun",
  nodeCreated(node) {
    if (!isOurs(node)) return
    hideHostPictures(node)
    node.setSize([Math.max(node.size[0], WIDTH), node.size[1]])
  },
  afterConfigureGraph: openOnTopRow,
  init() {
    // No event says which tab queued a job, or that another tab has become the active one.
    const [queuePrompt, loadGraphData] = [api.queuePrompt, app.loadGraphData]
    api.queuePrompt = async function (...args) {
      const tab = activeTab()
      const watched = tab && ourNodes(app.rootGraph).size
      const job = await queuePrompt.apply(this, args)
      if (watched && job.prompt_id) {
        jobsOf(tab).add(job.prompt_id)
        keepForReload(tab)
        refresh()
      }
      return job
    }
    app.loadGraphData = function (...args) {
      return loadGraphData.apply(this, args).finally(() => void refresh())
    }
    api.addEventListener("executed", ({ detail }) => {
      if (running.job !== detail.prompt_id) running = { job: detail.prompt_id, outputs: {} }
      running.outputs[detail.display_node] = detail.output
      paint()
    })
    api.addEventListener("status", refresh) // a job has begun or ended, or the socket is back
    api.addEventListener("unfreeze.acted", refresh)
    api.addEventListener("graphChanged", paint)
    // Saving a tab changes its path.
    addEventListener("pagehide", () => tabs().openWorkflows.forEach(keepForReload))
  },
})
