import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from torch import nn

import pcada
from cdot import StepReport
from cdot.benchmark import evaluate, get_method, method_names
from cdot.datasets import caltran, portraits
from pcada import methods, training
from pcada.loading import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")

ADAPTING = ["PCADA", "EAML", "DRIFT_ADAPTER", "SELF_TRAINING", "JAN", "DANN", "GDAMF"]


@pytest.fixture(scope="module", params=ADAPTING)
def fitted(request, turning):
    method = getattr(methods, request.param)
    model = clone(method.estimator).set_params(device="cpu", **method.quick)
    names = np.array(list("abcdefghij"))
    return model.fit(turning.X[:150], names[turning.y[:150]], [X[:20] for X in turning.warmup[:3]])


def blobs():
    return make_blobs(60, centers=[(-4, 0), (4, 0)], random_state=0)


def quick(**parameters):
    return pcada.SourceOnly(source_steps=40, **parameters)


def same_state(first, second):
    a, b = first.model_.state_dict(), second.model_.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def with_nan(X):
    X = X.astype(float)
    X[3, 5, 5] = np.nan
    return X


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (with_nan, "NaN or infinity in batch 0.*row 3"),
        (lambda X: X[:, :20], r"shape of batch 0 is \(30, 20, 28\)"),
        (lambda X: X[0], r"X\[None\]"),
        (lambda X: X / 255, "from 0 to 1, and the source's from 0 to 255"),
        (lambda X: [X[0], X[1, :5]], "numbers of one shape"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(fitted, turning, spoil, message):
    model = deepcopy(fitted)
    with pytest.raises(ValueError, match=message):
        model.adapt(spoil(turning.X[:30]))
    assert same_state(model, fitted)
    assert model.history_ == []


def test_tiny_batches_are_skipped_and_leave_later_ones_unharmed(fitted, turning):
    model, X = deepcopy(fitted), turning.domains[0].X[:30]
    for tiny in (X[:0], [], X[:1]):
        assert model.adapt(tiny).history_[-1].status == "skipped"
        assert model.predict(tiny).shape == (len(tiny),)
    assert same_state(model.adapt(X), deepcopy(fitted).adapt(X))


def test_blank_images_leave_a_working_model(fitted, turning):
    model = deepcopy(fitted).adapt(np.zeros_like(turning.X[:16]))
    assert np.isfinite(model.predict_proba(turning.X[:16])).all()


def test_a_saved_model_carries_on_exactly(fitted, turning, tmp_path):
    first, second = (domain.X[:30] for domain in turning.domains)
    model = deepcopy(fitted).adapt(first)
    model.save(tmp_path / "model")
    opened = pcada.load(tmp_path / "model", device="cpu")
    assert type(opened) is type(model)
    assert same_state(opened.adapt(second), model.adapt(second))
    assert opened.history_ == model.history_
    assert opened.predict(second).tolist() == model.predict(second).tolist()


@pytest.mark.parametrize("fault", [KeyboardInterrupt, None])
def test_a_step_that_is_interrupted_or_diverges_is_undone(monkeypatch, fault):
    X, y = blobs()
    model = pcada.SelfTraining(source_steps=20).fit(X, y)
    before = deepcopy(model)

    def spoil(optimiser, loss):
        optimiser.param_groups[0]["params"][0].data.fill_(np.nan)
        if fault:
            raise fault

    monkeypatch.setattr(training, "descend", spoil)
    if fault:
        with pytest.raises(fault):
            model.adapt(X)
    else:
        assert model.adapt(X).history_[-1].status == "skipped"
    assert same_state(model, before)


@pytest.mark.parametrize(
    "labels", [[-1, 1], ["no", "yes"], [False, True], np.array(["x", "y"], dtype=object)]
)
def test_labels_come_back_as_given(labels, tmp_path):
    X, y = blobs()
    y = np.asarray(labels)[y]
    quick().fit(X, y).save(tmp_path / "model")
    predicted = pcada.load(tmp_path / "model").predict(X)
    assert predicted.tolist() == y.tolist()
    assert predicted.dtype == y.dtype


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X * [1e-5, 1e5],
        lambda X: X + 1e9,
        lambda X: (100 * X).astype(np.int16),
        lambda X: np.c_[X, np.full(len(X), 1.7e9)],
        lambda X: np.r_[[[1e7, 1e7]], X[1:]],
        lambda X: torch.tensor(X, requires_grad=True),
    ],
)
def test_units_offsets_and_one_outlier_do_not_matter(convert):
    X, y = blobs()
    assert quick().fit(convert(X), y).predict(convert(X))[1:].tolist() == y[1:].tolist()


def test_columns_are_matched_by_name():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["volts", "pascals"])
    model = quick().fit(frame, y)
    assert model.score(frame[["pascals", "volts"]], y) == 1
    with pytest.raises(ValueError, match="volts"):
        model.predict(frame.rename(columns={"volts": "amps"}))


