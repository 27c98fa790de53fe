"""The faults of a camera, as a drift that applies to any stream of images."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from .stream import Domain, Stream

Generator = np.random.Generator


def _noise(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    return rng.normal(x, 0.12 * severity)


def _blur(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    return ndimage.gaussian_filter(x, 0.045 * severity * min(x.shape[2:]), axes=(2, 3))


def _dimming(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    return x * 0.2**severity


def _colour_cast(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    """A warm light: the first channel gains and the last loses. A grey image brightens."""
    return x * (np.geomspace(1.6, 0.45, x.shape[1]) ** severity)[:, None, None]


def _fog(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    """Koschmieder's law, with a depth that varies linearly across each image."""
    across = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in x.shape[2:]), indexing="ij"))
    depth = 1.2 + np.tensordot(rng.uniform(-0.25, 0.25, (len(x), 1, 2)), across, axes=1)
    transmission = np.exp(-severity * depth)
    return transmission * x + (1 - transmission) * 0.85


def _jpeg(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    if x.shape[1] not in (1, 3):
        return _jpeg(x.reshape(-1, 1, *x.shape[2:]), severity, rng).reshape(x.shape)
    pixels = np.rint(255 * np.moveaxis(x, 1, -1)).astype(np.uint8)
    for image in pixels if x.shape[1] == 3 else pixels[..., 0]:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=round(90 * 9**-severity))
        image[:] = Image.open(file)
    return np.moveaxis(pixels, -1, 1) / 255


def _pixelation(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    for axis, side in enumerate(x.shape[2:], start=2):
        cells = np.arange(side) * max(1, round(side * (1 - 0.6 * severity))) // side
        _, starts, sizes = np.unique(cells, return_index=True, return_counts=True)
        sums = np.add.reduceat(x, starts, axis).take(cells, axis)
        x = sums / sizes[cells].reshape(-1, *[1] * (3 - axis))
    return x


def _turn(x: np.ndarray, severity: float, rng: Generator) -> np.ndarray:
    return ndimage.rotate(x, 20 * severity, axes=(2, 3), reshape=False, order=1, mode="nearest")


# Each takes (n, channels, height, width) floats from 0 to 1, and a severity from 0 to 1.
CAMERA_FAULTS: dict[str, Callable[[np.ndarray, float, Generator], np.ndarray]] = {
    "noise": _noise,
    "blur": _blur,
    "dimming": _dimming,
    "colour-cast": _colour_cast,
    "fog": _fog,
    "jpeg": _jpeg,
    "pixelation": _pixelation,
    "turn": _turn,
}


def corrupt_images(
    images: np.ndarray, fault: str, severity: float = 1.0, random_state: int | Generator | None = 0
) -> np.ndarray:
    """Copies of `images` under one of `CAMERA_FAULTS`, at a `severity` from 0 (none) to 1.

    Images are `(n, height, width)` or `(n, channels, height, width)`, as uint8 or as floats from
    0 to 1, and keep their shape and type.
    """
    images = np.asarray(images)
    _check_faults([fault], severity)
    white = _white(images)
    if not severity or not images.size:
        return images.copy()
    x = images.reshape(len(images), -1, *images.shape[-2:]).astype(float) / white
    x = white * CAMERA_FAULTS[fault](x, severity, np.random.default_rng(random_state)).clip(0, 1)
    return (x if white == 1 else np.rint(x)).astype(images.dtype).reshape(images.shape)


def with_camera_faults(
    stream: Stream,
    faults: str | Sequence[str] = tuple(CAMERA_FAULTS),
    *,
    abrupt: bool = False,
    severity: float = 1.0,
    random_state: int | Generator | None = 0,
) -> Stream:
    """The stream as a failing camera sees it. The source and the warm-up stay clean.

    The `faults` take turns, each for an equal run of the online domains. In its run a fault
    rises to `severity` and fades again or, if `abrupt`, holds that severity throughout.
    """
    faults = [faults] if isinstance(faults, str) else list(faults)
    _check_faults(faults, severity)
    if not 0 < len(faults) <= len(stream.domains):
        raise ValueError(
            f"Stream {stream.name!r} has {len(stream.domains)} online domains, so it takes from "
            f"1 to {len(stream.domains)} faults, not {len(faults)}."
        )
    rng, domains = np.random.default_rng(random_state), []
    runs = np.array_split(np.arange(len(stream.domains)), len(faults))
    for fault, run in zip(faults, runs, strict=True):
        rise = np.minimum(run - run[0], run[-1] - run) + 1
        levels = severity * (np.ones(len(run)) if abrupt else rise / rise.max())
        for index, level in zip(run, levels, strict=True):
            domains.append(_corrupt_domain(stream.domains[index], fault, level, rng))
    protocol = {**stream.protocol, "faults": faults, "abrupt": abrupt, "severity": severity}
    return replace(stream, domains=tuple(domains), protocol=protocol)


def _corrupt_domain(domain: Domain, fault: str, severity: float, rng: Generator) -> Domain:
    X = corrupt_images(domain.X, fault, severity, rng)
    is_scored_on_itself = np.array_equal(domain.X_test, domain.X)
    X_test = X if is_scored_on_itself else corrupt_images(domain.X_test, fault, severity, rng)
    return replace(domain, name=f"{domain.name}, {fault} {severity:.0%}", X=X, X_test=X_test)


def _check_faults(faults: Sequence[str], severity: float) -> None:
    for fault in faults:
        if fault not in CAMERA_FAULTS:
            raise ValueError(f"Unknown fault {fault!r}. Choose from: {', '.join(CAMERA_FAULTS)}.")
    if not 0 <= severity <= 1:
        raise ValueError(f"severity must be from 0 to 1, not {severity}.")


def _white(images: np.ndarray) -> int:
    if images.ndim not in (3, 4) or (images.ndim == 4 and images.shape[3] <= 4 < images.shape[1]):
        raise ValueError(
            "Camera faults take images of shape (n, height, width) or (n, channels, height, "
            f"width), not {images.shape}."
        )
    if images.dtype == np.uint8:
        return 255
    if images.dtype.kind != "f" or not ((images >= 0) & (images <= 1)).all():
        raise ValueError(
            f"Camera faults take uint8 images, or floats from 0 to 1. These are {images.dtype}, "
            f"from {images.min()} to {images.max()}."
        )
    return 1
