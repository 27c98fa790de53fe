"""How far a forward step goes."""

from typing import NamedTuple, Self

from .arrays import Array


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

    def advance(self, held: Array, velocity: Array, residual: Array, damped: Array) -> None:
        step = self.plain * residual if self.plain else self.scaled * damped
        velocity *= self.momentum
        velocity += step
        step += self.momentum * velocity
        held += step
