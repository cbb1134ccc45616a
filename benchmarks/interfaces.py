"""Time all that stands between a finished fit and the user, as ratios to SHAP in the same run.

Start-up is set against `import shap`, each in a new process. The rest is set against making and saving SHAP's
waterfall of as many features. Every run starts from an explanation with nothing cached, so each plot pays for
choosing its terms and their intervals. No model or data is needed: a saturating function stands for one.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import shap
from skimage import data, segmentation, transform

import sparse_mobius as sm
from mobius_explainer import Explanation
from mobius_models.layout import ImageLayout, Span, TextLayout

START_UP = {
    "import mobius_explainer": [sys.executable, "-c", "import mobius_explainer"],
    "mobius-explain --help": [sys.executable, "-m", "mobius_explainer.cli", "--help"],
}


def text_layout(words, rng):
    text = " ".join("".join(rng.choice(list("etaoinshrdlucm"), rng.integers(2, 9))) for _ in range(words))
    return TextLayout((text,), tuple(Span(0, *word.span()) for word in re.finditer(r"\S+", text)))


def image_layout(regions):
    pixels = (255 * transform.resize(data.astronaut(), (224, 224))).astype(np.uint8)
    return ImageLayout(pixels, segmentation.slic(pixels, regions, 50, start_label=0).astype(np.int32))


def explain(layout, budget, rng):
    n = len(layout.labels)
    singles, pairs = rng.standard_t(2, n), rng.standard_t(2, n - 1)

    def f(masks):
        centred = masks - 0.5
        total = centred @ singles + 2 * (centred[:, 1:] * centred[:, :-1]) @ pairs
        return 8 * np.tanh(total / np.linalg.norm([*singles, *pairs]))

    recovery = sm.transform(f, n, budget=budget, positions=np.arange(n))
    return Explanation(layout, recovery, "POSITIVE", "log-odds", *f(np.array([[False] * n, [True] * n])))


def save_figure(figure):
    figure.savefig(BytesIO(), format="png")
    plt.close(figure)


def shap_waterfall(values, explanation):
    scores = shap.Explanation(values, explanation.base_value, feature_names=explanation.features)
    save_figure(shap.plots.waterfall(scores, show=False).figure)


def jobs(explanation, path):
    def fresh():
        return replace(explanation, recovery=replace(explanation.recovery))

    third = "plot_image" if isinstance(explanation.layout, ImageLayout) else "plot_text"
    return {
        "table": lambda: fresh().table(),
        "orders": lambda: save_figure(fresh().plot_orders()),
        "waterfall": lambda: save_figure(fresh().plot_waterfall()),
        "text or image": lambda: save_figure(getattr(fresh(), third)()),
        "report": lambda: fresh().to_html(),
        "save": lambda: explanation.save(path),
        "load": lambda: Explanation.load(path),
    }


def ratios(peer, ours, repeats, clock):
    """The peer's median seconds, and each of ours over it. Runs take turns, so that drift is shared."""
    seconds = {name: [] for name in [None, *ours]}
    for _ in range(1 + repeats):
        for name, job in {None: peer, **ours}.items():
            start = clock()
            job()
            seconds[name].append(clock() - start)
    medians = {name: statistics.median(runs[1:]) for name, runs in seconds.items()}
    return medians[None], {name: medians[name] / medians[None] for name in ours}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, nargs="*", default=[6, 60, 300, 500])
    parser.add_argument("--regions", type=int, nargs="*", default=[40])
    parser.add_argument("--budget", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--cpu-time", action="store_true", help="steadier on a busy machine; not for start-up"
    )
    args = parser.parse_args()
    plt.switch_backend("agg")

    run = partial(subprocess.run, check=True, capture_output=True)
    ours = {name: partial(run, command) for name, command in START_UP.items()}
    peer, found = ratios(
        partial(run, [sys.executable, "-c", "import shap"]), ours, args.repeats, time.perf_counter
    )
    print(
        f"import shap: {peer:.2f} s",
        *(f"{name}: {ratio:.2f} of that" for name, ratio in found.items()),
        sep="\n",
    )

    rng = np.random.default_rng(0)
    layouts = [("words", text_layout(words, rng)) for words in args.words]
    layouts += [("regions", image_layout(regions)) for regions in args.regions]
    clock = time.process_time if args.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        for place, (unit, layout) in enumerate(layouts):
            explanation = explain(layout, args.budget, rng)
            waterfall = partial(shap_waterfall, explanation.shapley_values(), explanation)
            peer, found = ratios(waterfall, jobs(explanation, Path(folder, "e.json")), args.repeats, clock)
            if not place:
                print("\n| input | terms | SHAP's waterfall |", " | ".join(found), "|")
                print("|---" * (3 + len(found)) + "|")
            cells = [f"{len(layout.labels)} {unit}", f"{len(explanation.spectrum):,}", f"{peer:.3f} s"]
            print("|", " | ".join([*cells, *(f"{ratio:.2f}" for ratio in found.values())]), "|", flush=True)


if __name__ == "__main__":
    main()
