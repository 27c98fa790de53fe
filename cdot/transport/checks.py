"""Turn the arguments of `solve` into clean arrays, or say what is wrong with them."""

import math
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import is_torch_array

from .arrays import Array, cast, namespace
from .memory import check_memory


def check_number(name: str, value: Any, *, positive: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and not value):
        bound = "above zero" if positive else "zero or more"
        raise ValueError(f"{name} must be a finite number, {bound}; got {value!r}.")
    return float(value)


def as_penalty_weights(unbalanced: Any) -> tuple[float, float]:
    """The weights of the KL penalties on the source's marginal and on the target's."""
    if unbalanced is None:
        return math.inf, math.inf
    pair = unbalanced.tolist() if hasattr(unbalanced, "tolist") else unbalanced
    pair = pair if isinstance(pair, tuple | list) else (pair, pair)
    if len(pair) != 2 or not all(
        isinstance(weight, Real) and not isinstance(weight, bool) and float(weight) > 0
        for weight in pair
    ):
        raise ValueError(
            "unbalanced must be a number above zero, or a pair of them for the source and the "
            f"target, where inf keeps a marginal exact; got {unbalanced!r}."
        )
    return float(pair[0]), float(pair[1])


def as_array(name: str, value: Any, like: Array) -> Array:
    """A finite float32 or float64 array, of the kind and on the device of `like`."""
    array = as_floats(name, value, like)
    _require(namespace(array).isfinite(array), f"{name} holds NaN or infinity")
    return array


def as_cost(value: Any, like: Array) -> Array:
    """As `as_array`, for a matrix that may hold +inf."""
    cost = as_floats("cost", value, like)
    if cost.ndim != 2 or 0 in cost.shape:
        raise ValueError(
            "cost must be a matrix of source points by target points, with at least one of each; "
            f"its shape is {tuple(cost.shape)}."
        )
    _require(cost > -math.inf, "cost holds NaN or -inf")
    return cost


def _require(valid: Array, complaint: str) -> None:
    if not valid.all():
        xp = namespace(valid)
        where = [int(axis[0]) for axis in xp.nonzero(~xp.atleast_1d(valid))]
        raise ValueError(f"{complaint}, first at index {where}.")


def as_floats(name: str, value: Any, like: Array) -> Array:
    array: Array
    if is_torch_array(value):
        array, real = value.detach(), not value.is_complex()
    else:
        try:
            array = np.asarray(value, order="C")
            array = array.astype(float) if array.dtype == object else array
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} is not an array of numbers: {error}") from None
        real = array.dtype.kind in "biuf"
    if not real:
        raise ValueError(f"{name} must hold real numbers; its dtype is {array.dtype}.")
    if like is not None:
        array = namespace(like).asarray(array, device=like.device)
    xp = namespace(array)
    return array if array.dtype == xp.float32 else cast(array, xp.float64)


def as_geometry(source: Any, target: Any, cost: Any) -> tuple[Array, Array, Array | None]:
    """The two clouds and the cost. Where there is only a cost, the points have no coordinates."""
    if source is None and target is None and cost is not None:
        cost = as_cost(cost, None)
        _check_room_for_cost(cost, *cost.shape)
        return cost[:, :0], cost.T[:, :0], cost
    if source is None or target is None:
        raise ValueError("solve needs both source and target, or else cost= and neither of them.")
    source, target = _as_clouds(source, target)
    if cost is not None:
        shape = len(source), len(target)
        _check_room_for_cost(source, *shape)
        cost = as_cost(cost, source)
        _check_shape("cost", cost, shape, "source points by target points")
    return source, target, cost


def _check_room_for_cost(like: Array, n: int, m: int) -> None:
    advice = "For squared distances, leave cost out: the solver then needs no matrix."
    check_memory(like, 8 * n * m, f"A copy of the {n:,} x {m:,} cost", advice)


def _as_clouds(source: Any, target: Any) -> tuple[Array, Array]:
    """Both as NumPy arrays or, if either is a tensor, as tensors on its device."""
    like = next((cloud for cloud in (source, target) if is_torch_array(cloud)), None)
    source, target = _as_points("source", source, like), _as_points("target", target, like)
    if source.shape[1] != target.shape[1]:
        raise ValueError(
            f"source has {source.shape[1]} features and target has {target.shape[1]}; "
            "they must have the same."
        )
    return source, target


def _as_points(name: str, value: Any, like: Array) -> Array:
    points = as_array(name, value, like)
    if points.ndim != 2 or 0 in points.shape:
        raise ValueError(
            f"{name} must be a matrix of points by features, with at least one of each; "
            f"its shape is {tuple(points.shape)}."
        )
    return points


def as_shaped(name: str, value: Any, like: Array, shape: tuple[int, ...], meaning: str) -> Array:
    array = as_array(name, value, like)
    _check_shape(name, array, shape, meaning)
    return array


def as_values(value: Any, like: Array, count: int) -> Array:
    """What a plan is to multiply."""
    values = as_array("values", value, like)
    if values.ndim not in (1, 2) or len(values) != count:
        raise ValueError(
            f"values must be a vector or a matrix with {count} rows; got {tuple(values.shape)}."
        )
    return values


def _check_shape(name: str, array: Array, shape: tuple[int, ...], meaning: str) -> None:
    if tuple(array.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, {meaning}; got {tuple(array.shape)}.")


def as_weights(name: str, value: Any, points: Array) -> Array:
    xp, count = namespace(points), len(points)
    if value is None:
        return xp.full((count,), 1 / count, dtype=xp.float64, device=points.device)
    weights = cast(as_shaped(name, value, points, (count,), "one for each point"), xp.float64)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(f"{name} must not be negative, nor all zero.")
    if float(weights.max()) * count == math.inf:
        raise ValueError(f"{name} are so large that their sum may overflow. Scale them down.")
    return weights


def check_equal_masses(source_mass: float, target_mass: float) -> None:
    if not math.isclose(source_mass, target_mass, rel_tol=1e-5):
        raise ValueError(
            f"source_weights sum to {source_mass:.6g} and target_weights to {target_mass:.6g}, "
            "but a plan needs equal sums, unless it is unbalanced. Weights that are left out sum "
            "to 1."
        )


def check_mass(mass: float, limits: Any) -> None:
    """The plan has the points' dtype, whose range must hold the mass and its small shares."""
    if not float(limits.smallest_normal) / float(limits.eps) < mass < float(limits.max):
        raise ValueError(
            f"The weights sum to {mass:.3g}, which a plan of float{limits.bits}, the dtype of the "
            "points or the cost, cannot hold. Scale the weights nearer to 1."
        )


def as_labels(labels: Any, count: int) -> np.ndarray:
    labels = np.asarray(labels.cpu() if is_torch_array(labels) else labels)
    if labels.shape != (count,):
        raise ValueError(
            f"labels must have shape {(count,)}, one for each source point; got {labels.shape}."
        )
    return labels


def as_class_codes(labels: np.ndarray) -> np.ndarray:
    unusable = "labels must all be known (no None or NaN), and of one type."
    try:
        classes, codes = np.unique(labels, return_inverse=True)
        if any(label is None or label != label for label in classes):
            raise ValueError(unusable)
    except TypeError:
        raise ValueError(unusable) from None
    return codes
