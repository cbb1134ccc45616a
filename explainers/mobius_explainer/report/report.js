
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const input = document.getElementById("input");
const inReadingOrder = all(".feature", input);
const features = inReadingOrder.toSorted((a, b) => a.dataset.feature - b.dataset.feature);
const termOf = (element) => JSON.parse(element.dataset.term);
const kept = features.map(() => true);

// Shares out each kept term among its features. `part` is the share of each, for a term of that order.
function shareOut(terms, part) {
  const shares = kept.map(() => 0);
  for (const [term, value] of terms) {
    if (term.every((i) => kept[i])) for (const i of term) shares[i] += value * part(term.length);
  }
  return shares;
}

const netEffects = () => shareOut(data.fit.terms, (order) => 2 ** (1 - order));
const largest = (values) => Math.max(...values.map(Math.abs)) || 1;

function sentenceTotals() {
  const shares = shareOut(data.drawn, (order) => 1 / order);
  return all(".sentence").map((sentence) => sum(all(".feature", sentence), (one) => shares[one.dataset.feature]));
}

// Tints keep the scale of the whole input, so that they compare from click to click.
const [effectScale, totalScale] = [largest(netEffects()), largest(sentenceTotals())];

function tint(element, share) {
  element.classList.toggle("raises", share > 0);
  element.classList.toggle("lowers", share < 0);
  element.style.setProperty("--depth", Math.min(Math.abs(share), 1).toFixed(2));
}

function levelled(score) {
  if (!data.curve.length) return score;
  const next = data.curve.findIndex(([x]) => x > score);
  if (next < 1) return data.curve.at(next)[1];
  const [[x0, y0], [x1, y1]] = data.curve.slice(next - 1, next + 1);
  return y0 + ((y1 - y0) * (score - x0)) / (x1 - x0);
}

const rows = all("#terms .term").map((element) => [element, element.querySelector(".signed").textContent]);
const listed = new Set(rows.map(([element]) => String(termOf(element))));
const unlisted = data.drawn.filter(([term]) => !listed.has(String(term)));

function showRows(output, known) {
  const write = (row, text, name) => {
    row.querySelector(".signed").textContent = text;
    if (name) row.cells[0].textContent = name;
  };
  for (const element of all(":is(#terms, .pairs) .term")) {
    element.classList.toggle("off", !termOf(element).every((i) => kept[i]));
  }
  for (const [element, text] of rows) write(element, element.classList.contains("off") ? "0" : text);

  const score = data.baseValue + keptSum(data.drawn, kept);
  const total = document.querySelector("#terms [data-sum=smaller]") ? output : levelled(score);
  const rest = keptSum(unlisted, kept);
  const singles = keptSum(unlisted.filter(([term]) => term.length === 1), kept);
  const sums = { singles, interactions: rest - singles, levelling: total - score, smaller: total - score + rest };
  for (const row of all("#terms [data-sum]")) write(row, signed(sums[row.dataset.sum]));

  // The rows are a simpler model than the one that gives the output, so the two can differ.
  const agree = kept.every(Boolean) || signed(total) === signed(output);
  const [totalRow, actualRow] = all("#terms .total, #terms .actual");
  write(totalRow, signed(agree ? output : total), kept.every(Boolean) ? "prediction" : agree ? "output now" : "sum of the rows");
  write(actualRow, signed(output), known ? "the model's output" : "the best estimate");
  actualRow.classList.toggle("unneeded", agree);
}

function update() {
  showRows(...showOutput(kept));
  netEffects().forEach((effect, i) => {
    tint(features[i], effect / effectScale);
    features[i].ariaPressed = !kept[i];
  });
  const subtotals = all(".subtotal");
  sentenceTotals().forEach((total, i) => {
    tint(subtotals[i], total / totalScale);
    subtotals[i].textContent = signed(total);
  });
  const hidden = String(kept.flatMap((bit, i) => (bit ? [] : [i])));
  for (const edit of all(".edit")) {
    const applied = String(JSON.parse(edit.dataset.hides)) === hidden;
    edit.ariaPressed = applied;
    edit.lastChild.textContent = applied ? "Back" : "Try it";
  }
}

