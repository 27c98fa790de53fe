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
from .priors import PriorEstimate
from .settings import Settings
from .source import Source
from .spectrum import colour_axis

# Weights that start near zero, as offsets do, move as if they were this large.
MIN_SCALE = 0.01


def has_lost_its_clusters(source: Source, mix: PriorEstimate, rules: Settings) -> bool:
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
    answers : whether it generalises, and is surer of the latest rows than the aligned network.
    risk, aligned_risk : running means of one minus the two networks' confidence, on rows that it
        had not yet trained on. They are None until there are such rows.
    """

    network: Tapped
    mix: PriorEstimate
    waiting: Tensor
    is_trained: bool = False
    answers: bool = False
    risk: float | None = None
    aligned_risk: float | None = None

    # Smoothed labels leave it less sure than it is right.
    POWER: ClassVar[float] = 2.0

    def after(
        self, rows: Tensor, aligned: PriorEstimate, rules: Settings, keys: tuple[int, ...]
    ) -> Self:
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
        return replace(now, answers=now._generalises(rules) and is_surer)

    def _generalises(self, rules: Settings) -> bool:
        """Any network grows sure of the rows that it trains on, but only clusters carry that over.

        The source cannot show this, since the network may have memorised it.
        """
        if self.risk is None or self.aligned_risk is None:
            return False
        return self.risk <= max(rules.max_risk, rules.max_risk_ratio * self.aligned_risk)

    def _taught(self, aligned: PriorEstimate, rules: Settings) -> Self:
        rows = self.waiting[-min(len(aligned.recent), max_rows(self.waiting)) :]
        network, usual = deepcopy(self.network), torch.from_numpy(aligned.usual)
        logits, given = _take_statistics(network, rows), aligned.recent[-len(rows) :]
        held_out = calibrated(logits, self.POWER)
        is_surer = self.is_trained and _is_surer(held_out, given)
        proba = calibrated(logits, 1) if is_surer else given
        # The surest rows go first, and carry the boundary toward those that have moved further.
        for done in range(rules.rounds):
            labels = balanced_labels(torch.from_numpy(proba), usual, rules.marginal_penalty)
            kept = _surest(torch.from_numpy(proba), labels, (done + 1) / rules.rounds)
            _train(network, rows, labels, kept, rules)
            logits = _take_statistics(network, rows)
            proba = calibrated(logits, 1)
        mix = aligned.restarted(calibrated(logits, self.POWER))
        taught = type(self)(network, mix, rows[:0].clone(), is_trained=True)
        if not self.is_trained:
            return taught
        risk, aligned_risk = (
            _risk(self.risk, held_out, rules),
            _risk(self.aligned_risk, given, rules),
        )
        return replace(taught, risk=risk, aligned_risk=aligned_risk)


def _risk(past: float | None, proba: NDArray, rules: Settings) -> float:
    latest = 1 - float(proba.max(axis=1).mean())
    return latest if past is None else past + (latest - past) / rules.risk_memory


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
