"""Model and checkpoint files: safetensors, with a versioned description in the metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from planish.arrays import Array
from planish.errors import ModelError
from planish.files import replacing

FORMAT = 1


@dataclass
class Stored:
    kind: str  # which network the tensors belong to
    tensors: Mapping[str, Array]
    details: dict[str, Any]

    def save(self, path: Path) -> None:
        description = json.dumps({"format": FORMAT, "kind": self.kind, **self.details})
        content = safetensors.numpy.save(dict(self.tensors), {"planish": description})
        with replacing(path) as partial:
            partial.write_bytes(content)

    @classmethod
    def load(cls, path: Path) -> "Stored":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                details = json.loads((file.metadata() or {})["planish"])
                version, kind = details.pop("format"), details.pop("kind")
                if version > FORMAT:
                    raise ModelError(
                        f"{path} has model format {version}, and this planish reads up to "
                        f"{FORMAT}. Upgrade planish."
                    )
                return cls(kind, {name: file.get_tensor(name) for name in file.keys()}, details)  # noqa: SIM118
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error}") from error
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a model that planish knows") from error
