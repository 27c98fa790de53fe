"""ROID: weighted self-training, weight ensembling and prior correction."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cosine_similarity, grid_sample

from .tent import TENT, entropy

TEMPERATURE = 1 / 3
TENDENCY_MOMENTUM, ENSEMBLE_MOMENTUM = 0.9, 0.99
MAX_PROBABILITY = 0.99


@dataclass(kw_only=True, eq=False, repr=False)
class ROID(TENT):
    """Robust online test-time adaptation (Marsden, Döbler and Yang, arXiv 2306.00650).

    It trains TENT's parameters on the soft likelihood ratio, with Adam at `rate`. Rows weigh by
    their certainty and diversity, each step is shrunk toward the source's weights, and the logits
    are corrected by the batch's class priors. `consistency` adds the loss on augmented images,
    which costs a second pass.
    """

    rate: float = 1e-4
    consistency: bool = True

    def _prepare(self, module: nn.Module) -> None:
        super()._prepare(module)
        self._source = [parameter.detach().clone() for parameter in self._affine]
        self._tendency: Tensor | None = None
        self._prior: Tensor | float = 1.0
        self._rng = np.random.default_rng(self.random_state)

    def _step(self, batch: Tensor) -> Tensor:
        logits = super()._step(batch).detach()
        self._prior = logits.shape[1] * smoothed_prior(logits.softmax(dim=1))
        return self._corrected(logits)

    def _classify(self, rows: Tensor) -> Tensor:
        return self._corrected(self._logits(rows))

    def _corrected(self, logits: Tensor) -> Tensor:
        """The authors' code scales the logits, where the paper scales the probabilities."""
        return logits * self._prior

    def _loss(self, batch: Tensor, logits: Tensor) -> Tensor:
        weights = self._weights(logits.detach())
        loss = weights @ soft_likelihood_ratio(logits)
        kept = weights > 0
        if self.consistency and batch.ndim == 4 and kept.sum() > 1:
            with self._on_batch_statistics(remember=False):
                augmented = self._logits(augment(batch[kept], self._rng))
            loss = loss + weights[kept] @ symmetric_cross_entropy(augmented, logits[kept])
        return loss / len(batch)

    def _weights(self, logits: Tensor) -> Tensor:
        """Rows that follow the network's recent tendency more than the average get no weight."""
        probabilities = logits.softmax(dim=1)
        if self._tendency is None:
            self._tendency = torch.full_like(logits[0], 1 / logits.shape[1])
        diversity = _unit_range(-cosine_similarity(probabilities, self._tendency[None]))
        certainty = _unit_range(-entropy(logits))
        self._tendency = probabilities.mean(dim=0).lerp(self._tendency, TENDENCY_MOMENTUM)
        return (diversity * certainty / TEMPERATURE).exp() * (diversity >= diversity.mean())

    def _update(self) -> None:
        super()._update()
        for parameter, source in zip(self._affine, self._source, strict=True):
            parameter.detach().lerp_(source, 1 - ENSEMBLE_MOMENTUM)


def soft_likelihood_ratio(logits: Tensor) -> Tensor:
    p = logits.softmax(dim=1).clamp(max=MAX_PROBABILITY)
    return -(p * (p / (1 - p) + 1e-5).log()).sum(dim=1)


def symmetric_cross_entropy(first: Tensor, second: Tensor) -> Tensor:
    a, b = first.log_softmax(dim=1), second.log_softmax(dim=1)
    return -(a.exp() * b + b.exp() * a).sum(dim=1) / 2


def smoothed_prior(probabilities: Tensor) -> Tensor:
    """The batch's class priors, smoothed more where it has few rows or classes."""
    prior = probabilities.mean(dim=0)
    smoothing = 1 / (min(probabilities.shape) * prior.max())
    return (prior + smoothing) / (1 + smoothing * len(prior))


def augment(images: Tensor, rng: np.random.Generator) -> Tensor:
    """One colour jitter, affine warp and flip for all images, whatever the scale of the pixels."""
    x = images.float()
    darkest, brightest = x.min(), x.max()
    x = darkest + rng.uniform(0.6, 1.4) * (x - darkest)
    x = x.mean(dim=(1, 2, 3), keepdim=True).lerp(x, rng.uniform(0.7, 1.3))
    x = x.mean(dim=1, keepdim=True).lerp(x, rng.uniform(0.5, 1.5)).clamp(darkest, brightest)
    turn = rng.uniform(0.9, 1.1) * np.exp(1j * np.radians(rng.uniform(-15, 15)))
    flip, (right, down) = rng.choice([-1, 1]), rng.uniform(-1 / 8, 1 / 8, 2)
    warp = x.new_tensor(
        [[flip * turn.real, -turn.imag, right], [flip * turn.imag, turn.real, down]]
    )
    grid = affine_grid(warp.expand(len(x), 2, 3), list(x.shape), align_corners=False)
    return grid_sample(x, grid, padding_mode="reflection", align_corners=False).to(images.dtype)


def _unit_range(values: Tensor) -> Tensor:
    return (values - values.min()) / (values.max() - values.min()).clamp(min=1e-6)
