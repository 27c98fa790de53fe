from copy import deepcopy

import joblib
import numpy as np
import pytest

import cdot


@pytest.fixture(scope="session")
def fit():
    """As ``cdot.CDOT().fit``, but each source is fitted once, and a test gets its own copy."""
    fitted = {}

    def fit(X, y, warmup=()):
        if (key := joblib.hash([X, y])) not in fitted:
            fitted[key] = cdot.CDOT().fit(X, y)
        model = deepcopy(fitted[key])
        for batch in warmup:
            model.adapt(batch)
        return model

    return fit


@pytest.fixture
def blobs():
    """Draws well-separated Gaussian classes of unit variance, `counts` rows of each."""
    rng = np.random.default_rng(0)

    def draw(counts=(25, 25), shift=0, centres=((0, 0), (10, 0), (4, 11))):
        y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        centres = np.asarray(centres, dtype=float)
        return centres[y] + shift + rng.standard_normal((len(y), centres.shape[1])), y

    return draw
