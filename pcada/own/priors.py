"""Label shift: whether the class priors have changed, and what they are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import gammaln
from torch import Tensor

from .settings import Settings

N_ROUNDS = 20


@dataclass(frozen=True)
class PriorEstimate:
    """A network's latest probabilities, and the class priors that they show.

    `evidence` is the log Bayes factor of a skewed mix. Unless it suffices, `priors` are `usual`.
    """

    usual: NDArray
    recent: NDArray
    priors: NDArray
    evidence: float = 0.0

    @classmethod
    def start(cls, usual: NDArray) -> Self:
        return cls(usual, np.zeros((0, len(usual))), usual)

    @property
    def is_skewed(self) -> bool:
        return not np.array_equal(self.priors, self.usual)

    @property
    def bias(self) -> Tensor:
        """What Bayes' rule adds to the logits."""
        return torch.from_numpy(np.log(self.priors / self.usual)).float()

    def after(self, proba: NDArray, rules: Settings) -> Self:
        """The mix may have changed at any time, so the evidence chooses how far to look back."""
        recent = np.concatenate([self.recent, proba])[-max(rules.window, len(proba)) :]
        lengths = {min(len(proba) * 2**i, len(recent)) for i in range(rules.window.bit_length())}
        fits = [_fit(recent[-n:], self.usual, rules.concentration) for n in sorted(lengths)]
        evidence, priors = max(fits, key=lambda fit: fit[0])
        priors = priors if evidence > rules.skew_penalty else self.usual
        return replace(self, recent=recent, priors=priors, evidence=float(evidence))


def _fit(proba: NDArray, usual: NDArray, concentration: float) -> tuple[float, NDArray]:
    """A Dirichlet mix's log Bayes factor against the usual one, and its posterior mean.

    The priors come from EM (Saerens et al. 2002), and the factor from Cheeseman and Stutz's
    approximation.
    """
    prior, priors = concentration * len(usual) * usual, usual
    likelihoods, total = proba / usual, len(proba) + prior.sum()
    for _ in range(N_ROUNDS):
        counts = priors * ((1 / (likelihoods @ priors)) @ likelihoods)
        priors = (counts + prior) / total
    complete = _log_beta(prior + counts) - _log_beta(prior)
    return complete + np.log(likelihoods @ priors).sum() - counts @ np.log(priors), priors


def _log_beta(counts: NDArray) -> float:
    return gammaln(counts).sum() - gammaln(counts.sum())
