"""Summaries that stand in for rows which may not be kept."""

import torch
from torch import Tensor


def subsample(rows: Tensor, limit: int) -> Tensor:
    return rows if len(rows) <= limit else rows[torch.randperm(len(rows))[:limit]]


def is_typical(rows: Tensor) -> Tensor:
    """False for the few rows of a table, up to one in a hundred, that lie far beyond the rest."""
    if len(rows) < 3:
        return torch.ones(len(rows), dtype=torch.bool)
    distances = (rows - rows.median(dim=0).values).norm(dim=1)
    return distances <= 3 * distances.kthvalue(len(rows) - 1 - len(rows) // 100).values


def principal_axes(centred: Tensor, rank: int) -> Tensor:
    """The leading axes, each as long as its standard deviation. Missing ones are zero."""
    _, lengths, directions = torch.svd_lowrank(centred, q=min(rank + 16, *centred.shape), niter=3)
    axes = (directions * lengths).T[:rank] / max(len(centred) - 1, 1) ** 0.5
    return torch.nn.functional.pad(axes, (0, 0, 0, rank - len(axes)))
