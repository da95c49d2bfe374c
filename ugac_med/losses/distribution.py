"""The zero-mean generalized Gaussian that describes the error in each voxel."""

from dataclasses import dataclass

import torch
from scipy.special import gammaincinv
from torch import Tensor

# At a zero residual with β < 1, the gradient of |r|^β is infinite.
SMALLEST_RATIO = 1e-6


@dataclass(frozen=True)
class GeneralizedGaussian:
    """p(r) = β / (2 α Γ(1/β)) · exp(−(|r|/α)^β), always computed in float32.

    β = 2 is Gaussian, β = 1 is Laplace, and β < 1 has heavier tails still.
    """

    scale: Tensor
    shape: Tensor

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", self.scale.float())
        object.__setattr__(self, "shape", self.shape.float())

    def loss(self, residual: Tensor) -> Tensor:
        """L_αβ for each element: the negative log-likelihood, less its constant log 2."""
        return (
            self._power(residual) - torch.log(self.shape / self.scale) + (1 / self.shape).lgamma()
        )

    @property
    def sigma(self) -> Tensor:
        """The standard deviation, α √(Γ(3/β) / Γ(1/β))."""
        return self.scale * torch.exp(((3 / self.shape).lgamma() - (1 / self.shape).lgamma()) / 2)

    def interval(self, coverage: float) -> Tensor:
        """The half-width of the central interval that holds this share of the errors."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage}")
        power = gammaincinv(1 / self.shape.detach().cpu().numpy(), coverage)
        return self.scale * torch.as_tensor(power).to(self.scale) ** (1 / self.shape)

    def level(self, residual: Tensor) -> Tensor:
        """The coverage of the narrowest interval that holds each residual."""
        return torch.special.gammainc(1 / self.shape, self._power(residual))

    def sample(self) -> Tensor:
        """One error for each element. (|r|/α)^β follows a gamma distribution of shape 1/β."""
        scale, shape = torch.broadcast_tensors(self.scale, self.shape)
        size = scale * torch.distributions.Gamma(1 / shape, 1.0).sample() ** (1 / shape)
        return torch.where(torch.rand_like(size) < 0.5, -size, size)

    def _power(self, residual: Tensor) -> Tensor:
        return (residual.float().abs() / self.scale).clamp_min(SMALLEST_RATIO) ** self.shape
