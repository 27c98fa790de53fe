"""Month after month with --state."""

import errno
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdot
from cdot import files
from cdot.tables import schedule

MONTHLY = "--time date --every 1M --label state"
STATE = "--state model.cdot"


def months(table):
    return [part for _, part in table.groupby(table["date"].str[:7])]


def assert_same_model(path="model.cdot", other="whole.cdot"):
    one, two = cdot.load(path), cdot.load(other)
    assert one.history_ == two.history_
    np.testing.assert_array_equal(one.mapped_, two.mapped_)


@pytest.fixture
def overlapping(readings):
    """Classes that overlap, so that any difference in the model shows in the confidences."""

    def make(n_months, per_day=3):
        table, truth = readings(n_months, per_day)
        noise = np.random.default_rng(1).normal(size=(len(table), 2)) * [150, 0.5]
        table[["pressure", "voltage"]] += noise
        table.loc[::17, "voltage"] = np.nan
        # A step with labels costs several without, so only every third month has any.
        has_label = (table.index % 20 == 0) & table["date"].str[5:7].isin(["02", "05", "08", "11"])
        table.loc[has_label, "state"] = truth
        return table

    return make


def test_twelve_monthly_runs_equal_one_yearly_run(overlapping, adapt):
    table = overlapping(12)
    year = adapt(table, f"{MONTHLY} --state whole.cdot").results
    first, *later = months(table)
    parts = [adapt(first, f"{MONTHLY} {STATE}").results]
    parts += [adapt(month, STATE).results for month in later]
    assert year["confidence"].nunique() > 100
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), year)
    assert_same_model()


@pytest.mark.parametrize(
    ("cut", "n_months"),
    [("--every 1W", 3), ("--every 10D", 3), ("--every 1Q", 5), ("--batch-size 40", 3)],
)
def test_a_period_may_span_two_files(cut, n_months, overlapping, adapt):
    table, options = overlapping(n_months), f"--time date --label state {cut}"
    whole = adapt(table, f"{options} --state whole.cdot").results
    for month in months(table):
        last = adapt(month, f"{options} {STATE}").results
    assert_same_model()
    pd.testing.assert_frame_equal(last.set_axis(month.index), whole.loc[month.index])


def test_the_source_may_come_in_several_files(readings, adapt):
    table, truth = readings()
    table["state"] = truth.where(table["date"] < "2024-03")
    assert re.search(
        r"2024-01 to 2024-02\s+source\s+60\s+60", adapt(table, f"{MONTHLY} --state whole.cdot").out
    )
    for month in months(table):
        adapt(month, f"{MONTHLY} {STATE}")
    assert_same_model()


@pytest.mark.parametrize("window", [2, 12], ids=["rolling", "cumulative"])
def test_a_file_may_repeat_absorbed_periods(window, overlapping, adapt):
    table = overlapping(5)
    whole, parts = adapt(table, f"{MONTHLY} --state whole.cdot").results, months(table)
    for end in range(1, 6):
        rows = pd.concat(parts[max(0, end - window) : end])
        run = adapt(rows, f"{MONTHLY} {STATE}")
        pd.testing.assert_frame_equal(run.results.set_axis(rows.index), whole.loc[rows.index])
    assert "The state had seen" in run.out
    assert_same_model()


def test_an_old_file_gets_its_old_labels_in_any_format(overlapping, adapt):
    table = overlapping(4)
    whole = adapt(table, f"{MONTHLY} --state whole.cdot").results
    adapt(table, f"{MONTHLY} {STATE}")
    february = months(table)[1].iloc[::-1, ::-1]
    again = adapt(february, STATE, name="in.xlsx").results
    pd.testing.assert_frame_equal(again.set_axis(february.index), whole.loc[february.index])
    assert_same_model()


def test_identical_rows_are_all_counted(readings, adapt):
    table = pd.concat([readings(2)[0]] * 3)
    for _ in range(2):
        assert len(adapt(table, f"{MONTHLY} {STATE}").table) == 180
        assert [step.n_rows for step in cdot.load("model.cdot").history_] == [87]


@pytest.mark.parametrize("cut", ["--every 1M", "--batch-size 20"])
def test_the_past_is_refused(cut, readings, adapt):
    january, february, march, _ = months(readings()[0])
    adapt(pd.concat([january, march]), f"--time date --label state {cut} {STATE}")
    before = Path("model.cdot").read_bytes(), Path("out.csv").read_bytes()
    assert adapt(february, STATE).refused("Row 2 (2024-02-01) is from the past", "has reached")
    assert (Path("model.cdot").read_bytes(), Path("out.csv").read_bytes()) == before


