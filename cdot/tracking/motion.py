"""How parts move: together where they can, and on as they did before."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .mixture import Mixture

# The weight of the latest move in the velocity.
VELOCITY_GAIN = 0.15
RECORD_MEMORY = 0.8


class MotionField:
    """A Gaussian-process prior on the parts' moves, in whitened units.

    A move is a sum of nested kinds: a shift and a linear map of everything, the same for each
    class, and each part's own. The variance of each kind is fitted to the evidence (MacKay's
    update), so a kind that the batch does not call for fades out.
    """

    def __init__(self, mixture: Mixture) -> None:
        n_parts, d = mixture.means.shape
        weights, same_class = mixture.weights, mixture.membership.T @ mixture.membership
        places = (mixture.means - weights @ mixture.means) @ mixture.whitener
        kinds = [np.ones((n_parts, n_parts))]
        if _outnumber_dimensions(n_parts, d):
            kinds.append(places @ places.T)
        self.n_common = len(kinds)
        kinds.append(same_class)
        if mixture.has_split_classes:
            in_class = places - (same_class * weights) @ places / (same_class @ weights)[:, None]
            kinds += [in_class @ in_class.T * same_class, np.eye(n_parts)]
        self.kinds = np.array([kind / (weights @ kind.diagonal() + 1e-12) for kind in kinds])
        self.variances = np.full(len(kinds), 0.1)

    def common(self, seen: NDArray, noise: NDArray) -> NDArray:
        """The moves that all parts share, given each part's `seen` move and its `noise`."""
        return self._smooth(seen, noise, self.n_common)[0]

    def split(self, seen: NDArray, noise: NDArray, doubt: NDArray) -> tuple[NDArray, NDArray]:
        """The shared moves, and the rest. `doubt` is the variance of where each part started."""
        common, own, pull = self._smooth(seen, noise + doubt, len(self.kinds))
        return common, own + doubt[:, None] * pull

    def _smooth(self, seen: NDArray, noise: NDArray, n_kinds: int) -> tuple[NDArray, ...]:
        n_parts, d = seen.shape
        kinds, variances = self.kinds[:n_kinds].reshape(n_kinds, -1), self.variances[:n_kinds]
        for _ in range(2):
            used = variances.copy()
            precision = np.linalg.inv((used @ kinds).reshape(n_parts, -1) + np.diag(noise))
            pull = precision @ seen
            variances *= (kinds @ (pull @ pull.T).ravel()) / (d * kinds @ precision.ravel() + 1e-30)
            np.clip(variances, 1e-9, 1e9 * noise.min(), out=variances)
        moves = used[:, None, None] * (self.kinds[:n_kinds] @ pull)
        return moves[: self.n_common].sum(axis=0), moves[self.n_common :].sum(axis=0), pull


def turns(mixture: Mixture, means: NDArray) -> NDArray | None:
    """For each part, the rotation that goes with a move to `means`, acting on column vectors.

    A class with enough parts turns by itself, and the others with the whole. None where too few
    parts leave a rotation undetermined.
    """
    n_parts, d = means.shape
    if not _outnumber_dimensions(n_parts, d):
        return None
    whole = rotation(mixture.means, means, mixture.weights, mixture.whitener)
    result = np.tile(whole, (n_parts, 1, 1))
    for own in mixture.membership.astype(bool):
        if _outnumber_dimensions(own.sum(), d):
            weights = mixture.weights[own]
            result[own] = rotation(mixture.means[own], means[own], weights, mixture.whitener)
    return result


def rotation(start: NDArray, end: NDArray, weights: NDArray, whitener: NDArray) -> NDArray:
    """The least-squares rotation in whitened units (Kabsch), which keeps volumes in any units."""
    weights = weights / weights.sum()
    start, end = ((points - weights @ points) @ whitener for points in (start, end))
    left, _, right = np.linalg.svd((end.T * weights) @ start + 0.1 * np.eye(len(whitener)))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return np.linalg.solve(whitener.T, left @ right @ whitener.T)


def moved(mixture: Mixture, means: NDArray) -> Mixture:
    """The mixture at `means`, with its covariances turned to match."""
    turn = turns(mixture, means)
    if turn is None:
        return mixture.at(means)
    return replace(mixture, means=means, covariances=turn @ mixture.covariances @ turn.mT)


def affine_image(source: Mixture, near: Mixture) -> Mixture | None:
    """The affine image of `source` that is closest to `near`, if there is a close one.

    Small batches bend the parts out of shape little by little. This is the way back.
    """
    n_parts, d = source.means.shape
    if not _outnumber_dimensions(n_parts // 2, d):
        return None
    weights = source.weights
    start, end = (mixture.means - weights @ mixture.means for mixture in (source, near))
    # Directions in which the parts do not differ follow the rotation.
    turn = rotation(start, end, weights, source.whitener).T
    noise = np.tensordot(weights, source.covariances, 1) + 1e-6 * np.eye(d)
    matrix = np.linalg.solve(
        start.T * weights @ start + noise / 10, start.T * weights @ end + noise / 10 @ turn
    )
    if np.sqrt(near.mean_square(start @ matrix - end)) > near.gap / 2:
        return None
    means = start @ matrix + weights @ near.means
    return replace(source, means=means, covariances=matrix.T @ source.covariances @ matrix)


@dataclass(frozen=True)
class Momentum:
    """Two smoothed velocities for each part, and their records as forecasts.

    The first turns and grows with the cloud, and the second keeps a straight line. `travel` and
    `errors` are fading sums of the squared moves, and of each forecast's squared errors.
    """

    velocities: NDArray
    errors: NDArray
    travel: float = 0.0
    n_moves: int = 0

    @classmethod
    def none(cls, mixture: Mixture) -> Self:
        return cls(np.zeros((2, *mixture.means.shape)), np.zeros(2))

    @property
    def velocity(self) -> NDArray:
        return self.velocities[self.errors.argmin()]

    @property
    def is_useful(self) -> bool:
        """False once the velocity has forecast worse than standing still."""
        return self.n_moves > 0 and bool(0.9 * self.errors.min() <= self.travel)

    @property
    def is_proven(self) -> bool:
        return self.n_moves > 1 and self.is_useful

    def after(self, mixture: Mixture, means: NDArray) -> Self:
        move = means - mixture.means
        misses = move - self.velocities
        velocities = self.velocities + max(1 / (self.n_moves + 1), VELOCITY_GAIN) * misses
        if (turn := turns(mixture, means)) is not None:
            turned = (turn @ velocities[0, :, :, None])[:, :, 0]
            shift = mixture.weights @ turned
            velocities[0] = shift + _growth(mixture, means) * (turned - shift)
        if self.n_moves == 0:
            return replace(self, velocities=velocities, n_moves=1)
        errors = RECORD_MEMORY * self.errors + [mixture.mean_square(miss) for miss in misses]
        travel = RECORD_MEMORY * self.travel + mixture.mean_square(move)
        return type(self)(velocities, errors, travel, self.n_moves + 1)


def _growth(mixture: Mixture, means: NDArray) -> float:
    """The factor on speeds as the cloud grows: between keeping a turn's rate and its speed."""
    old, new = (mixture.mean_square(at - mixture.weights @ at) for at in (mixture.means, means))
    return float(np.clip((new / (old + 1e-12)) ** (1 / 3), 0.8, 1.25))


def _outnumber_dimensions(n_parts: int, d: int) -> bool:
    return n_parts > d + 1
