// The cases of a study's report. report.py writes `data`.
const EXTREME_CASES = 3; // listed under "Helped most", and as many under "Harmed most"
const chosenArm = () => Number(form.arm.value); // the one that is compared with the baseline
const digits = () => data.measures[form.measure.value][1];

function figure(picture, name, ...lines) {
  const caption = element("figcaption", "", "");
  caption.append(element("b", "", name.replaceAll(",", ",\u200b")), ...lines);
  const result = element("figure", "", "");
  result.append(picture, caption);
  return result;
}

function takeFigure(take, arm, showSeed) {
  const seed = showSeed ? [element("div", "seed", `seed ${take.seed}`)] : [];
  if (!take.key) return figure(element("div", "missing", take.text), data.arms[arm], ...seed);
  const video = Object.assign(element("video", "", ""), { muted: true, playsInline: true });
  video.dataset.clip = `clips/${take.key}.mp4`;
  const verdict = take.usable ? `Usable: ${take.reason}` : `Not usable: ${take.verdict}`;
  const line = element("div", take.usable ? "good" : "bad", verdict);
  return figure(video, data.arms[arm], line, element("div", "", take.text), ...seed);
}

function caseCard(item) {
  const card = newCard();
  const seeds = [...new Set(item.takes.filter(Boolean).map((take) => take.seed))];
  const name = [`Case ${item.number}`, item.image, seeds.length === 1 && `seed ${seeds[0]}`];
  card.dataset.number = item.number;
  card.querySelector(".name").textContent = name.filter(Boolean).join(", ");
  card.querySelector(".prompt").textContent = item.prompt;
  if (effect(item)) {
    const size = digits() ? ` by ${Math.abs(gain(item)).toFixed(digits())}` : "";
    const [colour, word] = effect(item) > 0 ? ["good", "helped"] : ["bad", "harmed"];
    Object.assign(card.querySelector(".gain"), { className: `gain ${colour}`, textContent: word + size });
  }

  const clips = card.querySelector(".clips");
  if (item.digest) {
    const image = { src: `images/${item.digest}.jpg`, alt: "Start image", loading: "lazy" };
    clips.append(figure(Object.assign(element("img", "", ""), image), "Start image"));
    clips.firstChild.className = "start";
  }
  // The baseline and the chosen arm come first, so that they are side by side on any screen.
  for (const arm of new Set([0, chosenArm(), ...item.takes.keys()])) {
    if (!item.takes[arm]) continue;
    clips.append(takeFigure(item.takes[arm], arm, seeds.length > 1));
    clips.lastChild.classList.toggle("chosen", arm === chosenArm());
  }
  card.querySelector(".player").hidden = !clips.querySelector("video");
  addPlayer(card);
  return card;
}

// The chosen arm's change from the baseline, positive if better, or null if either take is missing.
function gain(item, name = form.measure.value) {
  return item.gains[name][chosenArm()];
}

// 1 if the chosen arm helped, -1 if it harmed, and 0 if the change rounds to zero.
function effect(item) {
  return Math.sign(Number(gain(item)?.toFixed(digits()) ?? 0));
}

// The words by which a take can be filtered. Only one with a clip is usable or not.
function verdicts(take) {
  if (!take?.key) return take ? [take.verdict] : [];
  return [take.verdict, take.usable ? "usable" : "not usable"];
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

function showCases() {
  const cases = data.cases.filter(({ takes }) =>
    allows(form.verdict, verdicts(takes[chosenArm()])) && allows(form.baselineVerdict, verdicts(takes[0])));
  const [helped, harmed] = [1, -1].map((sign) => cases.filter((item) => effect(item) === sign).length);
  count.textContent = `${cases.length} of ${data.cases.length} cases. Against ${data.arms[0]}, `
    + `${data.arms[chosenArm()]} helped in ${helped} and harmed in ${harmed}.`;
  showCards(sortedWithHeadings(cases), (item) => (typeof item === "string" ? element("h3", "", item) : caseCard(item)));
}

const allVerdicts = ["usable", "not usable", ...data.cases.flatMap(({ takes }) => takes.flatMap(verdicts)).sort()];
for (const select of [form.verdict, form.baselineVerdict]) fillFilter(select, allVerdicts);
form.arm.append(...data.arms.map((name, arm) => new Option(name, arm)).slice(1));
form.measure.append(...Object.entries(data.measures).map(([name, [label]]) => new Option(label, name)));
form.arm.value = data.initialArm;
form.measure.value = data.goal;
form.onchange = showCases;
showCases();
