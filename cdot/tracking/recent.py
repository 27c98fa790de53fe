"""The latest batches, kept so that labels can come late, and rows can come singly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from .features import FARTHEST, Rows
from .inputs import UNLABELLED
from .sampling import stratified_sample
from .tracker import Tracker

# Two rows are the same if they are this many standard deviations apart in a mean column.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Batch:
    """The rows of one step, or of several steps that were too small to be taken alone.

    Attributes
    ----------
    before : the track before the batch.
    steps : those whose rows it holds.
    rows, known : a sample of the rows, and their labels.
    n_rows, n_latest : how many there were, and in the last of `steps`. A file of format 1 or 2
        kept none, and has None.
    others : the signatures of all rows, if the sample left some out.
    """

    before: Tracker
    steps: range
    rows: Rows
    known: NDArray
    n_rows: int | None
    n_latest: int = 0
    others: NDArray | None = None

    def with_rows_of(self, later: Self) -> Self:
        return replace(
            self,
            steps=range(self.steps.start, later.steps.stop),
            rows=self.rows + later.rows,
            known=np.r_[self.known, later.known],
            n_rows=len(self.rows) + len(later.rows),
            n_latest=len(later.rows),
        )

    def without_latest(self) -> Self:
        kept = slice(len(self.rows) - self.n_latest)
        return replace(self, rows=self.rows[kept], known=self.known[kept])

    def sampled(self, size: int, seed: int) -> Self:
        """With a copy of at most `size` rows, since the user may change theirs."""
        rng = np.random.default_rng([seed, self.steps[-1]])
        sample = stratified_sample(self.known == UNLABELLED, size, rng)
        others = self.others
        if others is None and len(sample) < len(self.rows):
            others = self._signatures(self.rows)
        return replace(self, rows=self.rows[sample], known=self.known[sample], others=others)

    def unmatched(self, rows: Rows) -> NDArray:
        """The positions of the `rows` that are not this batch's."""
        if not len(self.rows):
            return np.arange(len(rows))
        own = self._signatures(self.rows) if self.others is None else self.others
        return np.flatnonzero(_nearest(self._signatures(rows), own) < 0)

    def relabelled(self, rows: Rows, known: NDArray) -> Self:
        """With new labels for some of its rows. Labelled ones that the sample left out join it."""
        distinct, mine = np.unique(self._signatures(self.rows), axis=0, return_inverse=True)
        theirs = _nearest(self._signatures(rows), distinct)
        places = _numbered(mine.ravel()).get_indexer(_numbered(theirs))
        labels, added = self.known.copy(), np.flatnonzero((places < 0) & (known != UNLABELLED))
        labels[places[places >= 0]] = known[places >= 0]
        return replace(self, rows=self.rows + rows[added], known=np.r_[labels, known[added]])

    def _signatures(self, rows: Rows) -> NDArray:
        """Three fixed projections of each row, which single precision or a CSV does not change."""
        usual = self.before.monitor.usual
        centres, width = np.nan_to_num(usual.means), len(usual.means)
        scales = np.where(usual.deviations > 0, usual.deviations, np.maximum(np.abs(centres), 1))
        axes = np.sin(np.arange(1.0, 3 * width + 1) ** 2).reshape(3, width) / np.sqrt(width)
        signatures = np.empty((len(rows), 3), np.float32)
        for block in gen_batches(len(rows), 1 + 2**16 // width) if len(rows) else ():
            cells = np.clip((rows.values[block] - centres) / scales, -FARTHEST, FARTHEST)
            cells[np.isnan(cells)] = np.pi
            signatures[block] = np.arcsinh(np.einsum("ij,kj->ik", cells, axes))
        return signatures


def _nearest(signatures: NDArray, among: NDArray) -> NDArray:
    """Where each is in `among`, or -1."""
    distinct = ~pd.DataFrame(among).duplicated().to_numpy()
    found = KDTree(among[distinct]).query(signatures, distance_upper_bound=TOLERANCE)[1]
    return np.r_[np.flatnonzero(distinct), -1][found]


def _numbered(groups: NDArray) -> pd.MultiIndex:
    """Repeats of a row are matched in their order."""
    return pd.MultiIndex.from_arrays([groups, pd.Series(groups).groupby(groups).cumcount()])
