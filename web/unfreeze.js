// Shows on each of our nodes the report of its last run, from the jobs that its own tab queued.
// The API works without this script. It leans on private parts of the frontend, so every entry
// point is `guarded`: a fault here loses reports, and never stops a graph from loading or queueing.
import { api } from "../../scripts/api.js"
import { app } from "../../scripts/app.js"

const MIN_NODE_WIDTH = 400 // px, at which the captions of plots and drafts can be read
const MAX_STORED_TABS = 50
const MAX_JOBS_FETCHED = 20 // of those that ended since the last look, the newest
const MIN_ZOOM = 0.7 // at which a template can be read
const STORAGE_PREFIX = "Unfreeze:"
const PANEL = "last_run" // the name of the widget that shows a report
const [MUTED, BYPASSED] = [2, 4] // values of node.mode
const DID_NOT_ACT =
  "Did not act in the last run. Either no sampler ran with this model, or a later node of the " +
  "same kind took its place."

const EARLIER = "From an earlier run:"

const warn = (error) => console.warn("Unfreeze cannot show its reports on the canvas:", error)

/** `action`, made to log an error and return undefined where it would throw. */
function guarded(action) {
  return (...args) => {
    try {
      return action(...args)
    } catch (error) {
      warn(error)
    }
  }
}

/**
 * Watch the calls of a method, leaving its arguments, result and errors as they are.
 * `onCall` runs before each, and returns a function to run when it ends, with its result or error.
 */
function observe(owner, name, onCall) {
  const method = owner[name]
  if (typeof method !== "function") throw new Error(`This frontend has no ${name}`)
  owner[name] = function (...args) {
    const onEnd = guarded(onCall)()
    const result = method.apply(this, args) // not a promise under some packs' wrappers
    if (onEnd) Promise.resolve(result).then(guarded(onEnd), guarded(onEnd))
    return result
  }
}

const tabs = () => app.extensionManager.workflow
const schemaOf = (type) => LiteGraph.registered_node_types[type]?.nodeData
const isOurs = (type) => schemaOf(type)?.category?.startsWith("Unfreeze")
const outputsModel = (type) => ["MODEL", "GUIDER"].includes(schemaOf(type).output[0])
const getJson = async (route) => (await api.fetchApi(route)).json()

// A tab's state: `jobs` has the ids of its unfinished jobs, and `nodes` has each node's report by
// execution id. A report is a list of `parts`, each a text or a picture or video file. It is
// `earlier` unless the tab's latest job made it. A refusal made before a job began names that `job`.
const states = new WeakMap()
// With the path, since two tabs that were opened from one file have the same id.
const storageKey = (tab) => `${STORAGE_PREFIX}${tab.activeState?.id}:${tab.path}`

/** The state in localStorage under `key`, or an empty one if that is missing or damaged. */
function loadState(key) {
  const stored = guarded(() => JSON.parse(localStorage.getItem(key)))()
  const isValid = Array.isArray(stored?.jobs) && stored.nodes instanceof Object
  return isValid ? stored : { jobs: [], nodes: {}, savedAt: 0 }
}

function stateOf(tab) {
  if (!states.has(tab)) states.set(tab, loadState(storageKey(tab)))
  return states.get(tab)
}

/** Keeps a tab's state over a reload. It is guarded by itself, as localStorage may be full. */
const saveState = guarded((tab) => {
  const state = stateOf(tab)
  if (state.jobs.length || Object.keys(state.nodes).length) {
    localStorage.setItem(storageKey(tab), JSON.stringify({ ...state, savedAt: Date.now() }))
  }
})

function deleteOldStates() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX))
  keys.sort((a, b) => loadState(b).savedAt - loadState(a).savedAt)
  for (const key of keys.slice(MAX_STORED_TABS)) localStorage.removeItem(key)
}

/** After a reload, a tab has no workflow, and so no id, until it is opened. */
const loadedTabs = () => tabs().openWorkflows.filter((tab) => tab.activeState)

/** A node's `ui` output as a report. A node whose `text` is JSON has a `summary` to show. */
const partsOf = (output) => [output?.summary ?? output?.text ?? [], output?.images ?? []].flat()
/** A model patch acts inside later samplers, and has outputs from each. */
const patchParts = (bySampler) => [...new Set(Object.values(bySampler ?? {}).flat().flatMap(partsOf))]

function isLazy(type, name) {
  const { required, optional } = schemaOf(type)?.input ?? {}
  return (required?.[name] ?? optional?.[name])?.[1]?.lazy
}

/** These nodes of a prompt, and all that they depend on. */
function upstream(prompt, ids, { skipLazy } = {}) {
  const found = new Set(ids)
  for (const id of found) {
    for (const [name, link] of Object.entries(prompt[id].inputs)) {
      if (skipLazy && isLazy(prompt[id].class_type, name)) continue
      if (Array.isArray(link) && link[0] in prompt) found.add(link[0])
    }
  }
  return found
}

