"""The options that every subcommand takes, and what they mean to the explainer."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from mobius_explainer.breakdown import DISPLAY_LIMIT, MAX_DISPLAY
from mobius_explainer.explainer import MobiusExplainer
from mobius_explainer.request import Request
from mobius_models import Options
from sparse_mobius.checks import whole_number
from sparse_mobius.request import METHODS, WEIGHTINGS

TEXT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
IMAGE_MODEL = "microsoft/resnet-50"
TEXT_FEATURES = ("words", "tokens", "sentences", "characters")
IMAGE_FEATURES = ("superpixels", "attention", "grid")


def add_input(parser: ArgumentParser, metavar: str, help: str) -> None:
    """`args.input`. It is `settle` that requires it, since `--target` may have taken it in."""
    parser.add_argument("input", metavar=metavar, help=help).required = False


def add_shared_options(
    parser: ArgumentParser, model: str | None, features: tuple[str, ...], budget: int | str = "auto"
) -> None:
    """Options that are not given stay None, so that a resumed run can tell them from those that are."""
    add = parser.add_argument
    default = f" (default: {model})" if model else ""
    add("--model", metavar="M", help=f"a Hugging Face name or a folder{default}")
    kinds = ", ".join(features) + ", or a number of superpixels" * ("superpixels" in features)
    hidden = f"what is hidden and kept: {kinds} (default: {features[0]})"
    add("--features", type=partial(_features, features), metavar="F", help=hidden)
    calls = "the most model calls" + ", or auto to stop when the picture settles" * (budget == "auto")
    add("--budget", type=_budget, metavar="B", help=f"{calls} (default: {budget})")
    add("--method", choices=METHODS, help="the solver (default: auto)")
    add("--weighting", choices=WEIGHTINGS, help="the masks to fit best (default: uniform)")
    add("--target-r2", type=float, metavar="R2", help="stop spending calls once the fit's R² reaches this")
    add("--seed", type=int, metavar="S", help="the same seed gives the same result (default: 0)")
    shown = f"how many terms to show (default: {MAX_DISPLAY})"
    add("--max-display", type=number(0, DISPLAY_LIMIT), default=MAX_DISPLAY, metavar="K", help=shown)
    add("--out", type=Path, metavar="DIR", help="the folder for the results (default: a new one, here)")

    add = parser.add_argument_group("the question").add_argument
    labels = (
        "the label to explain, or its index (default: the predicted one); with two, why this and not that"
    )
    add("--target", action="extend", nargs="+", metavar="T", help=labels)
    add("--against", metavar="M", help="another model: explain the difference of their outputs")
    if "words" in features:
        add("--reference", metavar="TEXT", help="another text: explain the places where the two differ")

    add = parser.add_argument_group("the model").add_argument
    add(
        "--labels",
        nargs="+",
        metavar="LABEL",
        help="names for the outputs; with --prompt, the words to choose among",
    )
    add("--scale", help="log-odds (the default for a classifier), probability, logit or raw")
    add("--hide", metavar="HOW", help="for text: mask, drop or a placeholder; for an image: mean or blur")
    add("--device", help="such as cpu or cuda:1 (default: a GPU, if there is one)")
    add(
        "--candidate-labels", nargs="+", metavar="LABEL", help="classify zero-shot, with an NLI or CLIP model"
    )
    add("--hypothesis-template", metavar="T", help='for zero-shot, such as "This text is about {}."')
    add("--attention-model", metavar="M", help="the vision transformer for --features attention")
    insides = "also learn from the model's inner states, or never (default: where that saves time)"
    add("--white-box", action=BooleanOptionalAction, help=insides)
    add("--trust-remote-code", action="store_true", help="let the model run the code in its repository")

    if "words" in features:
        add = parser.add_argument_group("a language model").add_argument
        add("--prompt", metavar="P", help="a template in which {text} stands for the input")
        add(
            "--answer",
            nargs="?",
            const=True,
            metavar="A",
            help="explain this answer, or without A the model's own",
        )
        add("--base-url", metavar="URL", help="an OpenAI-style server; the key comes from OPENAI_API_KEY")


def settle(args: Namespace) -> str:
    """Finish what argparse cannot do alone. It returns what is wrong with the options, if anything."""
    if getattr(args, "input", "") is None:
        labels = ",".join([*(args.labels or ()), *(args.candidate_labels or ())]).casefold().split(",")
        if len(args.target or ()) < 2 or args.target[-1].casefold() in labels:
            return "the input is required. Put it before --labels or --candidate-labels"
        args.input = args.target.pop()  # as in: --target LABEL "the text"
    if len(args.target or ()) > 2:
        return f"--target takes one label or two; got {len(args.target)}. Put quotes round one with spaces"
    if args.target:
        args.target = args.target[0] if len(args.target) == 1 else tuple(args.target)
    if args.labels and len(args.labels) == 1:
        args.labels = [label.strip() for label in args.labels[0].split(",")]
    if args.model is None and (vars(args).get("prompt") or vars(args).get("base_url")):
        return "--prompt and --base-url need the language model's name, as --model"
    if "\n" not in (vars(args).get("prompt") or "\n"):
        args.prompt = args.prompt.replace("\\n", "\n")  # a shell leaves the two characters as typed
    if vars(args).get("pair") is not None and args.reference is not None:
        args.reference = args.reference, args.pair
    return ""


def load_explainer(args: Namespace) -> MobiusExplainer:
    return MobiusExplainer(
        args.model, **_given(args, "white_box", *(field.name for field in fields(Options)))
    )


def explain_options(args: Namespace) -> dict[str, Any]:
    """The fields of a Request that were given. The model of `--against` is loaded like the first."""
    given = _given(args, *(field.name for field in fields(Request)))
    if args.against is not None:
        given["against"] = load_explainer(Namespace(**vars(args) | {"model": args.against}))
    return given


def number(least: int, most: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            return whole_number("it", int(text) if text.isdecimal() else text, least, most)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := vars(args).get(name)) is not None}


def _features(kinds: tuple[str, ...], text: str) -> int | str:
    if text.isdecimal() and "superpixels" in kinds:
        return int(text)
    if text not in kinds:
        raise ArgumentTypeError(f"it must be one of {', '.join(kinds)}; got {text!r}")
    return text


def _budget(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise ArgumentTypeError(f"it must be auto or a whole number of calls; got {text!r}")
    return text if text == "auto" else int(text)
