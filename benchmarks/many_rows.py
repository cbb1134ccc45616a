"""Time and peak memory of a data set's run as its rows grow, with a callable that costs next to nothing.

Each size runs in a process of its own: read a CSV file, explain its rows into a folder, resume the
finished run, and sum up the findings.
"""

import argparse
import csv
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mobius_explainer import MobiusExplainer

VOCABULARY = ["not", "good", *(f"word{number}" for number in range(200))]
WORDS = 6
MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def score(texts: list[str]) -> list[float]:
    return [len(text) / 10 - 3.0 * ("not" in text and "good" in text) for text in texts]


def measure(rows: int) -> list[float]:
    """Processor milliseconds a row for each step, then the peak memory in MB."""
    rng, explainer = np.random.default_rng(0), MobiusExplainer(score, progress=False)
    with TemporaryDirectory() as folder:
        table, out = Path(folder, "rows.csv"), Path(folder, "run")
        with table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text"])
            writer.writerows([row, " ".join(rng.choice(VOCABULARY, WORDS))] for row in range(rows))
        explainer.explain_many(table, limit=2).findings()  # imports are not a cost of the rows
        marks = [time.process_time()]
        for _ in "run", "resume":
            results = explainer.explain_many(table, out=out)
            marks.append(time.process_time())
        if results.findings().rows != rows:
            raise RuntimeError(f"rows were lost: {results}")
        marks.append(time.process_time())
    return [*np.diff(marks) * 1000 / rows, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MB]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 3000, 10_000])
    print("| Rows | Run, ms a row | Resume, ms a row | Findings, ms a row | Peak memory, MB |")
    print("|--:|--:|--:|--:|--:|")
    for rows in parser.parse_args().rows:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            *times, peak = process.submit(measure, rows).result()
        print(f"| {rows:,} | {' | '.join(f'{ms:.2f}' for ms in times)} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
