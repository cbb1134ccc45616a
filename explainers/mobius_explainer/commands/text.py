"""Explain one text, or a pair."""

import sys
from argparse import ArgumentParser, Namespace

from mobius_explainer.commands.options import TEXT_FEATURES, TEXT_MODEL, add_shared_options
from mobius_explainer.commands.output import explain_one


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", help="the text, or - to read it from standard input")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, for a model that takes two")
    add_shared_options(parser, TEXT_MODEL, TEXT_FEATURES)


def run(args: Namespace) -> None:
    explain_one(given_text(args), args, ("orders", "waterfall", "text"))


def given_text(args: Namespace) -> str | tuple[str, str]:
    text = sys.stdin.read().rstrip("\r\n") if args.text == "-" else args.text
    if not text.strip():  # known without waiting for the model to load
        raise ValueError(f"the text is empty: got {text!r:.40}; give at least one word")
    return text if args.pair is None else (text, args.pair)