def test_a_mistyped_year_does_not_close_the_future(readings, adapt):
    table, truth = readings()
    parts = months(table)
    parts[1] = parts[1].replace("2024-02-11", "2042-02-11")
    runs = [adapt(part, f"{MONTHLY} {STATE}").table for part in parts]
    got = pd.concat(runs, ignore_index=True)
    assert got.loc[got["status"] == "skipped", "date"].tolist() == ["2042-02-11"]
    assert got["predicted"].equals(truth)


def test_next_months_columns_are_matched_by_name(overlapping, adapt):
    table = overlapping(2)
    table["state"] = table["state"].where(table["date"] < "2024-02")
    whole, (january, february) = adapt(table).results, months(table)
    adapt(january, f"{MONTHLY} {STATE}")
    changed = february.drop(columns="state").iloc[:, ::-1].rename(columns=str.upper).assign(new=1.5)
    run = adapt(changed, f"{MONTHLY} {STATE}")
    pd.testing.assert_frame_equal(run.results.set_axis(february.index), whole.loc[february.index])
    assert re.search("not used.*'new'", run.out)
    assert "no labels are used" in run.out


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t.drop(columns="voltage"), "", "no column 'voltage' (a feature of the saved"),
        (lambda t: t.assign(date=2), "", "another kind"),
        (lambda t: t, "--every 1W", "with --every 1M"),
        (lambda t: t, "--batch-size 9", "without --batch-size"),
        (lambda t: t, "--features voltage", "To change the saved model's features"),
        (lambda t: t, "--ignore voltage", "'voltage' is a feature"),
        (lambda t: t, "--state typo.cdot", "no state typo.cdot"),
        (lambda t: t, f"{MONTHLY} --state typo.cdot", "no state typo.cdot"),
    ],
)
def test_what_does_not_fit_the_state_is_refused(change, options, cause, readings, adapt):
    january, february = months(readings(2)[0])
    adapt(january, f"{MONTHLY} {STATE}")
    run = adapt(change(february), f"{STATE} {options}")
    assert run.refused(cause), run.err


def test_an_uncertain_track_exits_3_and_the_suggested_labels_mend_it(readings, adapt):
    table, truth = readings(6, per_day=4)
    june = table["date"] >= "2024-06"
    table.loc[june, "pressure"] = 9000 - 2 * table["pressure"]
    table.loc[june, "voltage"] = 9 - 2 * table["voltage"]
    run = adapt(table, f"{MONTHLY} {STATE}")
    assert run.status == 3
    assert re.search(r"Uncertain in 2024-06: \w+.*\nLabel ", run.out)
    assert "suggest_labels" not in run.out
    assert (run.table["status"] == "uncertain").equals(june)
    assert (run.table["predicted"] == truth)[june].mean() < 0.6
    numbers = re.search(r"Worth labelling in 2024-06: rows ([\d, ]+)", run.out)[1]
    rows = np.array(numbers.split(", "), int) - 2
    assert len(rows) == 10
    assert june[rows].all()
    table.loc[[*rows, 200], "state"] = truth
    run = adapt(table, STATE)
    assert run.status == 0
    assert run.table["predicted"].equals(truth)
    assert "Used 1 late label, from 2024-02" in run.out
    assert [step.n_labelled for step in cdot.load("model.cdot").history_] == [1, 0, 0, 0, 10]


def test_a_tiny_period_is_skipped_and_harms_nothing(readings, adapt):
    table, truth = readings()
    table = table.drop(table.index[table["date"].between("2024-03-03", "2024-03-31")])
    run = adapt(table)
    assert run.status == 0
    assert "Skipped in 2024-03" in run.out
    assert run.table["predicted"].tolist() == truth[table.index].tolist()


def test_batches_need_no_time_column(readings, adapt):
    table, truth = readings()
    run = adapt(table.drop(columns="date"), "--label state --batch-size 30")
    assert re.findall(r"(first rows|batch \d)\s+\w+\s+(\d+)", run.out)[:4] == [
        *[("first rows", "31"), ("batch 1", "30"), ("batch 2", "30"), ("batch 3", "30")]
    ]
    assert run.table["predicted"].equals(truth)


def test_too_many_periods_are_refused(readings, adapt, monkeypatch):
    monkeypatch.setattr(schedule, "MAX_PERIODS", 2)
    assert adapt(readings()[0]).refused("past the limit of 2", "--every")


