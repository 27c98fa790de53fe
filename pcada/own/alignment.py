"""One forward pass that moves each family's statistics back to the source's, as it goes."""

from dataclasses import dataclass, field
from math import exp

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
    surplus : how far the running class shares are from the source's.
    noise : the variance of a running statistic, as a share of one row's.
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

    def logits(self, rows: Tensor, states: dict[str, Tensor]) -> Tensor:
        def undo(site: str, x: Tensor) -> Tensor:
            return self.families[site].undo(x, states[site]) if site in states else x

        return self.network(rows, undo)

    def follow(
        self, past: Alignment, rows: Tensor, shares: NDArray | None
    ) -> tuple[Alignment, Tensor]:
        """Align `rows` to the source's classes in these `shares`, and give their logits.

        Each family's strength is the James-Stein factor max(0, 1 − caution · chance / gap). Where
        the shares are None, chance includes what a skewed mix could do.
        """
        rules, source, n_rows = self.rules, self.source, past.n_rows + len(rows)
        weight = (1 - exp(-len(rows) / rules.memory)) / (1 - exp(-n_rows / rules.memory))
        noise = (1 - weight) ** 2 * past.noise + weight**2 / len(rows)
        change = np.zeros_like(source.shares) if shares is None else shares - source.shares
        surplus = (1 - weight) * past.surplus + weight * change
        known = torch.from_numpy(surplus[source.present]).float().to(self.network.device)
        skew = rules.possible_skew if shares is None else 0.0
        skew += float(np.square(np.delete(surplus, source.present)).sum())
        now = Alignment({}, {}, {}, surplus, noise, n_rows)

        def align(site: str, x: Tensor) -> Tensor:
            if site not in source.references:
                return x
            family, reference = self.families[site], source.references[site]
            measured = family.measure(x)
            mean = measured.mean(dim=0)
            seen = now.seen[site] = past.seen.get(site, mean).lerp(mean, weight)
            expected = reference.mean + known @ reference.classes
            if source.n_rows:
                chance = reference.variance * (noise + 1 / source.n_rows) + skew * reference.between
            else:
                spread = family.deviations(measured - seen + expected, expected).square().mean()
                chance = spread * (noise + skew / 2)
            gap = family.deviations(seen, expected).square().mean()
            strength = (1 - rules.caution * chance / (gap + 1e-12)).relu()
            now.strengths[site] = strength.item()
            if not now.strengths[site]:
                return x
            now.states[site] = family.locate(seen, expected, strength, rules)
            return family.undo(x, now.states[site])

        return now, self.network(rows, align)
