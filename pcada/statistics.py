"""Summaries that stand in for rows which may not be kept."""

import numpy as np
import torch
from torch import Tensor

from cdot.tracking.sampling import is_inlier


def subsample(rows: Tensor, limit: int) -> Tensor:
    return rows if len(rows) <= limit else rows[torch.randperm(len(rows))[:limit]]


def inliers(rows: Tensor) -> Tensor:
    """A mask of a table's inliers. There is one centre for all classes, so at most 1% are not."""
    points = (rows - rows.median(dim=0).values).double().numpy()
    return torch.from_numpy(is_inlier(points, np.zeros((1, points.shape[1])), quantile=0.99))


def principal_axes(centred: Tensor, rank: int) -> Tensor:
    """The leading axes, each as long as its standard deviation. Missing ones are zero."""
    _, lengths, directions = torch.svd_lowrank(centred, q=min(rank + 16, *centred.shape), niter=3)
    axes = (directions * lengths).T[:rank] / max(len(centred) - 1, 1) ** 0.5
    return torch.nn.functional.pad(axes, (0, 0, 0, rank - len(axes)))
