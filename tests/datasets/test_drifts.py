import numpy as np
import pytest

from cdot.datasets import load, synthetic
from cdot.datasets.drifts import CENTRES, DRIFTS


def centres(domain):
    return np.array([domain.X[domain.y == label].mean(axis=0) for label in range(3)])


@pytest.mark.parametrize(
    ("drift", "halfway"),
    [
        ("translation", CENTRES + np.array([8, 6])),
        ("rotation", -CENTRES),
        ("crossing", [CENTRES[:2].mean(axis=0)] * 2 + [CENTRES[2]]),
        ("class-shares", CENTRES + np.array([4, 3])),
        ("jump", CENTRES),
        ("no-drift", CENTRES),
    ],
)
def test_where_the_classes_are_halfway(drift, halfway):
    stream = synthetic(drift, n_steps=4, batch_size=5000)
    np.testing.assert_allclose(centres(stream.domains[1]), halfway, atol=0.15)


def test_a_jump_happens_once():
    path = np.array([centres(domain) for domain in synthetic("jump").domains])
    moves = np.linalg.norm(np.diff(path, axis=0), axis=2).mean(axis=1)
    assert np.flatnonzero(moves > 1).tolist() == [14]


def test_shares_end_skewed():
    last = synthetic("class-shares", n_steps=2, batch_size=5000).domains[-1]
    np.testing.assert_allclose(np.bincount(last.y) / 5000, [0.8, 0.15, 0.05], atol=0.02)


@pytest.mark.parametrize("name", [*DRIFTS, "moons-long"])
def test_generators_load_by_name_and_seed(name):
    first, again, other = (load(name, seed) for seed in (3, 3, 4))
    assert first.name == name
    np.testing.assert_array_equal(first.targets, again.targets)
    assert not np.array_equal(first.X, other.X)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'moons'"):
        load("mons")
