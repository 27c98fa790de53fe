"""`solve`, the one way into the solvers."""

import math
import sys
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

from . import checks
from .arrays import Array
from .back_ends import arithmetic
from .descent import descend
from .methods import Method
from .problem import Regularizer, make_problem
from .progress import progress_line
from .solution import Solution
from .stack import Solutions, solve_stack, stacked_names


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
    memory: float | None = None,
    progress: bool = False,
    warn: bool = True,
) -> Any:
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

    For a stack of problems of one shape, give any of the arrays one more axis in front. The others
    are shared. Where a tensor needs a gradient, the result's `objective` can be differentiated.

    Parameters
    ----------
    source, target : arrays of shape (n, d) and (m, d)
        NumPy arrays, or torch tensors, which stay on their device.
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
    memory : float
        The most bytes for n x m matrices, by default half of what is free. A problem that needs
        more is solved with no matrix, which `cost`, `regularizer`, `step` and CGS rule out.
    progress : bool
        Whether to show the iterations and the residual on standard error while solving.
    warn : bool
        Whether to warn of a solution that falls short of `tol`.

    Returns
    -------
    Solution, or Solutions for a stack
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
    how = _check_method(method, tol, step, memory)
    penalty_weights = checks.as_penalty_weights(unbalanced)
    _check_combination(penalty_weights, method, regularizer)
    reg = checks.check_number("reg", reg, positive=True)
    class_reg = checks.check_number("class_reg", class_reg)
    time_reg = checks.check_number("time_reg", time_reg)
    arrays = {
        "source": source,
        "target": target,
        "labels": labels,
        "anchor": anchor,
        "source_weights": source_weights,
        "target_weights": target_weights,
        "cost": cost,
    }

    def solve_one(source: Any, target: Any, cost: Any, **others: Any) -> Solution:
        source, target, cost = checks.as_geometry(source, target, cost)
        with arithmetic(source, (len(source), len(target))):
            problem = make_problem(
                source,
                target,
                cost=cost,
                reg=reg,
                class_reg=class_reg,
                time_reg=time_reg,
                unbalanced=penalty_weights,
                regularizer=regularizer,
                **others,
            )
            return descend(problem, how, max_iter, started, show)

    solution: Solution | Solutions
    with progress_line(tol) if progress else nullcontext() as show:
        if stacked_names(arrays):
            is_plain = (
                not (class_reg or time_reg or regularizer) and min(penalty_weights) == math.inf
            )
            solution = solve_stack(arrays, solve_one, (reg, tol) if is_plain else None)
        else:
            solution = solve_one(**arrays)
    if warn and (message := _shortfall(solution, tol, max_iter, step)):
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if not _needs_gradients(arrays):
        return solution
    from .gradients import Inputs

    return replace(solution, _inputs=Inputs.of(arrays, time_reg, penalty_weights))


def _needs_gradients(arrays: dict[str, Any]) -> bool:
    torch = sys.modules.get("torch")
    return bool(
        torch
        and torch.is_grad_enabled()
        and any(
            isinstance(array, torch.Tensor) and array.requires_grad for array in arrays.values()
        )
    )


def _check_method(name: str, tol: float, step: float | None, memory: float | None) -> Method:
    if name not in ("forward-backward", "cgs"):
        raise ValueError(f"method must be 'forward-backward' or 'cgs'; got {name!r}.")
    if step is not None:
        step = checks.check_number("step", step, positive=True)
        if name == "cgs":
            raise ValueError("step is for method='forward-backward'; CGS searches for its own.")
    return Method(
        name, tol, step, None if memory is None else checks.check_number("memory", memory)
    )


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


def _shortfall(
    solution: Solution | Solutions, tol: float, max_iter: int, step: float | None
) -> str:
    """The warning for a solution that falls short, or nothing."""
    if isinstance(solution, Solutions):
        short = {k: one for k, one in solution._alone.items() if not one.converged}
        if not short:
            return ""
        index, first = next(iter(short.items()))
        cause = _shortfall(first, tol, max_iter, step)
        return f"{len(short)} of the stack's problems fell short, first number {index}. {cause}"
    if solution.converged:
        return ""
    if not solution._plan.problem.resolved:
        return "reg is too small beside the cost for float64 to resolve. Raise reg."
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
