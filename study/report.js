// The list of cases in a study's report: sorting, filtering, and playing a case's clips in sync.
// report.py's _page_data writes the JSON.
const study = JSON.parse(document.getElementById("data").textContent);
const [form, list, count, moreButton] = ["choices", "cases", "count", "more"].map((id) => document.getElementById(id));
const EXTREME_CASES = 3; // listed under "Helped most", and as many under "Harmed most"
const CASES_PER_PAGE = 12;
const SYNC_TOLERANCE_SECONDS = 0.02;
const SYNC_GAIN = 4; // playback rate added for each second of lag
const [MIN_RATE, MAX_RATE] = [0.5, 2];
let chosenArm, measure; // the arm that is compared with the baseline, and the measure of help

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Plays the clips of one case in sync with the longest. A shorter one holds its last frame.
class Player {
  constructor(section) {
    this.videos = [...section.querySelectorAll("video")];
    [this.button, this.slider, this.label] = section.querySelector(".player").children;
    this.ready = [];
    this.generation = 0; // each load or start increments it, which cancels pending async work
    this.time = 0;
    this.pause(matchMedia("(prefers-reduced-motion: reduce)").matches);
    this.button.onclick = () => this.pause(!this.paused);
    for (const video of this.videos) video.onclick = this.button.onclick;
    this.slider.oninput = () => {
      this.time = this.slider.valueAsNumber;
      this.pause(true);
    };
  }

  // Browsers limit how many videos are loaded at once, so a case loads its clips only while in view.
  async load(isVisible) {
    const generation = ++this.generation;
    this.ready = [];
    for (const video of this.videos) {
      if (isVisible) video.src = video.dataset.clip;
      else video.removeAttribute("src");
      video.load();
    }
    if (!isVisible) return;
    await Promise.all(this.videos.map((v) => new Promise((done) => (v.oncanplay = v.onerror = done))));
    if (generation !== this.generation) return;
    this.ready = this.videos.filter((v) => !v.error).sort((a, b) => b.duration - a.duration);
    this.slider.max = this.ready[0]?.duration ?? 0;
    this.start();
  }

  pause(paused) {
    this.paused = paused;
    this.button.textContent = paused ? "Play" : "Pause";
    this.start();
  }

  async start() {
    if (!this.ready.length) return;
    const generation = ++this.generation;
    this.showTime(this.time);
    await Promise.all(this.ready.map((video) => new Promise((done) => {
      video.pause();
      video.onseeked = done;
      video.currentTime = Math.min(this.time, video.duration);
    })));
    if (generation !== this.generation || this.paused) return;
    for (const video of this.ready) if (!video.ended) video.play().catch(() => {});
    this.keepInSync(generation);
  }

  keepInSync(generation) {
    if (generation !== this.generation) return;
    const [leader, ...others] = this.ready;
    this.showTime(leader.ended ? 0 : leader.currentTime);
    if (leader.ended) return void this.start();
    for (const video of others) {
      // Seeking would stutter, so a clip that is out of sync changes speed until it catches up.
      const lag = this.time - video.currentTime;
      const rate = Math.min(MAX_RATE, Math.max(MIN_RATE, 1 + SYNC_GAIN * lag));
      video.playbackRate = Math.abs(lag) < SYNC_TOLERANCE_SECONDS ? 1 : rate;
    }
    requestAnimationFrame(() => this.keepInSync(generation));
  }

  showTime(time) {
    this.slider.value = this.time = time;
    this.label.textContent = `${time.toFixed(2)} s`;
  }
}

const players = new Map();
const visibilityObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) players.get(target)?.load(isIntersecting);
}, { rootMargin: "150px" });

function figure(picture, name, ...lines) {
  const caption = element("figcaption", "", "");
  caption.append(element("b", "", name.replaceAll(",", ",\u200b")), ...lines);
  const result = element("figure", "", "");
  result.append(picture, caption);
  return result;
}

function takeFigure(take, arm, showSeed) {
  const seed = showSeed ? [element("div", "seed", `seed ${take.seed}`)] : [];
  if (!take.key) return figure(element("div", "missing", take.text), study.arms[arm], ...seed);
  const video = Object.assign(element("video", "", ""), { muted: true, playsInline: true });
  video.dataset.clip = `clips/${take.key}.mp4`;
  const verdict = take.usable ? `Usable: ${take.reason}` : `Not usable: ${take.verdict}`;
  const line = element("div", take.usable ? "good" : "bad", verdict);
  return figure(video, study.arms[arm], line, element("div", "", take.text), ...seed);
}

