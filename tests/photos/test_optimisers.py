"""Muon and Adam, which train the photo model."""

from functools import partial

import pytest
import torch

from planish.learning.muon import Muon


@pytest.mark.parametrize(
    "optimiser",
    [Muon, partial(Muon, orthogonal=False)],
    ids=["Muon", "Adam"],
)
def test_a_matrix_and_a_vector_each_reach_their_minimum_on_noisy_gradients(optimiser):
    generator = torch.Generator().manual_seed(0)
    targets = [torch.randn(shape, generator=generator) for shape in ((6, 4), (5,))]
    weights = [torch.zeros_like(target) for target in targets]
    descent, steps = optimiser(weights), 200
    for step in range(steps):
        errors = [weight - target for weight, target in zip(weights, targets, strict=True)]
        gradients = [e + 0.1 * torch.randn(e.shape, generator=generator) for e in errors]
        descent.step(gradients, 0.1 * (1 - step / steps), step)
    for weight, target in zip(weights, targets, strict=True):
        assert (weight - target).norm() < 0.1 * target.norm()


def test_adam_takes_the_steps_of_pytorchs():
    ours, theirs = torch.zeros(3, 4), torch.zeros(3, 4)
    adam, reference = Muon([ours], orthogonal=False), torch.optim.Adam([theirs], 0.01, (0.9, 0.95))
    for step, gradient in enumerate(
        torch.randn(9, 3, 4, generator=torch.Generator().manual_seed(0))
    ):
        theirs.grad = gradient
        reference.step()
        adam.step([gradient], 0.01, step)
    assert torch.allclose(ours, theirs, atol=1e-6)
