"""Sinkhorn self-training, which follows a real change of appearance."""

from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import ClassVar, Self

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cdot.tracking.probability import sharpened

from ..losses import smoothed_cross_entropy
from ..pseudo_labels import balanced_labels
from ..training import draw_offsets, shift
from .network import Tapped, blocks, calibrated
from .settings import Settings
from .shares import Mix
from .source import Source
from .spectrum import colour_axis

# Weights that start near zero, as offsets do, move as if they were this large.
MIN_SCALE = 0.01


def has_lost_its_clusters(source: Source, mix: Mix, rules: Settings) -> bool:
    """Whether a network that was nearly always right and sure is now significantly less sure.

    Self-training moves a boundary into the gap between clusters. Where classes overlap there is no
    gap, and it learns its own mistakes.
    """
    if min(source.accuracy, source.confidence) < rules.clustered:
        return False
    confidence = sharpened(mix.recent, 1 / source.power).max(axis=1)
    return confidence.mean() + 2 * confidence.std() / len(confidence) ** 0.5 < source.confidence


@dataclass(frozen=True)
class Student:
    """A copy of the network that trains on its own labels. Small batches wait in `waiting`."""

    network: Tapped
    mix: Mix
    waiting: Tensor
    n_lessons: int = 0

    # Smoothed labels leave it less sure than it is right.
    POWER: ClassVar[float] = 2.0

    @classmethod
    def start(cls, network: Tapped, like: Tensor, usual: NDArray) -> Self:
        return cls(network, Mix.start(usual), like)

    def after(self, rows: Tensor, aligned: Mix, rules: Settings) -> Self:
        """`aligned` is what the aligned network, which never trains, makes of the stream."""
        mix = self.mix.after(calibrated(self.network(rows), self.POWER), rules)
        if aligned.is_skewed and mix.is_skewed:
            # Balancing these labels would spoil them, and training would erase the absent classes.
            return replace(self, mix=mix, waiting=self.waiting[:0].clone())
        pool = torch.cat([self.waiting, rows.to(self.waiting)])
        if len(pool) < rules.window:
            return replace(self, mix=mix, waiting=pool)
        network = deepcopy(self.network)
        proba = calibrated(_take_statistics(network, pool), 1)
        labels = balanced_labels(
            torch.from_numpy(proba), torch.from_numpy(mix.usual), rules.firmness
        )
        _train(network, pool, labels, rules)
        proba = calibrated(_take_statistics(network, pool), self.POWER)
        mix = replace(Mix.start(mix.usual), recent=proba)
        return type(self)(network, mix, pool[:0].clone(), self.n_lessons + 1)


def _train(student: Tapped, rows: Tensor, labels: Tensor, rules: Settings) -> None:
    """Fit every weight to shifted copies of `rows`."""
    with torch.enable_grad():
        weights = [
            each.requires_grad_() for each in student.parameters() if each.is_floating_point()
        ]
        # Relative steps suit a wide transformer and a small convolutional network alike.
        scales = (max(each.square().mean().sqrt().item(), MIN_SCALE) for each in weights)
        optimiser = torch.optim.Adam(
            {
                "params": [each],
                "lr": rules.rate * scale,
                "eps": max(torch.finfo(each.dtype).tiny, 1e-8),
            }
            for each, scale in zip(weights, scales, strict=True)
        )
        _use_batch_statistics(student)
        parts = blocks(rows)
        batches = zip(parts, labels.to(student.device).tensor_split(len(parts)), strict=True)
        for images, targets in islice(cycle(batches), rules.steps):
            smoothed_cross_entropy(student(_shifted(images)), targets).backward()
            optimiser.step()
            optimiser.zero_grad()
    student.requires_grad_(False)


def _take_statistics(student: Tapped, rows: Tensor) -> Tensor:
    _use_batch_statistics(student)
    logits = torch.cat([student(block) for block in blocks(rows)])
    student.eval()
    return logits


def _use_batch_statistics(student: Tapped) -> None:
    for layer in student.modules():
        if isinstance(layer, _BatchNorm):
            layer.reset_running_stats()
            layer.train().momentum = None


def _shifted(rows: Tensor) -> Tensor:
    axis = colour_axis(rows)
    if axis is None:
        return rows
    images = rows.movedim(axis, 1)
    return shift(images, draw_offsets(images, [len(rows)])).movedim(1, axis).contiguous()
