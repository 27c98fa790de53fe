"""What a solve returns."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import certificate, checks
from .arrays import Array, cast
from .back_ends import arithmetic
from .plans import Plan
from .potentials import Dual, restore_potentials


class Progress(NamedTuple):
    """Where one outer iteration stands. The objective lacks the problem's `fixed_cost`."""

    objective: float
    residual: float


class Trace(NamedTuple):
    """One entry for each outer iteration."""

    seconds: np.ndarray
    """Since the call began."""
    objective: np.ndarray
    """Corrected for the iterate's error in the marginals, so that iterates compare."""
    residual: np.ndarray
    passes: np.ndarray
    """The solver's own trips through all n x m entries, so far."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A transport plan and what is known of it. Arrays are of the kind and dtype given."""

    mapped: Array | None = field(repr=False)
    """Each source point's barycentre among the target points. None where there are no points."""
    converged: bool
    n_iter: int
    residual: float
    """The estimate of the plan's L1 error, as a share of its mass, that is held to `tol`."""
    trace: Trace = field(repr=False)
    _plan: Plan = field(repr=False)
    _dual: Dual = field(repr=False)
    _inputs: Any = field(repr=False, default=None)
    """The `gradients.Inputs`, where an argument of `solve` needs a gradient."""

    @cached_property
    def plan(self) -> Array:
        """The (n, m) coupling. A matrix-free solve builds it now, or refuses if it cannot fit."""
        with self._arithmetic():
            return self._plan.for_user()

    def apply(self, values: Array, *, transpose: bool = False) -> Array:
        """`plan @ values`, or `plan.T @ values`, at any size. `values` is a vector or a matrix."""
        problem = self._plan.problem
        values = checks.as_values(values, problem.target, problem.layout.shape[not transpose])
        with self._arithmetic():
            matrix = cast(values.reshape(len(values), -1), problem.layout.dtype)
            product = self._plan.apply(matrix, transpose)
        return product[:, 0] if values.ndim == 1 else product

    @cached_property
    def potentials(self) -> tuple[Array, Array]:
        """The dual potentials f and g, for which the plan is exp((f_i + g_j − C_ij) / reg).

        They are float64, in the units of the cost, and −inf for a point that can carry no mass.
        With regularizers, C gains ∇J at the plan. A marginal relaxed with the weight ρ is its
        weights times exp(−potential / ρ).
        """
        return restore_potentials(self._plan.problem, self._dual)

    @property
    def objective(self) -> Any:
        """F at the plan, computed when first read.

        It is a float, or a tensor to differentiate where an argument of `solve` needs a gradient.
        """
        value = self._objective
        return value if self._inputs is None else self._inputs.attach(value, self)

    @property
    def transport_cost(self) -> float:
        """⟨P, C⟩: the objective without the entropy, the regularizers and the penalties."""
        return certificate.transport_cost(self._plan.problem, self._measures)

    @cached_property
    def gap(self) -> float:
        """A certified bound on how far `objective` is above the optimum."""
        arguments = self._plan, self._measures, self._dual.columns, self._regularized_plan
        with self._arithmetic():
            return max(self._objective - certificate.lower_bound(*arguments), 0.0)

    @cached_property
    def _objective(self) -> float:
        return certificate.objective(self._plan.problem, self._measures, self._regularized_plan)

    @cached_property
    def _measures(self) -> certificate.Measures:
        with self._arithmetic():
            return certificate.measure(self._plan)

    @property
    def _regularized_plan(self) -> Array | None:
        return None if self._plan.problem.regularizer is None else self.plan

    def _arithmetic(self) -> AbstractContextManager:
        return arithmetic(self._plan.problem.target, self._plan.problem.shape)
