import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Draws well-separated Gaussian classes of unit variance, `counts` rows of each."""
    rng = np.random.default_rng(0)

    def draw(counts=(25, 25), shift=0, centres=((0, 0), (10, 0), (4, 11))):
        y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        centres = np.asarray(centres, dtype=float)
        return centres[y] + shift + rng.standard_normal((len(y), centres.shape[1])), y

    return draw