function markAsEarlier({ nodes }, job) {
  for (const report of Object.values(nodes)) report.earlier = !job || report.job !== job
}

/** Update a tab's reports from a job's history. */
function applyHistory(state, { prompt: [, job, prompt, , targets], outputs, status }) {
  const { nodes } = state
  const events = Object.fromEntries(status.messages)
  const needed = upstream(prompt, targets)
  const sampled = [...needed].some((id) => {
    const { class_type, inputs } = prompt[id]
    return (inputs.model || inputs.guider) && schemaOf(class_type)?.output.includes("LATENT")
  })
  markAsEarlier(state, job)
  for (const id in nodes) if (needed.has(id) || (sampled && !(id in prompt))) delete nodes[id]
  // ComfyUI sends a cached node's report again, even from a branch that a switch did not take.
  const surelyUsed = upstream(prompt, targets, { skipLazy: true })
  const mayBeUnused = (id) => !surelyUsed.has(id) && events.execution_cached?.nodes.includes(id)
  for (const [id, { class_type: type, inputs, _meta }] of Object.entries(prompt)) {
    if (!isOurs(type) || nodes[id]?.job === job) continue
    const parts = outputs[id] ? partsOf(outputs[id]) : patchParts(_meta?.unfreeze)
    if (events.execution_error?.node_id === id) {
      parts.push(`Stopped: ${events.execution_error.exception_message.trim()}`)
    }
    const isPatch = inputs.model && outputsModel(type)
    if (!parts.length && status.completed && sampled && isPatch) parts.push(DID_NOT_ACT)
    if (parts.length) nodes[id] = { type, parts, earlier: outputs[id] && mayBeUnused(id) }
  }
}

/** The server repeats a node's own message for each input that it checks, as "NAME - message". */
const reasonOf = ({ type, message, details }) =>
  type === "custom_validation_failed" ? details.replace(/^\S+ - /, "") : `${message}: ${details}`

/** No history has the nodes that the server refused, even if it runs the rest of the `job`. */
function applyRejection(state, errorsByNode, job) {
  for (const [id, { class_type: type, errors }] of Object.entries(errorsByNode)) {
    const parts = new Set(errors.map((error) => `Refused: ${reasonOf(error)}`))
    if (isOurs(type)) state.nodes[id] = { type, parts: [...parts], job }
  }
}

/** From /history, since no event tells of cached jobs, or those that ended with the page closed. */
async function fetchEndedJobs() {
  for (const tab of loadedTabs()) {
    const state = stateOf(tab)
    const known = [...state.jobs]
    if (!known.length) continue
    const { jobs } = await getJson("/jobs?status=pending,in_progress")
    const ended = known.filter((job) => !jobs.some(({ id }) => id === job))
    const newest = ended.slice(-MAX_JOBS_FETCHED)
    const replies = await Promise.all(newest.map((job) => getJson(`/history/${job}`)))
    const startTime = ({ status }) => status.messages[0][1].timestamp
    const entries = replies.flatMap(Object.values).sort((a, b) => startTime(a) - startTime(b))
    for (const entry of entries) applyHistory(state, entry)
    state.jobs = state.jobs.filter((job) => !ended.includes(job))
    saveState(tab)
  }
  showReports()
}

let lastRefresh = Promise.resolve() // one at a time, or an older job could overwrite a newer one
const refresh = () => (lastRefresh = lastRefresh.then(fetchEndedJobs).catch(warn))

const tabOf = (job) => loadedTabs().find((tab) => stateOf(tab).jobs.includes(job))

