"""What a labelled history of several periods teaches about the drift models."""

from collections.abc import Callable

from numpy.typing import NDArray

from .course import Rules
from .track import Track


def rehearsed(
    track: Track,
    start: Callable[[NDArray, NDArray], Track],
    values: NDArray,
    labels: NDArray,
    periods: NDArray,
    rules: Rules,
) -> Track:
    return track
