"""Drift of a camera: an affine warp of the image, with a change of contrast and brightness."""

from collections.abc import Iterator
from math import pi

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, pad

from .family import Family, is_local_minimum, nearest_minimum, refine
from .moments import misfit

# The path is searched for a full turn each way, in steps of 6°, or as far in any other motion.
REACH, N_POSITIONS = 2 * pi * 2**0.5, 121
REFINING_STEPS = 15
N_ALTERNATIVES = 4
FAR_OUTSIDE = 10.0


class Warp(Family):
    """The state is the logarithm of the warp (six numbers), a log gain and an offset.

    A steady drift is then a straight line from 0, whose direction `heading` learns.
    """

    heading: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("state", torch.zeros(8))
        self.register_buffer("heading", torch.zeros(8, 8))

    def undo(self, rows: Tensor) -> Tensor:
        return unwarp(rows, self.state[None], "bicubic")[0]

    def locate(self, sketch: Tensor, reference: Tensor, tolerance: float) -> float:
        last = self.state.cpu()
        lit = torch.cat([last[:6], _lighting(sketch, reference)])
        starts = torch.stack([last, lit, pad(lit[6:], (6, 0))])
        if self.heading.any():
            path = self._path()
            along = _misfits(sketch, reference, path)
            nearest = nearest_minimum(along, (path - last).norm(dim=1), tolerance)
            starts = torch.cat([starts, path[nearest][None]])
        return self._settle(sketch, reference, starts[_misfits(sketch, reference, starts).argmin()])

    def alternatives(self, sketch: Tensor, reference: Tensor) -> Iterator[float]:
        if self.heading.any():
            path = self._path()
            along = _misfits(sketch, reference, path)
            minima = is_local_minimum(along)
            for start in path[minima][along[minima].argsort()[:N_ALTERNATIVES]]:
                yield self._settle(sketch, reference, start)

    def reinforce(self, n_rows: int) -> None:
        self.heading += n_rows * self.state.outer(self.state)

    def _path(self) -> Tensor:
        direction = torch.linalg.eigh(self.heading.cpu()).eigenvectors[:, -1]
        return torch.linspace(-REACH, REACH, N_POSITIONS)[:, None] * direction

    def _settle(self, sketch: Tensor, reference: Tensor, start: Tensor) -> float:
        found = refine(start, lambda at: _misfits(sketch, reference, at[None])[0], REFINING_STEPS)
        self.state.copy_(found)
        return _misfits(sketch, reference, found[None]).item()


def _misfits(sketch: Tensor, reference: Tensor, states: Tensor) -> Tensor:
    undone = (unwarp(sketch, some, "bilinear") for some in states.split(16))
    return torch.cat([misfit(sketches, reference) for sketches in undone])


def _lighting(sketch: Tensor, reference: Tensor) -> Tensor:
    """The log gain and the offset that would explain a batch if nothing had moved."""
    spread, usual = ((points[1:] - points[:1]).norm() + 1e-6 for points in (sketch, reference))
    gain = spread / usual
    return torch.stack([gain.log(), sketch[0].mean() - gain * reference[0].mean()])


def unwarp(images: Tensor, states: Tensor, mode: str) -> Tensor:
    """Undo each of `states` on all the `images`: (states, images, channels, height, width)."""
    height, width = images.shape[2:]
    # torch's grid runs from -1 to 1 along both sides, in which a turn would be a shear.
    sides = states.new_tensor([width, height, max(width, height)])
    generators = pad(states[:, :6].view(-1, 2, 3), (0, 0, 0, 1)) * sides / sides[:, None]
    grid = affine_grid(generators.matrix_exp()[:, :2], [len(states), 1, height, width], False)
    # A search may try a warp that overflows, and torch's sampler then reads outside its memory.
    grid = grid.nan_to_num().clamp(-FAR_OUTSIDE, FAR_OUTSIDE)
    planes = images.reshape(1, -1, height, width).expand(len(states), -1, -1, -1)
    moved = grid_sample(planes, grid, mode, "border", align_corners=False)
    gain, offset = states[:, 6:].T[..., None, None, None]
    return ((moved - offset) * (-gain).exp()).view(len(states), *images.shape)
