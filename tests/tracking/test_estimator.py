import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import cdot
from cdot.datasets import digits, moons


@parametrize_with_checks([cdot.CDOT(), cdot.CDOT("paper")])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_import_loads_nothing_heavy():
    code = "import sys, cdot; cdot.CDOT; print({'torch', 'ot', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_seed_repeats_and_a_second_fit_starts_afresh(blobs):
    stream = moons(n_steps=3, batch_size=300)
    fresh = cdot.CDOT(max_rows=200).fit(stream.X, stream.y, warmup=stream.targets)
    used = cdot.CDOT(max_rows=200).fit(*blobs((9, 9, 9))).adapt(blobs((9, 9, 9))[0])
    used.fit(stream.X, stream.y, warmup=stream.targets)
    assert used.history_ == fresh.history_
    np.testing.assert_array_equal(used.mapped_, fresh.mapped_)


def test_reading_the_model_does_not_change_its_future(fit):
    stream = moons(n_steps=4)
    read, unread = (fit(stream.X, stream.y) for _ in range(2))
    for batch in stream.targets:
        for method in (read.predict, read.predict_proba, read.transform, read.inverse_transform):
            method(batch)
        read.suggest_labels(batch, 3)
        read.forecast().adapt(batch)
        read.adapt(batch)
        unread.adapt(batch)
    assert read.history_ == unread.history_


def test_forecast_labels_the_next_batch_better_than_the_present(fit):
    stream = moons(n_steps=5)
    model = fit(stream.X, stream.y, warmup=stream.targets[:4])
    test = stream.domains[4].X_test, stream.domains[4].y_test
    assert model.forecast().score(*test) > 0.99 > 0.98 > model.score(*test)


def test_transform_follows_a_rotation(fit):
    stream = moons(n_steps=5, batch_size=200)
    model = fit(stream.X, stream.y, warmup=stream.targets)
    turned = stream.X @ [[0, 1], [-1, 0]]
    assert np.linalg.norm(model.transform(stream.X) - turned, axis=1).mean() < 0.08
    assert np.linalg.norm(model.mapped_ - turned, axis=1).mean() < 0.08
    assert np.linalg.norm(model.inverse_transform(turned) - stream.X, axis=1).mean() < 0.08


@pytest.mark.parametrize("transformer", [PCA(30), lambda images: images[:, :, 1:7].reshape(-1, 48)])
def test_a_transformer_takes_images(transformer):
    stream = digits(n_steps=5, n_source=400, batch_size=300)
    source, *batches = (rows.reshape(-1, 8, 8) for rows in (stream.X, *stream.targets))
    model = cdot.CDOT(transformer=transformer).fit(source, stream.y)
    unadapted = model.score(batches[-1], stream.domains[-1].y)
    for batch in batches:
        model.adapt(batch)
    assert model.score(batches[-1], stream.domains[-1].y) > max(0.8, unadapted + 0.1)
    assert not hasattr(transformer, "components_")


def test_a_classifier_of_ones_own_is_fitted_on_the_mapped_source(blobs):
    batch, truth = blobs(shift=(6, 2))
    model = cdot.CDOT(classifier=LinearSVC()).fit(*blobs()).adapt(batch)
    assert model.score(batch, truth) == 1
    assert not hasattr(model, "predict_proba")


def test_state_does_not_grow_with_the_stream(blobs):
    model, sizes = cdot.CDOT().fit(*blobs()), []
    for step in range(60):
        model.adapt(blobs(shift=(0.3 * step, 0))[0])
        sizes.append(len(pickle.dumps({**vars(model), "history_": None})))
    assert max(sizes[40:]) < 1.2 * max(sizes[:20])


@pytest.mark.parametrize("preset", ["auto", "paper"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_torch_device_gives_the_results_of_numpy(device, preset):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    stream = moons(n_steps=3, n_source=190)
    plain, on_device = (
        cdot.fit_sequence(stream.X, stream.y, stream.targets, preset=preset, device=name)
        for name in (None, device)
    )
    np.testing.assert_allclose(on_device.mapped[-1], plain.mapped[-1], atol=0.02)
    assert (on_device.labels[-1] == stream.domains[-1].y).mean() >= 0.98


def test_an_unusable_device_is_named(blobs):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match="device='abacus'"):
        cdot.CDOT(device="abacus").fit(*blobs())
