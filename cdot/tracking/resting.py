"""The simplest accounts of a batch: the source as it was, shifted, or read by changed sensors."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration
from .mixture import normalise, without_outliers
from .registration import Batch, Fit, estimate_weights, share_evidence
from .source import Source

Account = Literal["still", "shifted", "recalibrated", "reshaped"]

# The excess misfit, as a log-ratio of squared distances, that the source is allowed. Classes that
# are not clusters get more: there a moved batch is as likely a new season as a drifted sensor.
TOLERANCE, UNCLUSTERED_TOLERANCE = 0.15, 0.8
STANDARD_ERRORS, LEAST_STAKE = 3.5, 0.3
# In nats a row: how much better than the unmoved source an account must fit.
MOTION_PRICE = 0.05
# The source may take over from the moving mixture only if their parts are within this share of the
# gap between classes, and this share of their labels agree. A symmetric cloud that has turned looks
# like the source too, and so does one in which a class hides in another.
NEARNESS, AGREEMENT = 0.5, 0.8
# It also takes over from a mixture that fits this many nats a row worse, unless that one has come
# here by sound steps and the source would turn most of its labels round.
CLEAR_LEAD = 0.3
# While the source holds, the moving mixture is pulled back unless they agree on this share.
LEASH = 0.85
# The evidence of new class shares, in standard deviations, at which predictions allow for them.
CONVINCING = 5.0
# The weight in the blend at which the mixture needs no other expert.
SOLE_EXPERT = 0.9


@dataclass(frozen=True)
class Rest:
    """The source's own mixture, moved by `shift` and reweighted, set against a batch.

    `excess` is how much worse the rows fit than held-out rows of the source did.
    """

    account: Account
    shift: NDArray
    weights: NDArray
    shares: NDArray
    distances: NDArray
    log_likelihood: float
    labels: NDArray
    excess: float
    fits: bool
    calibration: Calibration | None = None

    def agreement(self, fit: Fit) -> float:
        return float((self.labels == fit.labels).mean())


def simplest_account(
    source: Source, batch: Batch, tracked: Fit, was_still: bool, doubted: bool
) -> Rest | None:
    """The first that explains the batch, of the unmoved, shifted and recalibrated source."""

    def may_take_over(rest: Rest) -> bool:
        if not source.clustered or (was_still and rest.account == "still"):
            return True
        lead = rest.log_likelihood - tracked.log_likelihood
        if lead > max(CLEAR_LEAD, 10 / len(batch.points)):
            return doubted or rest.agreement(tracked) > 0.5
        apart = tracked.mixture.means - source.mixture.means - rest.shift
        near = np.sqrt(source.mixture.mean_square(apart)) < NEARNESS * source.mixture.gap
        return near and rest.agreement(tracked) > AGREEMENT

    def explains(rest: Rest) -> bool:
        lead = tracked.log_likelihood - rest.log_likelihood
        return rest.fits and lead < _telling_lead(source, len(batch.points))

    still = at_rest(source, batch)
    unbeaten = still.log_likelihood > tracked.log_likelihood - MOTION_PRICE
    if (explains(still) or unbeaten) and may_take_over(still):
        return still
    shifted = at_rest(source, batch, tracked)
    gains = shifted.log_likelihood > still.log_likelihood + MOTION_PRICE
    if not source.clustered:
        return shifted if gains and shifted.excess < still.excess / 2 else still
    if explains(shifted) and may_take_over(shifted):
        return still if not gains and may_take_over(still) else shifted
    # Free gains can mimic a small motion, so they must explain more than the motion does.
    rest = recalibrated(source, batch)
    gains = rest.log_likelihood > tracked.log_likelihood + MOTION_PRICE
    return rest if rest.fits and gains and may_take_over(rest) else None


def recalibrated(source: Source, batch: Batch) -> Rest:
    """The unmoved source, under the change of sensors that fits the batch best."""
    space, found = source.space, []
    for calibration in Calibration.candidates(space, source.quantiles, batch.rows):
        rows = calibration.undo(batch.rows)
        points = space.embed(rows)
        rest = at_rest(source, Batch(rows, points, batch.known))
        # Likelihoods compare only as densities of the batch's own points.
        stretch = (space.log_jacobian(rows) - space.log_jacobian(batch.rows)).mean()
        stretch -= np.log(calibration.gains[space.columns]).sum()
        rest = replace(
            rest,
            account="recalibrated",
            shift=(batch.points - points).mean(axis=0),
            log_likelihood=rest.log_likelihood + stretch,
            calibration=calibration,
        )
        found.append(rest)
    return max(found, key=lambda rest: rest.log_likelihood)


def at_rest(source: Source, batch: Batch, tracked: Fit | None = None) -> Rest:
    """The source where it was or, given the `tracked` fit, shifted as far as that has gone."""
    mixture, points = source.mixture, batch.points
    weights, shift = mixture.weights, np.zeros(points.shape[1])
    free_shares = tracked is None or tracked.free_shares
    if tracked is not None and not source.clustered:
        # Without clusters, a shift would pass for new class shares.
        free_shares, shift = False, points.mean(axis=0) - weights @ mixture.means
    elif tracked is not None:
        weights = tracked.mixture.weights
        shift = tracked.shares.mean(axis=1) @ (tracked.mixture.means - mixture.means)
    score = mixture.scorer(points)
    log_densities, distances = score(mixture.means + shift)
    for _ in range(5 if free_shares else 0):
        shares = normalise(log_densities + np.log(weights)[:, None])[0]
        weights = estimate_weights(shares, mixture.weights)
        if tracked is not None:
            shift = points.mean(axis=0) - shares.mean(axis=1) @ mixture.means
            log_densities, distances = score(mixture.means + shift)
    log_joint = log_densities + np.log(weights)[:, None]
    parts = log_joint.argmax(axis=0)
    excess, error = source.excess_misfit(points - shift, distances, parts)
    return Rest(
        account="still" if tracked is None else "shifted",
        shift=shift,
        weights=weights,
        shares=normalise(log_joint + mixture.barrier(batch.known))[0],
        distances=distances,
        log_likelihood=float(normalise(log_joint)[1].mean()),
        labels=mixture.labels[parts],
        excess=float(excess.max()),
        fits=bool((excess < np.maximum(_tolerance(source), STANDARD_ERRORS * error)).all()),
    )


def _telling_lead(source: Source, n_rows: int) -> float:
    """In nats a row, the lead at which the moving mixture wins although the source still fits.

    Large batches show a move long before it spoils the fit. That counts only where the mixture is
    the source's best classifier, and beyond what its free numbers would gain by chance.
    """
    mixture = source.mixture
    if source.experts.blend[0] < SOLE_EXPERT:
        return np.inf
    n_parts, d = mixture.means.shape
    n_free = mixture.means.size + (1 if mixture.tied else n_parts) * d**2 / 2
    return CLEAR_LEAD / 2 + mixture.means.size / n_rows + n_free / len(source.labels)


def _tolerance(source: Source) -> NDArray:
    """For the two misfits. Between many parts, a harmful move is a small share of the distance."""
    if not source.clustered:
        return np.full(2, UNCLUSTERED_TOLERANCE)
    n_parts, d = source.mixture.means.shape
    # Little is lost by leaving a source whose best expert is the mixture itself.
    at_stake = max(1 - source.experts.blend[0], LEAST_STAKE)
    return TOLERANCE * at_stake * np.array([1, min(1, 3 / min(n_parts, d + 1))])


def leashed(source: Source, batch: Batch, tracked: Fit, rest: Rest) -> Fit:
    """The tracked fit or, where it strays from a source that holds, one from the source's labels.

    The moving mixture keeps learning meanwhile, so that it is ready when a slow drift tells.
    """
    if source.clustered and rest.agreement(tracked) > LEASH:
        return tracked
    shares = without_outliers(rest.shares, rest.distances)[0]
    prior = source.mixture.counts[:, None] / 4
    total = shares @ batch.points + prior * (source.mixture.means + rest.shift)
    means = total / (shares.sum(axis=1, keepdims=True) + prior)
    mixture = tracked.start.at(means, rest.weights)
    return replace(tracked, mixture=mixture, shares=rest.shares, distances=rest.distances)


def trusted_weights(source: Source, rest: Rest) -> NDArray:
    """Where classes are not clusters, a new season passes for new class shares: keep the old."""
    changed = source.clustered and share_evidence(source, rest.shares) > CONVINCING
    return rest.weights if changed else source.mixture.weights
