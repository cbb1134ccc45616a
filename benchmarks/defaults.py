"""Our defaults against SHAP's, on inputs that were not tuned on: seconds, and the R² of what is drawn.

python benchmarks/defaults.py [SOURCE] [--kinds sentences images] [--inputs 4]

SOURCE is a data folder, or a file with one text a line. Without it, SST-2 and IMDB are fetched from the Hub.
Each input is measured in four parts. They are saved as they come, and a second run does only what is missing.

  tests      the model's outputs on fresh uniform masks, on which every R² is measured
  settled    our picture at budget=512
  baseline   timed: shap.Explainer(pipeline), or for an image one call in a plain float32 batch
  ours       timed: the default explanation and its printed table

To time a processor with AVX2 alone, run `--parts tests settled` first, and then the rest with
ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2. `--parts ours --again` times ours anew.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from scipy.special import expit
lazy import shap
lazy import torch
lazy import transformers

from inputs import DISTILBERT, RESNET, Inputs, explainer_for
from mobius_explainer.files import digest, write_atomically
from sparse_mobius.sampling import random_masks
from sparse_mobius.scores import r_squared

TEXTS = {"sentences": ("sst2", 22, 28), "reviews": ("imdb", 54, 66), "long-reviews": ("imdb", 120, 300)}
"""Each kind's data set, and its least and most words."""
KINDS = (*TEXTS, "images")
PARTS = ("tests", "settled", "baseline", "ours")
SETTLED_BUDGET = 512
PLAIN_BATCH = 8
WARM_UP_TEXT = "The plot is not great, but the cast is superb and the songs are lovely"
TINY = 2.0**-100


@cache
def shap_explainer():
    """What shap.Explainer(pipeline) builds, with the log-odds as a third output.

    SHAP explains probabilities, and chooses its next calls by the largest change in any output. The log-odds
    are scaled too small to sway that choice, so they get their values from the default's own calls.
    """

    class WithLogOdds(shap.models.TransformersPipeline):
        def __call__(self, strings):
            chances = super().__call__(strings)
            return np.column_stack([chances, TINY * np.diff(np.log(chances))])

    model = WithLogOdds(transformers.pipeline("text-classification", DISTILBERT, top_k=None))
    model.output_names = [*model.output_names, "log-odds"]
    explainer = shap.Explainer(model)
    explainer([WARM_UP_TEXT], max_evals=32, silent=True)
    return explainer


@cache
def warm_explainer(model):
    picture = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    x, features = (picture, "grid") if model == RESNET else (WARM_UP_TEXT, None)
    str(explainer_for(model)(x, features=features, budget=48))
    return explainer_for(model)


def timed(work):
    """The result, and its seconds with the conditions under which they were taken."""
    start = perf_counter()
    result = work()
    seconds = perf_counter() - start
    device = torch.accelerator.current_accelerator(check_available=True)
    cpu = f"{torch.backends.cpu.get_cpu_capability()}, threads: {torch.get_num_threads()}"
    return result, {"seconds": seconds, "on": str(device or cpu)}


@dataclass
class Case:
    """One input. Each part is a method that returns JSON values; "drawn" predicts the test masks."""

    model: str
    x: Any
    seed: int
    test_masks: int

    @cached_property
    def f(self):
        return explainer_for(self.model).oracle(self.x)

    @cached_property
    def masks(self):
        return random_masks(self.f.n, self.test_masks, np.random.default_rng([self.seed, self.f.n, 1]))

    def tests(self):
        return {"features": self.f.n, "values": self.f.ask(self.masks, rough=True)[0].tolist()}

    def settled(self):
        explanation = explainer_for(self.model)(self.x, budget=SETTLED_BUDGET, seed=self.seed)
        return {"drawn": explanation.drawn(self.masks).tolist()}

    def ours(self):
        explainer = warm_explainer(self.model)

        def explain():
            str(explanation := explainer(self.x, seed=self.seed))
            return explanation

        explanation, timing = timed(explain)
        drawn = explanation.drawn
        return timing | {
            "calls": explanation.queries,
            "stated": drawn.r2,
            "drawn": drawn(self.masks).tolist(),
        }

    def baseline(self):
        return self._plain_call() if self.model == RESNET else self._shap()

    def _shap(self):
        explainer = shap_explainer()
        explanation, timing = timed(lambda: explainer([self.x], silent=True)[0])
        # SHAP has a value for each token. A token is kept with its word, and always if it is in none.
        tokens = explainer.masker.tokenizer(self.x, return_offsets_mapping=True)["offset_mapping"]
        words = self.f.layout.spans
        within = np.array(
            [[word.start <= start < end <= word.end for start, end in tokens] for word in words]
        )
        outputs = explanation.base_values + ~(~self.masks @ within) @ explanation.values
        log_odds = outputs[:, 2] / TINY * (1 if self.f.index else -1)
        return timing | {"drawn": log_odds.tolist(), "probabilities": outputs[:, self.f.index].tolist()}

    def _plain_call(self):
        model = transformers.AutoModelForImageClassification.from_pretrained(RESNET).to(self.f.device)
        batch = torch.randn(PLAIN_BATCH, 3, 224, 224, device=model.device)
        with torch.inference_mode():
            runs = [timed(lambda: model(batch).logits.cpu())[1] for _ in range(4)]
        return runs[0] | {"seconds": np.median([run["seconds"] for run in runs[1:]]) / PLAIN_BATCH}


