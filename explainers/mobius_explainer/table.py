"""The printed table. Terms stand last, so that long or wide words cannot push the numbers out of line."""

from mobius_explainer.breakdown import LEVEL, UNSETTLED_MARK, Breakdown, ShownTerm
from mobius_explainer.wording import one_line


def format_table(shown: Breakdown, model: str) -> str:
    def row(term: ShownTerm) -> tuple[str, ...]:
        interval = " to ".join(map(shown.number, term.interval or ()))
        mark = "" if term.settled else UNSETTLED_MARK
        return shown.number(term.value), interval, mark, str(len(term.features)), term.name

    rows = [(shown.number(shown.constant), "", "", "0", f"({shown.constant_name})"), *map(row, shown.terms)]
    if shown.remainder:
        rows.append((shown.number(shown.remainder), "", "", "", "(remainder)"))
    rows.append((shown.number(shown.prediction), "", "", "", "(prediction)"))
    used = [column for column in range(4) if any(cells[column] for cells in rows)]
    rows.insert(0, ("value", f"{LEVEL:.0%} interval", "", "order", "term"))
    widths = {column: max(len(cells[column]) for cells in rows) for column in used}
    header, *body, total = (
        "  ".join([*(cells[column].rjust(width) for column, width in widths.items()), cells[-1]])
        for cells in rows
    )
    rule = "-" * min(max(map(len, [header, *body, total])), 79)
    title = shown.quantity + (f", by {one_line(model)}" if model else "")
    return "\n".join([title, "", header, rule, *body, rule, total, "", shown.trust, *shown.notes])
