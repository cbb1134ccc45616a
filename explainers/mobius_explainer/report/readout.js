
const data = JSON.parse(document.getElementById("data").textContent);

function magnitude(value) {
  const size = Math.abs(value);
  return data.exponent ? size.toExponential(data.decimals).replace("-", "−") : size.toFixed(data.decimals);
}

const signed = (value) => (value < 0 && /[1-9]/.test(magnitude(value)) ? "−" : "+") + magnitude(value);

// As wording.percent: never rounded to a certainty.
function percent(chance) {
  if (chance < 0.001) return "under 0.1%";
  return `${(100 * Math.min(chance, 0.999)).toFixed(chance < 0.01 || chance > 0.99 ? 1 : 0)}%`;
}

// What an output says of the label: [its name, its probability, whether it changed].
function readOutput(value, error) {
  const { reading, sides, side, scale } = data;
  const about = error ? "about " : "";
  if (reading === "score") return [sides[1], `: ${about}${signed(value).replace("+", "")}`, ""];

  const isChance = scale === "probability" && !data.pair;
  const fromEven = isChance ? value - 0.5 : value;
  const chance = isChance ? value : 1 / (1 + Math.exp(-value));
  const above = fromEven ? Number(fromEven > 0) : (side ?? 1);
  const stated = (share) => `, ${share < 0.001 ? "" : about}${percent(share)}`;
  const crossed = side !== null && above !== side;
  const close = side !== null && Math.abs(fromEven) < 2 * error;
  const maybe = crossed || close ? "label may have changed" : "";
  // Among many labels, one below even odds can still lead.
  if (reading === "one") return [sides[1], stated(chance), maybe];
  const verdict = !crossed || close ? maybe : error ? "label probably changed" : "label changed";
  if (reading === "either") return [sides[above], stated(above ? chance : 1 - chance), verdict];
  const odds = Math.exp(Math.abs(value));
  const ratio = odds > 1000 ? "over 1,000" : about + odds.toFixed(odds < 10 ? 1 : 0);
  return [`${sides[above]} over ${sides[1 - above]}`, scale === "log-odds" ? `, ${ratio} to 1` : "", verdict];
}

// The same from a real call, which names its label.
function readCall([label, share, changed], value) {
  const [name, chance] = [data.labels[label], share === null ? "" : `, ${percent(share)}`];
  if (data.reading === "pair") return readOutput(value, 0).with(2, changed ? `label now ${name}${chance}` : "");
  return [name, chance, changed ? "label changed" : ""];
}

// Shows the output for a mask, and where it comes from. Returns [output, whether that is known for sure].
function showOutput(kept) {
  const [value, error] = estimate(data.fit, kept);
  const key = maskKey(kept);
  const hidden = sum(kept, (bit) => !bit);
  const real = key in data.fit.calls;
  const { noun, sides, reading, decisions: { [key]: decision } } = data;
  const [label, chance, verdict] = decision ? readCall(decision, value) : readOutput(value, real ? 0 : error);
  const [verb, done] = noun === "change" ? ["undo", "undone"] : ["hide", "hidden"];
  const texts = {
    label,
    chance,
    verdict: hidden ? verdict : "",
    output: signed(value),
    error: error ? ` ± ${magnitude(error)}` : "",
    unit: reading === "score" ? "" : `for ${sides[1]}`,
    source: `· ${real ? "a real call" : data.exact ? "exact" : "an estimate"}`,
    state: hidden ? `${hidden} of ${kept.length} ${done}` : `click a ${noun} to ${verb} it`,
  };
  for (const [id, text] of Object.entries(texts)) document.getElementById(id).textContent = text;
  Object.assign(document.getElementById("output").dataset, { value, error });
  return [value, real || data.exact];
}
