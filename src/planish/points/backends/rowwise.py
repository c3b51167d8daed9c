"""Functions of one row of a graph, which run on all rows at once.

Such a function is written on the values of `kernels.formulas`: [m, 1] for what a row has one of,
and [m, k] for what each of its edges has. It is given

| For an argument   | This                                                      |
|-------------------|-----------------------------------------------------------|
| [m]               | a value                                                   |
| [m, c], [m, c, k] | a tuple of c values                                       |
| `Table`           | a function from a value of indices to a tuple of c values |

and it returns tuples of values, which become float32 tensors [m, c] or [m, c, k].
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from planish.points.kernels.formulas import Value, Values


class Table(NamedTuple):
    """A tensor [n, c] in which a row can look up any point."""

    tensor: Tensor


type Argument = Tensor | Table
type RowFunction = Callable[..., Values]


def over_rows(function: RowFunction, *arguments: Argument) -> list[Tensor]:
    """By PyTorch's own operations."""
    groups = [torch.stack(group, 1) for group in function(*map(_given, arguments))]
    return [group.squeeze(2) for group in groups]


def _given(argument: Argument) -> Value:
    if isinstance(argument, Table):
        return lambda index: argument.tensor[index].unbind(2)
    if argument.ndim == 1:
        return argument[:, None]
    return torch.atleast_3d(argument).unbind(1)
