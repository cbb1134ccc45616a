"""How faithful the drawn model is, and how truly it states its own error.

python benchmarks/drawn.py SHARED recorded       R² from 1,024 recorded calls, and the time to draw
python benchmarks/drawn.py SHARED short          whole tables of SST-2 sentences of 6 to 8 words
python benchmarks/drawn.py SHARED planted        levelling off, AND, OR and negation
python benchmarks/drawn.py SHARED calibration    `r2` and the intervals, against whole tables

With --cache, fits and model calls are kept in that folder and reused.
"""

import argparse
import json
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np

import sparse_mobius as sm
from inputs import DISTILBERT, explainer_for
from sparse_mobius.calls import Calls
from sparse_mobius.drawn import draw
from sparse_mobius.drawn.ends import through_ends
from sparse_mobius.drawn.fitting import LAST_STEPS, additive_fit
from sparse_mobius.drawn.sample import Sample
from sparse_mobius.drawn.selection import BENT_ROUNDS, STRAIGHT_ROUNDS
from sparse_mobius.recovery import Recovery
from sparse_mobius.sampling import all_masks, end_masks
from sparse_mobius.scores import r_squared

FAMILIES = ("sentence", "short_review", "review", "image")
RECORDED_CALLS = 1024
PAIR = (4, 5)
PLANTED = {
    "levels off": (None, lambda m: m[:, :3] @ [4, 3.5, 3]),
    "AND": ("only together", lambda m: 6.0 * (m[:, 4] & m[:, 5]) - 3),
    "OR": ("overlap", lambda m: 4.0 * (m[:, 4] | m[:, 5]) - 1),
    "negation": ("reverse", lambda m: 3.0 * m[:, 5] - 0.5 * m[:, 4] - 6.0 * (m[:, 4] & m[:, 5])),
}


def cached(folder, name, recover):
    if folder is None:
        return recover()
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(recover().to_dict()))
    return Recovery.from_dict(json.loads(path.read_text()))


def table(heads, rows):
    print("", " | ".join(["", *heads, ""]).strip(), "|---" + "|--:" * (len(heads) - 1) + "|", sep="\n")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(" | ".join(["", *cells, ""]).strip(), flush=True)


def fit_recorded(game, is_image):
    """The spectrum's own error is measured on recorded calls that neither the fit nor the test uses."""
    n, count = len(game["features"]), RECORDED_CALLS - 2
    masks = np.r_[end_masks(n), game["train_masks"][:count]]
    values = np.r_[game["ends"], game["train_values"][:count]].astype(float)
    spectrum = sm.fit(masks, values, positions=np.argwhere(np.ones((7, 7))) if is_image else np.arange(n))
    r2 = r_squared(game["train_values"][count:].astype(float), spectrum(game["train_masks"][count:]))
    calls = Calls(n, np.packbits(masks, axis=1), values)
    return Recovery(spectrum, r2, False, "bayes", "", calls, np.full(len(calls), np.nan))


def recorded(args):
    def figures(path):
        game = np.load(path)
        fit = partial(fit_recorded, game, "image" in path.stem)
        recovery = cached(args.cache, f"{path.stem}-{RECORDED_CALLS}", fit)
        start = process_time()
        drawn = draw(recovery)
        seconds = process_time() - start
        models = recovery.spectrum, recovery.spectrum.summary(10), drawn
        return *(r_squared(game["test_values"], model(game["test_masks"])) for model in models), seconds

    games = args.shared / "games"
    rows = ([name, *np.mean([figures(path) for path in games.glob(f"{name}_*.npz")], 0)] for name in FAMILIES)
    table(["Family", "All terms", "summary(10)", "Drawn", "CPU seconds to draw"], rows)


