"""Model and checkpoint files: safetensors, with a versioned description in the metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from planish.core.arrays import Array
from planish.core.errors import ModelError
from planish.core.files import replacing

# 2 adds a checksum, and point networks that are told the sensor. 3 adds those that halt. 4 adds the
# sizes of a depth head. Earlier formats are read as they are.
FORMAT = 4


@dataclass
class Stored:
    """The contents of a model file. `details` is JSON: the architecture, and how it was trained."""

    kind: str  # which network the tensors belong to
    tensors: Mapping[str, Array]
    details: dict[str, Any]

    def checksum(self) -> str:
        """SHA-256 of the kind and details as sorted JSON, then of each tensor in order of name."""
        digest = hashlib.sha256(json.dumps([self.kind, self.details], sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode())
            digest.update(tensor.tobytes())
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        # As they will be read back: tensors in C order, and details as JSON holds them.
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        plain = Stored(self.kind, tensors, json.loads(json.dumps(self.details)))
        head = {"format": FORMAT, "kind": self.kind, "checksum": plain.checksum()}
        content = safetensors.numpy.save(tensors, {"planish": json.dumps(head | plain.details)})
        with replacing(path) as partial:
            partial.write_bytes(content)

    @classmethod
    def load(cls, path: Path) -> Stored:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                details = json.loads((file.metadata() or {})["planish"])
                version, kind = details.pop("format"), details.pop("kind")
                if version > FORMAT:
                    raise ModelError(
                        f"{path} has model format {version}, and this planish reads up to "
                        f"{FORMAT}. Upgrade planish."
                    )
                checksum = details.pop("checksum") if version > 1 else None
                stored = cls(kind, {name: file.get_tensor(name) for name in file.keys()}, details)  # noqa: SIM118
        except OSError as error:
            raise ModelError(f"cannot read the model {path}: {error}") from error
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a model that planish knows") from error
        if checksum is not None and checksum != stored.checksum():
            raise ModelError(f"{path} is damaged: it does not match its checksum")
        return stored
