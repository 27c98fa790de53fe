import copy
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage
from torch import nn

import cdot
import pcada
from cdot.datasets import rotate_images
from pcada.own import network as tapped
from pcada.own.storage import RENAMED, unpack

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")

SOURCE, LATER = slice(1000, 1400), slice(1400, None)


def small_network(norm=nn.BatchNorm2d):
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 5, 2), norm(8), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), norm(16), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(400, 10)),
    )


def train(model, X, y):
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for rows in torch.randint(1000, (200, 64)).numpy():
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(X[rows])), torch.tensor(y[rows])).backward()
        optimiser.step()
    return model.eval()


@pytest.fixture(scope="module")
def data(digits):
    return digits[0][:, None] / np.float32(255), digits[1]


@pytest.fixture(scope="module")
def model(data):
    torch.manual_seed(0)
    return train(small_network(), *data)


@pytest.fixture
def adapter(model, data):
    return fitted(model, data)


def fitted(model, data, device="cpu", **options):
    X, y = data
    return pcada.DriftAdapter(model=model, device=device, **options).fit(X[SOURCE], y[SOURCE])


def plain(model, X):
    with torch.no_grad():
        return model(torch.tensor(X)).argmax(dim=1).numpy()


def fog(X):
    return 0.15 * X + 0.6


