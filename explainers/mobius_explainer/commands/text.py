"""Explain one text, or a pair."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from mobius_explainer.commands.options import TEXT_FEATURES, TEXT_MODEL, add_input, add_shared_options
from mobius_explainer.commands.output import explain_one
lazy from mobius_explainer.datasets.decoding import decode


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, "text", "the text, or - to read it from standard input")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, for a model that takes two")
    add_shared_options(parser, TEXT_MODEL, TEXT_FEATURES)


def run(args: Namespace) -> None:
    args.model = args.model or TEXT_MODEL
    x, source = given_text(args)
    explain_one(x, args, [source])


def given_text(args: Namespace) -> tuple[str | tuple[str, str], str | int]:
    """The input, and the file that it may have come from. `args.input` becomes the text itself."""
    source = args.input
    if args.input == "-":
        args.input = decode(sys.stdin.buffer.read()).replace("\r\n", "\n").rstrip("\n")
        with suppress(OSError):
            source = sys.stdin.fileno()
    if not args.input.strip():  # known without waiting for the model to load
        raise ValueError(f"the text is empty: got {args.input!r:.40}; give at least one word")
    return args.input if args.pair is None else (args.input, args.pair), source
