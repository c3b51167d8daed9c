"""A file's processing history: one line of JSON for each run of planish that led to it.

LAS keeps each line in a VLR, E57 in an extension, and PLY and PCD in comments.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

_COMMENT = re.compile(r"(?:comment|#) planish(\+?) (.*)").fullmatch
_WIDTH = 900  # of a comment's share of a line: RPly, which many programs use, refuses 1,024


def as_line(run: dict[str, Any]) -> str:
    """In ASCII, with control characters escaped, so that no text can leave its place."""
    return json.dumps(run, separators=(",", ":"))


def as_runs(history: Sequence[str]) -> list[dict[str, Any]]:
    """The lines that can be read."""
    runs = []
    for line in history:
        try:
            runs.append(json.loads(line))
        except ValueError, RecursionError:
            continue
    return [run for run in runs if isinstance(run, dict)]


def as_comments(history: Sequence[str], mark: str) -> list[str]:
    """A long line goes on in comments that start with "planish+"."""
    return [
        f"{mark} planish{'+' * bool(at)} {line[at : at + _WIDTH]}"
        for line in history
        for at in range(0, len(line), _WIDTH)
    ]


def from_comments(comments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The history, and the other comments."""
    history, others = list[str](), []
    for comment in comments:
        found = _COMMENT(comment) if comment.isprintable() else None
        if found and found[1] and history:
            history[-1] += found[2]
        elif found and found[2].startswith("{"):
            history.append(found[2])
        else:
            others.append(comment)
    return history, others


def from_text(text: str) -> list[str]:
    """The lines of a record. One that could break out of a comment is not planish's."""
    return [line for line in text.split("\n") if line.startswith("{") and line.isprintable()]
