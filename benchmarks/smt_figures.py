"""Draw smt's success by calls, its run time, and its error by SNR: python benchmarks/smt_figures.py"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from smt import Case, nmse, plant, run
from sparse_mobius.solvers.smt.group_testing import hash_rows, pooled_tests
from sparse_mobius.solvers.smt.hashing import Group
from sparse_mobius.solvers.smt.noisy import peel_noisy
from sparse_mobius.solvers.smt.peeling import Peeler

TERMS = 100
SIZES = np.arange(100, 1001, 100)
SNRS_DB = (-10, -5, -2.5, 0, 2.5, 5, 10, 15, 25)
ORDERS = (5, 10, 20)


def success(ax, runs):
    calls = np.geomspace(3e3, 3e5, 80)
    solved = [[np.mean([one.right and one.calls <= most for one in row]) for row in runs] for most in calls]
    mesh = ax.pcolormesh(SIZES, calls, 100 * np.array(solved), cmap="Blues", vmin=0, vmax=130)
    bar = ax.figure.colorbar(mesh, label="Runs that are exact (%)")
    bar.ax.set_ylim(0, 100)
    ax.plot(SIZES, 2 * TERMS * SIZES, color="darkorange", linewidth=2.5, label="2Kn")
    ax.set(xlabel="Features, n", ylabel="Calls", yscale="log", title=f"K = {TERMS} uniform terms")
    ax.legend(loc="lower right")


def run_time(ax, runs):
    ax.plot(SIZES, [np.median([one.seconds for one in row]) for row in runs], "o-")
    ax.set(xlabel="Features, n", ylabel="Seconds, less f (median)", title=f"K = {TERMS} uniform terms")
    ax.set_ylim(bottom=0)


def noisy_bins_error(order, snr_db, seed):
    """Three fixed groups of 512 bins and 1,000 tests, with the same noise on every cell."""
    rng = np.random.default_rng([seed, order])
    terms = plant(Case(500, 500, (order,)), rng)
    values = np.array(list(terms.values()))
    noise = np.abs(values).min() / 10 ** (snr_db / 20)
    peeler = Peeler()
    for _ in range(3):
        hashes = hash_rows(500, 9, order, rng)
        group = Group(hashes, pooled_tests(hashes, 1000, order, rng))
        group.bins += noise * rng.normal(size=group.bins.shape)
        group.subtract(terms, -values)
        peeler.add(group)
    peel_noisy(peeler, lambda group: np.full(len(group.bins), noise))
    return nmse(peeler.terms, terms)


def error_by_snr(ax, seeds):
    for order in ORDERS:
        errors = [np.mean([noisy_bins_error(order, snr, seed) for seed in seeds]) for snr in SNRS_DB]
        print(f"t={order}:", *(f"{snr} dB {error:.1e};" for snr, error in zip(SNRS_DB, errors, strict=True)))
        ax.semilogy(SNRS_DB, errors, "o-", label=f"t = {order}")
    ax.set(xlabel="SNR (dB)", ylabel="NMSE", title="n = 500, K = 500, 1,000 tests")
    ax.legend()


def save(path, draw, data):
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    draw(figure.subplots(), data)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="for success and run time")
    parser.add_argument("--noise-seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("out"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.seeds:
        cases = [Case(int(n), TERMS, hints={"sparsity": TERMS}) for n in SIZES]
        runs = [[run(case, seed) for seed in range(args.seeds)] for case in cases]
        save(args.out / "smt-success.png", success, runs)
        save(args.out / "smt-time.png", run_time, runs)
    if args.noise_seeds:
        save(args.out / "smt-noise.png", error_by_snr, range(args.noise_seeds))


if __name__ == "__main__":
    main()
