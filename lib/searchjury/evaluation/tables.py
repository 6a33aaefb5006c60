"""Tables for people: as text, Markdown or LaTeX."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

FORMATS = {"text": "simple", "markdown": "pipe", "latex": "latex_booktabs"}


def render(header: Sequence[str], rows: Iterable[Sequence[Any]], style: str = "text") -> str:
    """Return a table whose cells stay text: `007` is no number, and `a|b` no two cells."""
    from tabulate import tabulate

    def cell(value: Any) -> str:
        if value is None or value != value:
            return ""
        text = f"{value:.4f}" if isinstance(value, float) else printable(str(value))
        return re.sub(r"([\\`*_|<>\[\]~&$])", r"\\\1", text) if style == "markdown" else text

    cells = [[cell(value) for value in row] for row in rows]
    table = tabulate(cells, [cell(name) for name in header], FORMATS[style], disable_numparse=True)
    # LaTeX would read a row's first bracket or star as an argument of the line break before it.
    return re.sub(r"(?m)^ (?=[\[*])", " {}", table) if style == "latex" else table


def printable(text: str) -> str:
    """Return the text with its tabs, line breaks and terminal codes spelled out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def with_interval(value: float, low: float | None, high: float | None, sign: str = "") -> str:
    """Return a figure and its interval: 0.5000 (0.4000 to 0.6000)."""
    known = low is not None and low == low
    return f"{value:{sign}.4f}" + (f" ({low:{sign}.4f} to {high:{sign}.4f})" if known else "")
