"""Generated streams for benchmarks/tracking.py. Each function takes a random generator."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_moons

from cdot.datasets import from_batches, rotate_images, rotate_points

N_BATCHES = 100


def stream_of(draw, n_source, batch_size, n_batches=N_BATCHES):
    """`draw(n, time)` gives n rows and their labels at a time between 0 and 1."""
    sizes = [n_source] + [batch_size] * n_batches
    return from_batches("", ((str(t), *draw(n, t / n_batches)) for t, n in enumerate(sizes)))


def clusters(rng, centres, shares=None, labels=None, noise=None):
    """Unit noise about `centres`. They and `shares` may be functions of time."""

    def draw(n, time):
        places, chances = (each(time) if callable(each) else each for each in (centres, shares))
        which = rng.choice(len(places), n, p=chances)
        scatter = (noise or rng.standard_normal)((n, places.shape[1]))
        return places[which] + scatter, which if labels is None else np.array(labels)[which]

    return draw


# No drift, or none that the features reveal.


def overlapping(rng):
    return stream_of(clusters(rng, 0.5 * rng.standard_normal((3, 6))), 300, 100)


def unbalanced(rng):
    return stream_of(clusters(rng, rng.standard_normal((3, 5)), [0.9, 0.07, 0.03]), 400, 100)


def forty_classes(rng):
    centres = rng.standard_normal((40, 10))

    def draw(n, time):
        y = rng.integers(40, size=n) if time else np.arange(n) % 40
        return centres[y] + rng.standard_normal((n, 10)), y

    return stream_of(draw, 800, 200)


def binary_columns(rng):
    chances = rng.beta(1, 2, 25) + 0.15 * rng.standard_normal((4, 25))

    def draw(n, time):
        y = rng.integers(4, size=n)
        return 1.0 * (rng.random((n, 25)) < chances[y]), y

    return stream_of(draw, 400, 100)


def one_hot_columns(rng):
    effects = rng.standard_normal((3, 5))

    def draw(n, time):
        levels, amount = rng.integers(5, size=(n, 3)), rng.lognormal(size=n)
        odds = 2 * effects[np.arange(3), levels].sum(axis=1) + np.log(amount)
        return np.c_[np.eye(5)[levels].reshape(n, -1), amount], odds > rng.logistic(size=n)

    return stream_of(draw, 400, 100)


def seasons(rng):
    """The rule stays, while the rows swing across it and back."""
    rule, swing = rng.standard_normal((2, 5))

    def draw(n, time):
        X = rng.standard_normal((n, 5)) + 0.7 * swing * np.sin(50 * time)
        return X, X @ rule > 0.5 * rng.logistic(size=n)

    return stream_of(draw, 300, 100)


def heavy_tails(rng):
    draw = clusters(rng, 1.5 * rng.standard_normal((3, 4)), noise=lambda at: rng.standard_t(2, at))
    return stream_of(draw, 300, 100)


def swinging_shares(rng):
    def shares(time):
        return rng.dirichlet([0.4] * 4) if time else None

    return stream_of(clusters(rng, 1.2 * rng.standard_normal((4, 6)), shares), 300, 100)


def batches_of_twelve(rng):
    return stream_of(clusters(rng, rng.standard_normal((3, 8))), 150, 12)


# Drifts. Only the ageing sensors had a part in the design of the default.


def wandering_classes(rng):
    steps = 0.12 * rng.standard_normal((N_BATCHES + 1, 5, 6))
    path = 2.2 * rng.standard_normal((5, 6)) + steps.cumsum(axis=0)
    return stream_of(clusters(rng, lambda time: path[round(time * N_BATCHES)]), 300, 150)


def turning_checkerboard(rng):
    grid = 5.0 * np.indices((3, 3)).reshape(2, -1).T
    draw = clusters(rng, lambda time: rotate_points(grid, 300 * time), labels=np.arange(9) % 2)
    return stream_of(draw, 600, 200)


def turning_spirals(rng):
    def draw(n, time):
        y, radius = rng.integers(3, size=n), rng.uniform(1, 4, n)
        angle = 0.9 * radius + 2 * np.pi * (y / 3 + time)
        X = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
        return X + 0.15 * rng.standard_normal((n, 2)), y

    return stream_of(draw, 600, 150)


def heavy_tails_among_idle_columns(rng):
    def centres(time):
        return np.pad(
            rotate_points(np.array([[4, 0], [-2, 4], [-3, -3]]), 250 * time), [(0, 0), (0, 28)]
        )

    return stream_of(clusters(rng, centres, noise=lambda at: rng.standard_t(4, at)), 400, 200)


def ageing_sensors(load):
    """A bundled real table whose columns each change in gain and offset."""

    def make(rng):
        X, y = load(return_X_y=True)
        source, later = np.array_split(rng.permutation(len(y)), 2)
        gains, offsets = rng.normal(0, [[0.4], [1.0]], (2, X.shape[1]))

        def draw(n, time):
            rows = rng.choice(later, n) if time else source
            return X[rows] * np.exp(gains * time) + offsets * X.std(axis=0) * time, y[rows]

        return stream_of(draw, len(source), 80, 40)

    return make


UNDRIFTED = {
    make.__name__.replace("_", " "): make
    for make in (
        *(overlapping, unbalanced, forty_classes, binary_columns, one_hot_columns, seasons),
        *(heavy_tails, swinging_shares, batches_of_twelve),
    )
}
DRIFTING = {
    "wandering classes": wandering_classes,
    "turning checkerboard": turning_checkerboard,
    "turning spirals": turning_spirals,
    "heavy tails, 28 idle columns": heavy_tails_among_idle_columns,
    "wine, ageing sensors": ageing_sensors(load_wine),
    "breast cancer, ageing sensors": ageing_sensors(load_breast_cancer),
}


# Jumps. Each gives `draw(n, step, jumped)`, and the sizes of the source and of a batch.


def jumping_moons(rng):
    speed, leap = rng.uniform(0, 18), rng.uniform(50, 310)

    def draw(n, step, jumped):
        X, y = make_moons(n, noise=0.1, random_state=rng.integers(2**31))
        return rotate_points(X, speed * step + leap * jumped), y

    return draw, 500, rng.choice([50, 200])


def jumping_clusters(rng):
    n_classes, d = rng.integers(2, 7), rng.choice([2, 5, 20])

    def apart():
        while True:
            centres = rng.normal(0, 8 / np.sqrt(d), (n_classes, d))
            distances = np.linalg.norm(centres[:, None] - centres, axis=2)
            if np.sort(distances)[:, 1].min() > 5:
                return centres

    layouts, velocity = (apart(), apart()), rng.normal(0, 0.2 / np.sqrt(d), (n_classes, d))

    def draw(n, step, jumped):
        return clusters(rng, layouts[jumped] + step * velocity)(n, 0)

    return draw, 400, 200


def jumping_digits(rng):
    digits, speed, leap = load_digits(), rng.uniform(0, 3), rng.uniform(40, 180)
    source, later = np.split(rng.permutation(len(digits.target)), [600])

    def draw(n, step, jumped):
        rows = rng.choice(later, n, replace=False) if step else source
        images = rotate_images(digits.images[rows].astype(np.float32), speed * step + leap * jumped)
        return images.reshape(len(rows), -1), digits.target[rows]

    return draw, 600, 400


JUMPS = {"moons": jumping_moons, "Gaussian classes": jumping_clusters, "digits": jumping_digits}
