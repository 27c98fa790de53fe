import io
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import cdot
from cdot.datasets import moons

FIXTURES = Path(__file__).parent / "saved"
RESUME = """
import sys, cdot
model = cdot.load(sys.argv[1])
for batch in cdot.datasets.moons(n_steps=6).targets[3:]:
    model.adapt(batch)
model.save(sys.argv[1])
"""


@pytest.fixture
def saved(blobs, tmp_path):
    path = tmp_path / "model.cdot"
    cdot.CDOT().fit(*blobs()).save(path)
    return path


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_resuming_equals_an_unbroken_run(tmp_path, preset):
    stream, path = moons(n_steps=6), tmp_path / "model.cdot"
    model = cdot.CDOT(preset, max_rows=40 if preset == "paper" else 300, random_state=None)
    model.fit(stream.X, stream.y, warmup=stream.targets[:3]).save(path)
    here = cdot.load(path)
    subprocess.run([sys.executable, "-c", RESUME, path], check=True)
    for batch in stream.targets[3:]:
        model.adapt(batch)
        here.adapt(batch)
    assert here.history_ == model.history_
    # Numba's code may round differently when read from its cache than when just compiled.
    for resumed, rounding in (here, 0), (cdot.load(path), 1e-3 if preset == "paper" else 1e-7):
        assert [step.status for step in resumed.history_] == [s.status for s in model.history_]
        close = partial(np.testing.assert_allclose, rtol=0, atol=rounding)
        close(resumed.mapped_, model.mapped_)
        close(resumed.predict_proba(stream.X), model.predict_proba(stream.X))


@pytest.mark.parametrize("names", [("on", "off"), (False, True), (-1, 1)])
def test_labels_columns_and_metadata_survive(blobs, tmp_path, names):
    X, y = blobs()
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), pd.Series(names).iloc[y]
    model = cdot.CDOT().fit(frame, labels).adapt(frame)
    model.metadata_.update(periods=["2024-01", None], fill={"array": np.arange(3.0)})
    model.save(tmp_path / "model")
    loaded = cdot.load(tmp_path / "model").correct(frame[["b", "a"]], labels)
    assert loaded.predict(frame[["b", "a"]]).tolist() == labels.tolist()
    assert loaded.classes_.dtype == model.classes_.dtype
    np.testing.assert_equal(loaded.metadata_, model.metadata_)


def test_a_classifier_and_a_transformer_must_be_passed_again(blobs, tmp_path):
    X, y = blobs()
    model = cdot.CDOT(classifier=LogisticRegression(), transformer=PCA(1)).fit(X, y).adapt(X + 1)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="needs classifier= and transformer="):
        cdot.load(tmp_path / "model")
    code = {"classifier": LogisticRegression(), "transformer": model.transformer_}
    loaded = cdot.load(tmp_path / "model", **code)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_code_that_the_model_never_had_is_refused(saved):
    with pytest.raises(ValueError, match="Load it without classifier="):
        cdot.load(saved, classifier=LogisticRegression())


