"""Fit the mixture to a batch, by alternating a transport plan with a motion."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from .coupling import ROUGH_TOL, Solver
from .inputs import UNLABELLED
from .mixture import Mixture, normalise, without_outliers
from .motion import MotionField, moved
from .source import Source

# The rounds in which everything moves together, and then those in which parts may go their own way.
COMMON_ROUNDS, OWN_ROUNDS = 9, 6
# The rounds end early on a squared step of this share of the batch mean's sampling variance.
SETTLED = 0.05
# In nats a row: the price of other class shares (by their divergence), and of a change of shape.
SHARES_PRICE, SHAPE_PRICE = 0.15, 0.15
# The evidence of new class shares, in standard deviations, at which they get a fit of their own.
WORTH_TRYING = 3.0
# Past this divergence, the usual shares may guide the motion but are not forced on the rows.
PLAINLY_OTHER_SHARES = 0.1
# How much less a part trusts its own apparent move, for each dimension per source row behind it.
# The rest of the move goes into a tied covariance, as noise. It would bend a part's own.
CAUTION = 2.0
# No one label can count against a fit by more than this many nats, since labels may be wrong.
WORST_LABEL = 5.0


@dataclass(frozen=True)
class Batch:
    """Rows, the same embedded, and their class codes where known."""

    rows: NDArray
    points: NDArray
    known: NDArray

    @property
    def labelled(self) -> NDArray:
        return self.known != UNLABELLED


@dataclass(frozen=True)
class Fit:
    """One account of a batch.

    Attributes
    ----------
    start : where the parts were expected.
    mixture : the parts where this account puts them, weighted by their shares of the batch.
    shares : (parts, rows): how each row is shared among the parts.
    distances : (parts, rows) squared Mahalanobis distances.
    log_likelihood : of the mean row, without its label.
    score : what rival accounts are ranked by.
    """

    start: Mixture
    mixture: Mixture
    shares: NDArray
    distances: NDArray
    log_likelihood: float
    score: float
    free_shares: bool

    @property
    def labels(self) -> NDArray:
        return (self.mixture.membership @ self.shares).argmax(axis=0)


@dataclass(frozen=True)
class Registration:
    """What all the rival fits of one step have in common."""

    source: Source
    batch: Batch
    solver: Solver
    last_weights: NDArray

    def fit(self, start: Mixture, free_shares: bool, recentre: bool = True) -> Fit:
        """Move `start` onto the batch, either keeping the source's shares or estimating them."""
        usual, points = self.source.mixture.weights, self.batch.points
        weights = (usual + self.last_weights) / 2 if free_shares else usual
        means = start.means
        if recentre and not free_shares:
            means = means + points.mean(axis=0) - usual @ means
        mover = _Mover(start, points, self.source)
        mixture, score = start, start.scorer(points)
        deforms = self.source.clustered or self.batch.labelled.any()
        for own, n_rounds in ((False, COMMON_ROUNDS), (True, OWN_ROUNDS * deforms)):
            for index in range(n_rounds):
                log_densities, distances = score(means)
                log_joint = log_densities + np.log(weights)[:, None]
                shares = self._share_out(start, log_joint, free_shares, slack=1 + own)
                if free_shares:
                    weights = estimate_weights(shares, usual)
                means, before = mover.towards(shares, distances, own), means
                settled = start.mean_square(means - before) * len(points) < SETTLED
                if settled or index % 3 == 2:
                    mixture = moved(start, means)
                    if mixture.covariances is not start.covariances:
                        score = mixture.scorer(points)
                if settled:
                    break
        mixture = mixture.at(means, weights)
        return self._judge(start, mixture, *score(means), free_shares)

    def hints_at_other_shares(self, start: Mixture) -> bool:
        """Overconfident likelihoods miscount, so under them the change must be plain as well."""
        shares = normalise(start.log_joint(self.batch.points))[0]
        divergence = rel_entr(shares.mean(axis=1), start.weights).sum()
        plain = divergence > PLAINLY_OTHER_SHARES * (1 - 1 / self.source.temperature**2)
        return bool(plain and share_evidence(self.source, shares) > WORTH_TRYING)

    def couple(self, fit: Fit) -> tuple[Fit, dict[str, Any]]:
        """The step's coupling: the paper's problem (eq. 3), from the parts to the rows.

        The cost is the negative log-density, and the time term's anchor is where the motion model
        puts the parts. Also returns the solver's figures.
        """
        mixture = fit.mixture
        centre = self.batch.points.mean(axis=0)
        target = (self.batch.points - centre) @ mixture.whitener
        spread = np.sqrt(target.var(axis=0).sum()) + 1
        anchor = (mixture.means - centre) @ mixture.whitener / spread
        log_joint = mixture.log_joint(self.batch.points) + mixture.barrier(self.batch.known)
        coupling = self.solver.couple(
            anchor,
            target / spread,
            mixture.labels,
            tol=1e-3,
            cost=_cost(log_joint),
            anchor=anchor,
            source_weights=fit.shares.mean(axis=1),
        )
        return replace(fit, shares=coupling.plan / coupling.plan.sum(axis=0)), coupling.figures

    def _share_out(
        self, mixture: Mixture, log_joint: NDArray, free_shares: bool, slack: float
    ) -> NDArray:
        """The entropic plan whose marginal is within `slack` standard errors of the usual one."""
        if self.batch.labelled.any():
            log_joint = log_joint + mixture.barrier(self.batch.known)
        shares = normalise(log_joint)[0]
        if free_shares:
            return _softly_balanced(
                shares, self.source.mixture.weights, self.source.temperature - 1
            )
        usual, seen = self.source.mixture.weights, shares.mean(axis=1)
        band = slack / self.source.temperature**2 * np.sqrt(usual * (1 - usual) / shares.shape[1])
        # Rows that are torn between classes can make up the usual shares at little cost.
        classes = mixture.membership
        proba = classes @ shares
        torn = (proba * (1 - proba)).mean(axis=1)
        growth = np.clip(classes @ (usual - seen), -torn, torn) / (classes @ seen)
        marginal = np.clip(seen * (1 + growth[mixture.labels]), usual - band, usual + band)
        if np.abs(marginal - seen).sum() < ROUGH_TOL:
            return shares
        marginal = np.maximum(marginal, 1e-9)
        plan = self.solver.rough_plan(_cost(log_joint), marginal / marginal.sum())
        return plan / plan.sum(axis=0)

    def _judge(
        self,
        start: Mixture,
        mixture: Mixture,
        log_densities: NDArray,
        distances: NDArray,
        free_shares: bool,
    ) -> Fit:
        log_joint = log_densities + np.log(mixture.weights)[:, None]
        posterior, log_likelihoods = normalise(log_joint)
        usual = self.source.mixture.weights
        if rel_entr(posterior.mean(axis=1), usual).sum() > PLAINLY_OTHER_SHARES:
            shares = normalise(log_joint + mixture.barrier(self.batch.known))[0]
        else:
            shares = self._share_out(mixture, log_joint, free_shares, slack=2)
        noise = without_outliers(shares, distances)[1] / mixture.means.shape[1]
        moves = mixture.means - start.means
        label_fit = fit_of_labels((mixture.membership @ posterior).T, self.batch)
        score = log_likelihoods.mean() / self.source.temperature + label_fit
        score -= SHAPE_PRICE * np.log1p(start.mean_square(moves - usual @ moves) / noise)
        if free_shares:
            seen = shares.mean(axis=1)
            score -= SHARES_PRICE * min(rel_entr(seen, w).sum() for w in (usual, self.last_weights))
            score -= len(usual) / len(log_likelihoods)
        else:
            score -= SHARES_PRICE * rel_entr(self.last_weights, usual).sum()
        return Fit(
            start,
            mixture,
            shares,
            distances,
            float(log_likelihoods.mean()),
            float(score),
            free_shares,
        )


