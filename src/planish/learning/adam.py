"""Adam's moment estimates (Kingma and Ba, 2015), which Muon and SOAP build on."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Adam:
    beta1: float
    beta2: float
    epsilon: float

    def update_momentum(self, momentum: Tensor, gradient: Tensor) -> None:
        """m <- β1 m + (1 - β1) g."""
        momentum.lerp_(gradient, 1 - self.beta1)

    def direction(self, momentum: Tensor, variance: Tensor, gradient: Tensor) -> Tensor:
        """Update v <- β2 v + (1 - β2) g², and give m / (√v + ε)."""
        variance.lerp_(gradient.square(), 1 - self.beta2)
        return momentum / (variance.sqrt() + self.epsilon)

    def bias_correction(self, step: int) -> float:
        """The factor on `direction` at a `step` counted from 0, since m and v start at zero."""
        return float((1 - self.beta2 ** (step + 1)) ** 0.5 / (1 - self.beta1 ** (step + 1)))
