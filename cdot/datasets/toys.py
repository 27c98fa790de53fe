"""Rotating moons and rotating digits, which need no download."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits, make_moons

from .rotation import rotate_images, rotate_points
from .stream import Domain, Stream, from_batches


def moons(
    *,
    n_steps: int = 10,
    degrees: float = 18.0,
    n_source: int = 500,
    batch_size: int = 50,
    n_test: int = 1000,
    noise: float = 0.1,
    random_counts: bool = False,
    random_state: int | None = 0,
) -> Stream:
    """Two moons that turn about the origin by `degrees` a step: the CDOT paper's experiment.

    Each step is scored on `n_test` fresh points. A batch holds the two classes in equal numbers,
    or with `random_counts` in numbers decided by coin flips.
    """
    rng = np.random.default_rng(random_state)

    def draw(counts: int | tuple[int, int], angle: float) -> tuple[np.ndarray, np.ndarray]:
        X, y = make_moons(counts, noise=noise, random_state=rng.integers(2**31))
        return rotate_points(X, angle), y

    def domain(angle: float) -> Domain:
        n_upper = int(rng.binomial(batch_size, 0.5)) if random_counts else batch_size // 2
        batch = draw((n_upper, batch_size - n_upper), angle)
        return Domain(f"{angle:g}°", *batch, *draw(n_test, angle))

    X, y = draw(n_source, 0)
    domains = tuple(domain(step * degrees) for step in range(1, n_steps + 1))
    protocol = {"degrees": degrees, "noise": noise, "random_counts": random_counts}
    return Stream("moons", X, y, domains, protocol=protocol)


def digits(
    *,
    n_steps: int = 12,
    degrees: float = 5.0,
    n_source: int = 600,
    batch_size: int = 400,
    random_state: int | None = 0,
) -> Stream:
    """scikit-learn's 1,797 handwritten digits, as rows of 64 pixels, turning by `degrees` a step.

    Every batch is drawn afresh from the images that are not in the source.
    """
    bundled = load_digits()
    images, labels = bundled.images.astype(np.float32), bundled.target
    if n_source + batch_size > len(images):
        raise ValueError(f"n_source + batch_size must be at most the {len(images)} digits.")
    rng = np.random.default_rng(random_state)
    source, others = np.split(rng.permutation(len(images)), [n_source])

    def batches() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for step in range(n_steps + 1):
            rows = rng.choice(others, batch_size, replace=False) if step else source
            pixels = rotate_images(images[rows], step * degrees).reshape(len(rows), -1)
            yield f"{step * degrees:g}°", pixels.astype(float), labels[rows]

    return from_batches("digits", batches(), protocol={"degrees": degrees}, random_state=rng)
