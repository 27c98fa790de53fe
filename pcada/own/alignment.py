"""One forward pass that moves each family's statistics back to the source's, as it goes."""

from dataclasses import dataclass, field, replace
from math import exp, inf

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .family import Family
from .network import Tapped
from .settings import Settings
from .source import Source


@dataclass(frozen=True)
class Alignment:
    """Running statistics, and the maps that they call for.

    Attributes
    ----------
    seen, states, strengths : by site. A site of no strength has no state, and is left alone.
    surplus : how far the running class priors are from the source's.
    noise : the variance of a running statistic, as a fraction of one row's.
    n_rows : all that have been seen.
    """

    seen: dict[str, Tensor] = field(default_factory=dict)
    states: dict[str, Tensor] = field(default_factory=dict)
    strengths: dict[str, float] = field(default_factory=dict)
    surplus: NDArray = field(default_factory=lambda: np.zeros(1))
    noise: float = 0.0
    n_rows: int = 0


@dataclass(frozen=True)
class Aligner:
    network: Tapped
    families: dict[str, Family]
    source: Source
    rules: Settings

    def align(
        self, past: Alignment, rows: Tensor, priors: NDArray, skew: float
    ) -> tuple[Alignment, Tensor]:
        """Align `rows` to the source's classes in these `priors`, and give their logits.

        `skew` is the squared error that the priors may have. Where such an error could explain
        how a site's statistics have changed, its map leans on the past rather than on the batch.
        Each family's strength is the James-Stein factor max(0, 1 − caution · chance / gap).
        """
        weight, change = self._weight(past, len(rows)), priors - self.source.priors
        now = Alignment(
            {}, {}, {}, *_pooled(past, change, len(rows), weight), past.n_rows + len(rows)
        )

        def visit(site: str, x: Tensor) -> Tensor:
            if site not in self.source.references:
                return x
            family = self.families[site]
            coded = family.encode(x)
            mean = family.pool(coded)
            before = past.seen.get(site, mean)
            now.seen[site] = before.lerp(mean, weight)
            variance, between = self._variances(site, coded, now.seen[site])
            gain = weight
            if past.n_rows:
                moved = self.source.references[site].mean + mean - before
                innovation = family.gap(moved, self._expected(site, change - past.surplus))
                gain *= innovation / (innovation + skew * between)
            surplus, noise = _pooled(past, change, len(rows), gain)
            seen, expected = before.lerp(mean, gain), self._expected(site, surplus)
            chance = variance * (noise + 1 / (self.source.n_rows or inf))
            chance += between * (gain**2 * skew + self._mismatch(surplus, change))
            strength = max(0.0, 1 - self.rules.caution * chance / family.gap(seen, expected))
            now.strengths[site] = strength
            if not strength:
                return x
            now.states[site] = family.locate(seen, expected, strength, self.rules)
            return family.decode(coded, now.states[site], x)

        return now, self.network(rows, visit)

    def with_priors(self, past: Alignment, now: Alignment, priors: NDArray) -> Alignment:
        """Record the class priors that the rows between `past` and `now` turned out to have."""
        n_rows = now.n_rows - past.n_rows
        change, weight = priors - self.source.priors, self._weight(past, n_rows)
        return replace(now, surplus=_pooled(past, change, n_rows, weight)[0])

    def _weight(self, past: Alignment, n_rows: int) -> float:
        """That of a new batch in an exponential moving average."""
        memory = self.rules.memory
        return (1 - exp(-n_rows / memory)) / (1 - exp(-(past.n_rows + n_rows) / memory))

    def _expected(self, site: str, surplus: NDArray) -> Tensor:
        reference = self.source.references[site]
        if not (len(reference.classes) and surplus.any()):
            return reference.mean
        known = torch.from_numpy(surplus[self.source.present].astype(np.float32))
        return reference.mean.addmv(reference.classes.T, known.to(reference.mean.device))

    def _mismatch(self, surplus: NDArray, change: NDArray) -> float:
        """The squared distance in class priors that a map is carried over without a reference.

        It was fitted to other classes than the batch's, and the source's sample may lack some.
        """
        other, present = surplus - change, surplus[self.source.present]
        return float(other @ other + surplus @ surplus - present @ present)

    def _variances(self, site: str, coded: Tensor, seen: Tensor) -> tuple[float, float]:
        """Of a row and of a class. With no sample of the source, the batch stands in for one."""
        family, reference = self.families[site], self.source.references[site]
        if self.source.n_rows:
            return reference.variance.item(), reference.between.item()
        variance = family.gap(family.measure(coded) - seen + reference.mean, reference.mean)
        return variance, variance / 2


def _pooled(past: Alignment, change: NDArray, n_rows: int, gain: float) -> tuple[NDArray, float]:
    """The surplus and the noise, once a batch has joined the past with the weight `gain`."""
    surplus = (1 - gain) * past.surplus + gain * change
    return surplus, (1 - gain) ** 2 * past.noise + gain**2 / n_rows
