"""Sinkhorn self-training, which follows a real change of appearance."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cdot.tracking.probability import sharpened

from ..losses import smoothed_cross_entropy
from ..pseudo_labels import balanced_labels
from ..runtime import seeded
from ..training import draw_offsets, shift
from .network import Tapped, calibrated, max_rows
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
    if source.accuracy < rules.clustered:
        return False
    confidence = sharpened(mix.recent, 1 / source.power).max(axis=1)
    return confidence.mean() + 2 * confidence.std() / len(confidence) ** 0.5 < source.confidence


@dataclass(frozen=True)
class Student:
    """A copy of the network that trains on its own labels.

    Attributes
    ----------
    waiting : the rows of small batches, until they fill a window.
    answers : whether it has trained, and is surer of the latest rows than the aligned network.
    """

    network: Tapped
    mix: Mix
    waiting: Tensor
    is_trained: bool = False
    answers: bool = False

    # Smoothed labels leave it less sure than it is right.
    POWER: ClassVar[float] = 2.0

    def after(self, rows: Tensor, aligned: Mix, rules: Settings, keys: tuple[int, ...]) -> Self:
        """`aligned` is what the aligned network, which never trains, makes of the stream."""
        mix = aligned
        if self.is_trained:
            mix = self.mix.after(calibrated(self.network(rows), self.POWER), rules)
        now = replace(self, mix=mix, waiting=torch.cat([self.waiting, rows.to(self.waiting)]))
        if aligned.is_skewed and mix.is_skewed:
            # Balancing these labels would spoil them, and training would erase the absent classes.
            now = replace(now, waiting=self.waiting[:0].clone())
        elif len(now.waiting) >= min(rules.window, max_rows(rows)):
            with seeded(self.network.device, *keys), torch.no_grad():
                now = now._taught(aligned, rules)
        n_rows = min(len(now.mix.recent), len(aligned.recent))
        is_surer = _is_surer(now.mix.recent[-n_rows:], aligned.recent[-n_rows:])
        return replace(now, answers=now.is_trained and is_surer)

    def _taught(self, aligned: Mix, rules: Settings) -> Self:
        rows = self.waiting[-min(len(aligned.recent), max_rows(self.waiting)) :]
        network, usual = deepcopy(self.network), torch.from_numpy(aligned.usual)
        logits, given = _take_statistics(network, rows), aligned.recent[-len(rows) :]
        is_surer = self.is_trained and _is_surer(calibrated(logits, self.POWER), given)
        proba = calibrated(logits, 1) if is_surer else given
        # The surest rows go first, and carry the boundary toward those that have moved further.
        for done in range(rules.rounds):
            labels = balanced_labels(torch.from_numpy(proba), usual, rules.firmness)
            kept = _surest(torch.from_numpy(proba), labels, (done + 1) / rules.rounds)
            _train(network, rows, labels, kept, rules)
            logits = _take_statistics(network, rows)
            proba = calibrated(logits, 1)
        mix = replace(Mix.start(aligned.usual), recent=calibrated(logits, self.POWER))
        return type(self)(network, mix, rows[:0].clone(), is_trained=True)


def _is_surer(proba: NDArray, other: NDArray) -> bool:
    return bool(proba.max(axis=1).mean() >= other.max(axis=1).mean())


def _surest(proba: Tensor, labels: Tensor, share: float) -> Tensor:
    """Whether each row is in the surest `share` of its class (Zou et al. 2018)."""
    confidence, is_alike = proba.gather(1, labels[:, None]), labels[:, None] == labels
    return (is_alike & (confidence < confidence.T)).sum(dim=1) < share * is_alike.sum(dim=1)


def _train(student: Tapped, rows: Tensor, labels: Tensor, kept: Tensor, rules: Settings) -> None:
    """Fit every weight to shifted copies of the `kept` rows. All count toward the statistics."""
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
        for _ in range(rules.steps):
            logits = student(_shifted(rows))[kept]
            smoothed_cross_entropy(logits, labels[kept].to(logits.device)).backward()
            optimiser.step()
            optimiser.zero_grad()
    student.requires_grad_(False)


def _take_statistics(student: Tapped, rows: Tensor) -> Tensor:
    """Leave the statistics of `rows` in the BatchNorm layers, and give their logits."""
    _use_batch_statistics(student)
    logits = student(rows)
    student.eval()
    return logits


def _use_batch_statistics(student: Tapped) -> None:
    for layer in student.modules():
        if isinstance(layer, _BatchNorm):
            layer.train().momentum = 1.0


def _shifted(rows: Tensor) -> Tensor:
    axis = colour_axis(rows)
    if axis is None:
        return rows
    images = rows.movedim(axis, 1)
    offsets = draw_offsets(images, [len(rows)]).to(images.device)
    return shift(images, offsets).movedim(1, axis).contiguous()
