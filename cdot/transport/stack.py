"""A stack of problems of one shape, solved in one call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from . import checks
from .arrays import Array, namespace, to_host
from .descent import float32_resolves
from .memory import check_memory
from .solution import Solution
from .threads import borrowing_blas_threads, share_out

AXES = {
    **dict.fromkeys(["source", "target", "anchor", "cost"], 2),
    **dict.fromkeys(["labels", "source_weights", "target_weights"], 1),
}
"""The arguments of `solve` that may be stacked, and the axes that each has in one problem."""

# Beyond these, a problem gains more from threads and from annealing than it loses to Python.
_MOST_ENTRIES, _SHARPEST = 200_000, 1e4


def _figure(name: str) -> Any:
    return property(lambda solutions: solutions._figures(name))


@dataclass(frozen=True, eq=False)
class Solutions:
    """The attributes of a `Solution`, but for `trace`, each with a first axis along the stack.

    Figures such as `converged` and `gap` are NumPy vectors.
    """

    _like: Array = field(repr=False)
    _together: dict[str, np.ndarray] = field(repr=False)
    """Results for the whole stack, if it was solved as one."""
    _alone: dict[int, Solution] = field(repr=False)
    """The problems that were then solved by themselves."""
    _inputs: Any = field(repr=False, default=None)

    converged, n_iter, residual = _figure("converged"), _figure("n_iter"), _figure("residual")
    transport_cost, gap = _figure("transport_cost"), _figure("gap")

    @cached_property
    def plan(self) -> Array:
        return self._array("plan", lambda solution: solution.plan)

    @cached_property
    def mapped(self) -> Array | None:
        has_points = "mapped" in self._together or any(
            solution.mapped is not None for solution in self._alone.values()
        )
        return self._array("mapped", lambda solution: solution.mapped) if has_points else None

    @cached_property
    def potentials(self) -> tuple[Array, Array]:
        f = self._array("f", lambda solution: solution.potentials[0])
        return f, self._array("g", lambda solution: solution.potentials[1])

    @property
    def objective(self) -> Array:
        """A tensor to differentiate, where an argument of `solve` needs a gradient."""
        values = self._figures("objective")
        return values if self._inputs is None else self._inputs.attach(values, self)

    def apply(self, values: Array, *, transpose: bool = False) -> Array:
        """Each plan, or its transpose, times a matrix, or times its own of a stack of them."""
        plan = self.plan.mT if transpose else self.plan
        return plan @ namespace(plan).asarray(values, dtype=plan.dtype, device=plan.device)

    def _figures(self, name: str) -> np.ndarray:
        if not self._together:
            return np.array([getattr(solution, name) for solution in self._alone.values()])
        figures = self._together[name].copy()
        for index, solution in self._alone.items():
            figures[index] = getattr(solution, name)
        return figures

    def _array(self, name: str, read: Callable[[Solution], Array]) -> Array:
        xp = namespace(self._like)
        if not self._together:
            return xp.stack([read(solution) for solution in self._alone.values()])
        array = xp.asarray(self._together[name], device=self._like.device)
        for index, solution in self._alone.items():
            array[index] = read(solution)
        return array


def stacked_names(arguments: dict[str, Any]) -> list[str]:
    return [name for name, axes in AXES.items() if getattr(arguments[name], "ndim", 0) == axes + 1]


def solve_stack(
    arguments: dict[str, Any],
    solve_one: Callable[..., Solution],
    plain: tuple[float, float] | None,
) -> Solutions:
    """`plain` is `reg` and `tol`, for balanced problems with no regularizer."""
    names = stacked_names(arguments)
    counts = {name: len(arguments[name]) for name in names}
    if len(set(counts.values())) > 1 or not (count := counts[names[0]]):
        raise ValueError(f"A stack needs one or more problems, and as many in each: got {counts}.")

    def solved(index: int) -> Solution:
        try:
            return solve_one(**arguments | {name: arguments[name][index] for name in names})
        except ValueError as error:
            raise ValueError(f"Problem {index} of the stack: {error}") from None

    # The first problem also checks the arguments, and shows the shapes and the kind of array.
    first = solved(0)
    problem = first._plan.problem
    (n, m), dtype = problem.layout.shape, problem.layout.dtype
    subject = f"A stack of {count:,} plans of {n:,} x {m:,}"
    check_memory(problem.target, 3 * count * n * m * dtype.itemsize, subject, "Solve it in parts.")
    together: dict[str, np.ndarray] = {}
    if plain and n * m <= _MOST_ENTRIES:
        shape, result = (count, n, m), np.dtype(f"f{dtype.itemsize}")
        with borrowing_blas_threads(count * n * m), np.errstate(all="ignore"):
            together = _solve_together(arguments, shape, result, *plain)
    left = np.flatnonzero(~together["converged"]).tolist() if together else range(count)
    alone = {index: solved(index) if index else first for index in left}
    return Solutions(problem.offset, together, alone)


def _solve_together(
    arguments: dict[str, Any], shape: tuple[int, int, int], result: np.dtype, reg: float, tol: float
) -> dict[str, np.ndarray]:
    """Plain entropic transport, on the CPU. It leaves unconverged whatever is at all unusual."""
    from .fused_rounds import balance_each

    count, n, m = shape
    given = {
        name: to_host(checks.as_floats(name, value, None)).astype(float, copy=False)
        for name, value in arguments.items()
        if value is not None and name not in ("labels", "anchor")
    }
    a, b = (
        np.broadcast_to(given.get(f"{side}_weights", 1 / size), (count, size))
        for side, size in (("source", n), ("target", m))
    )
    mass, limits = a.sum(1, keepdims=True), np.finfo(result)
    usual = (a.min(1) > 0) & (b.min(1) > 1e-18 * b.max(1)) & np.isclose(a.sum(1), b.sum(1), 1e-5, 0)
    usual &= (limits.tiny**0.5 < mass[:, 0]) & (mass[:, 0] < limits.max**0.5)
    a, b = a / mass, b / b.sum(1, keepdims=True)
    logits_in, row_costs, column_costs, start, sharpness = _reduced_costs(given, a, b, reg)
    usual &= sharpness < _SHARPEST
    if "source" in given:
        usual &= np.isfinite(given["source"].sum((-2, -1)) + given["target"].sum((-2, -1)))
    if not usual.any():
        return {}
    working = np.float32 if float32_resolves(sharpness[usual].max(), tol) else np.float64
    logits = logits_in(working)
    logits[~usual], a[~usual], b[~usual], start[~usual] = 0, 1 / n, 1 / m, 0
    plan, columns, rows, errors = np.empty_like(logits), np.log(b) + start, 0 * a, np.empty(count)
    outputs = plan, columns, rows, errors
    share_out(balance_each, count, 10 * logits.size, logits, a, b, tol / 2, *outputs)

    f, g = reg * (rows + np.log(a * mass) + row_costs), reg * (columns + column_costs)
    column_sums = plan.sum(1, dtype=float)
    cost = np.vecdot(a, row_costs) + np.vecdot(column_sums, column_costs)
    cost -= np.vecdot(plan, logits).sum(1, dtype=float)
    together = {
        "f": f,
        "g": g,
        "converged": usual & (2 * errors <= tol),
        "n_iter": np.ones(count, int),
        "residual": 2 * errors,
        "transport_cost": mass[:, 0] * reg * cost,
        # The rows are exact, so the plan and the dual differ only in the weights of g.
        "objective": mass[:, 0] * (np.vecdot(a, f) + np.vecdot(column_sums, g) - reg),
        "gap": mass[:, 0] * np.maximum(np.vecdot(column_sums - b, g), 0),
    }
    if "target" in given:
        centre = b[:, None] @ given["target"]
        carried = plan @ (given["target"] - centre).astype(working)
        together["mapped"] = (carried / a[..., None] + centre).astype(result)
    together["plan"] = plan.astype(result, copy=False)
    together["plan"] *= mass[..., None].astype(result)
    return together


def _reduced_costs(
    given: dict[str, np.ndarray], a: np.ndarray, b: np.ndarray, reg: float
) -> tuple[Callable[[Any], np.ndarray], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """As in a `Problem`: minus the reduced cost in a dtype, the ground costs, a starting column
    potential, and the typical cost. All are over `reg`."""
    if "cost" in given:
        cost = np.broadcast_to(given["cost"], (*a.shape, b.shape[1]))
        size = abs(cost).mean((1, 2)) / reg
        return lambda dtype: (cost / -reg).astype(dtype, order="C"), 0 * a, 0 * b, 0 * b, size
    means = a[:, None] @ given["source"], b[:, None] @ given["target"]
    source, target = (
        (given["source"] - means[0]) / reg**0.5,
        (given["target"] - means[1]) / reg**0.5,
    )
    offset, squares = (means[0] - means[1]) / reg**0.5, np.vecdot(target, target)
    spread = np.sqrt(np.vecdot(a, np.vecdot(source, source)) * np.vecdot(b, squares))
    return (
        lambda dtype: (2 * source).astype(dtype) @ target.astype(dtype).mT,
        np.vecdot(source + offset, source + offset),
        squares - 2 * np.vecdot(target, offset),
        -squares,
        2 * spread,
    )
