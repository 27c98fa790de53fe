"""Comparing domains by their means and covariances, with no labels."""

import numpy as np
import torch
from torch import Tensor, nn

from ..statistics import principal_axes, subsample

RANK = 32
MAX_ROWS = 4096
# Larger images are averaged down to this many pixels a side before anything is measured.
MAX_SIDE = 32
NOISE_SIZES, NOISE_REPEATS = (8, 32, 128, 512, 2048), 8


def thumbnails(rows: Tensor) -> Tensor:
    if rows.ndim == 2 or max(rows.shape[2:]) <= MAX_SIDE:
        return rows
    height, width = (
        max(1, round(MAX_SIDE * side / max(rows.shape[2:]))) for side in rows.shape[2:]
    )
    return nn.functional.adaptive_avg_pool2d(rows, (height, width))


def sketch(rows: Tensor) -> Tensor:
    """The mean, followed by the mean plus each principal axis.

    These few points carry both moments through any affine map, and so stand in for the rows.
    """
    flat = subsample(rows, MAX_ROWS).flatten(1)
    mean = flat.mean(dim=0, keepdim=True)
    axes = principal_axes(flat - mean, min(RANK, flat.shape[1]))
    return torch.cat([mean, mean + axes]).view(-1, *rows.shape[1:])


def misfit(sketches: Tensor, reference: Tensor) -> Tensor:
    """The squared Wasserstein distance between Gaussians, as a share of the reference's variance.

    `sketches` is a stack of sketches, and the result has a value for each.
    """
    points, target = sketches.flatten(2), reference.flatten(1)
    axes, target_axes = points[:, 1:] - points[:, :1], target[1:] - target[:1]
    variance = target_axes.square().sum() + 1e-12
    shared = torch.linalg.svdvals((axes @ target_axes.T).nan_to_num(0, 0, 0)).sum(dim=1)
    apart = (points[:, 0] - target[0]).square().sum(dim=1) + axes.square().sum(dim=(1, 2))
    return 1 + (apart - 2 * shared) / variance


class Reference(nn.Module):
    """The source's sketch, and the misfit that mere sampling gives a batch of each size."""

    sketch: Tensor
    class_means: Tensor
    noise: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("sketch", "class_means", "noise"):
            self.register_buffer(name, torch.empty(0))

    def fit(self, source: Tensor, class_means: Tensor) -> None:
        self.sketch, self.class_means = sketch(source), class_means.flatten(1)
        sizes = sorted({min(size, max(len(source) // 2, 1)) for size in NOISE_SIZES})
        self.noise = torch.tensor([[size, *_sampling_noise(source, size)] for size in sizes])

    def unexplained(self, rows: Tensor, shares: Tensor) -> float:
        """How far the mean of `rows` is from that of these shares of the source's classes."""
        error = rows.mean(dim=0).flatten().cpu() - shares @ self.class_means.cpu()
        variance = (self.sketch[1:] - self.sketch[:1]).square().sum().item() + 1e-12
        return error.square().sum().item() / variance

    def chance(self, n_rows: int) -> tuple[float, float]:
        """The mean and the standard deviation of the misfit of `n_rows` undrifted rows."""
        sizes, means, deviations = np.log(self.noise.cpu().numpy().T + 1e-9)
        mean, deviation = (np.interp(np.log(n_rows), sizes, y) for y in (means, deviations))
        return float(np.exp(mean)), float(np.exp(deviation))


def _sampling_noise(source: Tensor, size: int) -> tuple[float, float]:
    misfits = []
    for _ in range(NOISE_REPEATS):
        order = torch.randperm(len(source))
        batch, others = source[order[:size]], source[order[size : size + MAX_ROWS // 2]]
        misfits.append(misfit(sketch(batch)[None], sketch(others)))
    deviation, mean = torch.std_mean(torch.cat(misfits).clamp(min=0))
    return mean.item(), deviation.item()
