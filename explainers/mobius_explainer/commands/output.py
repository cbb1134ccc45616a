"""The folder that a subcommand writes, and what one explanation puts in it."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

lazy from matplotlib.pyplot import close

from mobius_explainer.attempt import Attempt
from mobius_explainer.commands.options import explain_options, load_explainer
from mobius_explainer.files import StrPath, check_not_inputs, check_replaceable, digest, write_atomically
from mobius_explainer.paid import PaidCalls
from mobius_explainer.request import Request
from mobius_models.layout import TextLayout

DPI = 200
INCIDENTAL = ("debug", "max_display", "workers", "scheduler", "label_map", "device")
"""Options that can change while the command stays the same."""


@contextmanager
def output_folder(
    args: Namespace, files: Iterable[str], stem: str, inputs: Iterable[StrPath | int] = ()
) -> Iterator[Path]:
    """A folder known to take these files, before any model call is spent. One left empty is removed.

    Without `--out` it is a new one, so that a second run does not overwrite the first; or else the one in
    which the same command did not finish.
    """
    numbered = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    free = (path for path in numbered if not path.exists() or unfinished(args, path).exists())
    folder = args.out.expanduser() if args.out else next(free)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    mark = unfinished(args, folder)
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            if args.out is None:
                mark.touch()
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise OSError(f"cannot write into the folder {folder}: {cause}") from error
        outputs = [folder / name for name in files]
        check_not_inputs(outputs, inputs)
        for path in outputs:
            check_replaceable(path.resolve())
        yield folder
        mark.unlink(missing_ok=True)
    except BaseException:
        if PaidCalls(folder):
            print("The calls made are saved: the same command goes on from them.", file=sys.stderr)
        raise
    finally:
        with suppress(OSError):
            if list(folder.iterdir()) == [mark]:
                mark.unlink()
        for path in created:
            with suppress(OSError):
                path.rmdir()


def unfinished(args: Namespace, folder: Path) -> Path:
    """The empty file that marks a folder as this command's, until it has finished."""
    return (
        folder
        / f".unfinished-{digest([item for item in sorted(vars(args).items()) if item[0] not in INCIDENTAL])}"
    )


def save_figure(figure: Any, path: Path) -> None:
    picture = BytesIO()
    figure.savefig(picture, dpi=DPI, format="png")
    close(figure)
    write_atomically(path, picture.getvalue())


def attempt_for(x: Any, args: Namespace, folder: Path) -> Attempt:
    request = Request(**explain_options(args))
    return Attempt(load_explainer(args), x, request, PaidCalls(folder))


def explain_one(x: Any, args: Namespace, inputs: Iterable[StrPath | int]) -> None:
    # An image model takes a text for a picture's path, so either plot may be written.
    plots = ["orders", "waterfall", "image", *["text"] * (not isinstance(x, Path))]
    files = ["explanation.json", *(f"{plot}.png" for plot in plots), "report.html"]
    with output_folder(args, files, "explanation", inputs) as folder:
        attempt = attempt_for(x, args, folder)
        attempt.announce()
        with attempt.paying():
            explanation = attempt.fit()
            print(explanation.table(args.max_display), flush=True)  # first, since the disk may be full
            if args.weighting == "shapley":
                print("\n" + explanation.table(args.max_display, shapley=True), flush=True)
            explanation.save(folder / "explanation.json")  # the rest can be made again from it
            plots[2:] = ["text" if isinstance(explanation.layout, TextLayout) else "image"]
            for plot in plots:
                save_figure(getattr(explanation, f"plot_{plot}")(args.max_display), folder / f"{plot}.png")
            write_atomically(folder / "report.html", explanation.to_html(args.max_display))
    print(f"\nWrote explanation.json, {'.png, '.join(plots)}.png, report.html in {folder}")
