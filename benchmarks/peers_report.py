"""The table and the plot of R² against calls, from the results that peers.py writes."""

from collections import defaultdict
from itertools import cycle

import numpy as np
lazy from matplotlib.figure import Figure

PEER_STYLES = {
    "ProxySPEX": {"color": "#0b7fe0", "marker": "s"},
    "ProxySPEX's trees": {"color": "#0b7fe0", "marker": "s", "linestyle": ":", "markerfacecolor": "white"},
    "KernelSHAP": {"color": "#6b7280", "marker": "^"},
    "SHAP Partition": {"color": "#6b7280", "marker": "v", "linestyle": ":", "markerfacecolor": "white"},
}
OUR_COLORS = ("#e8174f", "#8a0f6b")


def means(rows):
    """{family: {method: {budget: mean figures}}}."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["family"], row["method"], row["budget"]].append(row)
    tree = defaultdict(lambda: defaultdict(dict))
    for (family, method, budget), group in groups.items():
        mean = {name: np.mean([row[name] for row in group]) for name in ("calls", "r2")}
        tree[family][method][budget] = mean | {"inputs": len(group)}
    return tree


def table(rows):
    budgets = sorted({row["budget"] for row in rows})
    header = ["Inputs", "Method", *(f"R² at {budget:,}" for budget in budgets)]
    lines = [header, ["---", "---", *["--:"] * len(budgets)]]
    for family, methods in means(rows).items():
        for method, curve in methods.items():
            cells = {budget: f"{mean['r2']:z.3f} ({mean['inputs']})" for budget, mean in curve.items()}
            lines.append([family, method, *(cells.get(budget, "") for budget in budgets)])
    note = "\n\nMeans over inputs, whose number is in brackets."
    return "\n".join("| " + " | ".join(line) + " |" for line in lines) + note


def plot(rows, path):
    families = means(rows)
    figure = Figure(figsize=(max(2.5 * len(families), 5.5), 3.3), layout="constrained")
    axes = figure.subplots(1, len(families), sharey=True, squeeze=False)[0]
    ours = dict.fromkeys(row["method"] for row in rows if row["method"] not in PEER_STYLES)
    styles = {
        name: {"color": color, "marker": "o", "linewidth": 2.4, "zorder": 3}
        for name, color in zip(ours, cycle(OUR_COLORS), strict=False)
    } | PEER_STYLES
    handles, clipped = {}, False
    for ax, (family, methods) in zip(axes, families.items(), strict=True):
        inputs = 0
        for method, curve in methods.items():
            points = [mean for _, mean in sorted(curve.items())]
            calls, r2 = np.array([(mean["calls"], mean["r2"]) for mean in points]).T
            (handles[method],) = ax.plot(calls, r2.clip(0), markersize=4, clip_on=False, **styles[method])
            inputs, clipped = max(inputs, points[0]["inputs"]), clipped or r2.min() < 0
        budgets = sorted({budget for curve in methods.values() for budget in curve})
        ax.set(xscale="log", ylim=(0, 1), xlabel="model calls")
        ax.set_title(f"{family} ({inputs})", fontsize=10)
        ax.set_xticks(budgets, map(str, budgets), fontsize=8)
        ax.minorticks_off()
        ax.grid(axis="y", alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("R² on fresh masks" + "\n(negative drawn at 0)" * bool(clipped))
    names = [name for name in styles if name in handles]
    columns = len(names) if len(families) > 3 else 3
    figure.legend(
        map(handles.get, names), names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8.5
    )
    figure.savefig(path, dpi=130)
