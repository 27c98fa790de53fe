"""How far a forward step goes.

The functions here take whole arrays, and also single numbers inside the loops of `fused`.
"""

from typing import NamedTuple, Self

from .arrays import Array, namespace

# A curvature that was met once is forgotten slowly: a row that has just settled on one target
# point looks flat there, and a full step would throw it back across.
CURVATURE_MEMORY = 0.85
_LEAST_VARIANCE = 1e-4
# The bound has a row's whole variance, of which one direction seldom holds much more than this.
_FIRST_SHARE = 0.3


class Pace(NamedTuple):
    """A step of `plain` residuals and `scaled` damped residuals, with Nesterov's momentum.

    The residual is the gradient at the plan less the gradient held in the kernel. Damping
    divides it by one plus the local curvature, as Newton's method would.
    """

    plain: float
    scaled: float
    momentum: float

    @classmethod
    def constant(cls, step: float) -> Self:
        """The paper's step α, in units of 1 / `reg`."""
        return cls(step / (1 + step), 0.0, 0.0)


def stride(
    pace: tuple[float, float, float], velocity: Array, residual: Array, damped: Array
) -> tuple[Array, Array]:
    """The next velocity, and the move to make."""
    plain, scaled, momentum = pace
    step = plain * residual + scaled * damped
    velocity = momentum * velocity + step
    return velocity, step + momentum * velocity


def row_curvature(bound: Array, secant: Array, last: Array, overshot: Array) -> Array:
    """The time term's curvature in a row, from its bound at this plan and its last secant.

    After an overshoot the secant may exceed the bound, which holds only locally.
    """
    xp, bound = namespace(bound), bound * (1 - (1 - _FIRST_SHARE) * (last == 0))
    raised = overshot * xp.minimum(secant, 2 * (1 + xp.maximum(bound, last)))
    return xp.maximum(xp.maximum(raised, xp.minimum(1.5 * secant, bound)), CURVATURE_MEMORY * last)


def row_sensitivity(bound: Array, curvature: Array, strength: float) -> Array:
    """A row's squared error for each unit of its squared residual."""
    curvature = namespace(bound).minimum(bound, curvature)
    return curvature / (1 + curvature) / (2 * strength) + _LEAST_VARIANCE
