"""Label shift: whether the class priors have changed, and what they are."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import gammaln
from torch import Tensor

from .settings import Settings
from .source import Source

N_ROUNDS = 20


@dataclass(frozen=True)
class PriorEstimate:
    """A network's latest probabilities, and the class priors that they show.

    `evidence` is the log Bayes factor of a skewed mix. Unless it suffices, `priors` are `usual`.

    The `absent` classes, which the source's sample lacks, keep their priors. Bayes' rule divides by
    those tiny numbers, so it would most favour the classes that only mistakes fall into.
    """

    usual: NDArray
    recent: NDArray
    priors: NDArray
    evidence: float = 0.0
    absent: NDArray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def start(cls, source: Source) -> Self:
        usual = source.priors
        absent = np.delete(np.arange(len(usual)), source.present if source.n_rows else slice(None))
        return cls(usual, np.zeros((0, len(usual))), usual, absent=absent)

    def restarted(self, recent: NDArray) -> Self:
        """With no evidence yet, for another network's probabilities."""
        return replace(self, recent=recent, priors=self.usual, evidence=0.0)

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
        free = np.delete(np.arange(len(self.usual)), self.absent)
        mass, rest = self.usual[free].sum(), recent[:, self.absent].sum(axis=1)
        fits = [
            _fit(recent[-n:, free], rest[-n:], self.usual[free] / mass, rules.concentration)
            for n in sorted(lengths)
        ]
        evidence, shares = max(fits, key=lambda fit: fit[0])
        priors = self.usual.copy()
        if evidence > rules.skew_penalty:
            priors[free] = mass * shares
        return replace(self, recent=recent, priors=priors, evidence=float(evidence))


def _fit(
    proba: NDArray, rest: NDArray, usual: NDArray, concentration: float
) -> tuple[float, NDArray]:
    """A Dirichlet mix's log Bayes factor against the usual one, and its posterior mean.

    The priors come from EM (Saerens et al. 2002), and the factor from Cheeseman and Stutz's
    approximation. `rest` is each row's probability of the classes that `proba` leaves out.
    """
    prior, priors, likelihoods = concentration * len(usual) * usual, usual, proba / usual
    for _ in range(N_ROUNDS):
        counts = priors * ((1 / (likelihoods @ priors + rest)) @ likelihoods)
        priors = (counts + prior) / (counts + prior).sum()
    complete = _log_beta(prior + counts) - _log_beta(prior)
    return complete + np.log(likelihoods @ priors + rest).sum() - counts @ np.log(priors), priors


def _log_beta(counts: NDArray) -> float:
    return gammaln(counts).sum() - gammaln(counts.sum())
