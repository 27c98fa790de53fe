"""`solve`, the one way into the solvers."""

import math
import time
import warnings
from functools import partial
from numbers import Integral
from typing import Any, Literal

from . import checks
from .arrays import Array
from .cgs import ConditionalGradient
from .descent import descend
from .forward_backward import ForwardBackward
from .problem import Regularizer, make_problem
from .solution import Solution
from .threads import borrowing_blas_threads


def solve(
    source: Array | None = None,
    target: Array | None = None,
    labels: Any = None,
    reg: float = 0.1,
    class_reg: float = 0.0,
    time_reg: float = 0.0,
    anchor: Array | None = None,
    source_weights: Array | None = None,
    target_weights: Array | None = None,
    method: Literal["forward-backward", "cgs"] = "forward-backward",
    tol: float = 1e-4,
    max_iter: int = 5000,
    *,
    cost: Array | None = None,
    unbalanced: float | tuple[float, float] | None = None,
    regularizer: Regularizer | None = None,
    step: float | None = None,
    warn: bool = True,
) -> Solution:
    """Find the regularized optimal transport plan from one cloud of points to another.

    Over plans P whose rows sum to a and whose columns sum to b, it minimises

        F(P) = ⟨P, C⟩ + reg Σ P_ij (log P_ij − 1)
             + class_reg Σ_j Σ_c ‖P[rows of class c, j]‖₂
             + time_reg Σ_i a_i ‖mapped_i − anchor_i‖²,      mapped = diag(1/a) P target

    after Ortiz-Jiménez et al. (arXiv 1909.11448). With `unbalanced` = (ρ_a, ρ_b), the plan's row
    sums r and column sums c are free, and it minimises

        F(P) + ρ_a KL(r ‖ a) + ρ_b KL(c ‖ b),      KL(r ‖ a) = Σ_i r_i log(r_i / a_i) − r_i + a_i

    with r in place of a in the time term, so that `mapped` is still each row's barycentre and
    the problem is still convex.

    Parameters
    ----------
    source, target : arrays of shape (n, d) and (m, d)
        NumPy arrays, or torch tensors, which stay on their device. No gradient flows back.
        Both may be left out where `cost` is given, unless `time_reg` is used.
    labels : array of shape (n,)
        The source's classes. Only `class_reg` needs them.
    reg, class_reg, time_reg : float
        The weights in F. `reg` and `class_reg` are in the units of the cost.
    anchor : array of shape (n, d)
        Where the time regularizer holds each source point. By default, the source.
    source_weights, target_weights : arrays of shape (n,) and (m,)
        a and b, with equal sums unless `unbalanced`. By default they are even, and sum to 1.
    method : "forward-backward" or "cgs"
        The paper's splitting, or conditional gradient splitting for comparison.
    tol : float
        The L1 error allowed in the marginals, and about that in the plan, as a share of the mass.
    max_iter : int
        The most outer iterations.
    cost : array of shape (n, m)
        C. By default, squared Euclidean distances. An entry of inf forbids its pair, as does
        one over 1e12 times both `reg` and the least cost that is not zero.
    unbalanced : float, or a pair of them for the source and the target
        ρ_a and ρ_b, in the units of the cost. inf keeps a marginal exact. It needs
        forward-backward, and with `regularizer` one marginal must be exact.
    regularizer : object with `value(plan)` and `gradient(plan)`
        A further term of F.
    step : float
        The paper's constant step α, in place of the steps that forward-backward chooses.
    warn : bool
        Whether to warn of a solution that falls short of `tol`.

    Returns
    -------
    Solution
        One that falls short of `tol` has `converged=False`, and comes with a
        `sklearn.exceptions.ConvergenceWarning`. It never uses a forbidden pair. It still has its
        exact marginals, except for the columns of a balanced problem that forbids some pairs.

    Raises
    ------
    ValueError
        For a bad argument, or where the forbidden pairs leave no plan with the exact marginals.
    """
    started = time.perf_counter()
    tol = checks.check_number("tol", tol, positive=True)
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be a whole number, 1 or more; got {max_iter!r}.")
    if regularizer is not None and not isinstance(regularizer, Regularizer):
        raise ValueError("regularizer must have the methods value(plan) and gradient(plan).")
    make_solver = _choose_solver(method, tol, step)
    penalty_weights = checks.as_penalty_weights(unbalanced)
    _check_combination(penalty_weights, method, regularizer)
    source, target, cost = checks.as_geometry(source, target, cost)
    with borrowing_blas_threads(len(source) * len(target)):
        problem = make_problem(
            source,
            target,
            labels=labels,
            reg=checks.check_number("reg", reg, positive=True),
            class_reg=checks.check_number("class_reg", class_reg),
            time_reg=checks.check_number("time_reg", time_reg),
            anchor=anchor,
            source_weights=source_weights,
            target_weights=target_weights,
            cost=cost,
            unbalanced=penalty_weights,
            regularizer=regularizer,
        )
        solution = descend(problem, make_solver, tol, max_iter, started)
    if warn and not solution.converged:
        from sklearn.exceptions import ConvergenceWarning

        resolved = solution._problem.resolved
        message = _shortfall(solution, tol, max_iter, step) if resolved else _TOO_SHARP
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return solution


def _choose_solver(method: str, tol: float, step: float | None) -> partial:
    if step is not None:
        step = checks.check_number("step", step, positive=True)
    if method == "forward-backward":
        return partial(ForwardBackward, tol=tol, step=step)
    if method != "cgs":
        raise ValueError(f"method must be 'forward-backward' or 'cgs'; got {method!r}.")
    if step is not None:
        raise ValueError("step is for method='forward-backward'; CGS searches for its own.")
    return partial(ConditionalGradient, tol=tol)


def _check_combination(
    penalty_weights: tuple[float, float], method: str, regularizer: Regularizer | None
) -> None:
    if method == "cgs" and min(penalty_weights) < math.inf:
        raise ValueError("unbalanced is for method='forward-backward'; CGS keeps both marginals.")
    if regularizer is not None and max(penalty_weights) < math.inf:
        raise ValueError(
            "regularizer needs a plan of known mass, so unbalanced must keep one marginal exact: "
            "give it a pair with one inf."
        )


_TOO_SHARP = "reg is too small beside the cost for float64 to resolve. Raise reg."


def _shortfall(solution: Solution, tol: float, max_iter: int, step: float | None) -> str:
    if step is not None:
        advice = "Change step, or leave it out."
    else:
        advice = (
            "Raise max_iter, reg or tol." if solution.n_iter >= max_iter else "Raise reg or tol."
        )
    return (
        f"The solver stopped after {solution.n_iter} iterations with a residual of "
        f"{solution.residual:.1e}, above tol={tol:g}. {advice}"
    )