def test_bytes_and_floats_give_one_model(turning):
    X, y = turning.X[:100], turning.y[:100]
    few = pcada.SourceOnly(source_steps=3)
    assert same_state(clone(few).fit(X, y), clone(few).fit(X.astype(float)[:, None], y))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (quick(), np.zeros(60), "must be"),
        (quick(), np.zeros((60, 32, 32, 3)), "channels last"),
        (quick(), np.zeros((59, 2)), "lengths differ"),
        (quick(backbone="lenet"), np.zeros((60, 2)), "takes images"),
        (quick(backbone=nn.Linear(3, 4)), np.zeros((60, 2)), "cannot take inputs"),
        (quick(device="gpu"), np.zeros((60, 2)), "device must be"),
        (pcada.PCAda(preset="long"), np.zeros((60, 2)), "preset must be"),
        (pcada.PCAda(margin=-1), np.zeros((60, 2)), "margin"),
        (pcada.DriftAdapter(families="warp"), np.zeros((60, 2)), "families must be"),
    ],
)
def test_a_bad_fit_names_its_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, blobs()[1])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_the_callers_module_and_random_state_are_left_alone(tmp_path):
    X, y = blobs()
    backbone = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.ReLU())
    weights, state = backbone[0].weight.clone(), torch.get_rng_state()
    model = pcada.PCAda(backbone=backbone, episodes=3, source_steps=150).fit(X, y, [X, X]).adapt(X)
    assert torch.equal(backbone[0].weight, weights)
    assert torch.equal(torch.get_rng_state(), state)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="backbone="):
        pcada.load(tmp_path / "model")
    with pytest.raises(ValueError, match="do not fit"):
        pcada.load(tmp_path / "model", backbone=nn.Linear(2, 5))
    assert pcada.load(tmp_path / "model", backbone=backbone).score(X, y) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [("PCAda-1", [0.9405, 0.0248, 0.0347]), ("DriftAdapter-1", [0.7473, 0.0705, 0.1822])],
)
def test_files_of_format_1_still_open(name, expected):
    model = pcada.load(Path(__file__).parent / "saved" / f"{name}.safetensors")
    assert model.predict_proba([[3, 1]])[0] == pytest.approx(expected, abs=1e-3)
    (old,) = model.history_
    assert isinstance(old, StepReport)
    assert (old.status, old.n_rows) == ("ok", 150)
    assert old.reason and old.figures
    assert ("divergence" in old.figures) == (name == "DriftAdapter-1")
    assert [step.step for step in model.adapt(blobs()[0]).history_] == [0, 1]


def test_a_new_file_names_its_tensors_as_an_old_one_does(tmp_path):
    old = Path(__file__).parent / "saved" / "DriftAdapter-1.safetensors"
    pcada.load(old).save(tmp_path / "model")
    assert load_file(tmp_path / "model").keys() == load_file(old).keys()


def test_a_file_of_format_2_still_opens():
    path = Path(__file__).parent / "saved" / "GDAMF-2.safetensors"
    model = pcada.load(path, backbone=nn.Linear(2, 4))
    assert model.score(*blobs()) == 1
    steps = [(step.step, step.status, step.n_labelled) for step in model.history_]
    assert steps == [(0, "skipped", 0), (1, "ok", 5)]


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model"
    quick().fit(*blobs()).save(path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="damaged"):
        pcada.load(path)
    for metadata, message in [
        (None, "not a pcada"),
        ({"pcada": json.dumps({"format": 99})}, "newer"),
    ]:
        save_file({"x": torch.ones(1)}, path, metadata)
        with pytest.raises(ValueError, match=message):
            pcada.load(path)


@pytest.mark.usefixtures("each_precision")
@pytest.mark.parametrize(
    ("protocol", "backbone"), [("portraits", "resnet18"), ("caltran", "resnet10t")]
)
def test_the_papers_camera_protocols_run_on_resnet(
    protocol, backbone, portraits_folder, caltran_folder
):
    if protocol == "portraits":
        stream = portraits(portraits_folder, domain_size=20, n_warmup=2, n_online=2)
    else:
        stream = caltran(caltran_folder, size=32, n_warmup=3)
    model = pcada.PCAda(
        backbone=backbone,
        pretrained=False,
        source_steps=15,
        episodes=2,
        batch_size=8,
        online_steps=1,
    )
    assert evaluate(model, stream).online > 0.8
    assert model.mask_.shape == (512,)


def test_every_method_has_a_name_in_the_harness():
    registered = {type(get_method(name).estimator) for name in method_names()}
    assert set(METHODS.values()) <= registered


def test_without_torch_the_import_says_what_to_install():
    code = "import sys; sys.modules['torch'] = None; import pcada"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[deep]"' in result.stderr
