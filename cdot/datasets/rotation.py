"""Turning points and images, counter-clockwise and in degrees."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image


def rotate_points(points: np.ndarray, degrees: float) -> np.ndarray:
    """Turn `(n, 2)` points about the origin."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])


def rotate_images(images: np.ndarray, degrees: ArrayLike) -> np.ndarray:
    """Turn `(n, height, width)` uint8 or float32 images bilinearly, by one angle or one each."""
    turned = np.empty_like(images)
    for i, angle in enumerate(np.broadcast_to(degrees, len(images))):
        turned[i] = Image.fromarray(images[i]).rotate(angle, Image.Resampling.BILINEAR)
    return turned
