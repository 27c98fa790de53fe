"""A stand-in for the source, which eq. 13 and 17 need and meta-testing may not keep."""

import torch
from torch import Tensor, nn

from ..statistics import principal_axes

RANK = 32


class SourceMemory(nn.Module):
    """One Gaussian a class in feature space: a few principal axes, and a diagonal for the rest."""

    shares: Tensor
    means: Tensor
    axes: Tensor
    rest: Tensor
    floor: Tensor

    def __init__(self, n_classes: int, n_features: int) -> None:
        super().__init__()
        self.register_buffer("shares", torch.zeros(n_classes))
        self.register_buffer("means", torch.zeros(n_classes, n_features))
        self.register_buffer("axes", torch.zeros(n_classes, RANK, n_features))
        self.register_buffer("rest", torch.zeros(n_classes, n_features))
        self.register_buffer("floor", torch.zeros(n_features))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.floor.copy_(features.amin(dim=0))
        for k in range(len(self.shares)):
            rows = features[labels == k]
            centred = rows - rows.mean(dim=0)
            axes = principal_axes(centred, RANK)
            variance = centred.square().sum(dim=0) / max(len(rows) - 1, 1)
            self.shares[k] = len(rows) / len(features)
            self.means[k], self.axes[k] = rows.mean(dim=0), axes
            self.rest[k] = (variance - axes.square().sum(dim=0)).relu().sqrt()

    def sample(self, n_rows: int) -> tuple[Tensor, Tensor]:
        """Features like the source's, and their labels, in order of class."""
        labels = torch.multinomial(self.shares.cpu(), n_rows, replacement=True).sort().values
        counts = labels.bincount(minlength=len(self.shares)).tolist()
        device = self.means.device
        along_axes = torch.randn(n_rows, RANK).to(device).split(counts)
        noise = torch.randn(n_rows, len(self.floor)).to(device)
        labels = labels.to(device)
        spread = torch.cat([z @ axes for z, axes in zip(along_axes, self.axes, strict=True)])
        return (self.means[labels] + spread + noise * self.rest[labels]).maximum(self.floor), labels