function caseSection(item) {
  const section = document.getElementById("case").content.firstElementChild.cloneNode(true);
  const seeds = [...new Set(item.takes.filter(Boolean).map((take) => take.seed))];
  const name = [`Case ${item.number}`, item.image, seeds.length === 1 && `seed ${seeds[0]}`];
  section.dataset.number = item.number;
  section.querySelector(".name").textContent = name.filter(Boolean).join(", ");
  section.querySelector(".prompt").textContent = item.prompt;
  if (effect(item)) {
    const size = measure.digits ? ` by ${Math.abs(gain(item)).toFixed(measure.digits)}` : "";
    const [colour, word] = effect(item) > 0 ? ["good", "helped"] : ["bad", "harmed"];
    Object.assign(section.querySelector(".gain"), { className: `gain ${colour}`, textContent: word + size });
  }

  const clips = section.querySelector(".clips");
  if (item.digest) {
    const image = { src: `images/${item.digest}.jpg`, alt: "Start image", loading: "lazy" };
    clips.append(figure(Object.assign(element("img", "", ""), image), "Start image"));
    clips.firstChild.className = "start";
  }
  // The baseline and the chosen arm come first, so that they are side by side on any screen.
  for (const arm of new Set([0, chosenArm, ...item.takes.keys()])) {
    if (!item.takes[arm]) continue;
    clips.append(takeFigure(item.takes[arm], arm, seeds.length > 1));
    clips.lastChild.classList.toggle("chosen", arm === chosenArm);
  }
  section.querySelector(".player").hidden = !clips.querySelector("video");
  players.set(section, new Player(section));
  visibilityObserver.observe(section);
  return section;
}

// The chosen arm's change from the baseline, positive if better, or null if either take is missing.
function gain(item, name = measure.name) {
  return item.gains[name][chosenArm];
}

// 1 if the chosen arm helped, -1 if it harmed, and 0 if the change rounds to zero.
function effect(item) {
  return Math.sign(Number(gain(item)?.toFixed(measure.digits) ?? 0));
}

function hasVerdict(take, wanted) {
  if (!wanted) return true;
  if (wanted.endsWith("usable")) return take?.usable === (wanted === "usable");
  return take?.verdict === wanted;
}

// Cases and headings, in the order to show them.
function sortedWithHeadings(cases) {
  if (form.order.value === "number") return cases;
  const ranked = cases.filter((item) => gain(item) !== null);
  const unpaired = cases.filter((item) => gain(item) === null);
  ranked.sort((a, b) => gain(b) - gain(a) || gain(b, "object_motion") - gain(a, "object_motion"));
  if (form.order.value === "worst") ranked.reverse();
  if (form.order.value !== "ends") return [...ranked, ...unpaired];
  const best = ranked.slice(0, EXTREME_CASES).filter((item) => effect(item) > 0);
  const worst = ranked.slice(-EXTREME_CASES).filter((item) => effect(item) < 0).reverse();
  const rest = [...ranked.slice(best.length, ranked.length - worst.length), ...unpaired];
  if (rest.length === cases.length) return rest;
  return [["Helped most", best], ["Harmed most", worst], ["The rest", rest]]
    .flatMap(([heading, group]) => (group.length ? [heading, ...group] : []));
}

let unrendered = []; // cases and headings that are not in the page yet

function showMore() {
  for (const item of unrendered.splice(0, CASES_PER_PAGE)) {
    list.append(typeof item === "string" ? element("h3", "", item) : caseSection(item));
  }
  moreButton.hidden = !unrendered.length;
}

function showCases() {
  visibilityObserver.disconnect();
  for (const player of players.values()) player.load(false);
  players.clear();
  list.replaceChildren();
  [chosenArm, measure] = [Number(form.arm.value), study.measures[form.measure.selectedIndex]];
  const cases = study.cases.filter(({ takes }) =>
    hasVerdict(takes[chosenArm], form.verdict.value) && hasVerdict(takes[0], form.baselineVerdict.value));
  const [helped, harmed] = [1, -1].map((sign) => cases.filter((item) => effect(item) === sign).length);
  count.textContent = `${cases.length} of ${study.cases.length} cases. Against ${study.arms[0]}, `
    + `${study.arms[chosenArm]} helped in ${helped} and harmed in ${harmed}.`;
  unrendered = sortedWithHeadings(cases);
  showMore();
}

const verdicts = new Set(study.cases.flatMap(({ takes }) => takes.flatMap((take) => take?.verdict ?? [])));
for (const select of [form.verdict, form.baselineVerdict]) {
  const words = ["usable", "not usable", ...[...verdicts].sort()];
  select.append(new Option("any", ""), ...words.map((word) => new Option(word, word)));
}
form.arm.append(...study.arms.map((name, arm) => new Option(name, arm)).slice(1));
form.measure.append(...study.measures.map(({ label, name }) => new Option(label, name)));
form.arm.value = study.initialArm;
// An arm that asks for an intensity, where the baseline doesn't, is judged by its hits.
form.arm.onchange = () => (form.measure.value = study.defaultMeasures[form.arm.value]);
form.arm.onchange();
form.onchange = showCases;
moreButton.onclick = showMore;
new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "400px" }).observe(moreButton);
showCases();
