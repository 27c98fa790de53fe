"""The default method: one immutable state, and the step that leads to the next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from . import labelling, resting
from .calibration import Calibration
from .coupling import Solver
from .health import Health, Signs, rivalry
from .mixture import Mixture, normalise, without_outliers
from .motion import Momentum, affine_image, moved, turns
from .registration import Batch, Fit, Registration
from .report import StepReport
from .resting import Account
from .sampling import is_tame
from .source import Source

REASONS: dict[Account, str] = {
    "still": "the batch looks like the source",
    "shifted": "the classes have shifted together",
    "recalibrated": "the columns have changed their zeros or gains",
    "reshaped": "the classes were followed as they moved",
}
# In nats a row: the head starts of a velocity that has forecast well, and of the source's shape.
MOMENTUM_CREDIT, SHAPE_CREDIT = 0.1, 0.1
# In standard deviations a column.
SMALL_RECALIBRATION = 0.4


@dataclass(frozen=True)
class Track:
    """Where the classes are now.

    `mixture` follows every batch. It labels rows only when the `account` is "reshaped": while the
    source, moved by `shift` or read through `calibration`, and weighted by `weights`, explains the
    batches, its experts do. `overruled` is set while labels have shown them to be wrong.
    """

    source: Source
    mixture: Mixture
    momentum: Momentum
    health: Health
    account: Account
    shift: NDArray
    weights: NDArray
    calibration: Calibration | None = None
    overruled: bool = False

    @classmethod
    def start(cls, source: Source) -> Self:
        mixture = source.mixture
        shift = np.zeros(mixture.means.shape[1])
        misfit = mixture.membership @ mixture.weights @ source.usual_misfit[:, 0]
        health = Health(Signs(0.0, 0.0, float(misfit)))
        return cls(source, mixture, Momentum.none(mixture), health, "still", shift, mixture.weights)

    @cached_property
    def present(self) -> Mixture:
        """The mixture as the current account has it."""
        if self.account in ("recalibrated", "reshaped"):
            return self.mixture
        return self.source.mixture.at(self.source.mixture.means + self.shift, self.weights)

    @property
    def labels(self) -> NDArray:
        return self.source.labels

    @property
    def shares(self) -> NDArray:
        return self.mixture.membership @ self.mixture.weights

    @property
    def mapped(self) -> NDArray:
        return self.carry(self.source.rows, self.source.labels)

    @property
    def in_doubt(self) -> bool:
        return self.health.doubt is not None

    @property
    def row_width(self) -> int:
        return self.source.rows.shape[1] + self.mixture.row_width

    def embed(self, rows: NDArray) -> NDArray:
        return self.source.space.embed(rows)

    def proba(self, rows: NDArray) -> NDArray:
        if self.account == "reshaped":
            proba = self.mixture.proba(self.embed(rows)) ** (1 / self.source.temperature)
            return proba / proba.sum(axis=1, keepdims=True)
        if self.calibration:
            rows = self.calibration.undo(rows)
        return self.source.proba(rows, self.shift, self.weights)

    def interest(self, rows: NDArray) -> NDArray:
        """How much each row's label would tell: the unsure ones most, unless all are in doubt."""
        if self.in_doubt:
            return np.ones(len(rows))
        return 1.1 - self.proba(rows).max(axis=1)

    def carry(self, rows: NDArray, labels: NDArray | None = None) -> NDArray:
        if self.calibration:
            return self.calibration.apply(rows)
        return self._carry(rows, self.source.mixture, self.present, labels)

    def carry_back(self, rows: NDArray) -> NDArray:
        if self.calibration:
            return self.calibration.undo(rows)
        return self._carry(rows, self.present, self.source.mixture)

    def forecast(self) -> Self:
        if self.account in ("still", "recalibrated") or not self.momentum.is_useful:
            return self
        shift = self.shift + self.mixture.weights @ self.momentum.velocity
        return replace(self, mixture=self._ahead(), shift=shift)

    def advance(self, rows: NDArray, known: NDArray, solver: Solver) -> tuple[Self, StepReport]:
        """Fit the rival accounts of a batch, and take the simplest one that explains it."""
        whole = Batch(rows, self.embed(rows), known)
        usable = is_tame(whole.points) | whole.labelled
        batch = Batch(rows[usable], whole.points[usable], known[usable])
        registration = Registration(self.source, batch, solver, self.mixture.weights)
        best, *rivals = self._rival_fits(registration)
        corrected = self._corrected(registration, best)
        best, figures = registration.couple(corrected or best)

        overruled, rest = self._is_overruled(batch, best), None
        if not overruled:
            was_still, doubted = self.account == "still", self._doubts(batch, best)
            rest = resting.simplest_account(self.source, batch, best, was_still, doubted)
        source = self.source.having_seen(batch.points)
        track = replace(self._follow(batch, best, rest), source=source, overruled=overruled)
        if corrected:
            track = replace(track, momentum=Momentum.none(self.mixture))

        doubt = self.health.doubt or self._concern(batch, best, rivals, rest, (~usable).sum())
        proba = track.proba(batch.rows)
        if batch.labelled.any():
            doubt = labelling.doubt_after_labels(doubt, batch, proba, source)
        track = replace(track, health=self.health.after(best, doubt))
        return track, StepReport(
            status="ok" if doubt is None else "uncertain",
            reason=self._reason(track),
            drift=self._distance_to(track),
            class_shares=tuple(proba.mean(axis=0).tolist()),
            **figures,
        )

    def _rival_fits(self, registration: Registration) -> list[Fit]:
        """From where the parts are and where they are heading, with usual or new shares."""
        starts = [(self.mixture, 0.0)]
        if self.momentum.is_useful:
            starts.append((self._ahead(), MOMENTUM_CREDIT * self.momentum.is_proven))
        expected, credit = starts[-1]
        if self.account == "reshaped" and (image := affine_image(self.source.mixture, expected)):
            starts.append((image, credit + SHAPE_CREDIT))
        fits = []
        for start, credit in starts:
            usual = start.at(start.means, self.source.mixture.weights)
            hinted = registration.hints_at_other_shares(usual)
            for free_shares in (False, True) if hinted else (False,):
                fit = registration.fit(usual, free_shares)
                fits.append(replace(fit, score=fit.score + credit))
        return sorted(fits, key=lambda fit: -fit.score)

    def _corrected(self, registration: Registration, best: Fit) -> Fit | None:
        """A better fit that starts from the labelled rows, where `best` is in question."""
        batch = registration.batch
        if not batch.labelled.any():
            return None
        source, proba = self.source, best.mixture.proba(batch.points)
        wrong = labelling.contradict(batch, proba, source.error)
        wrong = wrong or not labelling.bear_out(batch, proba, source)
        if wrong or self._doubts(batch, best):
            return labelling.corrected_fit(registration, best, self.mixture)
        return None

    def _doubts(self, batch: Batch, fit: Fit) -> bool:
        return bool(self.in_doubt or self.health.jump(fit, batch) or self.health.misfit(fit, 0))

    def _is_overruled(self, batch: Batch, best: Fit) -> bool:
        if not batch.labelled.any():
            return self.overruled
        source, rows, shift = self.source, batch.rows, 0 * self.shift
        if self.calibration and (calibration := resting.recalibrated(source, batch).calibration):
            rows = calibration.undo(rows)
        elif self.account != "still":
            shift = resting.at_rest(source, batch, best).shift
        proba = source.proba(rows, shift, source.mixture.weights)
        n_right = [
            (each.argmax(axis=1) == batch.known).sum()
            for each in (proba, best.mixture.proba(batch.points))
        ]
        beaten = bool(n_right[0] < n_right[1])
        return beaten and (self.overruled or labelling.contradict(batch, proba, source.error))

    def _follow(self, batch: Batch, fit: Fit, rest: resting.Rest | None) -> Self:
        track = replace(self, account="reshaped", calibration=None)
        if rest is not None:
            fit = resting.leashed(self.source, batch, fit, rest)
            weights = resting.trusted_weights(self.source, rest)
            shift = 0 * rest.shift if rest.calibration else rest.shift
            track = replace(
                self,
                account=rest.account,
                shift=shift,
                weights=weights,
                calibration=rest.calibration,
            )
        shares = without_outliers(fit.shares, fit.distances)[0]
        momentum = self.momentum.after(self.mixture, fit.mixture.means)
        return replace(track, mixture=fit.mixture.renewed(batch.points, shares), momentum=momentum)

    def _concern(
        self, batch: Batch, best: Fit, rivals: list[Fit], rest: resting.Rest | None, n_wild: int
    ) -> str | None:
        """Why this step cannot be trusted, if there is a reason."""
        if rest is not None and (rest.account == "still" or self._is_near(rest.calibration)):
            return None if rest.fits and not n_wild else self.health.misfit(best, n_wild)
        concern = self.health.misfit(best, n_wild)
        if not self.source.clustered:
            return concern
        return concern or self.health.jump(best, batch) or rivalry(best, rivals)

    def _is_near(self, calibration: Calibration | None) -> bool:
        """A small change of the sensors is no jump, however far it moves the rows' logarithms."""
        if calibration is None:
            return False
        rows, columns = self.source.rows, self.source.space.columns
        moves = (calibration.apply(rows) - self.mapped)[:, columns]
        spreads = (rows.std(axis=0) * calibration.gains)[columns]
        return bool(np.mean((moves / (spreads + 1e-300)) ** 2) < SMALL_RECALIBRATION**2)

    def _reason(self, track: "Track") -> str:
        if track.health.doubt is None:
            return REASONS[track.account]
        carried = track.health.doubt == self.health.doubt
        return track.health.doubt + " (an earlier doubt that no labels have settled)" * carried

    def _ahead(self) -> Mixture:
        return moved(self.mixture, self.mixture.means + self.momentum.velocity)

    def _distance_to(self, other: "Track") -> float:
        moves = other.present.means - self.present.means
        spread = self.source.experts.points.var(axis=0).sum() or 1.0
        return float(np.sqrt(other.present.weights @ (moves**2).sum(axis=1) / spread))

    def _carry(
        self, rows: NDArray, start: Mixture, end: Mixture, labels: NDArray | None = None
    ) -> NDArray:
        """Move each row with the parts that it belongs to, which is smooth in the row."""
        points = self.embed(rows)
        log_joint = start.log_joint(points)
        shares = normalise(log_joint if labels is None else log_joint + start.barrier(labels))[0]
        moves = shares.T @ (end.means - start.means)
        if (turn := turns(start, end.means)) is not None:
            for share, mean, matrix in zip(shares, start.means, turn, strict=True):
                moves += share[:, None] * ((points - mean) @ (matrix.T - np.eye(len(mean))))
        return self.source.space.move(rows, moves)
