import json
import os
import pickle
import warnings
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import cdot
from cdot.fleet import devices, storage
from cdot.fleet.batches import Batches
from cdot.tracking import Settings
from cdot.workers import Workers

COLUMNS = ["pressure", "voltage"]
pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


def rows(table, month=None, device=None):
    table = table if month is None else table[table["month"] == month]
    return table[["device", *COLUMNS]] if device is None else table[table["device"] == device]


@pytest.fixture(scope="module")
def table(pumps):
    return pumps()


@pytest.fixture(scope="module")
def started(table):
    """Pump c has no labels."""
    first = table[table["month"] == 1]
    return cdot.Fleet(jobs=1).fit(rows(first), first["state"].mask(first["device"] == "c"))


@pytest.fixture
def fleet(started):
    return pickle.loads(pickle.dumps(started))


def test_each_device_answers_as_it_would_alone(fleet, table):
    first, X = table[table["month"] == 1], rows(table, 3)
    labelled = first[first["device"] != "c"]
    alone = {n: cdot.CDOT().fit(p[COLUMNS], p["state"]) for n, p in labelled.groupby("device")}
    alone["c"] = cdot.CDOT().fit(labelled[COLUMNS], labelled["state"])
    alone["c"].adapt(rows(table, 1, "c")[COLUMNS])
    later = table[table["month"] > 1]
    at_once = pickle.loads(pickle.dumps(fleet)).adapt_predict(rows(later), periods=later["month"])
    fleet.adapt(rows(table, 2)).adapt(X)
    proba, labels = fleet.predict_proba(X), fleet.predict(X)
    for name, model in alone.items():
        own = (X["device"] == name).to_numpy()
        model.adapt(rows(table, 2, name)[COLUMNS]).adapt(X[own][COLUMNS])
        np.testing.assert_allclose(proba[own], model.predict_proba(X[own][COLUMNS]), atol=1e-9)
        assert labels[own].tolist() == model.predict(X[own][COLUMNS]).tolist()
    assert at_once.loc[X.index, "predicted"].tolist() == labels.tolist()
    np.testing.assert_allclose(at_once.loc[X.index, "confidence"], proba.max(axis=1), atol=1e-9)
    summary = fleet.summary()
    assert summary["source"].to_dict() == {"a": "own", "b": "own", "c": "shared"}
    estimates = {name: model.history_[-1].estimated_accuracy for name, model in alone.items()}
    assert list(summary.index) == sorted(estimates, key=estimates.get) != ["a", "b", "c"]


def test_a_bad_device_stays_as_it_was(fleet, table):
    X = rows(table, 2).copy()
    X.loc[X.index[X["device"] == "b"][0], "voltage"] = np.inf
    X.loc[X.index[0], "device"] = None
    with pytest.warns(cdot.FleetWarning, match="device 'b': Found infinity"):
        answers = fleet.adapt_predict(X)
    assert (answers["status"] == "failed").equals(~X["device"].isin(["a", "c"]))
    assert answers["predicted"].isna().equals(answers["status"] == "failed")
    assert [len(fleet[name].history_) for name in fleet] == [1, 0, 2]
    assert list(fleet.summary().index[:2]) == ["", "b"]
    with pytest.warns(cdot.FleetWarning):
        assert np.isnan(fleet.predict_proba(X)).any(axis=1).sum() == 41
    assert "b" not in fleet.adapt(rows(table, 2).query("device == 'b'")).failures_
    with pytest.raises(ValueError, match=r"Every device failed.*missing \['voltage'\]"):
        fleet.adapt(rows(table, 3).drop(columns="voltage"))


