"""The mobius-explain command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from mobius_explainer.commands import compare, dataset, image, options, text

COMMANDS = {
    "text": text,
    "image": image,
    "compare": compare,
    "dataset": dataset,
}
"""Each is a module with a one-line docstring, `add_arguments(parser)` and `run(args)`."""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mobius-explain", description="Explain a text or image classifier by its interactions."
    )
    commands = parser.add_subparsers(required=True, dest="command")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args = parser.parse_args(argv)
    if problem := options.settle(args):
        parser.error(problem)
    os.environ["MPLBACKEND"] = "agg"  # the command only writes files, with or without a display
    warnings.formatwarning = lambda message, *_, **__: f"mobius-explain: warning: {message}\n"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        COMMANDS[args.command].run(args)
    except KeyboardInterrupt:
        print("mobius-explain: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if args.debug:
            raise
        expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
        cause = error if expected else f"{type(error).__name__}: {error} (--debug shows where)"
        print(f"mobius-explain: error: {cause}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