class _Mover:
    """From a plan to the parts' next places: the barycentric map, smoothed by the motion field."""

    def __init__(self, start: Mixture, points: NDArray, source: Source) -> None:
        self.start, self.points, self.field = start, points, MotionField(start)
        self.unwhitener = np.linalg.inv(start.whitener)
        n_parts, d = start.means.shape
        caution = CAUTION * d * n_parts / source.mixture.counts.sum() if start.tied else 0
        self.own_gain = 1 / (1 + caution)

    def towards(self, shares: NDArray, distances: NDArray, own: bool) -> NDArray:
        start = self.start
        shares, misfit = without_outliers(shares, distances)
        counts = shares.sum(axis=1) + 1e-6
        offsets = shares @ self.points - shares.sum(axis=1)[:, None] * start.means
        seen = offsets / counts[:, None] @ start.whitener
        noise = misfit / start.means.shape[1] + 1e-6
        doubt = noise / (start.counts + 0.1)
        if own:
            common, rest = self.field.split(seen, noise / counts, doubt)
            moves = common + self.own_gain * rest
        else:
            moves = self.field.common(seen, noise / counts + doubt)
        return start.means + moves @ self.unwhitener


def _softly_balanced(shares: NDArray, usual: NDArray, pull: float) -> NDArray:
    """Sinkhorn steps with the marginal relaxed to a penalty of `pull` times its divergence.

    Overconfident likelihoods would otherwise let one class swallow a neighbour that has drifted.
    """
    scaling = np.ones(len(usual))
    for _ in range(15 if pull else 0):
        seen = scaling * (shares @ (1 / (scaling @ shares))) / shares.shape[1]
        scaling = (scaling * usual / (seen + 0.2 * usual)) ** (pull / (pull + 1))
    return scaling[:, None] * shares / (scaling @ shares)


def estimate_weights(shares: NDArray, usual: NDArray) -> NDArray:
    """The parts' shares of a batch, with half a row a part in reserve so that none dies out."""
    counts = shares.sum(axis=1) + usual * len(usual) / 2
    return counts / counts.sum()


def share_evidence(source: Source, shares: NDArray) -> float:
    """The G-statistic of the batch's class counts against the source's shares, standardised."""
    classes = source.mixture.membership
    divergence = rel_entr(classes @ shares.mean(axis=1), classes @ source.mixture.weights).sum()
    freedom = len(classes) - 1
    return float((2 * shares.shape[1] * divergence - freedom) / np.sqrt(2 * freedom))


def fit_of_labels(proba: NDArray, batch: Batch) -> float:
    """The mean log-probability of the known labels, or 0 if there are none."""
    if not batch.labelled.any():
        return 0.0
    given = proba[batch.labelled, batch.known[batch.labelled]]
    return float(np.log(np.maximum(given, np.exp(-WORST_LABEL))).mean())


def _cost(log_joint: NDArray) -> NDArray:
    """Bounded, since a row that one part must take should not make the solver's scalings huge."""
    return np.minimum(log_joint.max(axis=0) - log_joint, 200.0)
