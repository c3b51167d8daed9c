"""How results show in a notebook."""

from collections.abc import Iterable
from html import escape


def table(caption: str, headings: Iterable[object], *rows: Iterable[object]) -> str:
    """An HTML table for `_repr_html_`, with all text escaped."""
    tagged = [("th", headings), *(("td", row) for row in rows)]
    cells = ("".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) for tag, row in tagged)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<table><caption>{escape(caption)}</caption>{body}</table>"
