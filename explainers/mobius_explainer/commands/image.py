"""Explain one image."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mobius_explainer.commands.options import IMAGE_FEATURES, IMAGE_MODEL, add_shared_options
from mobius_explainer.commands.output import explain_one


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a picture in any format that Pillow reads")
    add_shared_options(parser, IMAGE_MODEL, IMAGE_FEATURES)


def run(args: Namespace) -> None:
    if not args.file.is_file():  # known without waiting for the model to load
        raise FileNotFoundError(f"there is no image file {args.file}")
    explain_one(args.file, args, ("orders", "waterfall", "image"))
