"""A drift of images that is smooth and steady, and is not affine."""

import numpy as np
from scipy import ndimage


def swirl_images(images: np.ndarray, degrees: float) -> np.ndarray:
    """Twist `(n, height, width)` images: the centre turns by `degrees`, and the rim stays."""
    height, width = images.shape[1:]
    centre = complex(width - 1, height - 1) / 2
    rows, columns = np.indices((height, width))
    offset = columns + 1j * rows - centre
    twist = np.radians(degrees) * np.clip(1 - 2 * abs(offset) / min(height, width), 0, None)
    origin = centre + offset * np.exp(1j * twist)
    coordinates = np.stack([origin.imag, origin.real])
    swirled = np.empty_like(images)
    for image, result in zip(images, swirled, strict=True):
        ndimage.map_coordinates(image, coordinates, output=result, order=1)
    return swirled
