"""Labels for earlier periods, and labels of new classes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdot

MONTHLY = "--time date --every 1M --label state"
STATE = "--state model.cdot"


def in_month(table, month):
    return table["date"].str[5:7].astype(int) == month


def with_labels(table, truth, *months):
    """With labels on some rows of each of the months."""
    chosen = table["date"].str[5:7].astype(int).isin(months) & (table.index % 5 == 0)
    return table.assign(state=table["state"].mask(chosen, truth))


def n_labelled():
    return [step.n_labelled for step in cdot.load("model.cdot").history_]


@pytest.fixture
def swapped(readings):
    """From March the classes have changed places, which only labels can show."""
    table, truth = readings(5, per_day=3)
    table.loc[::15, "voltage"] = np.nan
    other = truth.map({"good": "worn", "worn": "good"})
    return table, truth.where(table["date"] < "2024-03", other)


def test_late_labels_give_what_labels_on_time_give(swapped, adapt):
    table, truth = swapped
    labelled = with_labels(table, truth, 3, 4)
    on_time = adapt(labelled, f"{MONTHLY} --state whole.cdot").results
    before = adapt(table, f"{MONTHLY} {STATE}").results
    run = adapt(labelled, STATE)
    assert "Used 37 late labels, from 2024-03 to 2024-04" in run.out
    assert (
        (before["predicted"] == truth).mean() < 0.5 < 0.9 < (on_time["predicted"] == truth).mean()
    )
    pd.testing.assert_frame_equal(run.results, on_time)
    assert cdot.load("model.cdot").history_ == cdot.load("whole.cdot").history_
    again = adapt(labelled, STATE)
    assert "late label" not in again.out
    pd.testing.assert_frame_equal(again.results, on_time)


def test_a_file_may_hold_only_the_labelled_rows_a_few_at_a_time(swapped, adapt):
    table, truth = swapped
    labelled = with_labels(table, truth, 3)
    on_time = adapt(labelled, f"{MONTHLY} --state whole.cdot").results
    adapt(table, f"{MONTHLY} {STATE}")
    answers = labelled[in_month(table, 3)].dropna(subset="state")
    adapt(answers[:1], STATE)
    adapt(answers[:0:-1], STATE, name="in.xlsx")
    assert n_labelled() == [0, len(answers), 0, 0]
    pd.testing.assert_frame_equal(adapt(table, STATE).results, on_time)


def test_rows_that_miss_a_correction_keep_their_results_with_their_status(readings, adapt):
    table, truth = readings(8, per_day=4)
    jumped = table["date"] >= "2024-03"
    table.loc[jumped, "pressure"] = 9000 - 2 * table["pressure"]
    table.loc[jumped, "voltage"] = 9 - 2 * table["voltage"]
    march = in_month(table, 3)
    before = adapt(table[table["date"] < "2024-05"], f"{MONTHLY} {STATE}").results
    adapt(with_labels(table, truth, 3)[march].dropna(), STATE)
    adapt(table[table["date"] >= "2024-05"], STATE)
    assert cdot.load("model.cdot").history_[1].status == "ok"
    unchecked = table[march & (table.index % 5 != 0)]
    run = adapt(unchecked, STATE)
    assert run.status == 3
    assert f"results of {len(unchecked)} rows date from before late labels" in run.out
    assert run.results.set_axis(unchecked.index).equals(before.loc[unchecked.index])


def test_labels_beyond_the_reach_are_reported_and_change_nothing(readings, adapt):
    table, truth = readings(8)
    before = adapt(table, f"{MONTHLY} {STATE}").results
    run = adapt(with_labels(table, truth, 2, 3), STATE)
    assert re.search(
        "Too late to use: 12 new labels from 2024-02 to 2024-03.*back to 2024-04", run.out
    )
    pd.testing.assert_frame_equal(run.results, before)
    assert "Used 6 late labels, from 2024-04" in adapt(with_labels(table, truth, 4), STATE).out
    assert n_labelled() == [0, 0, 6, 0, 0, 0, 0]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_new_class_is_added_and_earlier_rows_keep_their_labels(is_late, readings, adapt):
    table, truth = readings(5, per_day=3)
    cracked = (table["date"] >= "2024-04") & (table.index % 3 == 0)
    table.loc[cracked, "voltage"] += 8
    truth[cracked] = "cracked"
    adapt(table if is_late else table[table["date"] < "2024-04"], f"{MONTHLY} {STATE}")
    run = adapt(with_labels(table, truth, 4), f"{STATE} --report report.html")
    assert "The labels added new classes: 'cracked'" in run.out
    assert cdot.load("model.cdot").classes_.tolist() == ["cracked", "good", "worn"]
    for got in (run.table["predicted"], adapt(table, STATE).table["predicted"]):
        assert (got == truth)[table["date"] < "2024-04"].all()
        assert (got == truth)[cracked].mean() > 0.8


@pytest.mark.parametrize(("label", "n_rows"), [("wron", 5), ("worn (left)", 5), ("cracked", 2)])
@pytest.mark.parametrize("month", [2, 3])
def test_what_may_be_a_slip_is_refused_until_it_is_named(label, n_rows, month, readings, adapt):
    table, _ = readings(3)
    adapt(table, f"{MONTHLY} {STATE}")
    before = Path("model.cdot").read_bytes()
    rows = table.index[in_month(table, month)][:n_rows]
    table.loc[rows, "state"] = label
    assert adapt(table, STATE).refused(f"Row {rows[0] + 2} has the label {label!r}", "--new-class")
    assert Path("model.cdot").read_bytes() == before
    assert adapt(table, STATE, "--new-class", label).status != 2
    assert label in cdot.load("model.cdot").classes_


def test_a_new_class_takes_the_type_of_the_others(readings, adapt):
    table, _ = readings(2)
    table["state"] = table["state"].map({"good": 1, "worn": 2}).astype(object)
    adapt(table, f"{MONTHLY} {STATE}", name="in.xlsx")
    table.loc[40:44, "state"] = "cracked"
    assert adapt(table, STATE).refused("'cracked'", "cannot be added as a class")
    table.loc[40:44, "state"] = "7.0"
    adapt(table, STATE)
    assert cdot.load("model.cdot").classes_.tolist() == [1, 2, 7]


def test_a_source_of_several_periods_is_fitted_with_them(readings, adapt, monkeypatch):
    table, truth = readings()
    table["state"] = truth.where(table["date"] < "2024-04")
    seen, fit = {}, cdot.CDOT.fit

    def spy(model, X, y, *, periods):
        seen.update(zip(X["pressure"], periods, strict=True))
        return fit(model, X, y, periods=periods)

    monkeypatch.setattr(cdot.CDOT, "fit", spy)
    adapt(table)
    source = table.dropna()
    assert seen == dict(
        zip(source["pressure"], source["date"].str[5:7].astype(int) - 1, strict=True)
    )
