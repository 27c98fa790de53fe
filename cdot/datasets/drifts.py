"""Gaussian classes that drift in one chosen way."""

from collections.abc import Callable, Iterator

import numpy as np

from .rotation import rotate_points
from .stream import Stream, from_batches

# Three classes of unit variance, about 6 apart.
CENTRES = np.array([[4.0, 0.0], [-1.5, 3.0], [-2.0, -3.5]])
EVEN, SKEWED = np.full(3, 1 / 3), np.array([0.8, 0.15, 0.05])
# Classes 0 and 1 trade places, each passing through the other halfway.
SWAP = CENTRES[[1, 0, 2]] - CENTRES
AFTER_JUMP = rotate_points(CENTRES, 90) + np.array([4, 3])

# Each gives the classes' centres and shares at a time between 0 and 1.
DRIFTS: dict[str, Callable[[float], tuple[np.ndarray, np.ndarray]]] = {
    "translation": lambda time: (CENTRES + time * np.array([16, 12]), EVEN),
    "rotation": lambda time: (rotate_points(CENTRES, 360 * time), EVEN),
    "crossing": lambda time: (CENTRES + time * SWAP, EVEN),
    "class-shares": lambda time: (CENTRES + time * np.array([8, 6]), EVEN + time * (SKEWED - EVEN)),
    "jump": lambda time: (AFTER_JUMP if time > 0.5 else CENTRES, EVEN),
    "no-drift": lambda time: (CENTRES, EVEN),
}


def synthetic(
    drift: str,
    *,
    n_steps: int = 30,
    n_source: int = 300,
    batch_size: int = 150,
    n_features: int = 2,
    random_state: int | np.random.Generator | None = 0,
) -> Stream:
    """Three Gaussian classes under one of `DRIFTS`. Features past the second are noise."""
    if drift not in DRIFTS:
        raise ValueError(f"Unknown drift {drift!r}. Choose from: {', '.join(DRIFTS)}.")
    if min(n_steps, n_source, batch_size) < 1 or n_features < 2:
        raise ValueError(
            "n_steps, n_source and batch_size must be 1 or more, n_features 2 or more."
        )
    rng = np.random.default_rng(random_state)

    def batches() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for step in range(n_steps + 1):
            centres, shares = DRIFTS[drift](step / n_steps)
            y = rng.choice(len(centres), batch_size if step else n_source, p=shares)
            X = rng.standard_normal((len(y), n_features))
            X[:, :2] += centres[y]
            yield str(step), X, y

    return from_batches(drift, batches(), protocol={"drift": drift}, random_state=rng)
