"""The arithmetic on vectors between one Sinkhorn sweep and the next.

It is defined here for any array. `fused_steps` holds the same, compiled for NumPy, where the cost
of calling each operation would exceed that of a sweep. All arrays are float64.
"""

from .arrays import Array, namespace

RIDGE = 1e-6
LARGEST_LOG_SCALING = 15.0
"""Beyond this, a column scaling is absorbed into a new kernel."""


def lift(potential: Array, absorbed: Array) -> tuple[Array, Array]:
    """The column scaling that a kernel lacks, and the largest size of its logarithm."""
    xp, missing = namespace(potential), potential - absorbed
    return xp.exp(xp.clip(missing, None, 700.0)), abs(missing).max()


def appraise(
    a: Array, b: Array, potential: Array, scaling: Array, row_sums: Array, column_sums: Array
) -> tuple[Array, Array, Array]:
    """After a sweep: the next potential, the columns' L1 error, and what varies of the dual."""
    xp, masses = namespace(a), scaling * column_sums
    dual = b @ potential - a @ xp.log(row_sums)
    return potential + xp.log(b / masses), abs(masses - b).sum(), dual


def tilt(weights: Array, values: Array, temperature: float) -> tuple[Array, Array]:
    """The distribution p that minimises p·values + temperature KL(p ‖ weights), and that least.

    The weights sum to 1, and the temperature is finite.
    """
    xp = namespace(weights)
    least = xp.where(weights > 0, values, xp.inf).min()
    exponents = xp.where(weights > 0, (least - values) / temperature, 0.0)
    tilted, loss = weights * xp.exp(exponents), weights @ xp.expm1(exponents)
    total = tilted.sum()
    # A high temperature would magnify the rounding of a total near 1.
    log_total = xp.where(loss > -0.5, xp.log1p(xp.clip(loss, -0.5, None)), xp.log(total))
    return tilted / total, least - temperature * log_total


def note(last: Array, point: Array, image: Array) -> None:
    last[0], last[1] = point, image


def recall(last: Array) -> Array:
    """A copy of the image that `note` was given."""
    return last[1] + 0


def learn(
    weights: Array,
    changes: Array,
    gram: Array,
    slot: int,
    last_point: Array,
    last_image: Array,
    point: Array,
    image: Array,
) -> None:
    """Note how the residual and the image have changed, scaled so that the first has norm 1."""
    image_change = image - last_image
    residual_change = image_change - (point - last_point)
    weighted = residual_change * weights
    scale = (weighted @ residual_change + 1e-100) ** -0.5
    changes[0, slot], changes[1, slot] = residual_change * scale, image_change * scale
    products = (changes[0] @ weighted) * scale
    products[slot] = 1 + RIDGE
    gram[slot] = gram[:, slot] = products


def extrapolate(
    weights: Array,
    changes: Array,
    gram: Array,
    known: int,
    point: Array,
    image: Array,
    radius: float,
) -> tuple[Array, Array]:
    """The image, corrected by the mix of known changes that best cancels the residual.

    The correction is cut to `radius`. Also returns its length before that.
    """
    xp = namespace(weights)
    products = changes[0, :known] @ ((image - point) * weights)
    correction = xp.linalg.solve(gram[:known, :known], products) @ changes[1, :known]
    length = abs(correction).max()
    return image - correction * (radius / xp.clip(length, radius, None)), length
