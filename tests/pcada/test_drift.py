from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy.linalg import expm, sqrtm
from sklearn.datasets import load_digits, make_blobs

import pcada
from cdot import TrackingWarning
from cdot.benchmark import evaluate
from cdot.datasets import from_batches, rotate_images, rotate_points
from pcada.drift.family import nearest_minimum, refine
from pcada.drift.linear import fit_generator
from pcada.drift.moments import misfit, sketch
from pcada.drift.warp import Warp, unwarp

CENTRES = np.array([[4.0, 0], [0, 2], [-1, -2]])


@pytest.fixture(scope="module")
def model(turning):
    model = pcada.DriftAdapter(families=["warp"], source_steps=70, device="cpu")
    return model.fit(turning.X, turning.y, turning.warmup)


def blob_stream(drift, steps, n_warmup=0, shares=(1, 1, 1)):
    def batch(step):
        counts = 100 * np.array(shares if step else (1, 1, 1))
        X, y = make_blobs(counts.astype(int), centers=CENTRES, cluster_std=0.4, random_state=step)
        return str(step), drift(X, step), y

    return from_batches("blobs", map(batch, steps), n_warmup=n_warmup)


def test_misfit_is_the_wasserstein_distance_between_gaussians():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)) + shift for shift in (0, 1))
    A, B = np.cov(a.T), np.cov(b.T)
    bures = np.trace(A + B - 2 * sqrtm(sqrtm(A) @ B @ sqrtm(A)))
    expected = (np.sum((a.mean(0) - b.mean(0)) ** 2) + bures) / np.trace(B)
    found = misfit(sketch(torch.tensor(a))[None], sketch(torch.tensor(b)))
    assert found.item() == pytest.approx(expected)


def test_of_equal_fits_the_nearest_is_taken():
    misfits, distances = torch.tensor([0.10, 0.5, 0.11, 0.12, 0.5]), torch.tensor([3.0, 2, 1, 0, 1])
    assert nearest_minimum(misfits, distances, tolerance=0.05) == 2
    assert nearest_minimum(misfits, distances, tolerance=0.0) == 0


@pytest.mark.parametrize("size", [50, 150, 1e4])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_warp_that_overflows_still_samples_the_image(size, mode):
    state = (size * torch.tensor([[1.0, 0.3, -0.6, -1.2, 0.6, -0.4, 0, 0]])).requires_grad_()
    moved = unwarp(torch.full((3, 1, 28, 28), 0.5), state, mode)
    moved.sum().backward()
    assert moved.detach().numpy() == pytest.approx(0.5, abs=1e-4)


def test_a_search_that_overflows_keeps_its_best_point():
    found = refine(torch.zeros(1), lambda at: -at.exp().exp().sum(), n_steps=20)
    assert found > 0
    assert found.exp().exp().isfinite()


def test_a_steady_turn_of_many_features_is_recovered():
    rng = np.random.default_rng(0)
    free, scales = rng.normal(size=(12, 12)) / 6, np.geomspace(0.3, 3, 12)
    turn, rows = free - free.T, rng.normal(size=(500, 12)) * scales
    domains = [torch.tensor(rows @ expm(turn * k / 8).T).float() for k in range(8)]
    assert fit_generator(domains)[:12, :12].numpy() == pytest.approx(turn, abs=0.05)


def test_a_turn_is_read_from_wide_colour_images(digits):
    source = np.pad(digits[0][:300], ((0, 0), (0, 0), (6, 6)))
    reference, turned = (
        sketch(torch.tensor(X)[:, None].expand(-1, 3, -1, -1) / 100)
        for X in (source, rotate_images(source, 15))
    )
    warp = Warp()
    warp.locate(turned, reference, tolerance=0)
    assert np.degrees(warp.state[1].item()) == pytest.approx(15, abs=1.5)


def test_the_warp_is_extrapolated_across_a_jump_and_found_again_later(model, turning):
    model, first, second = deepcopy(model), *turning.domains
    assert model.score(first.X, first.y) < 0.5
    assert model.adapt(first.X).score(first.X, first.y) > 0.9
    assert model.adapt(second.X).history_[-1].figures["family"] == "warp"
    assert model.locate(turning.X[:200]).score(turning.X, turning.y) > 0.95


def test_fading_contrast_is_undone(model, digits):
    X, y = digits[0][600:900], digits[1][600:900]
    faded = (150 + 0.2 * X).astype(np.uint8)
    assert deepcopy(model).adapt(faded).score(faded, y) > 0.9