def test_an_interruption_moves_no_device(fleet, table, monkeypatch):
    adapt, calls = Batches.adapt, iter([False, True])

    def interrupted(self, model):
        if next(calls):
            raise KeyboardInterrupt
        return adapt(self, model)

    monkeypatch.setattr(Batches, "adapt", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fleet.adapt(rows(table, 2))
    assert (len(fleet["a"].history_), fleet.summary().loc["a", "steps"]) == (0, 0)


def test_new_devices_new_classes_and_late_labels(fleet, table):
    a, source = rows(table, 2, "a"), fleet.source_
    new = rows(a).assign(device=7.0)
    assert fleet.predict(new).tolist() == source.predict(a[COLUMNS]).tolist()
    fleet.adapt(new).adapt(rows(a).assign(device="d"), a["state"].replace("worn", "dry"))
    assert fleet.summary().loc[["7", "d"], "source"].tolist() == ["shared", "own"]
    assert fleet.classes_.tolist() == ["dry", "good", "worn"]
    assert not fleet.predict_proba(new)[:, 0].any()
    fleet.correct(new.assign(device=7)[:6], a["state"][:6])
    assert fleet[7].history_[-1].n_labelled == 6
    with pytest.raises(ValueError, match="'e' has no model"):
        fleet.correct(new.assign(device="e"), a["state"])


def test_devices_of_one_class_each_share_a_source(table):
    first = rows(table, 1, "a")
    X = rows(first).assign(device=first["state"])
    fleet = cdot.Fleet(jobs=1).fit(X, first["state"])
    assert set(fleet.summary()["source"]) == {"shared"}
    assert fleet.score(X, first["state"]) > 0.9


def test_one_file_holds_all_and_no_name_is_a_path(fleet, table, tmp_path):
    X = rows(table, 2).replace({"device": {"c": "../../c"}})
    fleet.adapt(X).save(path := tmp_path / "fleet.cdot")
    loaded = cdot.Fleet.load(path, jobs=1)
    np.testing.assert_array_equal(loaded.predict_proba(X), fleet.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.summary(), fleet.summary())
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["fleet.json", "source", *(f"devices/{n}" for n in range(4))]
        with zipfile.ZipFile(archive.open("devices/0")) as shared:
            left_out = [entry.comment.decode() for entry in shared.infolist() if entry.comment]
        with zipfile.ZipFile(archive.open("source")) as source:
            largest = max(source.infolist()[1:], key=lambda entry: entry.file_size)
        assert largest.filename in left_out
    (tmp_path / "cut.cdot").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated or damaged"):
        cdot.Fleet.load(tmp_path / "cut.cdot")
    with pytest.raises(ValueError, match="holds a fleet"):
        cdot.load(tmp_path / "cut.cdot")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("fleet.json", json.dumps({"cdot_fleet_format": storage.FORMAT + 1}))
    with pytest.raises(ValueError, match="newer cdot"):
        cdot.Fleet.load(path)


def test_the_model_s_parameters_reach_every_device(table, tmp_path):
    first, X = rows(table, 1, "a"), rows(rows(table, 2, "a"))
    model = cdot.CDOT(classifier=LogisticRegression(), drifting=["pressure"], settings=Settings())
    cdot.Fleet(model=model, jobs=1).fit(rows(first), first["state"]).save(tmp_path / "f")
    with pytest.raises(ValueError, match="needs classifier="):
        cdot.Fleet.load(tmp_path / "f")
    fleet = cdot.Fleet.load(tmp_path / "f", classifier=LogisticRegression(), jobs=1).adapt(X)
    assert (fleet.model.drifting, fleet.model.settings) == (["pressure"], Settings())
    alone = model.fit(first[COLUMNS], first["state"]).adapt(X[COLUMNS])
    np.testing.assert_allclose(fleet.predict_proba(X), alone.predict_proba(X[COLUMNS]), atol=1e-6)


def test_a_cluster_agrees_with_one_process(fleet, started, table):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    here = pickle.loads(pickle.dumps(started)).adapt_predict(rows(table, 2))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        warnings.catch_warnings(action="ignore"),
        distributed.LocalCluster(n_workers=2, protocol="tcp", **local) as cluster,
    ):
        there = fleet.set_params(scheduler=cluster.scheduler_address).adapt_predict(rows(table, 2))
        assert cluster.scheduler.n_tasks == 3
    pd.testing.assert_frame_equal(there, here)


def test_tasks_are_made_as_needed_and_outlive_a_dead_worker():
    made = []

    def task(key):
        made.append(key)
        return partial(os._exit, 1) if key == 15 else partial(abs, -key)

    finished = Workers(2).run(range(60), task)
    results = dict([next(finished)])
    assert len(made) < 60
    results |= dict(finished)
    assert isinstance(results.pop(15), Exception)
    assert results == {key: key for key in range(60) if key != 15}


def test_bad_tables_are_refused(table, monkeypatch):
    fleet, X = cdot.Fleet(jobs=1), rows(table)
    for bad, y, cause in [
        (X.to_numpy(), table["state"], "must be a data frame"),
        (X[COLUMNS], table["state"], "needs one column 'device'"),
        (X, table["state"][1:], "360 rows"),
        (X, [None] * len(X), "y has none"),
        (X.assign(device=range(len(X))), table["state"], "it does not name devices"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fleet.fit(bad, y)
    monkeypatch.setattr(devices, "MAX_DEVICES", 2)
    with pytest.raises(ValueError, match="3 devices, past the limit"):
        fleet.fit(X, table["state"])


def test_a_back_test_tests_each_device_alone(table, tmp_path):
    table = table.replace({"device": {"b": "<b>$x^$"}})
    table["state"] = table["state"].mask(table["device"] == "c")
    result = cdot.backtest(table, "state", "month", by="device", jobs=1)
    alone = cdot.backtest(rows(table, device="a").drop(columns="device"), "state", "month")
    pd.testing.assert_frame_equal(result.results["a"].table, alone.table)
    assert list(result.devices.index) == ["c", "<b>$x^$", "a"]
    assert "needs two classes" in result.failures["c"]
    means = result.devices[["accuracy", "unadapted_accuracy"]].mean()
    assert result.summary.loc["cdot", "gain"] == pytest.approx(means.iloc[0] - means.iloc[1])
    result.save_report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x^$" in page
    assert "<b>" not in page
