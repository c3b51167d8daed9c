"""A report as one self-contained HTML file. Users' text enters only escaped, never as script."""

import base64
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from planish.core.arrays import Array
from planish.core.errors import InputError, require
from planish.core.files import replacing

_ASSETS = Path(__file__).parent / "assets"


def packed(values: Array, dtype: str) -> str:
    """`values` as Base64 of `dtype` in C order, which the page reads into a typed array."""
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def check_page(path: Path, to_be_made: Path | None = None) -> None:
    """Refuse before the work a report that could not be written.

    Its folder must exist, or be `to_be_made`, a folder that the run will create.
    """
    require("plotly", "report", "The report")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, and {path} does not")
    if not (path.parent.is_dir() or (to_be_made and to_be_made.resolve() == path.parent.resolve())):
        raise InputError(f"the report's folder {path.parent} does not exist")


def write_page(
    path: Path, kind: str, title: str, entries: Sequence[tuple[str, str]], data: Any
) -> None:
    """Fill the page's shell with the assets `kind`.html and `kind`.js.

    `entries` are the summary's labels and values, and `data` reaches the script as JSON.
    """

    def asset(name: str) -> str:
        return (_ASSETS / name).read_text("utf-8")

    page = Template(asset("page.html")).substitute(
        title=escape(title),
        figures="".join(
            f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in entries
        ),
        body=asset(f"{kind}.html"),
        style=asset("page.css"),
        data=json.dumps(data).replace("<", "\\u003c"),
        plotly=require("plotly.offline", "report", "The report").get_plotlyjs(),
        script=asset("page.js") + asset(f"{kind}.js"),
    )
    with replacing(path) as partial:
        partial.write_text(page, "utf-8", errors="replace")
