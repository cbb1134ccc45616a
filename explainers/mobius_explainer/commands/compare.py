"""Compare with SHAP on one text or image, at the same budget."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

lazy from PIL import Image

from mobius_explainer.commands.image import given_image
from mobius_explainer.commands.options import (
    IMAGE_FEATURES,
    IMAGE_MODEL,
    TEXT_FEATURES,
    TEXT_MODEL,
    add_input,
    add_shared_options,
)
from mobius_explainer.commands.output import attempt_for, output_folder, save_figure
from mobius_explainer.commands.text import given_text
from mobius_explainer.explainer import COMPARISON_BUDGET
from mobius_explainer.exports import optional_package
from mobius_explainer.files import write_atomically
lazy from mobius_explainer.compare.run import comparing

FILES = ("comparison.json", "comparison.png", "explanation.json")


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, "input", "a text, - for standard input, or a picture's file")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, for a model that takes two")
    add_shared_options(parser, None, TEXT_FEATURES + IMAGE_FEATURES, COMPARISON_BUDGET)
    parser.add_argument("--both-weightings", action="store_true", help="run ours once with each weighting")
    parser.set_defaults(budget=COMPARISON_BUDGET)
    parser.epilog = f"The default model is {TEXT_MODEL} for a text, and {IMAGE_MODEL} for a picture."


def run(args: Namespace) -> None:
    picture = args.pair is None and _names_a_picture(args.input)
    x, source = (given_image(args), args.input) if picture else given_text(args)
    optional_package("shap")  # known without waiting for the model to load
    args.model = args.model or (IMAGE_MODEL if picture else TEXT_MODEL)
    weighting = "both" if args.both_weightings else args.weighting or "uniform"
    with (
        output_folder(args, FILES, "comparison", [source]) as folder,
        comparing(attempt_for(x, args, folder), weighting) as comparison,
    ):
        print(comparison.table(args.max_display), flush=True)  # first, since the disk may be full
        comparison.explanation.save(folder / "explanation.json")
        write_atomically(folder / "comparison.json", json.dumps(comparison.to_dict()) + "\n")
        save_figure(comparison.plot(args.max_display), folder / "comparison.png")
    print(f"\nWrote {', '.join(FILES)} in {folder}")


def _names_a_picture(argument: str) -> bool:
    """It has a picture's suffix, and is a file or one word."""
    known = Path(argument).suffix.lower() in Image.registered_extensions()
    return known and (os.path.isfile(argument) or len(argument.split()) == 1)
