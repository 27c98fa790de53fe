from copy import deepcopy

import numpy as np
import pytest

import pcada
from cdot.datasets import moons


@pytest.fixture(scope="module")
def model():
    stream = moons(n_steps=2)
    return pcada.PCAda(source_steps=10, episodes=2).fit(stream.X, stream.y, stream.targets)


@pytest.fixture(scope="module")
def domains():
    return {domain.name: domain.X[:20] for domain in moons(n_steps=3, degrees=60).domains}


def test_the_mask_picture_shows_each_batchs_mask_and_changes_nothing(model, domains):
    before, first = model.mask_, next(iter(domains.values()))
    image = pcada.plot.masks(model, domains, batches=2).axes[0].images[0].get_array()
    assert image.shape == (6, len(before))
    assert np.array_equal(image[1], deepcopy(model).locate(first[10:]).mask_)
    assert np.array_equal(model.mask_, before)
    with pytest.raises(ValueError, match="too few"):
        pcada.plot.masks(model, domains, batches=5)


def test_the_feature_picture_colours_every_row_by_its_domain(model, domains):
    dots = pcada.plot.features({"PCAda": model}, domains).axes[0].collections[0]
    assert np.bincount(dots.get_array().astype(int)).tolist() == [20, 20, 20]


def test_the_sensitivity_picture_draws_the_mean():
    figure = pcada.plot.sensitivity({0.1: [0.3, 0.5], 0.2: [0.5, 0.7]})
    assert figure.axes[0].lines[-1].get_ydata() == pytest.approx([40, 60])
