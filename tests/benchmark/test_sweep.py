import gc
import json
import mmap
import os
import sys
import warnings
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cdot
from cdot.benchmark import Method, Results, SelfTraining, SourceOnly, run_benchmark
from cdot.datasets import Dataset, moons

SMALL = {"small": Dataset(partial(moons, n_steps=3, n_source=60, n_test=100, noise=0.3))}
METHODS = ["source-only", "self-training", "cdot"]


def matrices(results):
    return [(r["dataset"], r["seed"], r["method"], r["matrix"]) for r in results.records]


def resumed(results):
    return [record.get("resumed", False) for record in results.records]


def failing_with(action):
    """Defined here so that it pickles by value, and workers need not import this file."""

    class Failing(SourceOnly):
        def adapt(self, X):
            action()
            return self

    return Failing()


@pytest.fixture(scope="module")
def serial():
    return run_benchmark(SMALL, METHODS, 3)


def test_processes_agree_with_a_serial_run(serial):
    assert matrices(run_benchmark(SMALL, METHODS, 3, jobs=2)) == matrices(serial)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 0},
    ) as cluster:
        yield cluster


def test_a_dask_cluster_agrees_with_a_serial_run(serial, cluster):
    results = run_benchmark(SMALL, METHODS, 3, scheduler=cluster.scheduler_address)
    assert cluster.scheduler.n_tasks >= len(results.records)
    assert not results.failures
    assert matrices(results) == matrices(serial)


def test_a_run_that_kills_a_dask_worker_is_reported(cluster):
    methods = {"bad": failing_with(partial(os._exit, 1))}
    results = run_benchmark(SMALL, methods, 1, scheduler=cluster.scheduler_address)
    assert results.failures[0]["error"].startswith("KilledWorker")


def test_a_record_says_how_it_was_made(serial):
    record = serial.records[-1]
    assert record["versions"]["cdot"] == cdot.__version__
    assert record["versions"]["numpy"] == np.__version__
    assert (record["parameters"]["class"], record["parameters"]["random_state"]) == ("CDOT", 2)
    assert (record["protocol"]["noise"], record["protocol"]["online_rows"]) == (0.3, [50] * 3)
    json.dumps(serial.records, allow_nan=False)


def test_seeds_are_paired_and_intervals_are_students(serial):
    assert len({(r["seed"], r["protocol"]["digest"]) for r in serial.records}) == 3
    online = serial.runs().pivot(index="seed", columns="method", values="online")
    paired = stats.ttest_rel(online["self-training"], online["source-only"]).confidence_interval()
    row = serial.summary().iloc[1]
    assert (row.gain - row.gain_ci, row.gain + row.gain_ci) == pytest.approx(tuple(paired))


def test_an_interrupted_sweep_resumes(serial, tmp_path):
    def interrupt(record):
        if record["seed"] == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_benchmark(SMALL, METHODS, 3, out=tmp_path, on_record=interrupt)
    next((tmp_path / "runs").glob("small_source-only_0_*")).write_text('{"cut sh')
    results = run_benchmark(SMALL, METHODS, 3, out=tmp_path)
    assert resumed(results) == [False, True, True, True] + [False] * 5
    assert matrices(results) == matrices(serial) == matrices(Results.load(tmp_path))
    saved = pd.read_csv(tmp_path / "runs.csv")
    np.testing.assert_allclose(saved["online"], serial.runs()["online"])


def test_other_data_settings_or_code_are_run_again(tmp_path, monkeypatch):
    def is_resumed(stream, model):
        return all(resumed(run_benchmark({"d": stream}, {"m": model}, 1, out=tmp_path)))

    stream = moons(n_steps=1, n_source=60)
    assert [is_resumed(stream, cdot.CDOT()) for _ in range(2)] == [False, True]
    assert not is_resumed(stream, cdot.CDOT(reg=0.3))
    assert not is_resumed(moons(n_steps=1, n_source=60, random_state=1), cdot.CDOT())

    source = tmp_path / "edited_method.py"
    source.write_text("from cdot.benchmark import SourceOnly\nclass Mine(SourceOnly): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = __import__("edited_method").Mine()
    assert [is_resumed(stream, model) for _ in range(2)] == [False, True]
    source.write_text(source.read_text() + "EPOCHS = 2\n")
    assert not is_resumed(stream, model)


@pytest.mark.parametrize(
    ("action", "jobs", "cause"),
    [
        (lambda: 1 / 0, 1, "ZeroDivisionError"),
        (sys.exit, 1, "SystemExit"),
        (partial(os._exit, 1), 2, "TerminatedWorkerError"),
    ],
)
def test_a_failed_run_does_not_end_the_sweep(action, jobs, cause):
    results = run_benchmark(
        SMALL, {"bad": failing_with(action), "good": SourceOnly()}, 1, jobs=jobs
    )
    assert [record["status"] for record in results.records] == ["failed", "ok"]
    assert results.failures[0]["error"].startswith(cause)
    assert "| small | failed |" in results.markdown()


def test_warnings_and_memory_are_recorded():
    kept = []

    def waste():
        # Fresh pages, since the allocator may reuse memory that the process already holds.
        kept.append(np.frombuffer(mmap.mmap(-1, 40_000_000)))
        kept[-1].fill(1)
        warnings.warn("wasteful", stacklevel=1)

    gc.collect()
    (record,) = run_benchmark(SMALL, {"m": failing_with(waste)}, 1).records
    assert record["warnings"] == ["UserWarning: wasteful"]
    assert 110 < record["added_memory_mb"] < record["peak_memory_mb"]


def test_bought_labels_and_unsuited_methods_are_marked():
    class Buying(SelfTraining):
        def suggest_labels(self, X, n):
            return range(n)

        def adapt(self, X, y=None):
            return super().adapt(X)

    methods = {
        "buyer": Method(Buying(), labels_per_domain=2),
        "vision": Method(SourceOnly(), tables=False),
    }
    results = run_benchmark(SMALL, methods, 1)
    assert not results.failures
    assert "† | n/a |" in results.markdown()
    assert "† buyer bought 6 target labels a run on small." in results.markdown()


def test_one_stream_is_built_for_all_methods_and_held_at_a_time():
    built = []

    def build(random_state):
        assert not any(earlier() for earlier in built)
        stream = moons(n_steps=1, random_state=random_state)
        built.append(weakref.ref(stream))
        return stream

    assert not run_benchmark({"d": Dataset(build)}, METHODS[:2], 3).failures
    assert [stream() for stream in built] == [None] * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"methods": ["cdto"]}, "Did you mean 'cdot'"),
        ({"methods": []}, "at least one method"),
        ({"methods": {"=SUM(A1)": SourceOnly()}}, "must start with a letter"),
        ({"datasets": {"d": np.zeros(3)}}, "not a ndarray"),
        ({"seeds": 0}, "at least one seed"),
        ({"jobs": 0}, "jobs must not be 0"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        run_benchmark(**{"datasets": SMALL, "methods": METHODS} | arguments)
