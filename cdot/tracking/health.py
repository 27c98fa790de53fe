"""Whether a step can be trusted.

A track that has swapped two classes fits later batches as well as the right one, so the evidence
exists only at the step where it goes wrong.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .mixture import normalise
from .registration import Batch, Fit

# Moves are measured in gaps between rival classes. A change of shape is a jump past the first
# size, or past the second if it is also SUDDEN times the usual one.
LARGE_RESHAPE, SMALL_RESHAPE, SUDDEN = 0.7, 0.12, 8.0
# A first step has nothing usual to be set against.
FIRST_RESHAPE = 0.55
# A sudden shift of this size is a jump if the mirrored cloud fits within so many nats a row.
LARGE_SHIFT, MIRROR_FIT = 1.0, 0.5
# The rise in the rows' log squared distances at which a batch no longer fits.
MISFIT_RISE = 0.45
# A row is a stray at this many times the usual squared distance. So many of them are a cluster.
STRAY_RATIO, STRAY_SHARE = 12.0, 0.05
# Two accounts are rivals if their scores are this close and this share of their labels differ.
RIVAL_SCORE, RIVAL_LABELS = 0.05, 0.35


@dataclass(frozen=True)
class Signs:
    """How far the parts were from where they were expected, and how well the rows then fitted."""

    reshape: float
    shift: float
    misfit: float

    @classmethod
    def of(cls, fit: Fit) -> Self:
        weights = fit.shares.mean(axis=1)
        moves = (fit.mixture.means - fit.start.means) @ fit.start.whitener
        shift = weights @ moves
        gap = fit.start.gap
        return cls(
            reshape=float(np.sqrt(weights @ ((moves - shift) ** 2).sum(axis=1)) / gap),
            shift=float(np.linalg.norm(shift) / gap),
            misfit=float(np.log1p(fit.distances.min(axis=0)).mean()),
        )


@dataclass(frozen=True)
class Health:
    """The usual signs so far, and the doubt, if any, that labels have yet to settle."""

    usual: Signs
    n_steps: int = 0
    doubt: str | None = None

    def after(self, fit: Fit, doubt: str | None) -> Self:
        new, usual = Signs.of(fit), self.usual
        gain = max(1 / (self.n_steps + 1), 0.2)
        signs = Signs(
            reshape=float(np.sqrt((1 - gain) * usual.reshape**2 + gain * new.reshape**2)),
            shift=float(np.sqrt((1 - gain) * usual.shift**2 + gain * new.shift**2)),
            misfit=0.7 * usual.misfit + 0.3 * new.misfit,
        )
        return type(self)(signs, self.n_steps + 1, doubt)

    def jump(self, fit: Fit, batch: Batch) -> str | None:
        signs, usual = Signs.of(fit), self.usual
        limit = np.clip(SUDDEN * usual.reshape, SMALL_RESHAPE, LARGE_RESHAPE)
        if signs.reshape > (limit if self.n_steps else FIRST_RESHAPE):
            return f"the classes jumped {signs.reshape:.0%} of the gap between them in one step"
        if signs.shift > max(LARGE_SHIFT, SUDDEN / 2 * usual.shift):
            centre = fit.shares.mean(axis=1) @ fit.mixture.means
            mirrored = normalise(fit.mixture.log_joint(2 * centre - batch.points))[1].mean()
            if mirrored > fit.log_likelihood - MIRROR_FIT:
                return "the batch jumped far, and fits as well with its classes turned round"
        return None

    def misfit(self, fit: Fit, n_wild: int) -> str | None:
        nearest: NDArray = fit.distances.min(axis=0)
        n_rows = len(nearest) + n_wild
        typical = max(np.expm1(self.usual.misfit), np.median(nearest), 1.0)
        n_strays = n_wild + (nearest > STRAY_RATIO * typical).sum()
        if n_strays > STRAY_SHARE * n_rows + 3:
            return f"{n_strays / n_rows:.0%} of the rows match no class"
        chance = 3.5 * max(np.log1p(nearest).std(), 0.5) / np.sqrt(n_rows)
        if Signs.of(fit).misfit - self.usual.misfit > max(MISFIT_RISE, chance):
            return "the batch does not have the shape of the classes"
        return None


def rivalry(best: Fit, rivals: list[Fit]) -> str | None:
    for rival in rivals:
        differing = (rival.labels != best.labels).mean()
        if rival.score > best.score - RIVAL_SCORE and differing > RIVAL_LABELS:
            return f"two accounts fit equally well, and differ on {differing:.0%} of the rows"
    return None
