import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from cdot.benchmark import ChainedOT, OneShotOT, SelfTraining, SourceOnly, evaluate, get_method
from cdot.datasets import from_batches, moons, rotate_points, synthetic
from cdot.datasets.drifts import CENTRES

pytestmark = pytest.mark.filterwarnings("ignore:Sinkhorn did not converge")


def test_source_only_is_five_neighbours():
    stream = moons(n_steps=3)
    plain = KNeighborsClassifier(5).fit(stream.X, stream.y)
    expected = [plain.score(d.X_test, d.y_test) for d in stream.domains]
    np.testing.assert_allclose(evaluate(SourceOnly(), stream).after, expected)


def test_exact_ot_is_the_best_assignment():
    stream = moons(n_source=50, n_steps=2)
    first, second = stream.domains
    _, partner = linear_sum_assignment(cdist(stream.X, second.X, "sqeuclidean"))
    model = OneShotOT("exact").fit(stream.X, stream.y).adapt(first.X).adapt(second.X)
    np.testing.assert_array_equal(model.predict(second.X[partner]), stream.y)


@pytest.mark.parametrize(
    "name", ["self-training", "ot-exact", "ot-entropic", "ot-group-lasso", "ot-chained"]
)
def test_each_baseline_follows_a_translation(name):
    stream = synthetic("translation", n_steps=20, n_source=60, batch_size=60)
    assert evaluate(SourceOnly(), stream, full_matrix=False).online < 0.55
    assert evaluate(get_method(name).build(stream), stream, full_matrix=False).online > 0.8


def test_only_a_chain_follows_a_half_turn():
    y = np.arange(30) % 3
    X = CENTRES[y] + np.random.default_rng(0).normal(scale=0.3, size=(30, 2))
    stream = from_batches("turn", [(str(a), rotate_points(X, a), y) for a in range(0, 181, 20)])
    assert evaluate(OneShotOT(), stream).after[-1] < 0.4
    assert evaluate(ChainedOT(), stream).after[-1] == 1


@pytest.mark.parametrize("baseline", [SelfTraining(), OneShotOT("group-lasso"), ChainedOT()])
def test_signed_labels_and_tiny_batches(baseline):
    stream = moons(n_steps=1, degrees=0, n_source=100)
    (domain,) = stream.domains
    baseline.fit(stream.X, 2 * stream.y - 1).adapt(domain.X[:0]).adapt(domain.X[:2]).adapt(domain.X)
    assert baseline.score(domain.X_test, 2 * domain.y_test - 1) > 0.9
