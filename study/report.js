const study = JSON.parse(document.getElementById("data").textContent);
const [form, list, count, more] = ["choices", "cases", "count", "more"].map((id) => document.getElementById(id));
const FEW = 3; // of the best cases, and of the worst
const PAGE = 12;
let chosen, measure; // the arm to judge, and by what

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// The clips of one case, on the clock of the longest. A shorter one holds its last frame.
class Player {
  constructor(section) {
    this.videos = [...section.querySelectorAll("video")];
    [this.button, this.slider, this.label] = section.querySelector(".player").children;
    this.ready = [];
    this.turn = 0; // a later start or stop cancels what an earlier one still waits for
    this.time = 0;
    this.pause(matchMedia("(prefers-reduced-motion: reduce)").matches);
    this.button.onclick = () => this.pause(!this.paused);
    for (const video of this.videos) video.onclick = this.button.onclick;
    this.slider.oninput = () => {
      this.time = this.slider.valueAsNumber;
      this.pause(true);
    };
  }

  // Browsers allow only so many videos at once, so a case holds its clips only while in view.
  async load(wanted) {
    const turn = ++this.turn;
    this.ready = [];
    for (const video of this.videos) {
      if (wanted) video.src = video.dataset.clip;
      else video.removeAttribute("src");
      video.load();
    }
    if (!wanted) return;
    await Promise.all(this.videos.map((v) => new Promise((done) => (v.oncanplay = v.onerror = done))));
    if (turn !== this.turn) return;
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
    const turn = ++this.turn;
    this.show(this.time);
    await Promise.all(this.ready.map((video) => new Promise((done) => {
      video.pause();
      video.onseeked = done;
      video.currentTime = Math.min(this.time, video.duration);
    })));
    if (turn !== this.turn || this.paused) return;
    for (const video of this.ready) if (!video.ended) video.play().catch(() => {});
    this.follow(turn);
  }

  follow(turn) {
    if (turn !== this.turn) return;
    const [leader, ...others] = this.ready;
    this.show(leader.ended ? 0 : leader.currentTime);
    if (leader.ended) return void this.start();
    for (const video of others) {
      // Seeking would stutter, so a clip that has slipped runs faster or slower until it is back.
      const behind = this.time - video.currentTime;
      video.playbackRate = Math.abs(behind) < 0.02 ? 1 : Math.min(2, Math.max(0.5, 1 + 4 * behind));
    }
    requestAnimationFrame(() => this.follow(turn));
  }

  show(time) {
    this.slider.value = this.time = time;
    this.label.textContent = `${time.toFixed(2)} s`;
  }
}

const players = new Map();
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) players.get(target)?.load(isIntersecting);
}, { rootMargin: "150px" });

function figure(picture, name, ...lines) {
  const caption = element("figcaption", "", "");
  caption.append(element("b", "", name.replaceAll(",", ",\u200b")), ...lines);
  const whole = element("figure", "", "");
  whole.append(picture, caption);
  return whole;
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
    const [look, word] = effect(item) > 0 ? ["good", "helped"] : ["bad", "harmed"];
    Object.assign(section.querySelector(".gain"), { className: `gain ${look}`, textContent: word + size });
  }

  const clips = section.querySelector(".clips");
  if (item.digest) {
    const image = { src: `images/${item.digest}.jpg`, alt: "Start image", loading: "lazy" };
    clips.append(figure(Object.assign(element("img", "", ""), image), "Start image"));
    clips.firstChild.className = "start";
  }
  // The baseline and the chosen arm come first, so that they are side by side on any screen.
  for (const arm of new Set([0, chosen, ...item.takes.keys()])) {
    if (!item.takes[arm]) continue;
    clips.append(takeFigure(item.takes[arm], arm, seeds.length > 1));
    clips.lastChild.classList.toggle("chosen", arm === chosen);
  }
  section.querySelector(".player").hidden = !clips.querySelector("video");
  players.set(section, new Player(section));
  inView.observe(section);
  return section;
}

function gain(item, name = measure.name) {
  return item.gains[name][chosen];
}

// 1 for help, -1 for harm, and 0 for a change too small to show.
function effect(item) {
  return Math.sign(Number(gain(item)?.toFixed(measure.digits) ?? 0));
}

function matches(take, wanted) {
  if (!wanted) return true;
  if (wanted.endsWith("usable")) return take?.usable === (wanted === "usable");
  return take?.verdict === wanted;
}

// Cases and headings, in the order to show them.
function arranged(cases) {
  if (form.order.value === "number") return cases;
  const ranked = cases.filter((item) => gain(item) !== null);
  const unpaired = cases.filter((item) => gain(item) === null);
  ranked.sort((a, b) => gain(b) - gain(a) || gain(b, "object_motion") - gain(a, "object_motion"));
  if (form.order.value === "worst") ranked.reverse();
  if (form.order.value !== "ends") return [...ranked, ...unpaired];
  const best = ranked.slice(0, FEW).filter((item) => effect(item) > 0);
  const worst = ranked.slice(-FEW).filter((item) => effect(item) < 0).reverse();
  const rest = [...ranked.slice(best.length, ranked.length - worst.length), ...unpaired];
  if (rest.length === cases.length) return rest;
  return [["Helped most", best], ["Harmed most", worst], ["The rest", rest]]
    .flatMap(([heading, group]) => (group.length ? [heading, ...group] : []));
}

let waiting = [];

function showMore() {
  for (const item of waiting.splice(0, PAGE)) {
    list.append(typeof item === "string" ? element("h3", "", item) : caseSection(item));
  }
  more.hidden = !waiting.length;
}

function showCases() {
  inView.disconnect();
  for (const player of players.values()) player.load(false);
  players.clear();
  list.replaceChildren();
  [chosen, measure] = [Number(form.arm.value), study.measures[form.measure.selectedIndex]];
  const cases = study.cases.filter(({ takes }) =>
    matches(takes[chosen], form.verdict.value) && matches(takes[0], form.before.value));
  const [helped, harmed] = [1, -1].map((sign) => cases.filter((item) => effect(item) === sign).length);
  count.textContent = `${cases.length} of ${study.cases.length} cases. Against ${study.arms[0]}, `
    + `${study.arms[chosen]} helped in ${helped} and harmed in ${harmed}.`;
  waiting = arranged(cases);
  showMore();
}

const verdicts = new Set(study.cases.flatMap(({ takes }) => takes.flatMap((take) => take?.verdict ?? [])));
for (const select of [form.verdict, form.before]) {
  const words = ["usable", "not usable", ...[...verdicts].sort()];
  select.append(new Option("any", ""), ...words.map((word) => new Option(word, word)));
}
form.arm.append(...study.arms.map((name, arm) => new Option(name, arm)).slice(1));
form.measure.append(...study.measures.map(({ label, name }) => new Option(label, name)));
form.arm.value = study.arm;
// An arm that asks for an intensity, where the baseline doesn't, is judged by its hits.
form.arm.onchange = () => (form.measure.value = study.goals[form.arm.value]);
form.arm.onchange();
form.onchange = showCases;
more.onclick = showMore;
new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "400px" }).observe(more);
showCases();
