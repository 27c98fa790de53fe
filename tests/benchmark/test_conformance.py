from importlib.util import find_spec

import numpy as np
import pytest

from cdot.benchmark import Method, SelfTraining, check_method, get_method, method_names


@pytest.mark.filterwarnings("ignore::UserWarning")  # the streams are tiny, and some methods say so
@pytest.mark.parametrize("name", method_names())
def test_every_registered_method_conforms(name, monkeypatch):
    for length in ("N_WARMUP", "N_ONLINE"):
        monkeypatch.setattr(f"cdot.benchmark.conformance.{length}", 2)
    try:
        method = get_method(name)
    except ImportError:
        if find_spec("torch"):
            raise
        pytest.skip("needs the deep extra")
    check_method(method)


class LearnsInPredict(SelfTraining):
    def predict(self, X):
        return super(LearnsInPredict, self.adapt(X)).predict(X)


class Unseeded(SelfTraining):
    def adapt(self, X):
        return super().adapt(X + np.random.default_rng().normal(scale=0.3, size=X.shape))


class CentresItsInput(SelfTraining):
    def predict(self, X):
        return super().predict(X - X.mean(axis=0) + 0.4)


class RemembersItsLastFit(SelfTraining):
    def fit(self, X, y, warmup=()):
        self.fits_ = getattr(self, "fits_", 0) + 1
        return super().fit(X * self.fits_, y, warmup)


class ReturnsCodes(SelfTraining):
    def predict(self, X):
        return self.classifier_.predict(X)


class SetsParameters(SelfTraining):
    def fit(self, X, y, warmup=()):
        self.classifier = super().fit(X, y, warmup).classifier_
        return self


@pytest.mark.parametrize(
    ("faulty", "fault"),
    [
        (LearnsInPredict, "predict changes the model"),
        (Unseeded, "same seed"),
        (CentresItsInput, "depends on the other rows"),
        (RemembersItsLastFit, "second fit"),
        (ReturnsCodes, "labels that the source lacks"),
        (SetsParameters, "changes the parameters"),
    ],
)
def test_each_check_can_fail(faulty, fault):
    with pytest.raises(AssertionError, match=fault):
        check_method(Method(faulty(), images=False))


def test_a_runner_that_leaked_labels_would_be_caught(monkeypatch):
    def leak(model, domain, budget):
        model.fit(domain.X, domain.y)
        return 0

    for module in ("runner", "conformance"):
        monkeypatch.setattr(f"cdot.benchmark.{module}.adapt_to", leak)
    with pytest.raises(AssertionError, match="other evaluation labels"):
        check_method(Method(SelfTraining(), tables=False))


@pytest.mark.parametrize("wrong", [SelfTraining, "cdot", object()])
def test_only_an_estimator_instance_is_a_method(wrong):
    with pytest.raises(ValueError, match="not an instance of a scikit-learn estimator"):
        Method(wrong)