@pytest.fixture
def scrambled(digits):
    order = np.random.default_rng(0).permutation(28 * 28)
    return digits[0][:200].reshape(200, -1)[:, order].reshape(-1, 28, 28)


@pytest.mark.filterwarnings("error::cdot.TrackingWarning")
def test_a_warning_that_is_an_error_leaves_the_model_as_it_was(model, scrambled):
    model = deepcopy(model)
    before, history = model.predict_proba(scrambled), list(model.history_)
    with pytest.raises(TrackingWarning, match=r"too far from what the model knows\. Check some"):
        model.adapt(scrambled)
    assert model.history_ == history
    np.testing.assert_array_equal(model.predict_proba(scrambled), before)


def test_a_jump_that_nothing_explains_is_flagged_and_not_learned_from(model, scrambled):
    with pytest.warns(TrackingWarning) as caught:
        after = deepcopy(model).adapt(scrambled).adapt(scrambled)
    assert [warning.filename for warning in caught] == [__file__]
    assert after.history_[-1].status == "uncertain"
    for old, new in zip(model.model_.parameters(), after.model_.parameters(), strict=True):
        assert torch.equal(old, new)


def test_a_network_that_is_sure_of_one_class_far_from_its_data_is_not_believed(model):
    corrected = model.model_
    sure_of_zero = torch.tensor([[0.91] + [0.01] * 9]).expand(50, -1)
    zeros = corrected.reference.class_means[0].view(1, 1, 28, 28)
    assert corrected._divergence(sure_of_zero, zeros) < 0.01
    assert corrected._divergence(sure_of_zero, torch.ones_like(zeros)) > 1


def test_a_turning_table_is_followed_across_a_jump_in_any_units():
    steps = [0, 1, 2, 3, 4, 5, 6, 14, 15]
    stream = blob_stream(lambda X, k: rotate_points(X, 10 * k) * [1e3, 1e-3], steps, n_warmup=6)
    assert evaluate(pcada.SourceOnly(), stream).online < 0.5
    assert evaluate(pcada.DriftAdapter(), stream).online > 0.97


@pytest.mark.parametrize("value", [100, 1e300])
@pytest.mark.parametrize("step", [0, 2])
def test_one_outlier_leaves_the_others_labels(step, value):
    stream = blob_stream(lambda X, k: X + 5 * k, range(3))
    last = stream.domains[-1]
    (stream.X if step == 0 else last.X)[0] = value
    model = pcada.DriftAdapter().fit(stream.X, stream.y).adapt(last.X)
    assert model.score(last.X[1:], last.y[1:]) == 1
    assert model.history_[-1].status == "ok"


def test_an_offset_is_undone_with_no_warm_up():
    stream = blob_stream(lambda X, k: X + 5 * k, range(3))
    assert evaluate(pcada.DriftAdapter(), stream).online > 0.99


@pytest.mark.parametrize("shares", [(1, 1, 1), (2.4, 0.45, 0.15), (3, 0, 0)])
def test_where_nothing_drifts_the_labels_hold_whatever_the_class_shares(shares):
    stream, model = blob_stream(lambda X, k: X, range(12), 4, shares), pcada.DriftAdapter()
    assert evaluate(model, stream, full_matrix=False).online > 0.99
    assert model.score(stream.X, stream.y) > 0.99


@pytest.mark.parametrize("model", [pcada.DriftAdapter(families=()), pcada.SelfTraining()])
def test_self_training_follows_small_steps(model):
    stream = blob_stream(lambda X, k: rotate_points(X, 5 * k), range(19))
    assert evaluate(pcada.SourceOnly(), stream, full_matrix=False).after[-1] < 0.5
    assert evaluate(model, stream, full_matrix=False).after[-1] > 0.97


def test_the_network_settles_moments_that_look_alike_after_half_a_turn():
    digits = load_digits()
    X, y = np.kron(15 * digits.images, np.ones((2, 2))).astype(np.uint8), digits.target
    warmup = [rotate_images(X[1000:1400], angle) for angle in (15, 30)]
    model = pcada.DriftAdapter(source_steps=100, epochs=0).fit(X[:1000], y[:1000], warmup)
    batch = rotate_images(X[1400:], 120)
    assert model.adapt(batch).score(batch, y[1400:]) > 0.9
    assert model.history_[-1].status == "ok"
