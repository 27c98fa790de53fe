import numpy as np
import pandas as pd
import pytest

from cdot.datasets import DataError, from_frame, load


@pytest.fixture
def frame():
    months = np.repeat([10, 2, 9], 4)
    return pd.DataFrame(
        {"day": [f"2024-{m}-15" for m in months], "x": months, "kind": ["a", "b"] * 6}
    )


def test_a_frame_is_cut_in_time_order(frame):
    stream = from_frame(frame, "kind", "day", every="M")
    assert stream.X.tolist() == [[2]] * 4
    assert sorted(stream.y) == ["a", "a", "b", "b"]
    assert [(d.name, d.X[0, 0]) for d in stream.domains] == [("2024-09", 9), ("2024-10", 10)]


def test_with_no_time_column_rows_keep_their_order(frame):
    stream = from_frame(frame, "kind", features=["x"], batch_size=4, n_warmup=1)
    assert [batch[0, 0] for batch in [stream.X, *stream.warmup, *stream.targets]] == [10, 2, 9]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f.drop(columns="kind"), "no column 'kind'"),
        (lambda f: f.drop(columns="x"), "no feature column"),
        (lambda f: pd.concat([f, f["x"]], axis=1), "2 columns named 'x'"),
        (lambda f: f.assign(kind=f["kind"].mask(f.index == 2)), "Row 3 has no label"),
        (lambda f: f.assign(x=f["x"].mask(f.index == 4)), "Row 5 of feature column 'x'"),
        (lambda f: f.assign(site="north"), "'site' holds 'north'"),
        (lambda f: f.assign(seen=pd.Timestamp(2024, 1, 1)), "feature column 'seen'"),
        (lambda f: f.assign(day="2024-01-01"), "has 1 batches"),
    ],
)
def test_a_fault_is_named(frame, change, cause):
    with pytest.raises(ValueError, match=cause):
        from_frame(change(frame), "kind", "day")


def test_a_missing_or_damaged_table_says_where_to_get_it(tmp_path):
    with pytest.raises(DataError, match=r"streams.2CDT\.csv is missing.*Souza"):
        load("2CDT", folder=tmp_path)
    (tmp_path / "streams").mkdir()
    (tmp_path / "streams" / "2CDT.csv").write_text("x,y,label\n" + "1,2,1\n" * 500)
    with pytest.raises(DataError, match=r"Souza.*['\"]label"):
        load("2CDT", folder=tmp_path)


@pytest.mark.parametrize(
    ("name", "n_batches", "shape"),
    [("1CSurr", 100, (552, 2)), ("keystroke", 8, (200, 10)), ("weather", 49, (365, 8))],
)
def test_public_tables_have_equal_windows(name, n_batches, shape, data_folder):
    stream = load(name, folder=data_folder)
    assert [batch.shape for batch in [stream.X, *stream.targets]] == [shape] * n_batches


def test_a_table_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    (tmp_path / "streams").mkdir()
    rows = "".join(f"{i},{i % 2}.0,\r\n,,\r\n" for i in range(200))
    (tmp_path / "streams" / "2CDT.csv").write_text(rows, encoding="utf-8-sig")
    stream = load("2CDT", folder=tmp_path)
    assert (sorted(stream.X.ravel()), stream.y.dtype.kind) == ([0, 1], "i")
    np.testing.assert_array_equal(stream.domains[-1].y, stream.domains[-1].X.ravel() % 2)


def test_a_feature_is_not_taken_for_an_empty_label_column(tmp_path):
    (tmp_path / "streams").mkdir()
    (tmp_path / "streams" / "2CDT.csv").write_text("0.5,1.5,\n" * 200)
    with pytest.raises(DataError, match="whole-number labels"):
        load("2CDT", folder=tmp_path)