def figures(record):
    """One input's numbers, NaN where a part is missing."""
    tests, settled, baseline, ours = (record.get(part, {}) for part in PARTS)
    values = np.array(tests.get("values", []))

    def r2(truth, drawn):
        return r_squared(truth, np.array(drawn)) if tests and drawn else np.nan

    return {
        "features": tests.get("features", np.nan),
        "baseline": baseline.get("seconds", np.nan),
        "seconds": ours.get("seconds", np.nan),
        "calls": ours.get("calls", np.nan),
        "r2": r2(values, ours.get("drawn")),
        "stated": ours.get("stated", np.nan),
        "settled": r2(values, settled.get("drawn")),
        "shap": r2(values, baseline.get("drawn")),
        "shap_probability": r2(expit(values), baseline.get("probabilities")),
    }


def line(name, rows, is_image):
    mean = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    ratio = mean["seconds"] / mean["baseline"]
    cells = [
        f"{mean['features']:.0f}",
        "" if is_image else f"{mean['baseline']:.1f}",
        f"{mean['seconds']:.1f}",
        f"{ratio:.0f} plain calls" if is_image else f"1/{1 / ratio:.1f} of SHAP's",
        f"{mean['calls']:.0f}",
        *(f"{mean[key]:z.3f}" for key in ("r2", "stated", "settled", "shap", "shap_probability")),
    ]
    return "| " + " | ".join([name, *("" if "nan" in cell else cell for cell in cells)]) + " |"


def report(kinds, each):
    print(
        "| Inputs | Features | SHAP, seconds | Ours, seconds | Our time | Our calls | Drawn R² | Stated R² "
        f"| Drawn R² at {SETTLED_BUDGET} calls | SHAP's R² | SHAP's R², probability |\n|---|" + "--:|" * 10
    )
    for kind, records in kinds.items():
        rows = list(map(figures, records))
        print(line(f"{len(rows)} {kind.replace('-', ' ')}", rows, kind == "images"))
        for number, row in enumerate(rows if each else (), 1):
            print(line(f"  number {number}", [row], kind == "images"))
    parts = (part for records in kinds.values() for record in records for part in record.values())
    conditions = sorted({part["on"] for part in parts if "on" in part})
    print(
        "\nMeans over inputs. R² is on fresh uniform masks, in log-odds but for the last column. SHAP's is "
        "that of its base value plus the values of the words kept."
    )
    if conditions:
        print(f"Timed on {' and on '.join(conditions)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("source", type=Path, nargs="?")
    add("--kinds", nargs="+", choices=KINDS, default=KINDS)
    add("--inputs", type=int, default=4, help="of each kind")
    add("--parts", nargs="*", choices=PARTS, default=PARTS, help="with none, it prints the results so far")
    add("--again", action="store_true", help="measure these parts even where they are saved")
    add("--each", action="store_true", help="also print a row for each input")
    add("--test-masks", type=int, default=256)
    add("--seed", type=int, default=0)
    add("--out", type=Path, default=Path("out/defaults.json"))
    args = parser.parse_args()
    if args.inputs < 1:
        parser.error("--inputs must be at least 1")

    inputs = Inputs(args.source, args.seed)
    chosen = {
        kind: inputs.texts(TEXTS[kind][0], args.inputs, *TEXTS[kind][1:])
        if kind in TEXTS
        else inputs.pictures(args.inputs)
        for kind in args.kinds
    }
    saved = json.loads(args.out.read_text()) if args.out.exists() else {}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    kinds = {kind: [] for kind in chosen}
    for kind, group in chosen.items():
        for number, x in enumerate(group, 1):
            case = Case(DISTILBERT if kind in TEXTS else RESNET, x, args.seed, args.test_masks)
            content = x.read_bytes() if isinstance(x, Path) else x
            record = saved.setdefault(digest((digest(content), args.seed, args.test_masks)), {})
            kinds[kind].append(record)
            for part in args.parts:
                if args.again or part not in record:
                    print(f"{kind}, {number} of {len(group)}: {part}", file=sys.stderr)
                    record[part] = getattr(case, part)()
                    write_atomically(args.out, json.dumps(saved))
    report(kinds, args.each)


if __name__ == "__main__":
    main()