function hideOnly(hidden) {
  kept.fill(true);
  for (const i of hidden) kept[i] = false;
  update();
}

function toggle(feature) {
  kept[feature] = !kept[feature];
  update();
}

// Scrolls the input alone, where it is too long for the screen.
function reveal(feature) {
  const [box, frame] = [features[feature], input].map((element) => element.getBoundingClientRect());
  if (box.top < frame.top || box.bottom > frame.bottom) input.scrollTop += box.top - frame.top - frame.height / 3;
}

function lightFeatures(row) {
  const term = row ? termOf(row) : [];
  input.classList.toggle("pointing", Boolean(row));
  if (row) input.style.setProperty("--lit", getComputedStyle(row).getPropertyValue("--sign"));
  features.forEach((element, feature) => element.classList.toggle("lit", term.includes(feature)));
}

function lightRows(feature) {
  for (const row of all(".term")) row.classList.toggle("lit", termOf(row).includes(feature));
}

function onPointing(element, start, stop) {
  for (const type of ["mouseenter", "focus"]) element.addEventListener(type, start);
  for (const type of ["mouseleave", "blur"]) element.addEventListener(type, stop);
}

// The nearest feature on the line above (-1) or below (1). A region counts as being where its number is.
function onNextLine(element, way) {
  const boxes = (one) => [...(one.querySelector("text") ?? one).getClientRects()];
  const from = boxes(element).at(way > 0 ? -1 : 0);
  const lineWeight = element instanceof SVGElement ? 0.5 : 1000;
  let [best, least] = [element, Infinity];
  for (const other of inReadingOrder) {
    for (const box of boxes(other)) {
      const down = way * (box.top - from.top);
      const across = Math.abs(box.left + box.right - from.left - from.right) / 2;
      const distance = lineWeight * Math.round(down) + across;
      if (down > from.height / 2 && distance < least) [best, least] = [other, distance];
    }
  }
  return best;
}

for (const row of all(".term")) {
  const [first] = termOf(row);
  onPointing(row, () => lightFeatures(row), () => lightFeatures(null));
  row.addEventListener("focus", () => reveal(first));
  row.addEventListener("keydown", (event) => event.key === "Enter" && features[first].focus());
}

inReadingOrder.forEach((element, place) => {
  const feature = Number(element.dataset.feature);
  element.role = "button";
  // The input is one stop for Tab, however many features it has.
  element.tabIndex = place ? -1 : 0;
  onPointing(element, () => lightRows(feature), () => lightRows(null));
  element.addEventListener("click", () => toggle(feature));
  element.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const right = getComputedStyle(element).direction === "rtl" ? -1 : 1;
    const action = {
      ArrowRight: () => inReadingOrder[place + right]?.focus(),
      ArrowLeft: () => inReadingOrder[place - right]?.focus(),
      ArrowDown: () => onNextLine(element, 1).focus(),
      ArrowUp: () => onNextLine(element, -1).focus(),
      Home: () => inReadingOrder[0].focus(),
      End: () => inReadingOrder.at(-1).focus(),
      Enter: () => toggle(feature),
      " ": () => toggle(feature),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  });
});

for (const edit of all(".edit")) {
  edit.addEventListener("click", () => {
    hideOnly(edit.ariaPressed === "true" ? [] : JSON.parse(edit.dataset.hides));
    reveal(Math.max(0, kept.indexOf(edit.id === "sufficient")));
  });
}
document.addEventListener("focusin", ({ target }) => {
  if (!inReadingOrder.includes(target)) return;
  for (const element of inReadingOrder) element.tabIndex = element === target ? 0 : -1;
});
document.getElementById("show-all").addEventListener("click", () => hideOnly([]));
document.getElementById("hide-all").addEventListener("click", () => hideOnly(kept.keys()));
document.addEventListener("keydown", (event) => event.key === "Escape" && hideOnly([]));
update();
