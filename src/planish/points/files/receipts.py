"""Which input and settings an output was made from, so that it is neither stale nor lost.

The command keeps a receipt for each output in the hidden folder `.planish` beside it. A receipt
holds SHA-256 hashes and the record of how the output was made, so it names no path to whoever is
sent the folder.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from planish import __version__
from planish.core.files import reading, replacing, writing
from planish.points.model.estimate import Model
from planish.points.options import Options

_FOLDER = ".planish"


@dataclass(frozen=True)
class Receipt:
    place: str  # of the input: its absolute path
    content: str  # of the input
    settings: str  # all else that decides the result

    def save(self, output: Path, run: dict[str, Any]) -> None:
        """Once `output` is written. `run` is kept for the formats that have no place for it."""
        path = _path_for(output)
        with writing(path):
            path.parent.mkdir(exist_ok=True)
        entries = asdict(self) | {"output": content_hash(output), "run": run}
        with replacing(path) as partial:
            partial.write_text(json.dumps(entries), "ascii")

    @classmethod
    def load(cls, output: Path) -> Receipt | None:
        """None unless `output` is still the file that the command wrote."""
        entries = _entries(output)
        try:
            return cls(*(entries[each.name] for each in fields(cls)))
        except KeyError:
            return None

    def has_input_of(self, other: Receipt) -> bool:
        """Whether the inputs are one file, which may have been either edited or moved."""
        return self.place == other.place or self.content == other.content

    def gives_result_of(self, other: Receipt) -> bool:
        return (self.content, self.settings) == (other.content, other.settings)


def recorded_runs(output: Path) -> list[dict[str, Any]]:
    """How the command made `output`, if it is still that file."""
    return [run] if isinstance(run := _entries(output).get("run"), dict) else []


def _entries(output: Path) -> dict[str, Any]:
    try:
        entries = json.loads(_path_for(output).read_bytes())
        made = entries["output"]
    except OSError, ValueError, TypeError, KeyError:
        return {}
    return entries if made == content_hash(output) else {}


def _path_for(output: Path) -> Path:
    return output.parent / _FOLDER / output.name


def content_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def place_hash(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def settings_hash(options: Options, model: Model, companions: Sequence[str]) -> str:
    """`companions` are the content hashes of all the files that are denoised together."""
    settings = [__version__, options.deciding(), options.crs, model.checksum, sorted(companions)]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
