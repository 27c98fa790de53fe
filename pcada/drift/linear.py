"""Steady linear drift of any features: one map, applied again at every step."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from ..statistics import principal_axes, subsample
from .family import Family, nearest_minimum, refine
from .moments import MAX_ROWS, misfit, sketch, thumbnails

MIN_DOMAINS = 3
MAX_RANK, ROWS_A_COMPONENT = 128, 30
# With up to this many features the map may also stretch. With more, only a turn can be told
# from noise.
MAX_RANK_TO_STRETCH = 8
STEPS_A_HORIZON = 80
# Positions count lengths of the warm-up. The search covers this many each way.
REACH, N_POSITIONS = 4.0, 401


class Linear(Family):
    """exp(position × generator), an affine map of the leading principal components."""

    centre: Tensor
    basis: Tensor
    generator: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("state", torch.zeros(()))
        for name in ("centre", "basis", "generator"):
            self.register_buffer(name, torch.empty(0))

    def learn(self, source: Tensor, domains: list[Tensor]) -> None:
        if len(domains) < MIN_DOMAINS:
            return
        share = max(2 * MAX_ROWS // (1 + len(domains)), 1)
        pooled = torch.cat([subsample(rows, share) for rows in (source, *domains)]).flatten(1)
        centre = pooled.mean(dim=0)
        affordable = max(sum(map(len, domains)) // ROWS_A_COMPONENT, 2 * MAX_RANK_TO_STRETCH)
        axes = principal_axes(pooled - centre, min(MAX_RANK, affordable, *pooled.shape))
        lengths = axes.norm(dim=1, keepdim=True)
        kept = lengths[:, 0] > 1e-4 * lengths.max()
        if kept.any():
            basis = axes[kept] / lengths[kept]
            generator = fit_generator([(rows.flatten(1) - centre) @ basis.T for rows in domains])
            learned = (tensor.to(self.state.device) for tensor in (centre, basis, generator))
            self.centre, self.basis, self.generator = learned

    def undo(self, rows: Tensor) -> Tensor:
        small = thumbnails(rows)
        centre, basis = self.centre.to(rows.device), self.basis.to(rows.device)
        back = (-self.state * self.generator).matrix_exp().to(rows.device)
        moved = carry((small.flatten(1) - centre) @ basis.T, back)
        restored = (moved @ basis + centre).view(small.shape)
        return restored if small is rows else interpolate(restored, rows.shape[2:], mode="bicubic")

    def locate(self, sketch: Tensor, reference: Tensor, tolerance: float) -> float:
        if not self.generator.numel():
            return torch.inf
        centre, basis, generator = (
            self.centre.cpu(),
            self.basis.cpu(),
            self.generator.cpu().double(),
        )
        batch, target = ((points.flatten(1) - centre) @ basis.T for points in (sketch, reference))
        moves = torch.linspace(-REACH, REACH, N_POSITIONS)
        first = (-(self.state.cpu() + moves[0]) * generator).matrix_exp()
        stride = (-(moves[1] - moves[0]) * generator).matrix_exp()
        path = orbit(carry(batch.double(), first), stride, N_POSITIONS).float()
        self.state += moves[nearest_minimum(misfit(path, target), moves.abs(), tolerance)].item()
        return misfit(self.undo(sketch)[None], reference).item()


def fit_generator(domains: list[Tensor]) -> Tensor:
    """The generator under which the domains, each carried back by its age, agree best.

    Neighbours are compared first and then ever more distant pairs, since over a long way a wrong
    turn can fit too.
    """
    n_domains, rank = len(domains), domains[0].shape[1]
    scale = torch.cat(domains).square().mean().sqrt()
    means = torch.stack([rows.mean(dim=0, keepdim=True) for rows in domains]) / scale
    roots = torch.stack([_root_of_covariance(rows) for rows in domains]) / scale
    gaps = (torch.arange(n_domains)[:, None] - torch.arange(n_domains)).abs()

    def disagreement(free: Tensor, horizon: int) -> Tensor:
        back = _steps_back(_rigid(free), n_domains)
        turns = back[:, :-1, :-1]
        moments = torch.cat([carry(means, back), turns @ roots @ turns.mT], dim=1).flatten(1)
        moments, pairs = moments - moments.mean(dim=0), (gaps <= horizon).float()
        return (moments * ((pairs.sum(dim=1).diag() - pairs) @ moments)).sum() / pairs.sum()

    free = torch.zeros(rank, rank + 1)
    for horizon in sorted({max(1, n_domains // 6), max(1, n_domains // 2), n_domains}):
        free = refine(free, lambda free, h=horizon: disagreement(free, h), STEPS_A_HORIZON)  # type: ignore[misc]
    generator = _rigid(free)
    generator[:, -1] *= scale
    return _with_stretch(generator, domains) if rank <= MAX_RANK_TO_STRETCH else generator


def carry(points: Tensor, maps: Tensor) -> Tensor:
    """Apply affine maps, given as homogeneous matrices, to rows."""
    return points @ maps[..., :-1, :-1].mT + maps[..., None, :-1, -1]


def orbit(points: Tensor, stride: Tensor, length: int) -> Tensor:
    """The points after 0, 1, 2, ... applications of an affine map, found by doubling."""
    path = points[None]
    while len(path) < length:
        path, stride = torch.cat([path, carry(path[: length - len(path)], stride)]), stride @ stride
    return path


def _with_stretch(generator: Tensor, domains: list[Tensor]) -> Tensor:
    """Free every entry. Scaling a table's columns is enough to make a turn look like a stretch."""
    sketches = torch.stack([sketch(rows) for rows in domains])

    def disagreement(free: Tensor) -> Tensor:
        back = _steps_back(pad(free, (0, 0, 0, 1)), len(domains))
        return misfit(carry(sketches, back), sketches[0]).mean()

    return pad(refine(generator[:-1], disagreement, STEPS_A_HORIZON), (0, 0, 0, 1))


def _steps_back(generator: Tensor, n_domains: int) -> Tensor:
    stride, maps = (-generator / n_domains).matrix_exp(), torch.eye(len(generator))[None]
    while len(maps) < n_domains:
        maps, stride = torch.cat([maps, maps[: n_domains - len(maps)] @ stride]), stride @ stride
    return maps


def _rigid(free: Tensor) -> Tensor:
    """The generator of a turn and a shift."""
    square = free[:, :-1]
    return pad(torch.cat([square - square.T, free[:, -1:]], dim=1), (0, 0, 0, 1))


def _root_of_covariance(rows: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(torch.atleast_2d(rows.double().T.cov()))
    return (axes * variances.clamp(min=0).sqrt() @ axes.T).float()
