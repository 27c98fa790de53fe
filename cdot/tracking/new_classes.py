"""A label that the source lacks adds a class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .classifier import Labelled
from .features import Rows
from .inputs import UNLABELLED
from .models.retrained import Retrained
from .motion import Momentum
from .source import Source
from .track import Track


@dataclass(frozen=True)
class Enlargement:
    """A source that has gained rows of new classes. `recode` is where each old class now stands."""

    source: Source
    recode: NDArray

    @classmethod
    def of(cls, track: Track, rows: Rows, known: NDArray, recode: NDArray, seed: int) -> Self:
        """`known` is in the new order of the classes."""
        old, members = track.source, _members(track, rows, known, recode)
        is_new = members != UNLABELLED
        shares = np.bincount(members[is_new], minlength=recode.max() + 1) / (len(rows) + 1)
        shares[recode] = old.shares * max(1 - shares.sum(), 0.5)
        source = Source.fit(
            np.vstack([old.values, track.carry_back(rows[is_new.nonzero()[0]].bare).values]),
            np.r_[recode[old.labels], members[is_new]],
            shares=shares / shares.sum(),
            is_category=track.monitor.usual.is_category,
            drifting=old.space.columns if old.is_named else None,
            max_rows=len(old.values) + len(rows),
            settings=track.settings,
            seed=seed,
            encoding=old.ensemble.encoding,
        )
        theirs = old.user_classifier
        theirs = theirs and replace(theirs, added=_added(theirs.added, recode, len(shares)))
        return cls(replace(source, user_classifier=theirs), recode)

    def __call__(self, track: Track) -> Track:
        """A track from which the next step can start. Only that step fits its drift models."""
        source, start = self.source, Track.start(self.source, track.settings, track.monitor.usual)
        carried = track.carry(Rows(source.values)).values
        mixture = source.mixture_of(carried[:, source.space.columns])
        models = dict(start.models)
        if isinstance(last := track.models.get(Retrained.name), Retrained):
            taught = replace(last.taught, labels=self.recode[last.taught.labels])
            original = Labelled(
                last.ensemble.encoding(source.values), source.labels, source.row_weights
            )
            models[last.name] = Retrained(taught, source.ensemble.retrained(original + taught))
        return replace(
            start,
            models=models,
            belief=replace(track.belief, weights=start.belief.weights),
            mixture=mixture,
            earlier_mixture=mixture,
            momentum=Momentum.none(mixture),
            monitor=replace(track.monitor, baseline=start.monitor.baseline),
        )


def _members(track: Track, rows: Rows, known: NDArray, recode: NDArray) -> NDArray:
    """The new class of each row: its label, or else the nearest if no old class explains it."""
    source, mixture = track.source, track.mixture
    embedded = source.embed(rows.values, mixture)
    points = embedded @ mixture.whitener
    added = np.setdiff1d(known, [UNLABELLED, *recode])
    centres = np.array([points[known == label].mean(axis=0) for label in added])
    to_new = np.array([((points - centre) ** 2).sum(axis=1) for centre in centres])
    to_old = mixture.distances(embedded).min(axis=1)
    usual = source.mixture.distances(source.embed(source.values, source.mixture)).min(axis=1)
    joins = (known == UNLABELLED) & (
        to_old > np.maximum(to_new.min(axis=0), np.quantile(usual, 0.99))
    )
    labelled = np.where(np.isin(known, added), known, UNLABELLED)
    return np.where(joins, added[to_new.argmin(axis=0)], labelled)


def _added(before: tuple[int, ...], recode: NDArray, n_classes: int) -> tuple[int, ...]:
    return tuple(np.setdiff1d(np.arange(n_classes), np.delete(recode, before)).tolist())
