"""Look for a few terms that fit the calls with no residual, as they do when f is truly sparse."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sparse_mobius.arrays import Floats, Masks, Term
from sparse_mobius.scores import rounding
from sparse_mobius.solvers.bayes import constants
from sparse_mobius.solvers.bayes.tensors import own_modes
from sparse_mobius.terms import TermTable


@own_modes()
def exact_terms(masks: Masks, values: Floats, max_order: int | None) -> dict[Term, float] | None:
    error = rounding(values)
    fits = _fits(masks, values, max_order, constants.SEARCH_SIGNIFICANCE)
    return next((terms for terms, misfit in fits if np.abs(misfit).max() <= error), None)


@own_modes()
def significant_terms(masks: Masks, values: Floats, max_order: int | None) -> dict[Term, float]:
    """Those that stand out from noise, allowing for the n² or so that were tried."""
    threshold = np.sqrt(2 * np.log(masks.shape[1] ** 2 / constants.NOISY_FALSE_TERMS))
    terms = [*_fits(masks, values, max_order, threshold)][-1][0]
    significance = _fit(masks, torch.from_numpy(values), [*terms])[1].tolist()
    kept = [term for term, t in zip(terms, significance, strict=True) if t > threshold or not term]
    return dict(zip(kept, _fit(masks, torch.from_numpy(values), kept)[0].tolist(), strict=True))


def _fits(
    masks: Masks, values: Floats, max_order: int | None, threshold: float
) -> Iterator[tuple[dict[Term, float], Floats]]:
    """Grow terms a feature at a time, refit, and drop those that do not matter, for as long as that helps."""
    n, error = masks.shape[1], rounding(values)
    if np.ptp(values) <= error:
        yield {(): float(values[0])}, values - values[0]
        return
    place = np.arange(len(masks))
    used = (place % constants.SEARCH_CHECK_EVERY != constants.SEARCH_CHECK_EVERY - 1) & (
        place < constants.SEARCH_CALLS
    )
    fitted, targets = masks[used], torch.from_numpy(values[used] / values.std())
    most = min(int(constants.SEARCH_TERMS_A_CALL * len(fitted)), constants.SEARCH_TERMS)
    singles = [(i,) for i in range(n)]
    terms: list[Term] = [(), *(singles if n < most else [])]
    best, waited = np.inf, 0
    for _ in range(constants.SEARCH_PASSES):
        coefficients, significance, residual = _fit(fitted, targets, terms)
        if residual.abs().max() * values.std() <= error:
            sizes = coefficients.abs().numpy() * values.std()
            terms = [term for term, size in zip(terms, sizes, strict=True) if size > 4 * error]
        else:
            # Single features stay: many small ones would each be dropped, and hide the rest as noise.
            keeps = significance > threshold
            terms = [
                t for t, keep in zip(terms, keeps.tolist(), strict=True) if keep or len(t) <= (2 * n < most)
            ]
        coefficients, _, residual = _fit(fitted, targets, terms)
        found = coefficients.numpy() * values.std()
        misfit = values - TermTable(terms, n).total(masks, found)
        yield dict(zip(terms, found.tolist(), strict=True)), misfit
        score = np.mean(misfit[~used] ** 2) if not used.all() else 0
        best, waited = min(best, score), 0 if score < constants.SEARCH_PROGRESS * best else waited + 1
        room = min(most - len(terms), max(constants.SEARCH_LEAST_GROWTH, len(terms) // 2))
        if waited >= constants.SEARCH_PATIENCE or room <= 0:
            return
        terms += _promising(fitted, residual, terms, singles, max_order or n, room)


def _columns(masks: Masks, terms: list[Term]) -> Tensor:
    return torch.from_numpy(TermTable(terms, masks.shape[1]).kept(masks)).double()


def _fit(masks: Masks, targets: Tensor, terms: list[Term]) -> tuple[Tensor, Tensor, Tensor]:
    """Least squares: the coefficients, their t statistics and the residual."""
    columns = _columns(masks, terms)
    gram = columns.T @ columns
    gram.diagonal().add_(1e-6)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    coefficients, residual = targets.new_zeros(len(terms)), targets
    for _ in range(3):  # refinement takes the ridge's bias out again
        coefficients = coefficients + inverse @ (columns.T @ residual)
        residual = targets - columns @ coefficients
    variance = residual.square().sum() / max(len(masks) - len(terms), 1)
    return coefficients, coefficients.abs() / (variance * inverse.diagonal()).sqrt(), residual


def _promising(
    masks: Masks, residual: Tensor, terms: list[Term], singles: list[tuple[int]], max_order: int, count: int
) -> list[Term]:
    """The terms one step from those known, by how well they match the residual. Each brings its parent."""
    smaller = [term[:i] + term[i + 1 :] for term in terms for i in range(len(term))]
    parents: list[Term] = [p for p in dict.fromkeys([*terms, *smaller, *singles]) if len(p) < max_order]
    parents = parents[: constants.SEARCH_CELLS // len(singles)]
    inside, kept = _columns(masks, parents).float().T, torch.from_numpy(masks).float()
    weighted = inside * residual.float()
    rows, both = inside.sum(1, keepdim=True).clamp(min=1), inside @ kept
    # Among the masks that keep the parent, the covariance of the residual with one more feature.
    match = (weighted @ kept - weighted.sum(1, keepdim=True) * both / rows).square() / (
        both - both**2 / rows + 0.5
    )
    known, n = set(terms), masks.shape[1]
    new: dict[Term, None] = {}
    for place in match.flatten().topk(min(4 * count, match.numel())).indices.tolist():
        parent = parents[place // n]
        new |= {term: None for term in (tuple(sorted({*parent, place % n})), parent) if term not in known}
    return list(new)[:count]
