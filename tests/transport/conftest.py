import numpy as np
import pytest


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def to_backend(request):
    """Turns NumPy arrays into those of each back end."""
    if request.param == "numpy":
        return np.asarray
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return lambda array: torch.as_tensor(array, device=request.param)


@pytest.fixture(params=["forward-backward", "cgs"])
def method(request):
    return request.param


@pytest.fixture
def draw():
    """Draws the arguments of a problem with uneven weights and three unsorted classes."""

    def draw(seed, n=12, m=9, d=2):
        rng = np.random.default_rng(seed)
        a, b = rng.uniform(0.2, 1, n), rng.uniform(0.2, 1, m)
        source = rng.normal(size=(n, d)) / np.sqrt(d)
        return {
            "source": source,
            "target": rng.normal(size=(m, d)) / np.sqrt(d) + 0.3,
            "labels": rng.permutation(n) % 3,
            "anchor": source + 0.3 * rng.normal(size=(n, d)) - 0.2,
            "source_weights": a / a.sum(),
            "target_weights": b / b.sum(),
        }

    return draw
