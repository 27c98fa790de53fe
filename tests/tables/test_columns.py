"""What the cells mean: times in several columns, categories, codes for missing, and labels."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdot
from cdot.cli import main

MONTHLY = "--time date --every 1M --label state"
STATE = "--state model.cdot"


@pytest.fixture
def new_year(readings):
    """December 2023 and January 2024, with the times apart from the table."""
    table, truth = readings(2)
    when = pd.to_datetime(table.pop("date")) - pd.Timedelta(days=31)
    return table, truth, (when + pd.to_timedelta(table.index % 24 * 60 + 30, unit="min")).dt


def times_in_the_state():
    return pd.Series(cdot.load("model.cdot").metadata_["cdot adapt"]["open_rows"]["times"])


SPLIT = {
    "Date Time": (["%d/%m/%Y", "%H:%M:%S"], "min"),
    "Time Date": (["%I:%M %p", "%Y-%m-%d"], "min"),
    "Datum Zeit": (["%d.%m.%y", "%H.%M.%S"], "min"),
    "date hour": (["%Y-%m-%d", "%H"], "h"),
    "year month day hour minute": (["%Y", "%m", "%d", "%H", "%M"], "min"),
    "day month year": (["%d", "%B", "%y"], "D"),
    "a b c": (["%Y", "%m", "%d"], "D"),
    "year doy": (["%Y", "%j"], "D"),
    "year month": (["%Y", "%m"], "M"),
}


@pytest.mark.parametrize("names", SPLIT)
def test_a_time_may_be_in_several_columns(names, new_year, adapt):
    (table, truth, when), (forms, unit) = new_year, SPLIT[names]
    table = table.assign(**dict(zip(names.split(), map(when.strftime, forms), strict=True)))
    run = adapt(table, f"--time {names} --every 1M --label state {STATE}")
    assert run.table["predicted"].equals(truth)
    assert times_in_the_state().tolist() == when.to_period(unit).dt.to_timestamp()[31:].tolist()


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_a_date_and_a_clock_may_be_typed_cells(name, new_year, adapt):
    table, _, when = new_year
    table = table.assign(Date=when.normalize(), Time=when.time)
    adapt(table, f"--time Date Time --every 1M --label state {STATE}", name=name)
    assert times_in_the_state().tolist() == when.floor("min")[31:].tolist()


def test_a_time_of_day_that_is_unclear_takes_a_format(new_year, adapt):
    table, _, when = new_year
    table = table.assign(Date=when.date, Time=when.strftime("%H%M"))
    options = f"--time Date Time --every 1M --label state {STATE}"
    assert adapt(table, options).refused("Row 2, column 'Time'", "--time-format")
    adapt(table, options, "--time-format", "%Y-%m-%d %H%M")
    assert times_in_the_state().tolist() == when.floor("min")[31:].tolist()
    assert adapt(table, "--time pressure voltage --label state").refused("do not form a time")


def test_the_table_may_follow_the_time_column(readings, adapt):
    table, truth = readings(2)
    table.assign(date=table["date"].str[:7]).to_csv("in.csv", index=False)
    assert main(["adapt", "--label", "state", "--out", "o.csv", "--time", "date", "in.csv"]) == 0
    assert pd.read_csv("o.csv")["predicted"].equals(truth)


@pytest.mark.parametrize("form", ["%m", "%b"])
def test_a_month_that_comes_round_again_is_refused(form, readings, adapt):
    table, _ = readings(14)
    when = pd.to_datetime(table.pop("date")).dt
    table["month"], options = when.strftime(form), "--time month --label state"
    assert adapt(table, options).refused("starts over in row 368", "--time year month")
    assert adapt(table[::-1], options).refused("starts over")
    shuffled = table.assign(Year=when.year).sample(frac=1, random_state=0)
    assert adapt(shuffled, options).refused("Use --time Year month")


def test_months_of_one_year_may_come_site_by_site_or_shuffled(readings, adapt):
    table, truth = readings(3)
    table["month"] = pd.to_datetime(table.pop("date")).dt.month
    for rows in (
        np.argsort(table.index % 3, kind="stable"),
        table.sample(90, random_state=0).index,
    ):
        got = adapt(table.loc[rows], "--time month --label state").table
        assert got["predicted"].tolist() == truth[rows].tolist()


@pytest.fixture
def leaks(readings):
    """Only a column of words tells the classes apart."""
    table, truth = readings(3)
    table["pressure"] = np.random.default_rng(0).normal(size=len(table)).round(3)
    table["leak"] = truth.map({"good": "No", "worn": "Yes"})
    return table.drop(columns="voltage"), truth


def test_categories_survive_the_state_late_labels_and_the_report(leaks, adapt):
    table, truth = leaks
    assert "Read as categories: 'leak'" in adapt(table[:45], f"{MONTHLY} {STATE}").out
    table.loc[45:, "leak"] = table["leak"].str.upper()
    table.loc[[70, 72], "leak"] = "Maybe", None
    run = adapt(table[:40:-1], STATE, name="in.parquet")
    assert "The state had seen 4 rows" in run.out
    assert "'Maybe' in 'leak'" in run.out
    table.loc[50, "state"] = truth[50]
    run = adapt(table, f"{STATE} --report report.html")
    assert "Used 1 late label" in run.out
    assert run.table["predicted"].drop([70, 72]).equals(truth.drop([70, 72]))
    assert "leak" in Path("report.html").read_text()
    rows = pd.DataFrame({"pressure": 0.0, "leak": ["Yes", "No"]})
    assert cdot.load("model.cdot").predict(rows).tolist() == ["worn", "good"]


def test_a_model_from_python_brings_its_categories(leaks, adapt):
    table, truth = leaks
    table["leak"] = pd.Categorical(table["leak"].map({"No": 7, "Yes": 3}))
    cdot.CDOT().fit(table[["pressure", "leak"]][:31], truth[:31]).save("model.cdot")
    assert adapt(table[31:], f"{MONTHLY} {STATE}").table["predicted"].tolist() == [*truth[31:]]


def test_the_back_test_takes_categories(leaks, adapt):
    table, truth = leaks
    table.assign(state=truth).to_csv("in.csv", index=False)
    words = f"backtest in.csv {MONTHLY} --drifting PRESSURE --n-labels 0 --out out.csv".split()
    assert main(words) == 0
    assert pd.read_csv("out.csv")["accuracy"].min() == 1


def test_identifiers_dates_and_free_text_are_left_out(readings, adapt):
    table, _ = readings(2)
    extra = {
        "serial": [f"{7919 * n:x}-ab{n}" for n in table.index],
        "fitted": np.where(table.index % 2, "2020-01-05", "2021-03-04"),
        "remark": np.where(
            table.index % 2, "it made a noise all of the day", "as it was last time"
        ),
    }
    run = adapt(table.assign(**extra))
    assert re.search("not used.*'serial', 'fitted', 'remark'", run.out)
    assert "Features: 'pressure', 'voltage'." in run.out


def test_a_word_among_numbers_is_refused_until_it_is_called_missing(readings, adapt):
    table = readings(2)[0].astype({"voltage": object})
    table.loc[20:, "voltage"] = "offline"
    assert adapt(table).refused("Row 22, column 'voltage': 'offline'", "--missing")
    assert "40 empty cells" in adapt(table, f"{MONTHLY} --missing Offline").out


def test_the_drifting_columns_are_remembered(readings, adapt):
    table, _ = readings(3)
    assert adapt(table, f"{MONTHLY} --drifting volts").refused("'volts' (--drifting", "'voltage'")
    adapt(table[:20], f"{MONTHLY} {STATE} --drifting Voltage")
    assert adapt(table[20:], STATE).status != 2
    assert cdot.load("model.cdot").drifting == ["voltage"]
    assert adapt(table, f"{STATE} --drifting pressure").refused("--drifting cannot change")


@pytest.mark.parametrize("code", [-200, -9999, -999.9, 9999, 65535])
def test_a_code_for_missing_is_refused_until_it_is_settled(code, readings, adapt):
    table, _ = readings(2)
    table.loc[[40, 41], "pressure"] = np.nan
    coded = table.fillna({"pressure": code})
    assert adapt(coded).refused("Row 42, column 'pressure'", f"--missing {code}.", "--missing none")
    run = adapt(coded, f"{MONTHLY} --missing {code}")
    assert "2 empty cells, in 'pressure'" in run.out
    assert run.table["predicted"].equals(adapt(table).table["predicted"])


def test_a_code_may_be_a_reading_and_the_state_remembers_which(readings, adapt):
    table, _ = readings(3)
    table.loc[[40, 41, 70], "pressure"], table.loc[[45, 75], "voltage"] = -200, -9999
    options = f"{MONTHLY} {STATE} --missing -9999"
    assert adapt(table[:60], options).refused("--missing -9999 -200", "--missing -9999 none")
    adapt(table[:60], f"{options} none")
    assert "1 empty cell, in 'voltage'" in adapt(table[60:], STATE).out


def test_readings_that_end_at_a_round_number_are_no_codes(readings, adapt):
    table, _ = readings(2)
    rng = np.random.default_rng(0)
    table["signal"] = rng.normal(-90, 10, len(table)).round().clip(-100, None)
    table["load"] = rng.normal(990, 10, len(table)).round().clip(None, 999)
    table["sign"] = rng.choice([-1, 1], len(table))
    assert adapt(table).status != 2


@pytest.mark.parametrize("places", [0, 1])
def test_a_measurement_is_no_label(places, readings, adapt):
    table, _ = readings(2, per_day=20)
    level = np.random.default_rng(0).normal(50, 15 / 10**places, len(table)).round(places)
    run = adapt(table.assign(state=np.where(table["state"].isna(), np.nan, level)))
    assert run.refused("like a measurement", "--spelling exact")


def test_many_numbered_classes_are_labels(readings, adapt):
    table, _ = readings(1, per_day=5)
    table["state"] = table.index % 25
    table["pressure"] += 1000 * table["state"]
    assert adapt(table).table["predicted"].nunique() == 25


def test_a_serial_number_with_a_gap_and_a_repeat_is_queried(readings, adapt):
    table, _ = readings(2)
    serial = pd.Series(range(len(table)), dtype=float).replace({7: 6, 30: None})
    assert adapt(table.assign(serial=serial)).refused("'serial' looks like a row number")
