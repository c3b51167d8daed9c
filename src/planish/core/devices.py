"""Where PyTorch runs."""

import torch

from planish.core.errors import ModelError


def torch_device(name: str) -> torch.device:
    """The device named "auto", "cpu" or "cuda". "auto" is the CPU, since CUDA is not measured."""
    if name not in ("auto", "cpu", "cuda") or (name == "cuda" and not torch.cuda.is_available()):
        raise ModelError(f"PyTorch finds no device '{name}' on this machine")
    return torch.device("cuda" if name == "cuda" else "cpu")
