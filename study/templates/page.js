// What the pages share: a list of cards that grows as it is scrolled, each with a player.
const data = JSON.parse(document.getElementById("data").textContent);
const [form, list, count, moreButton] = ["choices", "cards", "count", "more"].map((id) => document.getElementById(id));
const CARDS_PER_BATCH = 12;
const SYNC_TOLERANCE_SECONDS = 0.02;
const SYNC_GAIN = 4; // playback rate added for each second of lag
const [MIN_RATE, MAX_RATE] = [0.5, 2];

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// Plays the clips of one card in sync with the longest. A shorter one holds its last frame.
class Player {
  constructor(card) {
    this.card = card;
    this.videos = [...card.querySelectorAll("video")];
    [this.button, this.slider, this.label] = card.querySelector(".player").children;
    this.ready = [];
    this.generation = 0; // each load or start increments it, which cancels pending async work
    this.time = 0;
    this.pause(matchMedia("(prefers-reduced-motion: reduce)").matches);
    this.button.onclick = () => this.pause(!this.paused);
    for (const video of this.videos) video.onclick = this.button.onclick;
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
  }

  seek(time) {
    this.time = time;
    this.pause(true);
  }

  // Browsers limit how many videos are loaded at once, so a card loads its clips only while in view.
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
    if (!this.ready.length) this.label.textContent = "Cannot play. Was the file moved?";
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
    this.card.style.setProperty("--time", time);
  }
}

const players = new Map();
const visibilityObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) players.get(target)?.load(isIntersecting);
}, { rootMargin: "150px" });

const newCard = () => document.getElementById("card").content.firstElementChild.cloneNode(true);

function addPlayer(card) {
  players.set(card, new Player(card));
  visibilityObserver.observe(card);
  return players.get(card);
}

// Replaces the list. `render` makes an item's element, once the reader has scrolled near it.
function showCards(items, render) {
  visibilityObserver.disconnect();
  for (const player of players.values()) player.load(false);
  players.clear();
  list.replaceChildren();
  const left = [...items];
  moreButton.onclick = () => {
    list.append(...left.splice(0, CARDS_PER_BATCH).map(render));
    moreButton.hidden = !left.length;
  };
  moreButton.onclick();
}

function fillFilter(select, words) {
  select.append(new Option("any", ""), ...[...new Set(words)].map((word) => new Option(word, word)));
}

const allows = (filter, words) => !filter.value || words.includes(filter.value);

form.onsubmit = (event) => event.preventDefault();
new IntersectionObserver(([end]) => end.isIntersecting && moreButton.click(), { rootMargin: "400px" }).observe(moreButton);

