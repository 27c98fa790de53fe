"""DriftAdapter against the unadapted network, on MNIST under many kinds of drift.

    python benchmarks/deep_drifts.py [--datasets NAME ...] [--seeds 3] [--jobs 1] [--threads 1]

The MNIST files are read from CDOT_DATA, or downloaded.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

import pcada
from cdot.benchmark import run_benchmark
from cdot.datasets import Dataset, rotate_images, rotated_mnist


def affine(images, matrix):
    matrix, centre = np.array(matrix), (np.array(images.shape[1:]) - 1) / 2
    offset = centre - matrix[:, :2] @ centre + matrix[:, 2]
    return np.array([ndimage.affine_transform(x, matrix[:, :2], offset, order=1) for x in images])


def shear(images, amount):
    return affine(images, [[1, 0, 0], [amount / 150, 1, 0]])


def recede(images, amount):
    """The camera backs away to 0.6 of the size, and slips sideways."""
    scale = np.exp(amount / 340)
    return affine(images, [[scale, 0, 0], [0, scale, amount / 25]])


def accelerate(images, amount):
    return rotate_images(images, 174 * (amount / 174) ** 1.5)


def fog(images, amount):
    return (images + (200.0 - images) * amount / 200).astype(np.uint8)


def turn_and_fog(images, amount):
    return fog(rotate_images(images, amount), amount)


def noise(images, amount):
    grain = np.random.default_rng(int(amount)).normal(0, 0.7 * amount, images.shape)
    return (images + grain).clip(0, 255).astype(np.uint8)


def still(images, amount):
    return images


def few_classes(random_state):
    """No drift, but online only three digits come."""
    stream = rotated_mnist(warp=still, batch_size=640, random_state=random_state)
    domains = [
        replace(
            d,
            X=d.X[d.y < 3],
            y=d.y[d.y < 3],
            X_test=d.X_test[d.y_test < 3],
            y_test=d.y_test[d.y_test < 3],
        )
        for d in stream.domains
    ]
    return replace(stream, domains=tuple(domains))


def variant(**options):
    return Dataset(partial(rotated_mnist, **options))


DATASETS = {
    **{name: name for name in ("rotated-mnist", "swirled-mnist", "gradual-mnist")},
    **{
        warp.__name__: variant(warp=warp)
        for warp in (still, shear, recede, accelerate, fog, turn_and_fog, noise)
    },
    "few_classes": Dataset(few_classes),
    "small_warmup": variant(warmup_size=64),
    "no_warmup": variant(warmup_angles=(), online_angles=range(9, 181, 9)),
}
METHODS = {
    "deep-source-only": "deep-source-only",
    "deep-self-training": "deep-self-training",
    "drift-adapter": "drift-adapter",
    "drift-adapter-linear": "drift-adapter-linear",
    "no families": pcada.DriftAdapter(families=(), progress=False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", default="results/deep-drifts")
    options = vars(parser.parse_args())
    datasets = {name: DATASETS[name] for name in options.pop("datasets")}
    methods = {name: METHODS[name] for name in options.pop("methods")}
    print(run_benchmark(datasets, methods, full_matrix=False, **options).markdown())


if __name__ == "__main__":
    main()
