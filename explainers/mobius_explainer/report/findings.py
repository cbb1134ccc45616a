"""The page of what a model has learned."""

from html import escape

from mobius_explainer.datasets.findings import Findings, Mistake, Section
from mobius_explainer.report.page import asset, page
from mobius_explainer.wording import one_line, typeset
from mobius_models.layout import ImageLayout
lazy from mobius_explainer.plots.pictures import Thumbnails
lazy from mobius_explainer.plots.style import RAISES
lazy from mobius_explainer.storage import png_base64


def findings_page(findings: Findings, max_display: int) -> str:
    parts = [f"<h1>{escape(findings.title)}</h1>", _note(findings.model)]
    shares = [
        f'<td>order {order}</td>{_gauge(0, share, "")}<td class="number">{share:.0%}</td>'
        for order, share in findings.order_shares.items()
    ]
    parts.append(_section("Share of each order", "", shares, "shares"))
    if not findings.interactions:
        parts.append("<p>No interaction recurs.</p>")
    parts += [_recurring(findings, section) for section in findings.sections(max_display)]
    if findings.labelled:
        head = "<th>Row</th><th>True</th><th>Predicted</th><th>Terms that speak for the prediction</th>"
        rows = [_mistake(findings, mistake) for mistake in findings.mistakes[:max_display]]
        cut = f"; the {len(rows)} most confident" * (len(rows) < len(findings.mistakes))
        parts.append(_section(findings.verdict + cut, head * bool(rows), rows))
    parts.append(f"<section>{''.join(map(_note, findings.notes))}</section>")
    return page(findings.title, "\n".join(parts), asset("findings.css"))


def _note(text: str) -> str:
    return f'<p class="muted small">{escape(one_line(text))}</p>'


def _section(title: str, head: str, rows: list[str], style: str = "") -> str:
    body = "".join(f"<tr>{row}</tr>" for row in [head, *rows] if row)
    return f'<section class="{style}"><h2>{escape(title)}</h2><table>{body}</table></section>'


def _gauge(left: float, width: float, sign: str) -> str:
    bar = f'<div class="bar {sign}" style="left: {left:.1%}; width: {width:.1%}"></div>'
    return f'<td class="gauge"><div class="track">{bar}</div></td>'


def _recurring(findings: Findings, section: Section) -> str:
    reach = 2 * max(abs(term.mean) for term in section.terms) or 1.0
    rows = []
    for term in section.terms:
        sign = "raises" if term.mean > 0 else "lowers"
        name = term.name + ("" if section.target else f" → {one_line(term.toward)}")
        first, *others = (_example(findings, row) for row in term.examples)
        rest = "".join(f"<p>{example}</p>" for example in others)
        rows.append(
            f'<td class="name"><bdi>{escape(name)}</bdi></td>'
            + _gauge(0.5 + min(term.mean, 0) / reach, abs(term.mean) / reach, sign)
            + f'<td class="number signed {sign}">{typeset(findings.number(term.mean))}</td>'
            f'<td class="number">{term.rows:,}</td><td class="number">{term.raising:,}</td>'
            f'<td class="small"><details><summary>{first}</summary>{rest}</details></td>'
        )
    numbers = "".join(f'<th class="number">{name}</th>' for name in ("Mean", "Rows", "Raising"))
    return _section(section.title, f"<th>Term</th><th></th>{numbers}<th>Examples</th>", rows)


def _example(findings: Findings, row: int) -> str:
    return f'<span class="muted">{row}</span> <bdi>{escape(findings.text(row))}</bdi>'


def _mistake(findings: Findings, mistake: Mistake) -> str:
    pictures = _pictures(findings, mistake)
    terms = [
        f'<span class="signed raises">{findings.number(value)}</span> <bdi>{escape(name)}</bdi>'
        for name, value, _ in mistake.terms
    ]
    if pictures:
        shown = "".join(f"<figure>{p}{term}</figure>" for p, term in zip(pictures, terms, strict=True))
    else:
        shown = "<br>".join(terms) or '<span class="muted">none</span>'
    labels = "".join(
        f'<td class="label">{escape(one_line(label))}</td>'
        for label in (mistake.true_label, mistake.predicted_label)
    )
    return f'<td class="small">{_example(findings, mistake.row)}</td>{labels}<td class="blamed">{shown}</td>'


def _pictures(findings: Findings, mistake: Mistake) -> list[str]:
    """For an image, where each blamed term lies."""
    explanation = findings.results[mistake.row]
    if explanation is None or not isinstance(explanation.layout, ImageLayout):
        return []
    thumbnails = Thumbnails(explanation.layout)
    lit = (png_base64(thumbnails.lit(term.features, RAISES)) for term in mistake.terms)
    return [f'<img alt="" src="data:image/png;base64,{picture}">' for picture in lit]
