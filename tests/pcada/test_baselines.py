import numpy as np
import pytest
from sklearn.datasets import make_blobs

import pcada
from cdot import CDOT
from cdot.benchmark import evaluate
from cdot.datasets import from_batches


def sliding(offsets):
    """Two classes, side by side on a line along which they slide."""
    drawn = (
        make_blobs(200, centers=[(x - 2, 0), (x + 2, 0)], cluster_std=0.5, random_state=i)
        for i, x in enumerate(offsets)
    )
    return from_batches("sliding", ((str(i), *batch) for i, batch in enumerate(drawn)))


@pytest.mark.parametrize(
    "model", [pcada.JAN(steps=150, rate=1e-3), pcada.DANN(alignment=1, steps=150, rate=1e-3)]
)
def test_alignment_recovers_a_class_that_has_slid_onto_the_boundary(model):
    stream = sliding([0, 1.8])
    scores = evaluate(model, stream)
    assert scores.online > scores.before[0] + 0.03


def test_gdamf_buys_the_least_sure_labels_and_learns_from_them():
    stream, model = sliding([0, 2]), pcada.GDAMF(rate=3e-3)
    scores = evaluate(model, stream, labels_per_domain=20)
    assert scores.labels_bought == 20
    assert scores.online > scores.before[0] + 0.1
    X = stream.domains[0].X
    sureness = model.predict_proba(X).max(axis=1)
    assert sureness[model.suggest_labels(X, 5)].max() <= np.sort(sureness)[4]


def test_cdot_gets_a_convolutional_networks_features_of_whole_images(turning):
    model = CDOT(transformer=pcada.SourceOnly(source_steps=3)).fit(turning.X[:100], turning.y[:100])
    assert model.transformer_.model_.network.has_images
    assert model.mapped_.shape[1] == 500