/** Show a report as it arrives from a running job. */
function receiveReport(job, id, parts) {
  const tab = tabOf(job)
  if (tab && parts.length) stateOf(tab).nodes[id] = { parts }
  showReports()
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

/** Make the active tab's nodes show its state. */
function showReports() {
  if (!tabs().activeWorkflow?.activeState) return
  const { nodes } = stateOf(tabs().activeWorkflow)
  for (const [node, ids] of ourNodes(app.rootGraph)) {
    const isOff = [MUTED, BYPASSED].includes(node.mode)
    const known = ids.filter((id) => !isOff && nodes[id] && (nodes[id].type ?? node.type) === node.type)
    const parts = known.flatMap((id) => [...(ids.length > 1 ? [`As node ${id}`] : []), ...nodes[id].parts])
    fillPanel(node, known.some((id) => nodes[id].earlier) ? [EARLIER, ...parts] : parts)
  }
}

function fillPanel(node, parts) {
  const panel = node.widgets?.find((widget) => widget.name === PANEL)
  const shown = JSON.stringify(parts)
  if (shown === (panel?.element.dataset.shown ?? "[]")) return
  const { element } = panel ?? addPanel(node)
  element.dataset.shown = shown
  element.firstChild.style.opacity = parts[0] === EARLIER ? 0.55 : 1
  element.firstChild.replaceChildren(...parts.map(renderPart))
}

function renderPart(part) {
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
  const fittedHeight = () => height && height + 2 * panel.margin
  const panel = node.addDOMWidget(PANEL, PANEL, element, {
    serialize: false, // not in the job
    hideOnZoom: false,
    getMinHeight: fittedHeight,
    getMaxHeight: fittedHeight, // or it would push the advanced widgets to the node's foot
  })
  panel.serialize = false // nor in the saved workflow
  new ResizeObserver(() => {
    // Until the panel has the node's width, its text wraps differently and its height is wrong.
    const isLaidOut = Math.abs(node.size[0] - 2 * panel.margin - content.offsetWidth) < 10
    if (isLaidOut) height = content.offsetHeight
    node.setDirtyCanvas(true, true) // which makes the node grow
  }).observe(content)
  // The wheel zooms the canvas over the panel too.
  element.addEventListener("wheel", (event) => {
    if (!LiteGraph.vueNodesMode) app.canvas.canvas.dispatchEvent(new WheelEvent("wheel", event))
  })
  return panel
}

/** ComfyUI would draw our pictures a second time, and on any tab with a node of the same id. */
function hideHostPictures(node) {
  node.hideOutputImages = true
  const hasLivePreview = guarded(() => {
    const locator = node.graph.isRootGraph ? node.id : `${node.graph.id}:${node.id}`
    return app.nodePreviewImages[locator]
  })
  const draw = node.onDrawBackground
  node.onDrawBackground = function (...args) {
    if (hasLivePreview()) return draw?.apply(this, args) // a sampler's, which ComfyUI does draw
  }
}

/**
 * The classic renderer shows advanced widgets too, in the order of saving, in which newer ones come
 * last. Draw them under the main ones and the report. What is saved does not change.
 */
function drawAdvancedLast(node) {
  const layoutWidgets = node.getLayoutWidgets
  const rank = (widget) => (widget.options?.advanced ? 1 : 0)
  if (!layoutWidgets) return
  node.getLayoutWidgets = () => [...layoutWidgets.call(node)].sort((a, b) => rank(a) - rank(b))
}

/** ComfyUI fits a whole template to the window, too small to read. Ours open on their top row. */
function openOnTopRow() {
  const width = app.rootGraph.extra.unfreeze_top_row
  if (!width) return
  delete app.rootGraph.extra.unfreeze_top_row // a saved copy opens where it was left
  const [left, top] = [80, 110] // clear of the toolbars
  const { ds } = app.canvas
  ds.scale = Math.max(MIN_ZOOM, Math.min(1, (innerWidth - left - 20) / width))
  ds.offset = [left / ds.scale, top / ds.scale]
}

/** No event says which tab queued a job. */
function trackQueuedJobs() {
  observe(api, "queuePrompt", () => {
    const tab = ourNodes(app.rootGraph).size && tabs().activeWorkflow
    return (outcome) => {
      if (!tab) return
      const state = stateOf(tab)
      if (!state.jobs.length) markAsEarlier(state) // it may start before its id is known
      const { prompt_id: job, node_errors = {} } = outcome?.response ?? outcome ?? {}
      if (job) state.jobs.push(job)
      applyRejection(state, node_errors, job)
      saveState(tab)
      refresh()
    }
  })
}

/** No event says that another tab has become the active one. */
function trackActiveTab() {
  observe(app, "loadGraphData", () => () => {
    refresh()
    showReports()
  })
}

/** The server lists templates in the order of the disk, and ours are numbered. */
function sortTemplates() {
  const pack = decodeURIComponent(import.meta.url.split("/").at(-2))
  observe(api, "getWorkflowTemplates", () => (byPack) => byPack?.[pack]?.sort())
}

function listenToEvents() {
  const on = (event, handle) => api.addEventListener(event, guarded(({ detail }) => handle(detail)))
  on("execution_start", ({ prompt_id }) => {
    const tab = tabOf(prompt_id)
    if (tab) markAsEarlier(stateOf(tab), prompt_id)
    showReports()
  })
  on("executed", ({ prompt_id, display_node, output }) => {
    receiveReport(prompt_id, display_node, partsOf(output))
  })
  on("unfreeze.acted", ({ prompt_id, by_node }) => {
    for (const id in by_node) receiveReport(prompt_id, id, patchParts(by_node[id]))
  })
  on("status", refresh) // a job has begun or ended, or the socket is back
  on("graphChanged", showReports)
  // Saving a workflow changes its tab's path, and so its key.
  addEventListener("pagehide", guarded(() => loadedTabs().forEach(saveState)))
}

app.registerExtension({
  name: "Unfreeze.LastRun",
  init() {
    const starts = [trackQueuedJobs, trackActiveTab, listenToEvents, sortTemplates]
    for (const start of starts) guarded(start)()
  },
  setup: guarded(deleteOldStates),
  afterConfigureGraph: guarded(openOnTopRow),
  nodeCreated: guarded((node) => {
    if (!isOurs(node.comfyClass)) return
    hideHostPictures(node)
    drawAdvancedLast(node)
    node.setSize([Math.max(node.size[0], MIN_NODE_WIDTH), node.size[1]])
  }),
})