def turn(adapter, data, angles=range(4, 41, 4), size=192):
    """The accuracy at the last angle."""
    X, y = (each[LATER][:192] for each in data)
    for angle in angles:
        turned = rotate_images((255 * X[:, 0]).astype(np.uint8), angle)[:, None] / np.float32(255)
        for batch in np.split(turned, len(X) // size):
            adapter.adapt(batch)
    return adapter.score(turned, y), turned


@pytest.mark.parametrize("size", [1, 8, 128])
@pytest.mark.parametrize("given", ["labels", "images", "nothing"])
def test_fog_is_undone(model, data, given, size):
    X, y = data
    adapter = pcada.DriftAdapter(model=model, device="cpu", epochs=0)
    if given != "nothing":
        adapter.fit(X[SOURCE], y[SOURCE] if given == "labels" else None)
    later = fog(X[LATER])
    for batch in np.split(later[: max(size, 48)], max(size, 48) // size):
        adapter.adapt(batch)
    assert np.mean(plain(model, later) == y[LATER]) < 0.6
    assert adapter.score(later, y[LATER]) > 0.85


def test_group_norm_is_aligned(data):
    X, y = data
    torch.manual_seed(0)
    model = train(small_network(lambda channels: nn.GroupNorm(2, channels)), X, y)
    later = fog(X[LATER])
    unadapted = np.mean(plain(model, later) == y[LATER])
    assert fitted(model, data).adapt(later).score(later, y[LATER]) > max(unadapted + 0.1, 0.85)


def test_the_spectrum_of_a_blur_is_restored(model, data):
    X = data[0][LATER]
    blurred = ndimage.gaussian_filter(X, (0, 0, 1.5, 1.5))
    adapted = fitted(model, data, epochs=0).adapt(blurred).model_
    spectrum, state = adapted.aligner.families[""], adapted.alignment.states[""]
    restored = spectrum.undo(torch.tensor(blurred), state).numpy()
    assert np.square(restored - X).mean() < np.square(blurred - X).mean() / 2


def test_clean_images_are_left_alone(adapter, model, data):
    X, y = (each[LATER] for each in data)
    assert np.mean(adapter.adapt(X).predict(X) == plain(model, X)) > 0.99
    step = adapter.history_[-1]
    assert step.status == "ok"
    assert not step.weights["self-training"]
    assert not step.weights["class shares"]
    assert step.accuracy_interval[0] <= step.estimated_accuracy <= step.accuracy_interval[1]
    assert step.estimated_accuracy == pytest.approx(adapter.score(X, y), abs=0.05)


@pytest.mark.parametrize("fault", [np.copy, fog])
def test_a_skewed_batch_is_not_aligned_away(adapter, data, fault):
    X, y = (each[LATER] for each in data)
    adapter.adapt(fault(X[:64]))
    few = np.isin(y, [3, 8])
    assert adapter.adapt(fault(X[few])).score(fault(X[few]), y[few]) > 0.9
    assert np.take(adapter.history_[-1].class_shares, [3, 8]).sum() > 0.85


def test_a_blinded_camera_is_uncertain(model, data):
    adapter = fitted(model, data, epochs=0)
    with pytest.warns(cdot.TrackingWarning, match="accuracy has probably fallen"):
        adapter.adapt(np.random.default_rng(0).random((64, 1, 28, 28)))
    assert adapter.history_[-1].advice


@pytest.mark.parametrize("size", [32, 192])
def test_self_training_follows_a_change_of_appearance(adapter, model, data, size):
    aligned = turn(fitted(model, data, epochs=0), data, size=size)[0]
    assert turn(adapter, data, size=size)[0] > aligned + 0.1


def test_classes_that_overlap_are_not_self_trained(model, data):
    X, y = data
    noisy = np.where(np.arange(len(y)) % 4, y, (y + 1) % 10)
    adapter = fitted(model, (X, noisy))
    turn(adapter, data, [10, 20])
    assert not any(step.weights["self-training"] for step in adapter.history_)


def test_a_student_that_does_not_generalise_never_answers(model, data):
    X = data[0][:192]
    noisy = (X + np.random.default_rng(0).normal(0, 0.9, X.shape)).astype(np.float32)
    adapter = fitted(model, data)
    for batch in np.split(noisy, 3):
        adapter.adapt(batch)
    assert adapter.model_.student.risk > 0.1
    assert not any(step.weights["self-training"] for step in adapter.history_)


def test_a_file_with_the_earlier_names_loads(adapter, model, data, tmp_path):
    X = fog(data[0][LATER])
    adapter.adapt(X[:32]).save(tmp_path / "saved")
    header, tensors = pcada.storage.read(tmp_path / "saved", "model")
    text = json.dumps(header["follower"]).replace('"steps"', '"glance": 16, "steps"')
    for old, new in RENAMED.items():
        text = text.replace(f'"{new}"', f'"{old}"')
    state = unpack(json.loads(text), tensors, model, torch.device("cpu"))
    np.testing.assert_allclose(state.logits(torch.tensor(X)), adapter.transform(X), atol=1e-4)


def test_the_users_module_is_never_changed(model, data):
    own = copy.deepcopy(model).train()
    before = pickle.dumps({name: each.numpy() for name, each in own.state_dict().items()})
    adapter = fitted(own, data)
    turn(adapter, data, [10, 20])
    assert adapter.history_[-1].weights["self-training"]
    assert pickle.dumps({name: each.numpy() for name, each in own.state_dict().items()}) == before
    assert all(each.training and not each._forward_pre_hooks for each in own.modules())
    assert all(each.requires_grad for each in own.parameters())


@pytest.mark.parametrize("epochs", [0, 2])
def test_every_route_gives_one_answer(model, data, tmp_path, epochs):
    adapter = fitted(model, data, epochs=epochs)
    X = turn(adapter, data, [10, 20])[1]
    proba = adapter.predict_proba(X)
    adapter.save(tmp_path / "saved")
    loaded = pcada.load(tmp_path / "saved", model=small_network(), device="cpu")
    module = pickle.loads(pickle.dumps(adapter.to_module()))
    for other in (
        np.concatenate([adapter.predict_proba(row[None]) for row in X]),
        loaded.predict_proba(torch.tensor(X)),
        module(torch.tensor(X)).softmax(dim=1).detach(),
    ):
        np.testing.assert_allclose(other, proba, atol=1e-3)
    assert loaded.history_ == adapter.history_
    X = turn(adapter, data, [30])[1]
    turn(loaded, data, [30])
    np.testing.assert_allclose(loaded.predict_proba(X), adapter.predict_proba(X), atol=1e-3)
    with pytest.raises(ValueError, match="as model="):
        pcada.load(tmp_path / "saved")
    with pytest.raises(ValueError, match="do not fit the model"):
        pcada.load(tmp_path / "saved", model=nn.Linear(2, 2))


def test_predict_reuses_the_pass_of_adapt(model, data, monkeypatch):
    adapter, X = fitted(model, data, epochs=0), fog(data[0][LATER])
    adapter.adapt(X[:128])
    sizes, forward = [], tapped.Tapped.forward
    monkeypatch.setattr(
        tapped.Tapped,
        "forward",
        lambda self, x, visit: sizes.append(len(x)) or forward(self, x, visit),
    )
    batch = X[128:]
    before = adapter.adapt(batch).predict(batch)
    assert sizes == [len(batch)]
    batch[:] = batch[::-1].copy()
    assert np.mean(adapter.predict(batch) == before[::-1]) > 0.99


def test_a_batch_too_large_for_one_pass(adapter, data, monkeypatch):
    monkeypatch.setattr(tapped, "BLOCK_VALUES", 100 * 28 * 28)
    X, y = (each[LATER] for each in data)
    assert adapter.adapt(fog(X)).score(fog(X), y) > 0.85


class Wrapped(nn.Module):
    """Takes bytes with the channels last, and answers as a Hugging Face classifier does."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, pixels):
        assert pixels.dtype == torch.uint8
        return SimpleNamespace(logits=self.inner(pixels.permute(0, 3, 1, 2) / 255))


def test_own_preprocessing_and_named_classes(model, data):
    X, names = data[0].transpose(0, 2, 3, 1), np.array(list("abcdefghij"))[data[1]]
    adapter = fitted(Wrapped(model), ((255 * X).astype(np.uint8), names))
    later = (255 * fog(X[LATER])).astype(np.uint8)
    assert adapter.adapt(later).score(later, names[LATER]) > 0.85


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet10t", {"channels": (8, 8, 16, 16)}),
        ("vit_tiny_patch16_224", {"img_size": 32, "patch_size": 8, "depth": 2, "embed_dim": 24}),
        ("convnext_atto", {"depths": (1, 1, 1, 1), "dims": (8, 8, 16, 16)}),
    ],
)
def test_timm_models_get_their_logits_back(name, options):
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=5, **options).eval()
    X = torch.rand(128, 3, 32, 32)
    adapter = pcada.DriftAdapter(model=model, device="cpu").fit(X).adapt(fog(X))
    with torch.no_grad():
        clean, fogged, undone = model(X), model(fog(X)), adapter.to_module()(fog(X))
    assert (undone - clean).norm() < (fogged - clean).norm() / 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[:, :, :20], "earlier rows had the shape"),
        (lambda X: X.astype(np.uint8), "Scale them alike"),
        (lambda X: X * np.nan, "NaN or infinity"),
        (lambda X: ["a", "b"], "as numbers"),
    ],
)
def test_a_bad_batch_changes_nothing(adapter, data, spoil, message):
    before = adapter.model_
    with pytest.raises(ValueError, match=message):
        adapter.adapt(spoil(data[0][LATER]))
    assert adapter.model_ is before
    assert not adapter.history_


def test_an_overflow_and_an_empty_batch_are_skipped(adapter, data):
    X = data[0][LATER]
    adapter.adapt(1e30 * X).adapt(X[:0])
    assert [step.status for step in adapter.history_] == ["skipped", "skipped"]
    assert adapter.predict_proba(X[:0]).shape == (0, 10)


def test_bad_arguments_are_named(model, data):
    X, y = data
    with pytest.raises(TypeError, match="model must be"):
        fitted("resnet18", data)
    with pytest.raises(ValueError, match="cannot take rows of shape"):
        fitted(model, (X[:, :, :20], y))
    with pytest.raises(ValueError, match="logits of shape"):
        fitted(nn.Identity(), data)
    with pytest.raises(ValueError, match="10 outputs"):
        fitted(model, (X, y % 3 + 20))
    with pytest.raises(ValueError, match="families does not apply"):
        fitted(model, data, families=["warp"])
    with pytest.raises(ValueError, match="comes trained"):
        fitted(model, data, backbone="lenet")


def test_inference_mode_does_not_stop_self_training(model, data):
    with torch.inference_mode():
        adapter = fitted(model, data)
        turn(adapter, data, [10, 20])
    assert adapter.history_[-1].weights["self-training"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(model, data, tmp_path):
    X = fog(data[0][LATER])
    on_cpu, on_gpu = (fitted(model, data, device, epochs=0) for device in ("cpu", "cuda"))
    labels = on_gpu.adapt(torch.tensor(X).cuda()).predict(X)
    assert np.mean(labels == on_cpu.adapt(X).predict(X)) > 0.98
    student = fitted(model, data, "cuda")
    accuracy, X = turn(student, data)
    assert accuracy > turn(on_cpu, data)[0] + 0.1
    student.save(tmp_path / "saved")
    for device in ("cpu", "cuda"):
        loaded = pcada.load(tmp_path / "saved", model=model, device=device)
        assert np.mean(loaded.predict(X) == student.predict(X)) > 0.98
        assert loaded.adapt(X).history_[-1].status != "skipped"


def test_a_frames_columns_are_matched_by_name(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)).eval()
    frame = pd.DataFrame(torch.randn(64, 3).numpy(), columns=["a", "b", "c"])
    pcada.DriftAdapter(model=model, device="cpu").fit(frame).save(tmp_path / "model")
    loaded = pcada.load(tmp_path / "model", model=model, device="cpu")
    reordered = loaded.predict_proba(frame[["c", "a", "b"]])
    np.testing.assert_allclose(reordered, loaded.predict_proba(frame), atol=1e-6)


def test_classes_that_the_source_lacks_gain_no_prior():
    rng, n_classes = np.random.default_rng(0), 500

    def logits(labels):
        noise = rng.normal(size=(len(labels), n_classes))
        return np.float32(9 * np.eye(n_classes)[labels] + noise)

    def after(X):
        return pcada.DriftAdapter(model=nn.Identity()).fit(source).adapt(X)

    truth = np.arange(64) % 4
    source, confusable = logits(truth), logits(truth)
    assert not after(logits(truth)).history_[-1].weights["class shares"]

    confusable[:, 7] = confusable.max(axis=1) - 0.5
    np.testing.assert_array_equal(after(confusable).predict(confusable), truth)

    shares = after(logits(0 * truth)).history_[-1].class_shares
    assert shares[0] > 0.9 * sum(shares[:4])
