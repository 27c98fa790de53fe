"""Drift of optics and sensors: blur, noise and haze each reshape an image's power spectrum."""

from functools import cache
from math import log

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from .family import Family
from .settings import Settings

N_BANDS = 8
# A band counts as holding at least this share of its image's mean power.
POWER_FLOOR = 1e-6


class Spectrum(Family):
    """The statistics are the log amplitudes in bands of the cosine transform.

    The transform also runs across the colours, which separates brightness from hue. The map is the
    linear filter that restores each band: it sharpens a blur, and smooths noise.
    """

    name = "spectrum"

    def encode(self, x: Tensor) -> Tensor:
        return _transform(x.movedim(self.axis, 1).float())

    def measure(self, coded: Tensor) -> Tensor:
        power = coded.square()
        power[..., 0, 0] = 0  # the mean colour, which the moments follow
        rows, columns = (_bands(side, coded.device) for side in power.shape[2:])
        bands = (rows / rows.sum(dim=0)).T @ (power @ (columns / columns.sum(dim=0)))
        floor = POWER_FLOOR * power.mean(dim=(1, 2, 3), keepdim=True) + 1e-12
        return (bands + floor).log().flatten(1) / 2

    def locate(self, seen: Tensor, expected: Tensor, strength: float, rules: Settings) -> Tensor:
        return (strength * (expected - seen)).clamp(max=log(rules.max_gain))

    def decode(self, coded: Tensor, state: Tensor, like: Tensor) -> Tensor:
        rows, columns = (_bands(side, coded.device) for side in coded.shape[2:])
        gains = (rows @ state.float().view(-1, N_BANDS, N_BANDS) @ columns.T).exp()
        gains[:, 0, 0] = 1
        restored = _transform(coded * gains, inverse=True).movedim(1, self.axis)
        if not like.is_floating_point():
            limits = torch.iinfo(like.dtype)
            restored = restored.round().clamp(limits.min, limits.max)
        if restored.stride() == like.stride():
            return restored.to(like.dtype)
        return torch.empty_like(like).copy_(restored)


def colour_axis(x: Tensor) -> int | None:
    """Where a batch of images has its channels. None for anything else, or for tiny images."""
    for axis in (1, 3) if x.ndim == 4 else ():
        channels, *sides = x.movedim(axis, 1).shape[1:]
        if channels <= 4 and min(sides) >= 2 * N_BANDS:
            return axis
    return None


def _transform(images: Tensor, inverse: bool = False) -> Tensor:
    bases = (_cosines(side, images.device) for side in images.shape[1:])
    colours, rows, columns = (basis.T if inverse else basis for basis in bases)
    planes = rows @ (images.contiguous() @ columns.T)
    return (colours @ planes.flatten(2)).view(images.shape)


@cache
def _cosines(side: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.from_numpy(dct(np.eye(side), axis=0, norm="ortho")).float().to(device)


@cache
def _bands(side: int, device: torch.device) -> Tensor:
    """Each frequency's share in overlapping triangular bands: (side, bands)."""
    with torch.inference_mode(False):
        positions = torch.linspace(0, N_BANDS - 1, side, dtype=torch.float32)
        return (1 - (positions[:, None] - torch.arange(N_BANDS)).abs()).relu().to(device)