def short(args):
    lines = (args.shared / "data" / "sst2.jsonl").read_text(encoding="utf-8").splitlines()
    texts = [text for line in lines if 6 <= len((text := json.loads(line)["text"].strip()).split()) <= 8]
    scores, true_terms = [], 0
    for row, text in enumerate(texts[: args.sentences]):
        recovery = cached(args.cache, f"short-{row}", lambda x=text: explainer_for(DISTILBERT)(x).recovery)
        drawn = draw(recovery)
        scores.append(r_squared(recovery.calls.values, drawn(recovery.calls.masks)))
        true_terms += bool(drawn.smaller_terms)
    heads = ["Sentences", "Drawn by true terms", "Least R²", "Median R²", "Below .9"]
    table(heads, [[len(scores), true_terms, min(scores), np.median(scores), np.sum(np.less(scores, 0.9))]])


def planted(args):
    def figures(name, n, budget, seed):
        kind, logic = PLANTED[name]
        weights = np.random.default_rng(seed).normal(0, 0.4, n) * ~np.isin(np.arange(n), PAIR)
        fit = partial(
            sm.transform, lambda m: 6 * np.tanh((logic(m) + m @ weights) / 5), n, budget=budget, seed=seed
        )
        recovery = cached(args.cache, f"{name}-{n}-{budget}-{seed}", fit)
        drawn = draw(recovery)
        found = {term: drawn.kind(term) for term in drawn.terms if len(term) > 1}
        # The largest true terms of an exact result hold small interactions by design.
        others = 0 if drawn.smaller_terms and kind else len(found.keys() - ({PAIR} if kind else set()))
        return found.get(PAIR) == kind, others

    sizes = (8, 256), (12, 4096), (12, 64), (24, 128)
    rows = (
        [
            name,
            n,
            budget,
            len(args.seeds),
            *np.sum([figures(name, n, budget, seed) for seed in args.seeds], 0),
        ]
        for name, (n, budget) in product(PLANTED, sizes)
    )
    table(["Planted", "Features", "Calls", "Runs", "Right", "False interactions"], rows)


def refitted(drawn, sample, ends):
    """The same terms, with or without a curve as they are, fitted to the whole table."""
    fit = additive_fit(sample).with_terms(tuple(term for term in drawn.terms if len(term) > 1))
    fit = fit.bent() if drawn.curve else fit
    for _, end_weight in BENT_ROUNDS if drawn.curve else STRAIGHT_ROUNDS:
        fit = fit.held(end_weight).improved(LAST_STEPS)
    return through_ends(fit.settled(), ends).terms


def calibration(args):
    games, results = args.shared / "games", {budget: [] for budget in args.budgets}
    for number, path in enumerate(sorted([*games.glob("table_*.npz"), *games.glob("shapiq/*.npz")])):
        values = np.load(path)["values"].astype(float)
        n, ends = len(values).bit_length() - 1, values[[0, -1]]
        transform = partial(sm.transform, lambda m, v=values: v[m @ (1 << np.arange(m.shape[1]))], n)
        sample = Sample(transform(budget=len(values)).spectrum, ends)
        for budget, seed in product(args.budgets, args.seeds):
            fit = partial(transform, budget=budget, seed=100 * seed + number)
            drawn = draw(cached(args.cache, f"{path.stem}-{budget}-{seed}", fit))
            truth = refitted(drawn, sample, ends)
            covered = np.mean([low <= truth[term] <= high for term, (low, high) in drawn.intervals.items()])
            r2 = r_squared(values, drawn(all_masks(n)))
            results[budget].append([r2, drawn.r2 - r2, abs(drawn.r2 - r2), covered])
    heads = ["Calls", "Runs", "True R²", "Stated less true", "Mean absolute error", "Intervals cover"]
    table(heads, ([budget, len(rows), *np.mean(rows, 0)] for budget, rows in results.items()))


def main():
    checks = {check.__name__: check for check in (recorded, short, planted, calibration)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shared", type=Path, help="the folder that holds data/ and games/")
    add("checks", nargs="*", choices=checks, help="by default, all")
    add("--cache", type=Path)
    add("--sentences", type=int, default=40)
    add("--budgets", type=int, nargs="+", default=[64, 128, 192, 1024])
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    for name in args.checks or checks:
        checks[name](args)


if __name__ == "__main__":
    main()
