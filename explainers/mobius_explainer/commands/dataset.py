"""Explain the rows of a data set, and sum up what the model has learned."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext
from itertools import islice

from mobius_explainer.attempt import OtherModelError
from mobius_explainer.commands import options
from mobius_explainer.commands.output import output_folder, save_figure, unfinished
from mobius_explainer.datasets.sources import ACCEPTED
from mobius_explainer.datasets.store import ERRORS, EXPLANATIONS, MANIFEST
from mobius_explainer.request import Request
lazy from mobius_explainer.datasets.cluster import dask_executor
lazy from mobius_explainer.datasets.rows import Rows
lazy from mobius_explainer.datasets.run import Run

FILES = (EXPLANATIONS, "findings.csv", "findings.png", "report.html")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_input(parser, "FILE_OR_NAME", ACCEPTED)
    options.add_shared_options(parser, None, options.TEXT_FEATURES + options.IMAGE_FEATURES)
    positive = options.number(1)

    add = parser.add_argument_group("the rows").add_argument
    add("--column", metavar="C", help="the column of inputs (default: text, or else image)")
    add("--pair-column", metavar="C", help="a second text, for a model that takes two")
    add("--reference-column", metavar="C", help="another text for each row: explain where the two differ")
    add("--label-column", metavar="C", help="the true labels; for images in subfolders, give label")
    add("--label-map", type=_pairs, metavar="A=B,...", help="the model's label B for each true label A")
    add("--split", metavar="S", help="of a Hub data set (default: validation, test or train), or a sheet")
    add("--limit", type=positive, metavar="N", help="only the first N rows")

    add = parser.add_argument_group("many machines").add_mutually_exclusive_group().add_argument
    add("--workers", type=positive, metavar="N", help="start a Dask cluster of N processes, on loopback")
    add("--scheduler", metavar="ADDRESS", help="use the Dask cluster whose scheduler is at this address")


def run(args: Namespace) -> None:
    columns = args.column, args.pair_column, args.label_column
    rows = Rows(args.input, *columns, args.split, reference_column=args.reference_column)
    if all(row.x is None for row in islice(rows, args.limit)):  # known without waiting for the model
        raise ValueError(f"{args.input} has no rows to explain: it is empty, or its column of inputs is")
    args.model = args.model or (options.IMAGE_MODEL if rows.of_images else options.TEXT_MODEL)
    cluster = dask_executor(args.workers, args.scheduler) if args.workers or args.scheduler else nullcontext()

    with output_folder(args, [*FILES, MANIFEST, ERRORS], "explanations", rows.paths()) as folder:
        explainer, given = options.load_explainer(args), options.explain_options(args)
        if args.out is None:
            print(f"Writing into {folder}. If the run stops, the same command resumes it.", file=sys.stderr)
        try:
            with cluster as executor:
                run_rows = Run(
                    explainer, Request(**given), frozenset(given), args.limit, executor, draws=True
                )
                results = run_rows.into(folder, rows)
        except OtherModelError:
            if args.out is not None:
                raise
            unfinished(args, folder).unlink()  # the rows or the model have changed since, so start afresh
            run(args)
            return
        if not results.explained:
            raise ValueError(f"every row failed: the causes are in {folder / ERRORS}")
        findings = results.findings(true_labels=args.label_map)
        print(findings.table(args.max_display), flush=True)  # first, since the disk may be full
        findings.save_csv(folder / "findings.csv")
        findings.save_html(folder / "report.html", args.max_display)
        save_figure(findings.plot(args.max_display), folder / "findings.png")
    if results.errors and args.out is None:
        unfinished(args, folder).touch()  # the same command tries only those rows again
    written = [*FILES, "report_rows/", *[ERRORS] * bool(results.errors)]
    print(f"\n{results}. Wrote {', '.join(written)} in {folder}")


def _pairs(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in pair.split("=", 1)] for pair in text.split(",")]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise ArgumentTypeError(f'it must be pairs such as "pos=POSITIVE,neg=NEGATIVE"; got {text!r}')
    return dict(pairs)
