"""A finished plan of mass 1, in the solver's order, which is read a panel of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .arrays import Array, cast, namespace
from .kernel import (
    ClassGradient,
    Kernel,
    Logits,
    cut_rows,
    for_each_panel,
    over_rows,
    stored_panel_height,
)
from .memory import check_memory
from .problem import Problem


class Plan(ABC):
    problem: Problem

    @abstractmethod
    def panels(self, start: int, stop: int, dtype: Any) -> Iterator[tuple[slice, int, Array]]:
        """Rows of the plan, which the reader may overwrite, and the one class that they are of."""

    @abstractmethod
    def scale_columns(self, scaling: Array) -> None: ...

    @abstractmethod
    def add_outer(self, left: Array, right: Array) -> None:
        """Add a matrix of rank one. No other change may follow."""

    @abstractmethod
    def for_user(self) -> Array:
        """The whole matrix, in the user's order, mass and dtype."""

    def times(self, values: Array) -> Array:
        """P values, for a matrix of values."""
        shape = self.problem.shape[0], values.shape[1]
        out = namespace(values).empty(shape, dtype=values.dtype, device=values.device)

        def loop(start: int, stop: int) -> int:
            for rows, _, panel in self.panels(start, stop, values.dtype):
                out[rows] = panel @ values
            return 0

        over_rows(values, self.problem.shape, loop)
        return out

    def transposed_times(self, values: Array) -> Array:
        def loop(start: int, stop: int) -> Array:
            parts = self.panels(start, stop, values.dtype)
            return sum(cast(values[rows].T @ panel, precise) for rows, _, panel in parts)

        precise = namespace(values).float64
        return cast(over_rows(values, self.problem.shape, loop).T, values.dtype)

    def apply(self, values: Array, transpose: bool) -> Array:
        """The product of the user's plan, or its transpose, with a matrix in the user's order."""
        matrix = self.for_user()
        return (matrix.T if transpose else matrix) @ values

    def row_moments(self) -> tuple[Array, Array]:
        """P target, and the row sums."""
        target = self.problem.target
        ones = namespace(target).ones_like(self.problem.target_weights)
        moments = self.times(namespace(target).concat([target, ones[:, None]], axis=1))
        return moments[:, :-1], moments[:, -1]

    def column_sums(self) -> Array:
        weights = self.problem.source_weights
        return self.transposed_times(namespace(weights).ones_like(weights)[:, None])[:, 0]


@dataclass
class StoredPlan(Plan):
    """A matrix: the solver's own, or the one that the user was given."""

    problem: Problem
    matrix: Array
    is_users: bool = False

    def panels(self, start: int, stop: int, dtype: Any) -> Iterator[tuple[slice, int, Array]]:
        xp, height = namespace(self.matrix), stored_panel_height(self.matrix)
        for rows, group in cut_rows(start, stop, height, self.problem.classes):
            if not self.is_users:
                yield rows, group, xp.astype(self.matrix[rows], dtype, copy=True)
            else:
                panel = cast(self.problem.layout.select(self.matrix, rows), dtype)
                yield rows, group, panel / (self.problem.layout.mass or 1.0)

    def scale_columns(self, scaling: Array) -> None:
        self.matrix *= cast(scaling, self.matrix.dtype)

    def column_sums(self) -> Array:
        return self.matrix.sum(0, dtype=self.problem.target.dtype)

    def add_outer(self, left: Array, right: Array) -> None:
        left, right = cast(left, self.matrix.dtype), cast(right, self.matrix.dtype)

        def add(rows: slice) -> None:
            self.matrix[rows] += left[rows, None] * right

        for_each_panel(self.matrix, add)

    def for_user(self) -> Array:
        return self.matrix if self.is_users else self.problem.layout.restore(self.matrix)


@dataclass
class ImplicitPlan(Plan):
    """Rows of a kernel, each scaled to its mass after the columns have had their `scaling`.

    That is the plan which the last sweep measured. `later` is a scaling that came after it.
    """

    problem: Problem
    logits: Logits
    row_masses: Array
    scaling: Array
    height: int
    later: Array | float = 1.0
    outer: tuple[Array, Array] | None = None

    def panels(self, start: int, stop: int, dtype: Any) -> Iterator[tuple[slice, int, Array]]:
        problem, logits = self.problem, self.logits
        kernel = Kernel(problem.target, problem.shape, dtype, self.height, problem.classes)
        if (classes := logits.classes) is not None:
            offsets = cast(classes.rows, dtype), cast(classes.table, dtype)
            classes = ClassGradient(*offsets, classes.strength)
        points = cast(logits.pull, dtype), cast(logits.target, dtype)
        kernel.define(Logits(*points, logits.potential, classes=classes))
        scaling, final = cast(self.scaling, dtype), self.scaling * self.later
        for rows, group, panel in kernel.panels(start, stop):
            kernel.passes.rescale(panel, self.row_masses[rows] / (panel @ scaling), final, panel)
            if self.outer is not None:
                panel += cast(self.outer[0][rows, None], dtype) * cast(self.outer[1], dtype)
            yield rows, group, panel

    def scale_columns(self, scaling: Array) -> None:
        self.later = self.later * scaling

    def add_outer(self, left: Array, right: Array) -> None:
        self.outer = left, right

    def apply(self, values: Array, transpose: bool) -> Array:
        layout = self.problem.layout
        values = cast(values, namespace(values).result_type(values, self.logits.target))
        if transpose:
            product = self.transposed_times(values if layout.rows is None else values[layout.rows])
            return layout.restore_mass(layout.restore_columns(product.T).T)
        product = self.times(values if layout.columns is None else values[layout.columns])
        return layout.restore_mass(layout.restore_rows(product))

    def for_user(self) -> Array:
        like, layout = self.problem.target, self.problem.layout
        xp, (n, m) = namespace(like), layout.shape
        advice = "Use mapped, or apply(values) for its product with an array."
        check_memory(like, n * m * layout.dtype.itemsize, f"A {n:,} x {m:,} plan", advice)
        matrix = xp.empty((n, m), dtype=layout.dtype, device=like.device)
        dtype = xp.result_type(layout.dtype, self.logits.target.dtype)

        def loop(start: int, stop: int) -> int:
            for rows, _, panel in self.panels(start, stop, dtype):
                places = rows if layout.rows is None else layout.rows[rows]
                matrix[places] = layout.restore_columns(layout.restore_mass(panel))
            return 0

        over_rows(like, self.problem.shape, loop)
        return matrix
