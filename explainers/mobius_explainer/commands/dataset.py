"""Explain the rows of a data set, and sum up what the model has learned."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext
from itertools import islice

from mobius_explainer.commands import options
from mobius_explainer.commands.output import output_folder, save_figure
from mobius_explainer.datasets.cluster import dask_executor
from mobius_explainer.datasets.rows import Rows
from mobius_explainer.datasets.sources import ACCEPTED
from mobius_explainer.datasets.store import ERRORS, EXPLANATIONS
from mobius_explainer.files import write_atomically

FILES = (EXPLANATIONS, "findings.csv", "findings.png", "report.html")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE_OR_NAME", help=ACCEPTED)
    features = tuple(dict.fromkeys(options.TEXT_FEATURES + options.IMAGE_FEATURES))
    options.add_shared_options(parser, None, features)

    add = parser.add_argument_group("the rows").add_argument
    add("--column", metavar="C", help="the column of inputs (default: text, or else image)")
    add("--pair-column", metavar="C", help="a second text, for a model that takes two")
    add("--label-column", metavar="C", help="the true labels; for images in subfolders, give label")
    add("--split", metavar="S", help="of a Hub data set (default: validation, test or train)")
    add("--limit", type=_positive, metavar="N", help="only the first N rows")

    add = parser.add_argument_group("many machines").add_mutually_exclusive_group().add_argument
    add("--workers", type=_positive, metavar="N", help="start a Dask cluster of N processes, on loopback")
    add("--scheduler", metavar="ADDRESS", help="use the Dask cluster whose scheduler is at this address")


def run(args: Namespace) -> None:
    rows = Rows(args.source, args.column, args.pair_column, args.label_column, args.split)
    if all(row.x is None for row in islice(rows, args.limit)):  # known without waiting for the model
        raise ValueError(f"{args.source} has no rows to explain: it is empty, or its column of inputs is")
    args.model = args.model or (options.IMAGE_MODEL if rows.of_images else options.TEXT_MODEL)
    cluster = dask_executor(args.workers, args.scheduler) if args.workers or args.scheduler else nullcontext()

    with output_folder(args.out, FILES, "explanations") as folder, cluster as executor:
        explainer = options.load_explainer(args)
        if args.out is None:
            print(f"Writing into {folder}. If the run stops, --out {folder} resumes it.", file=sys.stderr)
        results = explainer.explain_many(
            rows, limit=args.limit, out=folder, executor=executor, **options.explain_options(args)
        )
    if not results.explained:
        raise ValueError(f"every row failed: the causes are in {folder / ERRORS}")
    findings = results.findings()
    findings.save_csv(folder / "findings.csv")
    write_atomically(folder / "report.html", findings.to_html(max(args.max_display, 25)))
    save_figure(findings.plot(args.max_display), folder / "findings.png")  # type: ignore[arg-type]
    print(findings.table(args.max_display))
    print(f"\n{results}. Wrote {', '.join([*FILES, *[ERRORS] * bool(results.errors)])} in {folder}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number, 1 or more; got {text!r}")
    return int(text)
