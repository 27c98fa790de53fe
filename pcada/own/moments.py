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

    def measure(self, coded: Tensor) -> Tensor:
        channels = coded.shape[self.axis]
        values = coded.movedim(self.axis, -1).reshape(len(coded), -1, channels).float()
        return torch.cat([values.sum(dim=1), values.square().sum(dim=1)], dim=1) / values.shape[1]

    def pool(self, coded: Tensor) -> Tensor:
        if self.axis != 1:
            return super().pool(coded)
        # BatchNorm's own kernel makes no squared copy of the activations.
        mean, variance = torch.batch_norm_update_stats(coded.float(), None, None, 0.0)
        return torch.cat([mean, variance.addcmul_(mean, mean)])

    def deviations(self, measured: Tensor, expected: Tensor) -> Tensor:
        mean, spread = _mean_and_spread(expected)
        first, second = (measured - expected).chunk(2, dim=-1)
        second = second.addcmul(mean, first, value=-2) / (spread * (spread + spread))
        return torch.cat([first / spread, second], dim=-1)

    def locate(self, seen: Tensor, expected: Tensor, strength: float, rules: Settings) -> Tensor:
        (mean, spread), (usual_mean, usual_spread) = map(_mean_and_spread, (seen, expected))
        scale = (usual_spread / spread) ** strength
        return torch.stack([scale, mean.lerp(usual_mean, strength) - scale * mean])

    def decode(self, coded: Tensor, state: Tensor, like: Tensor) -> Tensor:
        shape = [1] * coded.ndim
        shape[self.axis] = -1
        scale, offset = state.to(like.dtype).view(2, *shape)
        return torch.addcmul(offset, coded, scale)


class TokenMoments(Moments):
    """The same for a transformer, whose class token is unlike the rest and gets its own map."""

    def measure(self, coded: Tensor) -> Tensor:
        tokens = coded[:, :1], coded[:, 1:]
        parts = [Moments.measure(self, part).chunk(2, dim=1) for part in tokens]
        return torch.cat([part[order] for order in (0, 1) for part in parts], dim=1)

    def decode(self, coded: Tensor, state: Tensor, like: Tensor) -> Tensor:
        first, others = state.chunk(2, dim=1)
        undone = super().decode(coded, others, like)
        undone[:, :1] = super().decode(coded[:, :1], first, like)
        return undone


def _mean_and_spread(moments: Tensor) -> tuple[Tensor, Tensor]:
    mean, square = moments.chunk(2)
    variance = square.addcmul(mean, mean, value=-1).relu_()
    return mean, variance.add(variance.mean(), alpha=VARIANCE_FLOOR).add_(1e-12).sqrt_()
