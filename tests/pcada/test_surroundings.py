"""pcada inside a program that has its own settings, threads and tables."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import make_blobs
from torch import nn

import pcada
from cdot import TrackingWarning
from pcada import runtime, seeding
from pcada.networks import Network

X, y = make_blobs(60, centers=[(-4, 4), (4, -4)], random_state=0)
IMAGES = np.random.default_rng(0).integers(256, size=(60, 12, 12), dtype=np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


@pytest.mark.parametrize(
    "table",
    [
        lambda columns: pa.table({str(name): values for name, values in columns.items()}),
        lambda columns: pl.DataFrame({str(name): values for name, values in columns.items()}),
        pd.DataFrame,
    ],
    ids=["arrow", "polars", "integer names"],
)
def test_columns_of_any_table_are_matched_by_name(table, tmp_path):
    pcada.SourceOnly(source_steps=20).fit(table({0: X[:, 0], 1: X[:, 1]}), y).save(tmp_path / "m")
    model = pcada.load(tmp_path / "m")
    assert model.score(table({1: X[:, 1], 0: X[:, 0]}), y) == 1
    with pytest.raises(ValueError, match=r"missing \['1'\], unknown \['7'\]"):
        model.adapt(table({0: X[:, 0], 7: X[:, 1]}))


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("setting", [float64, torch.inference_mode])
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (pcada.DriftAdapter(), IMAGES),
        (pcada.DriftAdapter(), X),
        (pcada.PCAda(episodes=2, batch_size=8, online_steps=1), X),
        (pcada.JAN(steps=1), X),
        (pcada.GDAMF(), X),
    ],
)
def test_the_callers_settings_change_no_result(setting, model, rows, tmp_path):
    def run():
        fitted = clone(model).set_params(source_steps=2).fit(rows, y, [rows[:20]] * 3)
        fitted.adapt(rows[:16]).save(tmp_path / "model")
        opened = pcada.load(tmp_path / "model")
        return [each.adapt(rows[:16]).predict_proba(rows) for each in (fitted, opened)]

    with setting():
        unusual = run()
    np.testing.assert_array_equal(unusual, run())


@pytest.mark.parametrize(("flag", "choice"), [("fp32_precision", "ieee"), ("allow_tf32", False)])
def test_the_callers_choice_of_tf32_holds(flag, choice, request, tmp_path):
    cudnn = torch.backends.cudnn
    owner = cudnn if flag == "allow_tf32" else getattr(cudnn, "conv", None)
    if owner is None:
        pytest.skip("this torch has no fp32_precision")
    request.addfinalizer(partial(setattr, owner, flag, getattr(owner, flag)))
    setattr(owner, flag, choice)
    backbone, seen = nn.Linear(2, 4), set()
    backbone.register_forward_hook(lambda *_: seen.add(getattr(owner, flag)))
    pcada.SourceOnly(backbone=backbone, source_steps=2).fit(X, y).save(tmp_path / "model")
    pcada.load(tmp_path / "model", backbone=backbone)
    assert seen == {choice}


def test_a_setting_comes_back_only_when_its_last_holder_leaves():
    flag = torch.backends.cudnn.deterministic
    with runtime.DETERMINISTIC:
        with runtime.DETERMINISTIC:
            pass
        assert torch.backends.cudnn.deterministic
    assert torch.backends.cudnn.deterministic == flag


def test_private_draws_equal_the_global_generators_and_leave_it_alone():
    def draw():
        x = torch.randn(4, 5, 6)
        layers = [nn.Linear(6, 6), nn.Dropout(), nn.Dropout1d(), nn.RReLU()]
        x = nn.Sequential(*layers, nn.TransformerEncoderLayer(6, 2, 8))(x)
        x = nn.GRU(6, 6, 2, dropout=0.5)(x)[0] + nn.init.trunc_normal_(torch.empty(6))
        picks = torch.randperm(9), torch.randint(9, (3,)), torch.rand(9).multinomial(2)
        return x, picks, torch.rand_like(x), torch.svd_lowrank(x[0], 2), nn.Embedding(2, 2).weight

    torch.manual_seed(5)
    expected, state = draw(), torch.get_rng_state()
    with seeding.private_draws(5):
        torch.testing.assert_close(draw(), expected, rtol=0, atol=0)
        assert torch.equal(torch.get_rng_state(), state)


def test_threads_disturb_neither_each_other_nor_the_callers_draws():
    backbone = nn.Sequential(nn.Linear(2, 8), nn.Dropout())

    def run(seed):
        model = pcada.SelfTraining(backbone=backbone, source_steps=20, random_state=seed)
        return model.fit(X, y).adapt(X).predict_proba(X)

    alone, drawn = [run(0), run(1)], []
    torch.manual_seed(0)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(run, seed) for seed in (0, 1)]
        while wait(jobs, timeout=0.001).not_done:
            drawn.append(torch.rand(1).item())
    np.testing.assert_array_equal([job.result() for job in jobs], alone)
    torch.manual_seed(0)
    assert drawn == [torch.rand(1).item() for _ in drawn]


def test_a_name_on_the_hub_is_a_backbone(monkeypatch, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": {}}))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *args, **kwargs: str(config))
    model = pcada.SourceOnly(backbone="hf-hub:owner/name", pretrained=False, source_steps=1)
    model.fit(IMAGES, y).save(tmp_path / "model")
    opened = pcada.load(tmp_path / "model")
    np.testing.assert_array_equal(opened.predict_proba(IMAGES), model.predict_proba(IMAGES))
    config.write_text("{}")
    with pytest.raises(ValueError, match="cannot build the backbone 'hf-hub:owner/name'"):
        model.fit(IMAGES, y)


@pytest.mark.parametrize("width, is_exact", [(12, True), (40, False)])
def test_images_narrower_than_a_stride_train_in_float32(monkeypatch, width, is_exact):
    monkeypatch.setattr("pcada.networks.has_bfloat16", lambda device: True)
    network = Network("test_resnet", (1, 40, width), n_classes=2, pretrained=False)
    images = torch.linspace(-1, 1, 2 * 40 * width).reshape(2, 1, 40, width)
    assert torch.equal(network.features(images, fast=True), network.features(images)) == is_exact


def test_a_warning_that_is_an_error_leaves_the_model_as_it_was():
    class Unsure(pcada.SelfTraining):
        def _step(self, model, batch):
            super()._step(model, batch)
            return pcada.Step(status="uncertain")

    model = Unsure(source_steps=5).fit(X, y)
    before = model.predict_proba(X)
    with warnings.catch_warnings(action="error"), pytest.raises(TrackingWarning):
        model.adapt(X)
    assert model.history_ == []
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert not np.array_equal(model.adapt(X).predict_proba(X), before)
