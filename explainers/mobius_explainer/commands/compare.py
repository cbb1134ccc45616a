"""Compare with SHAP on one text or image, at the same budget."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

lazy from PIL import Image

from mobius_explainer.commands import text
from mobius_explainer.commands.options import (
    IMAGE_FEATURES,
    IMAGE_MODEL,
    TEXT_FEATURES,
    TEXT_MODEL,
    add_shared_options,
    explain_options,
    load_explainer,
)
from mobius_explainer.commands.output import output_folder, save_figure
from mobius_explainer.explainer import COMPARISON_BUDGET
from mobius_explainer.exports import optional_package
from mobius_explainer.files import write_atomically

FILES = ("comparison.json", "comparison.png", "explanation.json")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="input", help="a text, - for standard input, or a picture's file")
    parser.add_argument("--pair", metavar="TEXT", help="a second text, for a model that takes two")
    add_shared_options(parser, None, TEXT_FEATURES + IMAGE_FEATURES, COMPARISON_BUDGET)
    parser.add_argument(
        "--both-weightings",
        dest="weighting",
        action="store_const",
        const="both",
        help="run ours once with each weighting",
    )
    parser.epilog = f"The default model is {TEXT_MODEL} for a text, and {IMAGE_MODEL} for a picture."


def run(args: Namespace) -> None:
    picture = args.pair is None and _names_a_picture(args.text)
    if picture and not os.path.isfile(args.text):
        raise FileNotFoundError(f"there is no image file {args.text}")
    x: Any = Path(args.text) if picture else text.given_text(args)
    optional_package("shap")  # known without waiting for the model to load
    args.model = args.model or (IMAGE_MODEL if picture else TEXT_MODEL)
    with output_folder(args.out, FILES, "comparison") as folder:
        comparison = load_explainer(args).compare(x, **explain_options(args))
        comparison.explanation.save(folder / "explanation.json")
        write_atomically(folder / "comparison.json", json.dumps(comparison.to_dict()) + "\n")
        save_figure(comparison.plot(args.max_display), folder / "comparison.png")  # type: ignore[arg-type]
    print(comparison.table(args.max_display))
    print(f"\nWrote {', '.join(FILES)} in {folder}")


def _names_a_picture(argument: str) -> bool:
    """It has a picture's suffix, and is a file or one word."""
    known = Path(argument).suffix.lower() in Image.registered_extensions()
    return known and (os.path.isfile(argument) or len(argument.split()) == 1)
