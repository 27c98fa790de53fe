"""What the families share: statistics at one place in a network, and a map that restores them."""

from dataclasses import dataclass
from math import isfinite
from typing import ClassVar, Self

from torch import Tensor

from .settings import Settings


@dataclass(frozen=True)
class Family:
    """Maps that may have carried the source's activations, or images, to the present ones.

    `site` names the layer whose input they act on, and `axis` is that of its channels.
    """

    site: str
    axis: int

    name: ClassVar[str]

    def encode(self, x: Tensor) -> Tensor:
        """`x` in the basis where it is measured and mapped."""
        return x

    def measure(self, coded: Tensor) -> Tensor:
        """Statistics of each row, whose mean describes a domain: (rows, statistics)."""
        raise NotImplementedError

    def pool(self, coded: Tensor) -> Tensor:
        """The mean of `measure` over the rows."""
        return self.measure(coded).mean(dim=0)

    def deviations(self, measured: Tensor, expected: Tensor) -> Tensor:
        """How far statistics lie from the `expected`, to first order and free of units."""
        return measured - expected

    def gap(self, measured: Tensor, expected: Tensor) -> float:
        """The mean squared deviation, which is never quite zero."""
        gap = self.deviations(measured, expected).square().mean().item()
        if not isfinite(gap):
            raise FloatingPointError
        return gap + 1e-12

    def locate(self, seen: Tensor, expected: Tensor, strength: float, rules: Settings) -> Tensor:
        """The state of the map that carries `seen` the share `strength` of the way back."""
        raise NotImplementedError

    def decode(self, coded: Tensor, state: Tensor, like: Tensor) -> Tensor:
        """Apply the map, and return to the basis and type of `like`."""
        raise NotImplementedError

    def undo(self, x: Tensor, state: Tensor) -> Tensor:
        return self.decode(self.encode(x), state, x)


@dataclass(frozen=True)
class Reference:
    """One family's statistics on the source.

    Attributes
    ----------
    mean, classes : over all rows, and how far each class that the sample holds is from that.
    variance, between : the mean squared deviation of a row, and of a class.
    """

    mean: Tensor
    classes: Tensor
    variance: Tensor
    between: Tensor

    @classmethod
    def of(cls, family: Family, measured: Tensor, members: Tensor) -> Self:
        """`members` is (rows, classes), and one-hot."""
        mean, counts = measured.mean(dim=0), members.sum(dim=0)
        # One row more shrinks a rare class toward the mean.
        classes = members.T @ (measured - mean) / (counts[:, None] + 1)
        between = family.deviations(mean + classes, mean).square().mean(dim=1) @ counts
        variance = family.deviations(measured, mean).square().mean()
        return cls(mean, classes, variance, between / counts.sum())
