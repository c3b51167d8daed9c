"""Which input and settings an output was made from, so that it is neither stale nor lost.

The command keeps a receipt for each output in the hidden folder `.planish` beside it. A receipt
holds only SHA-256 hashes, so it tells nothing to whoever is sent the folder.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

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

    def save(self, output: Path) -> None:
        """Once `output` is written."""
        path = _path_for(output)
        with writing(path):
            path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.write_text(json.dumps(asdict(self) | {"output": content_hash(output)}), "ascii")

    @classmethod
    def load(cls, output: Path) -> "Receipt | None":
        """None unless `output` is still the file that the command wrote."""
        try:
            entries = json.loads(_path_for(output).read_bytes())
            made, receipt = entries.pop("output"), cls(**entries)
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None
        return receipt if made == content_hash(output) else None

    def has_input_of(self, other: "Receipt") -> bool:
        """Whether the inputs are one file, which may have been either edited or moved."""
        return self.place == other.place or self.content == other.content

    def gives_result_of(self, other: "Receipt") -> bool:
        return (self.content, self.settings) == (other.content, other.settings)


def _path_for(output: Path) -> Path:
    return output.parent / _FOLDER / output.name


def content_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def place_hash(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def settings_hash(options: Options, model: Model, companions: Sequence[str]) -> str:
    """`companions` are the content hashes of all the files that are denoised together."""
    deciding = asdict(options) | {"report": None, "overwrite": None}
    settings = [__version__, deciding, model.checksum, sorted(companions)]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
