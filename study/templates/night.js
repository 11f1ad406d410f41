// The takes of `unfreeze measure --report`. night.py writes `data`.
const [paths, copyButton] = ["paths", "copy"].map((id) => document.getElementById(id));
const PLOT_HEIGHT = 11; // the plot's units are seconds across, and intensities 0 to 11 upwards
const INSIDE_FRAME_SECONDS = 0.002; // a seek to a frame's very start may show the one before it
const ORDERS = {
  given: () => 0,
  name: (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }),
  object: byScore((take) => -take.object),
  calm: byScore((take) => take.object),
  camera: byScore((take) => -take.camera),
  steady: byScore((take) => take.camera),
};
const chosen = new Set();
let shown = [];

// A take's name is its path from the folder that holds them all.
const folders = data[0]?.path.match(/[^\\/]*[\\/]/g) ?? [];
while (!data.every((take) => take.path.startsWith(folders.join("")))) folders.pop();
for (const take of data) take.name = take.path.slice(folders.join("").length);

// Lowest first, but takes whose scores can't be trusted come last.
function byScore(score) {
  return (a, b) => (a.verdict === "unreliable") - (b.verdict === "unreliable") || score(a) - score(b);
}

function drawPlot(svg, take) {
  const marks = take.faults.map(({ start, end }) => `M${start} 0H${end}V${PLOT_HEIGHT}H${start}Z`);
  const curve = (column) => take.curves.map((run) => "M" + run.map((point) => [point[0], PLOT_HEIGHT - point[column]]));
  const grid = [1, 4, 7, 10].map((intensity) => `M0 ${PLOT_HEIGHT - intensity}H${take.seconds}`);
  const shapes = { grid, marks, object: curve(1), camera: curve(2) };
  svg.setAttribute("viewBox", `0 0 ${take.seconds} ${PLOT_HEIGHT}`);
  for (const [name, parts] of Object.entries(shapes)) svg.querySelector(`.${name}`).setAttribute("d", parts.join(""));
}

// A button that goes to the fault, and what to do about it.
function faultLine({ kind, start, end, option }, player) {
  const when = start === end ? `at ${start.toFixed(2)}` : `${start.toFixed(2)} to ${end.toFixed(2)}`;
  const button = element("button", "", `${kind} ${when} s`);
  button.onclick = () => player.seek(start + INSIDE_FRAME_SECONDS);
  const remedy = element("span", "", option ? "Mend with " : "No repair mends it: try another seed");
  if (option) remedy.append(element("code", "", option));
  const line = element("li", "", "");
  line.append(button, remedy);
  return line;
}

function takeCard(take) {
  const card = newCard();
  const [box, svg, gate, reason] = ["input", "svg", ".gate", ".reason"].map((part) => card.querySelector(part));
  card.querySelector(".name").textContent = take.name;
  card.querySelector("video").dataset.clip = take.source;
  card.querySelector("small").hidden = !take.source.startsWith("data:");
  for (const axis of ["object", "camera"]) card.querySelector(`b.${axis}`).textContent = `${axis} ${take[axis].toFixed(1)}`;
  const verdict = take.reason.startsWith(take.verdict) ? "" : ` (${take.verdict})`;
  reason.textContent = take.reason + verdict;
  gate.textContent = take.passed ? "Passed:" : "Failed:";
  gate.classList.add(take.passed ? "good" : "bad");
  box.checked = chosen.has(take);
  box.onchange = () => choose([take], box.checked);

  const player = addPlayer(card);
  drawPlot(svg, take);
  svg.onclick = ({ clientX }) => {
    const { left, width } = svg.getBoundingClientRect();
    player.seek((take.seconds * (clientX - left)) / width);
  };
  card.querySelector(".faults").append(...take.faults.map((fault) => faultLine(fault, player)));
  return card;
}

function choose(takes, isChosen) {
  for (const take of takes) isChosen ? chosen.add(take) : chosen.delete(take);
  list.querySelectorAll("h4 input").forEach((box, index) => (box.checked = chosen.has(shown[index])));
  paths.value = [...chosen].map((take) => take.path).join("\n");
  copyButton.textContent = `Copy ${chosen.size} ${chosen.size === 1 ? "path" : "paths"}`;
  copyButton.disabled = !chosen.size;
}

const faultKinds = (take) => (take.faults.length ? take.faults.map((fault) => fault.kind) : ["none"]);

function showTakes() {
  shown = data.filter((take) =>
    allows(form.gate, [take.passed ? "passed" : "failed"])
    && allows(form.verdict, [take.verdict])
    && allows(form.fault, faultKinds(take))
    && take.name.toLowerCase().includes(form.text.value.toLowerCase()));
  count.textContent = `${shown.length} of ${data.length} takes shown.`;
  showCards(shown.sort(ORDERS[form.order.value]), takeCard);
}

fillFilter(form.gate, ["passed", "failed"]);
fillFilter(form.verdict, data.map((take) => take.verdict).sort());
fillFilter(form.fault, data.flatMap(faultKinds).sort());
form.oninput = showTakes;
document.getElementById("choose").onclick = () => choose(shown, true);
document.getElementById("clear").onclick = () => choose(data, false);
copyButton.onclick = () => {
  paths.select();
  document.execCommand("copy"); // unlike navigator.clipboard, this also works over plain http
  copyButton.textContent = "Copied";
};
showTakes();
choose(data, false);