def test_python_and_the_command_share_the_file(readings, adapt):
    table, truth = readings()
    january, february, march, april = months(table)
    features = ["pressure", "voltage"]
    cdot.CDOT().fit(january[features], january["state"]).adapt(february[features]).save(
        "model.cdot"
    )
    run = adapt(march, f"--time date --every 1M {STATE} --report report.html")
    assert run.table["predicted"].tolist() == truth[march.index].tolist()
    model = cdot.load("model.cdot").adapt(april[features])
    assert len(model.history_) == 3
    assert model.predict(april[features]).tolist() == truth[april.index].tolist()
    model.save("model.cdot")
    assert adapt(april, STATE).refused("adapted further from Python")


def test_a_model_of_the_papers_preset_names_the_cell_that_it_needs(readings, adapt):
    january, february = months(readings(2)[0])
    model = cdot.CDOT(preset="paper").fit(january[["pressure", "voltage"]], january["state"])
    model.save("model.cdot")
    february.loc[33, "voltage"] = np.nan
    assert adapt(february, f"{MONTHLY} {STATE}").refused("Row 4 has no 'voltage'", "'paper'")


def test_a_state_of_format_1_still_carries_on(adapt):
    """It has absorbed the first 40 rows, which end in the middle of March."""
    saved = Path(__file__).parent / "saved"
    Path("model.cdot").write_bytes((saved / "format-1.cdot").read_bytes())
    run = adapt((saved / "readings.csv").read_bytes(), STATE)
    assert "The state had seen 40 rows" in run.out
    assert "part of 2024-03, which gains 8 rows" in run.out
    assert run.table["predicted"].tolist() == ["good", "worn"] * 32
    assert [step.n_rows for step in cdot.load("model.cdot").history_] == [16, 16, 16]


def resumed_with_gaps_and_a_late_label(name):
    saved = Path(__file__).parent / "saved"
    Path("model.cdot").write_bytes((saved / name).read_bytes())
    table, truth = pd.read_csv(saved / "readings.csv"), pd.Series(["good", "worn"] * 32)
    table.loc[5::8, "voltage"] = np.nan
    table.loc[21, "state"] = truth[21]
    return table, truth


def test_a_state_that_filled_its_empty_cells_carries_on_and_takes_late_labels(adapt):
    """It has absorbed the same 40 rows, with a median in place of every eighth voltage."""
    table, truth = resumed_with_gaps_and_a_late_label("format-2.cdot")
    run = adapt(table, f"{STATE} --report report.html")
    assert "The state had seen 40 rows" in run.out
    assert "Too late to use: 1 new label from 2024-02" in run.out
    assert run.table["predicted"].equals(truth)
    assert run.table["status"].tolist() == ["source"] * 16 + ["ok"] * 48
    table.loc[37, "state"] = truth[37]
    assert "Used 1 late label, from 2024-03" in adapt(table, STATE).out
    assert [step.n_labelled for step in cdot.load("model.cdot").history_] == [0, 1, 0]


def test_a_state_that_knew_rows_in_single_precision_knows_them_still(adapt):
    """It has absorbed the same 40 rows, with every eighth voltage empty."""
    table, truth = resumed_with_gaps_and_a_late_label("format-3.cdot")
    run = adapt(table.assign(site=["north", "south"] * 32), STATE)
    assert "The state had seen 40 rows" in run.out
    assert "Used 1 late label, from 2024-02" in run.out
    assert run.table["predicted"].equals(truth)
    assert "The state had seen 64 rows" in adapt(table, STATE).out


def test_rows_are_told_apart_beyond_single_precision(adapt):
    def part(day, low, high):
        count = 1e7 + np.r_[low, high] / 1000
        truth = ["low"] * len(low) + ["high"] * len(high)
        return pd.DataFrame({"day": day, "count": count, "state": truth})

    source = part(1, np.arange(20), np.arange(300, 320))
    lows, highs = part(2, np.arange(1, 21), []), part(2, [], np.arange(301, 321))
    adapt(pd.concat([source, lows.assign(state=None)]), f"--time day --label state {STATE}")
    run = adapt(highs.assign(state=None), STATE)
    assert "The state had seen" not in run.out
    assert run.table["predicted"].tolist() == highs["state"].tolist()
    mixed = pd.concat([source, lows, highs]).sample(50, random_state=0)
    run = adapt(mixed.assign(state=None), STATE)
    assert "The state had seen 50 rows" in run.out
    assert run.table["predicted"].tolist() == mixed["state"].tolist()
    assert [step.n_rows for step in cdot.load("model.cdot").history_] == [40]


