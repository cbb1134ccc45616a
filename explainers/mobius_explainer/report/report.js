
const data = JSON.parse(document.getElementById("data").textContent);
const input = document.getElementById("input");
const inReadingOrder = [...input.querySelectorAll(".feature")];
const features = [];
for (const element of inReadingOrder) features[element.dataset.feature] = element;
const rows = [...document.querySelectorAll(".term")].map((element) => ({
  element,
  term: JSON.parse(element.dataset.term),
}));
const hidden = new Set();

const keptWhole = (term) => !term.some((feature) => hidden.has(feature));

function magnitude(value) {
  const size = Math.abs(value);
  return data.exponent ? size.toExponential(data.decimals) : size.toFixed(data.decimals);
}

function signed(value) {
  return (value < 0 && Number(magnitude(value)) ? "−" : "+") + magnitude(value);
}

function percent(logOdds) {
  const chance = 100 / (1 + Math.exp(-logOdds));
  return chance > 99.9 ? "above 99.9%" : chance < 0.1 ? "below 0.1%" : `${chance.toFixed(1)}%`;
}

function update() {
  const kept = features.length - hidden.size;
  const fitted = data.terms.reduce((sum, [term, value]) => (keptWhole(term) ? sum + value : sum), 0);
  // The model itself was asked about the whole input and the empty one.
  const asked = !hidden.size ? data.prediction : !kept ? data.baseValue : null;
  const value = asked ?? fitted;
  const error = data.errors[kept];

  const output = document.getElementById("output");
  output.textContent = signed(value);
  output.dataset.value = value;
  document.getElementById("error").textContent =
    asked !== null || data.exact ? "exact" : error === null ? "error unknown" : `±${magnitude(error)} typical error`;
  const state = [
    hidden.size ? `${hidden.size} of ${features.length} hidden` : "Nothing hidden",
    hidden.size && `${signed(value - data.prediction)} from the prediction`,
    data.logOdds && `probability ${percent(value)}`,
    asked === null ? "computed from all the terms" : "the model's own output",
  ];
  document.getElementById("state").textContent = state.filter(Boolean).join(" · ");

  features.forEach((element, feature) => element.setAttribute("aria-pressed", hidden.has(feature)));
  for (const { element, term } of rows) element.classList.toggle("off", !keptWhole(term));
}

function toggle(feature) {
  if (!hidden.delete(feature)) hidden.add(feature);
  update();
}

function showAll() {
  hidden.clear();
  update();
}

function lightFeatures(row) {
  input.classList.toggle("pointing", Boolean(row));
  if (row) input.style.setProperty("--lit", getComputedStyle(row.element).getPropertyValue("--sign"));
  features.forEach((element, feature) => element.classList.toggle("lit", Boolean(row?.term.includes(feature))));
}

function lightRows(feature) {
  for (const { element, term } of rows) element.classList.toggle("lit", term.includes(feature));
}

function onPointing(element, start, stop) {
  for (const type of ["mouseenter", "focus"]) element.addEventListener(type, start);
  for (const type of ["mouseleave", "blur"]) element.addEventListener(type, stop);
}

for (const row of rows) {
  onPointing(row.element, () => lightFeatures(row), () => lightFeatures(null));
  row.element.addEventListener("click", () => features[row.term[0]].scrollIntoView({ block: "nearest" }));
  row.element.addEventListener("keydown", (event) => event.key === "Enter" && features[row.term[0]].focus());
}

inReadingOrder.forEach((element, place) => {
  const feature = Number(element.dataset.feature);
  // The input is one stop for Tab, however many features it has.
  element.tabIndex = place ? -1 : 0;
  onPointing(element, () => lightRows(feature), () => lightRows(null));
  element.addEventListener("click", () => toggle(feature));
  element.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const right = getComputedStyle(element).direction === "rtl" ? -1 : 1;
    const moves = { ArrowRight: right, ArrowLeft: -right, ArrowDown: 1, ArrowUp: -1, Home: -Infinity, End: Infinity };
    if (event.key in moves) {
      inReadingOrder[Math.max(0, Math.min(features.length - 1, place + moves[event.key]))].focus();
    } else if (event.key === " " || event.key === "Enter") {
      toggle(feature);
    } else {
      return;
    }
    event.preventDefault();
  });
});

document.addEventListener("focusin", ({ target }) => {
  if (!inReadingOrder.includes(target)) return;
  for (const element of inReadingOrder) element.tabIndex = element === target ? 0 : -1;
});
document.getElementById("show-all").addEventListener("click", showAll);
document.getElementById("hide-all").addEventListener("click", () => {
  features.forEach((_, feature) => hidden.add(feature));
  update();
});
document.addEventListener("keydown", (event) => event.key === "Escape" && showAll());
update();
