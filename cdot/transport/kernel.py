"""The Gibbs kernel K: stored whole, or computed from the points a panel of rows at a time."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, cast, namespace
from .back_ends import fastest_forms
from .problem import Problem
from .threads import share_out

# BLAS repacks the target for each panel, so a panel needs some rows even where it outgrows a cache.
_CACHED_ENTRIES, _FEWEST_ROWS, _MOST_ENTRIES = 2**18, 48, 2**23
_DEVICE_ENTRIES = 2**27
_TEMPORARIES = 16


class ClassGradient(NamedTuple):
    """The class term's gradient in implicit form: min(ω(logit_ij + row_i + table_cj), strength).

    ω is Wright's omega function, and c is the class of row i.
    """

    rows: Array
    table: Array
    strength: float


class Logits(NamedTuple):
    """log K = scale (pull targetᵀ − the matrices − the class gradient) + potential − peaks."""

    pull: Array | None
    target: Array
    potential: Array
    scale: float = 1.0
    matrices: Sequence[Array] = ()
    classes: ClassGradient | None = None

    def exponentiate(self, passes: Any, rows: slice, group: int, out: Array) -> Array:
        """Write these rows of K, which are of one class if that matters. Return their peaks."""
        if self.pull is None:
            out[...] = 0
        else:
            passes.product(self.pull[rows], self.target.T, out)
        for matrix in self.matrices[1:]:
            out -= matrix[rows]
        if self.classes is not None:
            offsets, table, strength = self.classes
            passes.subtract_omega(out, offsets[rows], table[group], strength)
        first = self.matrices[0][rows] if self.matrices else None
        return passes.exponentiate(out, first, self.scale, self.potential)


def panel_height(like: Array, width: int, budget: float = math.inf) -> int:
    """The rows in a panel: as many as suit the device's caches, or fit a budget of bytes."""
    entries = _DEVICE_ENTRIES if getattr(like, "is_cuda", False) else _CACHED_ENTRIES
    entries = int(min(entries, budget / 8 / _TEMPORARIES))
    return max(entries // width, min(_FEWEST_ROWS, _MOST_ENTRIES // width), 1)


def stored_panel_height(matrix: Array) -> int:
    """A panel's temporaries stay smaller than a large matrix."""
    return panel_height(matrix, matrix.shape[1], max(matrix.nbytes, 2**25))


def cut_rows(
    start: int, stop: int, height: int, classes: Sequence[slice]
) -> Iterator[tuple[slice, int]]:
    """Runs of at most `height` rows that lie within one class, each with that class's number."""
    while start < stop:
        group = bisect_right(classes, start, key=lambda rows: rows.stop)
        end = min(start + height, stop, classes[group].stop if classes else stop)
        yield slice(start, end), group
        start = end


def over_rows(
    like: Array, shape: tuple[int, int], loop: Callable[[int, int], Any], work: float = 1.0
) -> Any:
    """The sum of `loop` over shares of the rows. `work` is an entry's time in nanoseconds."""
    # torch has threads of its own.
    return share_out(loop, shape[0], int(shape[0] * shape[1] * work) * isinstance(like, np.ndarray))


def for_each_panel(matrix: Array, visit: Callable[[slice], None]) -> None:
    """Visit the rows in threads, and few enough at a time that temporaries stay in cache."""
    height = stored_panel_height(matrix)

    def loop(start: int, stop: int) -> int:
        for rows, _ in cut_rows(start, stop, height, ()):
            visit(rows)
        return 0

    over_rows(matrix, matrix.shape, loop, work=0.3)


class Kernel:
    """K, with each row's largest entry at 1. `peaks` are known once a pass has read it."""

    logits: Logits

    def __init__(
        self, like: Array, shape: tuple[int, int], dtype: Any, height: int, classes: Sequence[slice]
    ) -> None:
        self.shape, self.dtype, self.height, self.classes = shape, dtype, height, classes
        self.peaks = namespace(like).zeros(shape[0], dtype=like.dtype, device=like.device)
        self.passes = fastest_forms(like, shape, dtype)[0]
        self.n_passes = 0

    def empty(self, *shape: int, dtype: Any = None) -> Array:
        like = self.peaks
        return namespace(like).empty(shape, dtype=dtype or self.dtype, device=like.device)

    def define(self, logits: Logits) -> None:
        self.logits = logits

    def panels(self, start: int, stop: int) -> Iterator[tuple[slice, int, Array]]:
        """Rows of K and their class. A panel lasts until the next."""
        scratch = self.empty(min(self.height, stop - start), self.shape[1])
        for rows, group in cut_rows(start, stop, self.height, self.classes):
            panel = scratch[: rows.stop - rows.start]
            self.peaks[rows] = self.logits.exponentiate(self.passes, rows, group, panel)
            yield rows, group, panel

    def run(self, loop: Callable[[int, int], Any], work: float = 1.0) -> Any:
        """One pass."""
        self.n_passes += 1
        return over_rows(self.peaks, self.shape, loop, work)

    def sweep(self, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
        """One Sinkhorn iteration: K v, and the transpose of K times (a / K v)."""
        row_sums = self.empty(self.shape[0], dtype=scaling.dtype)

        def loop(start: int, stop: int) -> Array:
            total = 0
            for rows, _, panel in self.panels(start, stop):
                row_sums[rows], column_sums = self.passes.sweep(panel, row_weights[rows], scaling)
                total += column_sums
            return total

        return row_sums, self.run(loop, work=0.15)

    def totals(self, values: Array, scaling: Array) -> Array:
        """K diag(scaling) values."""
        totals = self.empty(self.shape[0], values.shape[1])
        scaled = values * cast(scaling, self.dtype)[:, None]

        def loop(start: int, stop: int) -> int:
            for rows, _, panel in self.panels(start, stop):
                self.passes.product(panel, scaled, totals[rows])
            return 0

        if values.shape[1]:
            self.run(loop, work=0.3 + values.shape[1] / 50)
        return totals


class StoredKernel(Kernel):
    """K as a matrix, which the first pass after `define` builds while its rows are in cache."""

    def __init__(self, problem: Problem, dtype: Any) -> None:
        like, (n, m) = problem.target, problem.shape
        height = max(_CACHED_ENTRIES // m, 256) if isinstance(like, np.ndarray) else n
        super().__init__(like, (n, m), dtype, height, ())
        self.matrix, self.is_stale = self.empty(n, m), True

    def define(self, logits: Logits) -> None:
        self.logits, self.is_stale = logits, True

    def panels(self, start: int, stop: int) -> Iterator[tuple[slice, int, Array]]:
        height = self.height if self.is_stale else stop - start
        for first in range(start, stop, height):
            rows = slice(first, min(first + height, stop))
            panel = self.matrix[rows]
            if self.is_stale:
                self.peaks[rows] = self.logits.exponentiate(self.passes, rows, 0, panel)
            yield rows, 0, panel

    def run(self, loop: Callable[[int, int], Any], work: float = 1.0) -> Any:
        building = self.is_stale * (0.8 + self.logits.target.shape[1] / 50)
        result = super().run(loop, work + building)
        self.n_passes += self.is_stale
        self.is_stale = False
        return result

    def sweep(self, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
        if self.is_stale or self.height < self.shape[0]:
            return super().sweep(row_weights, scaling)
        self.n_passes += 1
        return self.passes.sweep(self.matrix, row_weights, scaling)

    def rescale(self, row_scaling: Array, column_scaling: Array, out: Array) -> None:
        """Write diag(u) K diag(v) to `out`, which may be K's own buffer."""

        def loop(start: int, stop: int) -> int:
            rows = slice(start, stop)
            self.passes.rescale(self.matrix[rows], row_scaling[rows], column_scaling, out[rows])
            return 0

        self.run(loop, work=0.2)


class StreamedKernel(Kernel):
    """K recomputed in every pass. So a sweep also gathers what the regularizers will ask for.

    The first sweep of a new kernel does not, as it is seldom the last.
    `carried` is the values whose `totals` will be asked for, if any.
    """

    def __init__(self, problem: Problem, dtype: Any, budget: float) -> None:
        height = panel_height(problem.target, problem.shape[1], budget)
        super().__init__(problem.target, problem.shape, dtype, height, problem.classes)
        self.carried: Array | None = None

    def define(self, logits: Logits) -> None:
        self.logits = logits
        self._last_sweep: tuple[Array, Array] | None = None
        self._gathered: tuple[Array, Array] | None = None

    def sweep(self, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
        is_first, self._last_sweep = self._last_sweep is None, (row_weights, scaling)
        return (super().sweep if is_first else self._gather)(row_weights, scaling)

    def totals(self, values: Array, scaling: Array) -> Array:
        return self._reading()[0] if values is self.carried else super().totals(values, scaling)

    def class_squares(self) -> Array:
        """(classes, m): the sum of the last sweep's squared plan over each class's rows."""
        return self._reading()[1]

    def _reading(self) -> tuple[Array, Array]:
        if self._gathered is None and self._last_sweep is not None:
            self._gather(*self._last_sweep)
        assert self._gathered is not None
        return self._gathered

    def _gather(self, row_weights: Array, scaling: Array) -> tuple[Array, Array]:
        xp, (n, m), passes = namespace(scaling), self.shape, self.passes
        row_sums, totals = self.empty(n, dtype=scaling.dtype), None
        if self.carried is not None:
            scaled = self.carried * cast(scaling, self.dtype)[:, None]
            totals = self.empty(n, scaled.shape[1])

        def loop(start: int, stop: int) -> Array:
            sums = xp.zeros((1 + len(self.classes), m), dtype=scaling.dtype, device=scaling.device)
            for rows, group, panel in self.panels(start, stop):
                row_sums[rows], column_sums = passes.sweep(panel, row_weights[rows], scaling)
                sums[0] += column_sums
                if totals is not None:
                    passes.product(panel, scaled, totals[rows])
                if self.classes:
                    u = row_weights[rows] / row_sums[rows]
                    sums[1 + group] += passes.column_squares(panel, u, scaling)
            return sums

        sums = self.run(loop)
        self._gathered = totals, sums[1:]
        return row_sums, sums[0]