def test_rows_are_known_after_a_spreadsheet_or_single_precision(overlapping, adapt):
    table = overlapping(3)
    whole = adapt(table, f"{MONTHLY} {STATE}").results
    assert adapt(table.to_csv(index=False, float_format="%.15g"), STATE).results.equals(whole)
    single = table.astype({"pressure": "float32", "voltage": "float32"})
    assert "had seen 273 rows" in adapt(single, STATE, name="in.parquet").out


def open_rows():
    return cdot.load("model.cdot").metadata_["cdot adapt"]["open_rows"]


@pytest.mark.parametrize("option", ["", "--decimal comma"])
def test_the_decimal_mark_and_the_encoding_are_remembered(option, readings, adapt):
    table = readings(3)[0].drop(columns="voltage").rename(columns={"pressure": "Höhe"})
    january, february, march = months(table)
    first = january.to_csv(index=False, decimal=",").encode("cp1252")
    adapt(first, f"{MONTHLY} {STATE} --encoding cp1252 {option}")
    grouped = february.assign(Höhe=(february["Höhe"].round() / 1000).map("{:.3f}".format))
    adapt(grouped.to_csv(index=False).encode("cp1252"), STATE)
    assert open_rows()["X"][:, 0].tolist() == february["Höhe"].round().tolist()
    adapt(march, f"{STATE} --encoding utf-8 {option.replace('comma', 'point')}")
    assert open_rows()["X"][:, 0].tolist() == march["Höhe"].tolist()


def test_whole_numbers_settle_no_decimal_mark(readings, adapt):
    january, february = months(readings(2)[0].drop(columns="voltage"))
    adapt(january.assign(pressure=january["pressure"].astype(int)), f"{MONTHLY} {STATE}")
    assert adapt(february.assign(pressure="1,200"), STATE).refused("--decimal")


@pytest.mark.parametrize(
    ("first", "second", "meant"),
    [("2020.25", "2020.5", 2020.5), ("13/01/2024", "01/02/2024", np.datetime64("2024-02-01"))],
)
def test_the_kind_of_time_is_remembered(first, second, meant, readings, adapt):
    january, february = months(readings(2)[0])
    adapt(january.assign(date=first), f"--time date --label state {STATE}")
    adapt(february.assign(date=second), STATE)
    assert open_rows()["times"][0] == meant


def test_a_locked_file_refuses_a_second_run_by_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_WAIT_SECONDS", 0)
    path, link = tmp_path / "model.cdot", tmp_path / "link.cdot"
    link.symlink_to(path)
    refusal = pytest.raises(TimeoutError, match=r"Another run is using .*link\.cdot")
    with files.locked(path), refusal, files.locked(link):
        pass
    with files.locked(link):
        pass


def test_a_failed_write_names_its_file_and_keeps_the_old_one(readings, adapt, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(files.os, "fsync", fail)
    assert adapt(readings(1)[0]).refused("No space left", "out.csv")
    assert Path("out.csv").read_text() == "old"


KILLED = """
import os, sys
from cdot.cli import main
replace = os.replace
os.replace = lambda old, new: os._exit(9) if str(new).endswith(sys.argv[1]) else replace(old, new)
main(sys.argv[2:])
"""


@pytest.mark.parametrize("moment", ["out.csv", "model.cdot"])
def test_after_a_kill_the_old_files_are_whole_and_a_rerun_is_right(moment, overlapping, adapt):
    table = overlapping(2)
    whole, (january, february) = (
        adapt(table, f"{MONTHLY} --state whole.cdot").results,
        months(table),
    )
    adapt(january, f"{MONTHLY} {STATE}")
    state, output = Path("model.cdot").read_bytes(), Path("out.csv").read_bytes()
    february.to_csv("in.csv", index=False)
    command = [sys.executable, "-c", KILLED, moment, "adapt", "in.csv", "--out", "out.csv"]
    assert subprocess.run([*command, *STATE.split()], check=False).returncode == 9
    assert Path("model.cdot").read_bytes() == state
    left = Path("out.csv").read_bytes()
    results = adapt(None, STATE).results
    assert left == (output if moment == "out.csv" else Path("out.csv").read_bytes())
    pd.testing.assert_frame_equal(results.set_axis(february.index), whole.loc[february.index])
    assert_same_model()
