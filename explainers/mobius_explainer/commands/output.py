"""The folder that a subcommand writes, and what one explanation puts in it."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

lazy from matplotlib.figure import Figure
lazy from matplotlib.pyplot import close

from mobius_explainer.commands.options import explain_options, load_explainer
from mobius_explainer.files import check_replaceable, write_atomically
from mobius_models.layout import TextLayout

DPI = 200


@contextmanager
def output_folder(chosen: Path | None, files: Iterable[str], stem: str = "explanation") -> Iterator[Path]:
    """A folder known to take these files, before any model call is spent. One left empty is removed.

    With none chosen it is a new one, so that a second run does not overwrite the first.
    """
    numbered = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    folder = chosen.expanduser() if chosen else next(path for path in numbered if not path.exists())
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=chosen is not None)
            TemporaryFile(dir=folder).close()
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise OSError(f"cannot write into the folder {folder}: {cause}") from error
        for name in files:
            check_replaceable((folder / name).resolve())
        yield folder
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=DPI)
    close(figure)


def explain_one(x: Any, args: Namespace, plots: tuple[str, ...]) -> None:
    files = ["explanation.json", *(f"{plot}.png" for plot in plots), "report.html"]
    with output_folder(args.out, files) as folder:
        explanation = load_explainer(args)(x, **explain_options(args))
        if "text" in plots and not isinstance(explanation.layout, TextLayout):
            # An image model has taken the text for a picture's path.
            plots = tuple("image" if plot == "text" else plot for plot in plots)
            files[files.index("text.png")] = "image.png"
        explanation.save(folder / "explanation.json")  # first: the rest can be made again from it
        for plot in plots:
            save_figure(getattr(explanation, f"plot_{plot}")(args.max_display), folder / f"{plot}.png")
        write_atomically(folder / "report.html", explanation.to_html(args.max_display))
    print(explanation.table(args.max_display))
    if args.weighting == "shapley":
        print("\n" + explanation.table(args.max_display, shapley=True))
    print(f"\nWrote {', '.join(files)} in {folder}")