def test_a_save_that_is_cut_short_leaves_the_old_file(saved, monkeypatch):
    def interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    before, model = saved.read_bytes(), cdot.load(saved)
    monkeypatch.setattr(np, "savez", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_truncated_damaged_or_foreign_file_is_refused(saved):
    whole, other = saved.read_bytes(), io.BytesIO()
    np.savez(other, weights=np.ones(3))
    flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    cuts = [whole[:size] for size in range(0, len(whole), len(whole) // 20)]
    for content in [*cuts, flipped, other.getvalue(), b"month,state\n"]:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved cdot model, or it is truncated"):
            cdot.load(saved)


def rewrite(path, **entries):
    with np.load(path) as archive:
        entries = {**archive, **entries}
    with path.open("wb") as file:
        np.savez(file, **entries)


def test_a_newer_file_is_refused(saved):
    rewrite(saved, header=np.frombuffer(json.dumps({"cdot_format": 4}).encode(), np.uint8))
    with pytest.raises(ValueError, match="format 4 by a newer cdot"):
        cdot.load(saved)


def test_loading_unpickles_nothing(saved):
    rewrite(saved, **{"0": np.array([0, 1], dtype=object)})
    with pytest.raises(ValueError, match="allow_pickle"):
        cdot.load(saved)


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_format_1_still_opens_and_carries_on(preset):
    """The files hold moons after three steps of 10°. Never make them again."""
    model = cdot.load(FIXTURES / f"format-1-{preset}.cdot")
    assert model.metadata_ == {"absorbed": [10, 20, 30]}
    assert [step.n_rows for step in model.history_] == [100] * 3
    for domain in moons(n_steps=5, degrees=10, batch_size=100).domains[2:]:
        frame = pd.DataFrame(domain.X, columns=["x", "y"])
        assert model.adapt(frame).score(frame, np.array(["upper", "lower"])[domain.y]) >= 0.95


@pytest.mark.parametrize(
    "kind", ["still", "shifted", "recalibrated", "reshaped", "reshaped-classifier"]
)
def test_format_1_gives_the_labels_that_it_gave_and_carries_on(kind, tmp_path):
    """Each file's metadata has rows with the labels that it gave them, and the next batch."""
    code = {"classifier": LogisticRegression()} if "classifier" in kind else {}
    cdot.load(FIXTURES / f"format-1-{kind}.cdot", **code).save(tmp_path / "model")
    model = cdot.load(tmp_path / "model", **code)
    saved = model.metadata_
    assert model.score(saved["rows"], saved["labels"]) > 0.99
    assert model.adapt(saved["next_rows"]).score(saved["next_rows"], saved["next_labels"]) > 0.95
    assert [step.step for step in model.history_] == [0, 1, 2, 3, 4]


def test_format_2_still_opens_and_carries_on():
    """The file has every drift model, categories and missing cells. Never make it again."""
    model = cdot.load(FIXTURES / "format-2.cdot")
    saved = model.metadata_
    frame = pd.DataFrame(saved["rows"], columns=["u", "v"]).assign(kind=saved["kinds"])
    np.testing.assert_allclose(model.predict_proba(frame), saved["proba"], atol=1e-5)
    assert model.adapt(frame).score(frame, saved["labels"]) > 0.95


def test_a_tree_that_points_outside_itself_is_refused(saved):
    with np.load(saved) as archive:
        name = next(n for n, a in archive.items() if a.dtype == np.int32 and a.shape[1:] == (2,))
        children = archive[name] + 10**6
    rewrite(saved, **{name: children})
    with pytest.raises(ValueError, match="decision tree has an index out of range"):
        cdot.load(saved)


def test_format_3_still_opens_and_takes_late_labels():
    """The file has two batches within reach, and a row that waits. Never make it again."""
    model = cdot.load(FIXTURES / "format-3.cdot")
    saved = model.metadata_
    frame = pd.DataFrame(saved["rows"], columns=["u", "v"])
    np.testing.assert_allclose(model.predict_proba(frame), saved["proba"], atol=1e-5)
    assert [step.estimated_accuracy for step in model.history_] == saved["estimates"]
    assert set(model.history_[0].column_drift) == {"u", "v"}
    model.correct(frame, saved["labels"], step=0)
    assert [step.n_labelled for step in model.history_] == [30, 0, 0]


def test_a_new_file_has_the_fields_of_an_old_one_of_its_format(tmp_path):
    def fields(path):
        with np.load(path) as archive:
            return set(re.findall(r'"([^"]+)":', archive["header"].tobytes().decode()))

    cdot.load(FIXTURES / "format-3.cdot").save(tmp_path / "model")
    assert fields(tmp_path / "model") == fields(FIXTURES / "format-3.cdot")


def test_the_last_step_of_an_older_format_can_be_corrected():
    model = cdot.load(FIXTURES / "format-1-auto.cdot")
    domain = moons(n_steps=3, degrees=10, batch_size=100).domains[2]
    frame, y = pd.DataFrame(domain.X, columns=["x", "y"]), np.array(["upper", "lower"])[domain.y]
    assert model.correct(frame, y).score(frame, y) >= 0.95
    assert [step.n_labelled for step in model.history_] == [0, 0, 100]
