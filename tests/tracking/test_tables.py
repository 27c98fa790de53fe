"""Tables as they are: categories, missing cells, flags, and any library's frames."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import cdot

pytestmark = pytest.mark.filterwarnings("ignore::cdot.TrackingWarning")


def table(seed, shift=0.0, n=400):
    """The sensors tell class 0 from the others, and only `kind` tells 1 from 2."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    u, v = rng.normal(7 * (y > 0) + shift, 1, (2, n))
    frame = pd.DataFrame({"u": u, "v": v, "visits": rng.poisson(2, n), "paid": rng.random(n) < 0.5})
    frame["kind"] = np.where(y == 0, rng.choice(["a", "b"], n), np.where(y == 1, "a", "b"))
    return frame.assign(u=frame.u.mask(rng.random(n) < 0.15)), y


def follow(convert, **params):
    model = cdot.CDOT(**params).fit(convert(table(0)[0]), table(0)[1])
    for seed in range(1, 5):
        X, y = table(seed, shift=1.5 * seed)
        model.adapt(convert(X))
    return model, convert(X), y


@pytest.fixture(scope="module")
def followed():
    return follow(lambda frame: frame)


def test_drift_is_followed_through_categories_and_missing_cells(followed, tmp_path):
    model, X, y = followed
    assert model.score(X, y) > 0.97
    assert model.score(X[X.u.isna()], y[X.u.isna()]) > 0.9
    assert model.mapped_["kind"].tolist() == table(0)[0]["kind"].tolist()
    assert len(set(model.suggest_labels(X, 6))) == 6
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        cdot.load(tmp_path / "model").predict_proba(X), model.predict_proba(X)
    )


@pytest.mark.parametrize("library", ["polars", "arrow", "pandas extension types"])
def test_every_kind_of_frame_gives_the_same_labels(followed, library):
    convert = {
        "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
        "arrow": pa.Table.from_pandas,
        "pandas extension types": lambda frame: frame.convert_dtypes().astype({"kind": "category"}),
    }[library]
    (model, X, _), (plain, frame, _) = follow(convert), followed
    np.testing.assert_array_equal(model.predict(X), plain.predict(frame))
    np.testing.assert_array_equal(model.predict(convert(frame.iloc[:, ::-1])), plain.predict(frame))
    assert type(model.inverse_transform(X)) is type(X)


def test_a_pipeline_is_asked_in_the_users_own_kind_of_frame():
    polars, kinds = pytest.importorskip("polars"), set()

    class Spy(OrdinalEncoder):
        def transform(self, X):
            kinds.add(type(X))
            return super().transform(X)

    encode = make_column_transformer((Spy(), ["kind"]), remainder="passthrough")
    mine = make_pipeline(encode, HistGradientBoostingClassifier(max_iter=20))
    model, X, y = follow(polars.from_pandas, classifier=mine, drifting=["u", "v"])
    assert model.score(X, y) > 0.95
    assert kinds == {polars.DataFrame}


def test_a_new_category_and_an_empty_column_are_taken(fit):
    model, (X, y) = fit(*table(0)), table(1)
    X = X.assign(u=np.nan, kind=X.kind.mask(y == 0, "new"))
    assert model.adapt(X).score(X, y) > 0.95
    assert np.isfinite(model.predict_proba(X.assign(v=None, kind=None))).all()


def test_a_table_of_categories_alone():
    (X, y), (batch, truth) = table(0), table(1)
    model = cdot.CDOT().fit(X[["kind", "paid"]], y).adapt(batch[["kind", "paid"]])
    assert model.score(batch[["kind", "paid"]][truth > 0], truth[truth > 0]) == 1


def test_text_among_numbers_is_named():
    X, y = table(0)
    spoiled = X.astype({"v": object})
    spoiled.loc[5, "v"] = "n/a"
    with pytest.raises(ValueError, match="'v' of the source holds numbers, but also 'n/a'"):
        cdot.CDOT().fit(spoiled, y)
    model = cdot.CDOT().fit(X, y)
    with pytest.raises(ValueError, match="'v' holds numbers in the source, but not in batch 0"):
        model.adapt(spoiled)
    with pytest.raises(ValueError, match="'kind', which holds categories"):
        cdot.CDOT(drifting=["kind"]).fit(X, y)
    with pytest.raises(ValueError, match="drifting names 'w'"):
        cdot.CDOT(drifting=["w"]).fit(X, y)


def test_skewed_columns_give_the_same_labels_in_any_unit_and_zero():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(0, 0.5, (4, 6)), np.arange(200) % 4
    stream = [np.exp(centres[y] + rng.normal(0.15 * t, 0.4, (200, 6))) for t in range(5)]
    units, zeros = 10 ** rng.uniform(-3, 3, 6), rng.normal(0, 50, 6)
    plain, other = (
        cdot.fit_sequence(batches[0], y, batches[1:]).labels
        for batches in (stream, [(X + zeros) * units for X in stream])
    )
    assert np.mean(np.equal(plain, other)) > 0.99
