"""MNIST and Fashion-MNIST, drifting under the protocols of the literature."""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .files import Folder, data_folder, download, reading
from .rotation import rotate_images
from .stream import Domain, Stream, from_batches
from .swirl import swirl_images

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class Mirror:
    """Where the gzipped `FILES` are published, and their MD5 sums in that order."""

    url: str
    md5: tuple[str, ...]


MIRRORS = {
    "mnist": Mirror(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Mirror(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


def load_mnist(
    folder: Folder = None, *, variant: str = "mnist"
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the training images and labels, then the test images and labels.

    `variant` is the subfolder with the four IDX files, gzipped or not. "mnist" and
    "fashion-mnist" are downloaded where absent; any other name is a set of your own.
    """
    home = data_folder(folder) / variant
    X, y, X_test, y_test = (_read_file(home, variant, name) for name in FILES)
    with reading(home, "its publisher"):
        if (len(X), len(X_test)) != (len(y), len(y_test)):
            raise ValueError("its image files and its label files differ in length")
    return X, y.astype(np.int64), X_test, y_test.astype(np.int64)


def rotated_mnist(
    folder: Folder = None,
    *,
    variant: str = "mnist",
    warmup_angles: Sequence[float] = range(0, 60, 3),
    online_angles: Sequence[float] = range(120, 180, 6),
    warmup_size: int = 1000,
    batch_size: int = 64,
    warp: Callable[[np.ndarray, float], np.ndarray] = rotate_images,
    random_state: int | None = 0,
) -> Stream:
    """The PCAda paper's protocol: warm up on 0° to 57°, then adapt online from 120° to 174°.

    The test images are shared out among the online angles, and the training images that no
    unlabelled domain takes are the upright source, so no image appears twice.
    `warp(images, angle)` may be any drift of your own.
    """
    X, y, X_test, y_test = load_mnist(folder, variant=variant)
    rng = np.random.default_rng(random_state)
    sizes = [warmup_size] * len(warmup_angles) + [batch_size] * len(online_angles)
    *parts, source = _deal(len(X), sizes, rng)
    warmup = tuple(warp(X[rows], a) for rows, a in zip(parts, warmup_angles, strict=False))
    tests = np.array_split(rng.permutation(len(X_test)), len(online_angles))
    online = zip(online_angles, parts[len(warmup) :], tests, strict=True)
    domains = tuple(
        Domain(f"{angle:g}°", warp(X[rows], angle), y[rows], warp(X_test[t], angle), y_test[t])
        for angle, rows, t in online
    )
    protocol = {
        "variant": variant,
        "warp": getattr(warp, "__name__", repr(warp)),
        "warmup_angles": list(warmup_angles),
        "online_angles": list(online_angles),
    }
    return Stream(f"rotated-{variant}", X[source], y[source], domains, warmup, protocol)


def swirled_mnist(
    folder: Folder = None, *, variant: str = "mnist", random_state: int | None = 0
) -> Stream:
    """The protocol of `rotated_mnist`, with a drift that no affine warp describes."""
    stream = rotated_mnist(folder, variant=variant, warp=swirl_images, random_state=random_state)
    return replace(stream, name=f"swirled-{variant}")


def gradual_mnist(
    folder: Folder = None,
    *,
    variant: str = "mnist",
    n_source: int = 5000,
    n_windows: int = 21,
    window: int = 2000,
    random_state: int | None = 0,
) -> Stream:
    """The protocol of Kumar, Ma and Liang (2020): labels at 0-5°, then a steady turn to 60°.

    Only the end is scored, on all the test images at 55-60°.
    """
    X, y, X_test, y_test = load_mnist(folder, variant=variant)
    rng = np.random.default_rng(random_state)
    source, *windows, _unused = _deal(len(X), [n_source] + [window] * n_windows, rng)
    angles = np.linspace(5, 60, n_windows * window).reshape(n_windows, window)
    domains = [
        Domain.unscored(f"{a[-1]:.0f}°", rotate_images(X[rows], rng.permutation(a)), y[rows])
        for rows, a in zip(windows, angles, strict=True)
    ]
    final_test = rotate_images(X_test, rng.uniform(55, 60, len(X_test)))
    domains[-1] = replace(domains[-1], X_test=final_test, y_test=y_test)
    upright = rotate_images(X[source], rng.uniform(0, 5, n_source))
    protocol = {"variant": variant, "source_angles": [0, 5], "test_angles": [55, 60]}
    return Stream(f"gradual-{variant}", upright, y[source], tuple(domains), protocol=protocol)


def mnist_pixels(
    folder: Folder = None,
    *,
    variant: str = "mnist",
    angles: Sequence[float] = range(0, 65, 5),
    batch_size: int = 800,
    random_state: int | None = 0,
) -> Stream:
    """A table for shallow methods: fresh images at each angle, averaged over 2 × 2 pixels."""
    X, y, _, _ = load_mnist(folder, variant=variant)
    rng = np.random.default_rng(random_state)
    *parts, _unused = _deal(len(X), [batch_size] * len(angles), rng)
    batches = (
        (f"{angle:g}°", _pooled_pixels(rotate_images(X[rows], angle)), y[rows])
        for angle, rows in zip(angles, parts, strict=True)
    )
    protocol = {"variant": variant, "angles": list(angles)}
    return from_batches(f"{variant}-pixels", batches, protocol=protocol, random_state=rng)


def _pooled_pixels(images: np.ndarray) -> np.ndarray:
    n, height, width = images.shape
    return images.reshape(n, height // 2, 2, width // 2, 2).mean(axis=(2, 4)).reshape(n, -1) / 255


def _deal(n_images: int, sizes: list[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Split shuffled positions into groups of the given sizes, and one more for the rest."""
    if sum(sizes) >= n_images:
        raise ValueError(f"This protocol needs over {sum(sizes)} images, and there are {n_images}.")
    return np.split(rng.permutation(n_images), np.cumsum(sizes))


def _read_file(home: Path, variant: str, name: str) -> np.ndarray:
    path = home / name if (home / name).is_file() else home / f"{name}.gz"
    origin = "its publisher"
    if mirror := MIRRORS.get(variant):
        origin = f"{mirror.url}{name}.gz"
        download(origin, path, f"md5:{mirror.md5[FILES.index(name)]}")
    with reading(path, origin):
        data = path.read_bytes()
        return _parse_idx(gzip.decompress(data) if path.suffix == ".gz" else data, name)


def _parse_idx(data: bytes, name: str) -> np.ndarray:
    ndim = 3 if "images" in name else 1
    if data[:4] != bytes([0, 0, 8, ndim]):
        raise ValueError(f"it is not an IDX file of bytes in {ndim} dimensions")
    shape = np.frombuffer(data, ">u4", count=ndim, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * ndim).reshape(shape)
