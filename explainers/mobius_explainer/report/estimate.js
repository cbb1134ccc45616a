
const sum = (items, f) => items.reduce((total, item, i) => total + f(item, i), 0);
const keptSum = (terms, kept) => sum(terms, ([term, value]) => (term.every((i) => kept[i]) ? value : 0));

// The mask in hexadecimal, eight features to a byte.
function maskKey(kept) {
  let key = "";
  for (let i = 0; i < kept.length; i += 8) {
    key += sum(kept.slice(i, i + 8), (bit, j) => bit << (7 - j)).toString(16).padStart(2, "0");
  }
  return key;
}

// [value, standard error], as sparse_mobius.nearby.estimate gives them. The formula is described there.
function estimate(fit, kept) {
  const real = fit.calls[maskKey(kept)];
  if (real !== undefined) return [real, fit.noise];
  const value = keptSum(fit.terms, kept);
  if (!fit.near) return [value, fit.noise];

  const { fade: [near, far], kernel: [spread, overlap, slope, nugget] } = fit.near;
  const { whole, unit, weights, anchors, precision, gain, floor, ceiling } = fit.near;
  const hidden = kept.flatMap((bit, i) => (bit ? [] : [i]));
  const share = (features) => sum(features, (i) => weights[i]);
  const scale = (features, move) => Math.sqrt(spread ** 2 * share(features) + move ** 2);
  const move = (value - whole) / unit;
  const cross = anchors.map(([other, otherMove]) => {
    const squaredCosine = share(other.filter((i) => !kept[i])) ** 2 / (share(hidden) * share(other)) || 0;
    return scale(hidden, move) * scale(other, otherMove) * (1 + overlap * squaredCosine) + slope * move * otherMove;
  });
  const shift = sum(anchors, ([, , dual], a) => dual * cross[a]);
  const prior = (1 + overlap + nugget) * scale(hidden, move) ** 2 + slope * move ** 2;
  const variance = prior - sum(precision, (row, a) => cross[a] * sum(row, (cell, b) => cell * cross[b]));
  const raw = gain * Math.sqrt(Math.max(variance, 0)) * (Math.abs(move + shift) + floor);
  const nearError = (unit * raw * ceiling) / Math.hypot(raw, ceiling) || 0;
  const fade = Math.min(Math.max((hidden.length - near) / (far - near), 0), 1);
  const error = Math.sqrt((1 - fade) * nearError ** 2 + fade * fit.typical[kept.length - hidden.length] ** 2);
  return [value + (1 - fade) * unit * shift, Math.max(error, fit.noise)];
}
