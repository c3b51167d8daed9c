"""Where PyTorch runs."""

import torch

from planish.core.errors import ModelError


def torch_device(name: str) -> torch.device:
    """`auto` is the CPU for as long as the CUDA path has not been measured."""
    if name not in ("auto", "cpu", "cuda") or (name == "cuda" and not torch.cuda.is_available()):
        raise ModelError(f"PyTorch finds no device '{name}' on this machine")
    return torch.device("cuda" if name == "cuda" else "cpu")
