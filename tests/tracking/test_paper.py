import numpy as np
import ot
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import cdot
from cdot.datasets import moons


def test_follows_the_papers_moons():
    scores = []
    for seed in range(1000, 1020):
        stream = moons(random_state=seed, n_test=200)
        model = cdot.CDOT("paper").fit(stream.X, stream.y)
        scores += [model.adapt(d.X).score(d.X_test, d.y_test) for d in stream.domains]
    assert np.mean(scores) >= 0.98


def test_first_step_is_plain_entropic_transport():
    stream = moons(n_steps=1, n_source=80)
    batch = stream.targets[0]
    result = cdot.fit_sequence(stream.X, stream.y, [batch], preset="paper", reg=0.3, class_reg=2)
    plan = ot.sinkhorn([], [], ot.dist(stream.X, batch), 0.3 * stream.X.var(axis=0).sum())
    np.testing.assert_allclose(result.mapped[0], 80 * plan @ batch, atol=1e-3)


@pytest.mark.parametrize("cost", ["sequential", "static"])
def test_later_steps_solve_the_regularized_problem(cost):
    stream = moons(n_steps=2, n_source=80)
    weights = {"reg": 0.3, "class_reg": 0.2, "time_reg": 2}
    result = cdot.fit_sequence(
        stream.X, stream.y, iter(stream.targets), preset="paper", cost=cost, **weights
    )
    variance = stream.X.var(axis=0).sum()
    expected = cdot.solve(
        result.mapped[0] if cost == "sequential" else stream.X,
        stream.targets[1],
        stream.y,
        reg=0.3 * variance,
        class_reg=0.2 * variance,
        time_reg=2,
        anchor=result.mapped[0],
    )
    np.testing.assert_allclose(result.mapped[1], expected.mapped, atol=2e-3)


@pytest.mark.parametrize("classifier", [None, LogisticRegression(C=1e6, tol=1e-10)])
def test_each_step_labels_with_a_classifier_of_the_mapped_source(classifier):
    stream = moons(n_steps=3)
    result = cdot.fit_sequence(
        stream.X, stream.y, stream.targets, preset="paper", classifier=classifier
    )
    assert not hasattr(classifier, "classes_")
    for step, domain in enumerate(stream.domains):
        reference = classifier or KNeighborsClassifier(1)
        reference.fit(result.mapped[step], result.mapped_labels)
        assert (
            result.predict(domain.X_test, step) == reference.predict(domain.X_test)
        ).mean() > 0.99
        np.testing.assert_array_equal(result.labels[step], result.predict(domain.X, step))


def test_refuses_labels_after_the_source():
    stream = moons(n_steps=1)
    model = cdot.CDOT("paper").fit(stream.X, stream.y)
    with pytest.raises(ValueError, match="takes no labels"):
        model.adapt(stream.targets[0], stream.domains[0].y)
