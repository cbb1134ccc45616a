"""The options that every subcommand takes, and what they mean to the explainer."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from mobius_explainer.breakdown import DISPLAY_LIMIT, MAX_DISPLAY
from sparse_mobius.request import DEFAULT_BUDGET, METHODS, WEIGHTINGS
lazy from mobius_explainer.explainer import MobiusExplainer

TEXT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
IMAGE_MODEL = "microsoft/resnet-50"
TEXT_FEATURES = ("words", "tokens", "sentences")
IMAGE_FEATURES = ("superpixels", "attention", "grid")


def add_shared_options(
    parser: ArgumentParser, model: str | None, features: tuple[str, ...], budget: int = DEFAULT_BUDGET
) -> None:
    add = parser.add_argument
    default = f" (default: {model})" if model else ""
    add("--model", default=model, metavar="M", help=f"a Hugging Face name or a folder{default}")
    add("--target", metavar="T", help="the label to explain, or its index (default: the predicted one)")
    add("--features", choices=features, help=f"what is hidden and kept (default: {features[0]})")
    add("--budget", type=int, metavar="B", help=f"the most model calls (default: {budget})")
    add("--method", choices=METHODS, default="auto", help="the solver (default: auto)")
    add("--weighting", choices=WEIGHTINGS, default="uniform", help="the masks to fit best (default: uniform)")
    add("--target-r2", type=float, metavar="R2", help="stop spending calls once the fit's R² reaches this")
    add("--seed", type=int, default=0, metavar="S", help="the same seed gives the same result (default: 0)")
    add(
        "--max-display",
        type=_term_count,
        default=MAX_DISPLAY,
        metavar="K",
        help=f"how many terms to show (default: {MAX_DISPLAY})",
    )
    add("--out", type=Path, metavar="DIR", help="the folder for the results (default: a new one, here)")

    add = parser.add_argument_group("the model").add_argument
    add("--scale", help="log-odds (the default for a classifier), probability, logit or raw")
    add("--hide", metavar="HOW", help="for text: mask, drop or a placeholder; for an image: mean or blur")
    add("--device", help="such as cpu or cuda:1 (default: a GPU, if there is one)")
    add("--candidate-labels", nargs="+", metavar="LABEL", help="classify zero-shot, with an entailment model")
    add("--attention-model", metavar="M", help="the vision transformer for --features attention")
    add(
        "--white-box",
        action=BooleanOptionalAction,
        help="also learn from the model's inner states, or never (default: where that saves time)",
    )
    add("--trust-remote-code", action="store_true", help="let the model run the code in its repository")


def load_explainer(args: Namespace) -> MobiusExplainer:
    names = "scale", "hide", "device", "candidate_labels", "attention_model", "white_box", "trust_remote_code"
    return MobiusExplainer(args.model, **_given(args, *names))


def explain_options(args: Namespace) -> dict[str, Any]:
    """The keyword arguments for a call of the explainer."""
    return _given(args, "target", "features", "budget", "method", "weighting", "seed", "target_r2")


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _term_count(text: str) -> int:
    if not text.isdecimal() or int(text) > DISPLAY_LIMIT:
        raise ArgumentTypeError(f"must be a whole number from 0 to {DISPLAY_LIMIT}; got {text!r}")
    return int(text)
