"""How mixture components move: a prior that favours common motion, and their momentum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .mixture import Mixture


class MotionPrior:
    """A Gaussian-process prior on the components' moves, in whitened units.

    A move is a sum of nested kinds: a shift and a linear map of everything, the same for each
    class, and each component's own. The variance of each kind is fitted by empirical Bayes (MacKay
    1992), so a kind that the batch does not need is shrunk to zero.
    """

    def __init__(self, mixture: Mixture) -> None:
        count = len(mixture.labels)
        weights = mixture.counts / mixture.counts.sum()
        same_class = mixture.membership @ mixture.membership.T
        places = (mixture.means - weights @ mixture.means) @ mixture.whitener
        kinds = [np.ones((count, count))]
        if shows_rotation(mixture):
            kinds.append(places @ places.T)
        self.n_common = len(kinds)
        kinds.append(same_class)
        if mixture.has_split_classes:
            in_class = places - (same_class * mixture.weights) @ places
            kinds += [in_class @ in_class.T * same_class, np.eye(count)]
        self.kernels = np.array([k.ravel() / (weights @ k.diagonal() + 1e-12) for k in kinds])
        self.variances = np.full(len(kinds), 0.1)

    def smooth(self, seen: NDArray, noise: NDArray, common: bool) -> tuple[NDArray, NDArray]:
        """The posterior mean of the (components, d) moves, and each `seen` move's leverage.

        `noise` is the variance of each seen move. With `common`, all classes move together.
        """
        (count, d), kinds = seen.shape, slice(self.n_common if common else None)
        kernels, variances = self.kernels[kinds], self.variances[kinds]
        for _ in range(2):
            kernel = (variances @ kernels).reshape(count, count)
            precision = np.linalg.inv(kernel + np.diag(noise))
            pull = precision @ seen
            variances *= (
                kernels @ (pull @ pull.T).ravel() / (d * kernels @ precision.ravel() + 1e-30)
            )
            np.clip(variances, 1e-6, max(1e8 * noise.min(), 1e-6), out=variances)
        return kernel @ pull, (kernel * precision).sum(axis=1)


def shows_rotation(mixture: Mixture) -> bool:
    """Whether there are more components than an affine map could place at will."""
    count, d = mixture.means.shape
    return count > d + 1


def rotation(start: NDArray, end: NDArray, weights: NDArray, whitener: NDArray) -> NDArray:
    """The least-squares rotation of row vectors (Kabsch 1976), taken in whitened units."""
    weights = weights / weights.sum()
    start, end = ((points - weights @ points) @ whitener for points in (start, end))
    left, _, right = np.linalg.svd((start.T * weights) @ end + 0.1 * np.eye(len(whitener)))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return whitener @ left @ right @ np.linalg.inv(whitener)


def rigid_image(start: Mixture, means: NDArray) -> Mixture:
    """`start`, turned and shifted as a whole to lie as near as it can to `means`."""
    turn = rotation(start.means, means, start.counts, start.whitener)
    turned = start.means @ turn
    turned += np.average(means - turned, axis=0, weights=start.counts)
    return replace(start, means=turned, covariances=turn.T @ start.covariances @ turn)


@dataclass(frozen=True)
class Momentum:
    """Smoothed velocities for each component, and their records as forecasts.

    The first is zero, the second keeps a straight line, and the third turns with the classes.
    `errors` are discounted sums of each one's squared errors.
    """

    velocities: NDArray
    errors: NDArray
    n_moves: int = 0

    @classmethod
    def none(cls, mixture: Mixture) -> Self:
        return cls(np.zeros((3, *mixture.means.shape)), np.zeros(3))

    @property
    def velocity(self) -> NDArray:
        return self.velocities[1 + self.errors[1:].argmin()]

    @property
    def is_proven(self) -> bool:
        """Whether it has forecast better than standing still."""
        return bool(self.errors.argmin())

    @property
    def is_plausible(self) -> bool:
        """False once it has forecast plainly worse than standing still."""
        return self.n_moves > 0 and bool(0.9 * self.errors[1:].min() <= self.errors[0])

    def after(self, mixture: Mixture, means: NDArray, gain: float) -> Self:
        misses = means - mixture.means - self.velocities
        velocities = self.velocities + max(1 / (self.n_moves + 1), gain) * misses
        velocities[0] = 0
        if shows_rotation(mixture):
            velocities[2] @= rotation(mixture.means, means, mixture.counts, mixture.whitener)
        errors = (1 - gain) * self.errors + [mixture.mean_square(miss) for miss in misses]
        return type(self)(velocities, errors * (self.n_moves > 0), self.n_moves + 1)
