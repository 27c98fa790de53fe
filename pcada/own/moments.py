"""Drift of activations: each channel gains a scale and an offset."""

import torch
from torch import Tensor

from .family import Family
from .settings import Settings

# A channel counts as varying by at least this share of the layer's mean variance.
VARIANCE_FLOOR = 1e-3


class Moments(Family):
    """The statistics are each channel's mean, then each channel's mean square.

    The map is the optimal transport between Gaussians with those moments. At full strength, before
    BatchNorm, it is test-time batch normalisation (Schneider et al. 2020).
    """

    name = "moments"

    def measure(self, x: Tensor) -> Tensor:
        values = x.movedim(self.axis, -1).reshape(len(x), -1, x.shape[self.axis]).float()
        return torch.cat([values.mean(dim=1), values.square().mean(dim=1)], dim=1)

    def deviations(self, measured: Tensor, expected: Tensor) -> Tensor:
        mean, spread = _mean_and_spread(expected)
        first, second = (measured - expected).chunk(2, dim=-1)
        return torch.cat([first / spread, (second - 2 * mean * first) / (2 * spread**2)], dim=-1)

    def locate(self, seen: Tensor, expected: Tensor, strength: Tensor, rules: Settings) -> Tensor:
        (mean, spread), (usual_mean, usual_spread) = map(_mean_and_spread, (seen, expected))
        scale = (usual_spread / spread) ** strength
        return torch.stack([scale, mean.lerp(usual_mean, strength) - scale * mean])

    def undo(self, x: Tensor, state: Tensor) -> Tensor:
        shape = [1] * x.ndim
        shape[self.axis] = -1
        scale, offset = state.to(x.dtype)
        return (x * scale.view(shape)).add_(offset.view(shape))


class TokenMoments(Moments):
    """The same for a transformer, whose class token is unlike the rest and gets its own map."""

    def measure(self, x: Tensor) -> Tensor:
        parts = [Moments.measure(self, part).chunk(2, dim=1) for part in (x[:, :1], x[:, 1:])]
        return torch.cat([part[order] for order in (0, 1) for part in parts], dim=1)

    def undo(self, x: Tensor, state: Tensor) -> Tensor:
        first, others = state.chunk(2, dim=1)
        undone = super().undo(x, others)
        undone[:, :1] = super().undo(x[:, :1], first)
        return undone


def _mean_and_spread(moments: Tensor) -> tuple[Tensor, Tensor]:
    mean, square = moments.chunk(2)
    variance = (square - mean**2).relu()
    return mean, (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
