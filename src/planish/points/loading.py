"""Finding and loading a model."""

import os
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

from planish.core.errors import ModelError, require
from planish.core.storage import Stored
from planish.points.denoiser import GraphModel
from planish.points.model.estimate import Model

SHIPPED = Path(__file__).parent / "weights"
_TORCH_MAGIC = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # torch.save's zip and its earlier pickle

ModelLike = Model | str | os.PathLike[str] | None


def load_model(model: ModelLike = None, device: str = "auto") -> Model:
    """The model of that name or in that file, to run on `device`."""
    if not isinstance(model, Model | str | os.PathLike | None):
        raise ModelError(f"a model is a name, a path or a loaded model, not {type(model).__name__}")
    found = model if isinstance(model, Model) else _found(model, device)
    if device == "auto":
        return found
    if isinstance(found, GraphModel) and device == "cpu":
        return replace(found, device=None)
    require("torch", "train", "Running on a GPU")
    from planish.core.devices import torch_device
    from planish.points.pdlts.model import PdltsModel

    if not isinstance(found, GraphModel | PdltsModel):
        raise ModelError(f"planish cannot move a {type(found).__name__} to another device")
    return replace(found, device=torch_device(device).type)


def _found(model: str | os.PathLike[str] | None, device: str) -> Model:
    names = sorted(path.stem for path in SHIPPED.glob("*.safetensors"))
    if model is None or model in names:
        return _shipped(model or "default")
    path = Path(model)
    if not path.is_file():
        raise ModelError(f"{path} is neither a file nor a shipped model ({', '.join(names)})")
    try:
        return _from_file(path, device)
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        EOFError,
        pickle.UnpicklingError,
    ) as error:
        raise ModelError(f"{path} is not a model that planish knows") from error


@cache
def _shipped(name: str) -> GraphModel:
    """`best` is the default model without halting, and then its own network where a prior helps."""
    model = replace(GraphModel.from_stored(Stored.load(SHIPPED / f"{name}.safetensors")), name=name)
    if not model.architecture.informed:
        return model
    default = _shipped("default")
    thorough = replace(default, architecture=replace(default.architecture, halting=None))
    return replace(model, first_pass=thorough)


def _from_file(path: Path, device: str) -> Model:
    with path.open("rb") as file:
        start = file.read(9)
    # In safetensors, the JSON header follows an eight-byte length that could look like anything.
    stored = None if start[:4] in _TORCH_MAGIC and start[8:] != b"{" else Stored.load(path)
    if stored and stored.kind != "points.pdlts":
        if stored.kind != GraphModel.kind:
            raise ModelError(
                f"{path} holds a model of the kind '{stored.kind}', not one for points"
            )
        return GraphModel.from_stored(stored)
    require("torch", "train", f"Reading {path} as a PD-LTS model")
    from planish.points.pdlts.model import PdltsModel

    if stored is None:
        return PdltsModel.from_checkpoint(path, device)
    weights = {name: t for name, t in stored.tensors.items() if not name.startswith("optimiser.")}
    return PdltsModel.from_tensors(weights, device)
