import numpy as np
import pytest

from cdot.benchmark import evaluate
from cdot.datasets import Domain, Stream


def domain(t):
    """Ten rows (t, 0) to (t, 9), all of class 1."""
    X = np.column_stack([np.full(10, t), np.arange(10)])
    return Domain.scored_on_itself(str(t), X, np.ones(10, dtype=int))


def stream_of(*domains):
    return Stream("steps", domain(0).X, domain(0).y, domains, warmup=(domain(0).X,))


STREAM = stream_of(domain(1), domain(2), domain(3))


class Forgetful:
    """Gets one row in ten wrong for each step between its own domain and the rows'."""

    def fit(self, X, y, warmup=()):
        self.at, self.n_warmup, self.labels_seen = 0, len(warmup), []
        return self

    def adapt(self, X, y=None):
        self.at = X[0, 0]
        self.labels_seen.append(y)
        return self

    def predict(self, X):
        return (X[:, 1] >= abs(X[:, 0] - self.at)).astype(int)


def test_the_matrix_and_its_metrics():
    model = Forgetful()
    scores = evaluate(model, STREAM)
    nan = np.nan
    np.testing.assert_allclose(scores.matrix, [[1, nan, nan], [0.9, 1, nan], [0.8, 0.9, 1]])
    np.testing.assert_allclose(scores.before, 0.9)
    assert (scores.online, scores.acc, scores.bwt) == pytest.approx((1, 0.9, -0.15))
    assert (model.n_warmup, model.labels_seen, scores.labels_bought) == (1, [None] * 3, 0)


def test_a_long_stream_fills_only_what_the_metrics_need():
    stream = stream_of(*map(domain, range(1, 31)))
    brief, full = evaluate(Forgetful(), stream), evaluate(Forgetful(), stream, full_matrix=True)
    assert (np.isfinite(brief.matrix).sum(), np.isfinite(full.matrix).sum()) == (59, 465)
    assert (brief.online, brief.acc, brief.bwt) == (full.online, full.acc, full.bwt)


def test_bearings_are_taken_on_a_copy():
    class Locating(Forgetful):
        locate = Forgetful.adapt

    model = Locating()
    scores = evaluate(model, STREAM)
    assert (scores.acc, scores.bwt, len(model.labels_seen)) == (1, 0, 3)
    np.testing.assert_allclose(scores.before, 0.9)


def test_unscored_domains_are_only_adapted_to():
    model = Forgetful()
    scores = evaluate(model, stream_of(Domain.unscored("1", domain(1).X, domain(1).y), domain(2)))
    assert (scores.domains, scores.before.tolist(), len(model.labels_seen)) == (["2"], [0.9], 2)
    assert np.isnan(scores.bwt)


def test_labels_are_metered():
    class Buying(Forgetful):
        def suggest_labels(self, X, n):
            return [7, 2]

    model = Buying()
    assert evaluate(model, STREAM, labels_per_domain=3).labels_bought == 6
    assert model.labels_seen[0].tolist() == [1 if row in (2, 7) else None for row in range(10)]
    with pytest.raises(ValueError, match="asked for 2 labels, and may buy 1"):
        evaluate(model, STREAM, labels_per_domain=1)


def test_a_method_cannot_write_to_the_stream():
    class Centring(Forgetful):
        def adapt(self, X):
            X -= 1

    with pytest.raises(ValueError, match="read-only"):
        evaluate(Centring(), STREAM)


def test_a_column_of_predictions_is_not_broadcast():
    class Columnar(Forgetful):
        def predict(self, X):
            return np.ones((len(X), 1))

    with pytest.raises(ValueError, match=r"shape \(10, 1\)"):
        evaluate(Columnar(), STREAM)
