"""Explain one image."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mobius_explainer.commands.options import IMAGE_FEATURES, IMAGE_MODEL, add_input, add_shared_options
from mobius_explainer.commands.output import explain_one


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, "file", "a picture in any format that Pillow reads")
    add_shared_options(parser, IMAGE_MODEL, IMAGE_FEATURES)


def run(args: Namespace) -> None:
    args.model = args.model or IMAGE_MODEL
    file = given_image(args)
    explain_one(file, args, [file])


def given_image(args: Namespace) -> Path:
    if not Path(args.input).is_file():  # known without waiting for the model to load
        raise FileNotFoundError(f"there is no image file {args.input}")
    return Path(args.input)
