"""Which gains are more than chance, and what to tell the user."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .methods import FEW_LABELS, RETRAINING, STANDARDISING, TRACKING, UNADAPTED
from .metrics import METRICS, defined, row_weights

N_RESAMPLES = 2000
# In standard errors, a change within one period that chance hardly ever gives.
PLAIN = 3.0


class Outcome(NamedTuple):
    """A period's scored rows: their classes, and where each method was right."""

    truth: np.ndarray
    hits: dict[str, np.ndarray]


class Gain(NamedTuple):
    """A mean gain, and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """Paired comparisons in `metric`, which is accuracy or balanced accuracy."""

    outcomes: list[Outcome]
    metric: str
    min_gain: float

    def gain(self, method: str, over: str = UNADAPTED) -> Gain:
        """The interval is a two-stage bootstrap's: it draws periods, then the noise of their rows.

        A period's rows share its drift, so many rows do not make up for a gain that comes and goes.
        """
        gains, errors, sizes = self._by_period(method, over)
        rng = np.random.default_rng(0)
        drawn = rng.integers(len(gains), size=(N_RESAMPLES, len(gains)))
        means = np.average(rng.normal(gains[drawn], errors[drawn]), axis=1, weights=sizes[drawn])
        return Gain(np.average(gains, weights=sizes), *np.quantile(means, [0.025, 0.975]))

    def beats(self, method: str, other: str) -> bool:
        gain = self.gain(method, other)
        return gain.mean >= self.min_gain and (gain.low > 0 or self._has_set_in(method, other))

    def _has_set_in(self, method: str, other: str) -> bool:
        """A plain gain in the latest period, and a plain loss in none.

        The bootstrap would miss a drift that began lately, and that is the one that matters most.
        """
        gains, errors, _ = self._by_period(method, other)
        return gains[-1] > PLAIN * errors[-1] and (gains >= -PLAIN * errors).all()

    def _by_period(self, method: str, over: str) -> np.ndarray:
        """The gains, McNemar's standard errors for them, and the numbers of rows."""
        changes = [
            row_weights(truth, self.metric) * (1.0 * hits[method] - hits[over])
            for truth, hits in self.outcomes
            if self.metric in defined(truth)
        ]
        return np.array([(each.sum(), np.linalg.norm(each), len(each)) for each in changes]).T

    def best(self, simplest: str, *costlier: str) -> str:
        """A costlier method must earn its place, against not adapting and against the best yet."""
        chosen = simplest
        for method in costlier:
            was_run = method in self.outcomes[0].hits
            if was_run and self.beats(method, UNADAPTED) and self.beats(method, chosen):
                chosen = method
        return chosen


def advise(comparison: Comparison, means: pd.Series, n_labels: int) -> tuple[str, str]:
    """The method to use, and one sentence that says so. `means` has each method's score."""
    free = comparison.best(UNADAPTED, STANDARDISING, TRACKING)
    paid = comparison.best(free, FEW_LABELS, RETRAINING)
    metric, score = METRICS[comparison.metric], means.map("{:.1%}".format)
    with_labels = {
        FEW_LABELS: f"cdot with {n_labels} label{'s' * (n_labels != 1)} a period",
        RETRAINING: "retraining on all of each period's labels",
    }
    raised, leader = f"raised {metric} from {score[UNADAPTED]} to", means.idxmax()
    if paid == UNADAPTED and means[leader] - means[paid] > comparison.min_gain:
        return paid, (
            f"Do not adapt on this evidence: the best method, {leader}, {raised} {score[leader]}, "
            "but that may be chance."
        )
    if paid == UNADAPTED:
        return paid, (
            f"Do not adapt: the classifier as it is had {score[paid]} {metric}, and no method "
            "gained enough to be worth it."
        )
    if free == UNADAPTED:
        return paid, (
            f"Do not adapt without labels, which gave no clear gain, but {with_labels[paid]} "
            f"{raised} {score[paid]}."
        )
    action = "Use cdot" if free == TRACKING else "Standardise each batch"
    more = "" if paid == free else f", and {with_labels[paid]} reached {score[paid]}"
    return free, f"{action}: with no new labels it {raised} {score[free]}{more}."
