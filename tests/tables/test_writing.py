"""The output has the input's cells, and nothing of the user's is lost."""

import csv
import gzip
import io
import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cdot.tables import writing

MONTHLY = "--time date --every 1M --label state"
AWKWARD = ["007", "1.50", "NA", " a ", 'say "a;b,c"', "two\r\nlines", "=1+1", "\x1b[1m", "日本", ""]


@pytest.mark.parametrize("name", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("out", ["csv", "xlsx", "parquet"])
def test_every_format_goes_to_every_format(name, out, readings, adapt):
    table, truth = readings()
    run = adapt(table, name=f"in.{name}", out=f"out.{out}")
    assert run.status == 0
    got = run.table
    pd.testing.assert_frame_equal(got.iloc[:, :4], table)
    assert list(got.columns[4:]) == ["predicted", "confidence", "status"]
    assert got["predicted"].equals(truth)
    assert got["confidence"].between(0.5, 1).all()
    assert got["status"].tolist() == ["source"] * 31 + ["ok"] * 90


@pytest.mark.parametrize(
    ("sep", "decimal", "encoding", "written"),
    [
        (",", ".", "utf-8", "utf-8"),
        (";", ",", "utf-8", "utf-8-sig"),
        ("\t", ".", "utf-16", "utf-16"),
    ],
)
def test_a_text_file_keeps_its_cells_and_its_dialect(
    sep, decimal, encoding, written, readings, adapt
):
    table, _ = readings()
    table[" Note "] = (AWKWARD * 13)[: len(table)]
    saved = table.to_csv(
        index=False, sep=sep, decimal=decimal, float_format="%.4f", lineterminator="\r\n"
    )
    run = adapt(saved.encode(written), f"{MONTHLY} --ignore note --encoding {encoding}")
    raw = run.path.read_bytes()
    assert raw.startswith(f"date{sep}".encode(written))
    before, after = (
        list(csv.reader(io.StringIO(text, newline=""), delimiter=sep))
        for text in (saved, raw.decode(written))
    )
    assert [row[:-3] for row in after] == before
    assert raw.decode(written).count("\r\n") == saved.count("\r\n")


def test_tsv_is_read_and_written(readings, adapt):
    table, truth = readings()
    adapt(table, out="out.tsv")
    assert pd.read_csv("out.tsv", sep="\t")["predicted"].equals(truth)
    assert adapt(None, name="out.tsv").table["predicted_2"].equals(truth)


def test_text_stays_text_in_a_workbook(readings, adapt):
    table, _ = readings()
    table = table.replace("worn", "=A1").assign(**{"=SUM(1)": "=1+1", "serial": "007", "e": "#N/A"})
    table["long"], table["colour"] = "12345678901234567890", "\x1b[1m"
    adapt(table, f"{MONTHLY} --features pressure voltage", out="out.xlsx")
    rows = list(openpyxl.load_workbook("out.xlsx").active.iter_rows())
    assert {cell.data_type for row in rows for cell in row} <= {"s", "n"}
    assert [cell.value for cell in rows[2][3:10]] == [
        *("=A1", "=1+1", "007", "#N/A", "12345678901234567890", "_x001B_[1m", "=A1")
    ]


def test_typed_text_does_not_become_a_formula_in_a_csv(readings, adapt):
    table = readings()[0].assign(note="=1+1", other="-cmd|x", sign="-")
    got = adapt(table, f"{MONTHLY} --features pressure voltage", name="in.parquet").table
    assert got.loc[0, ["note", "other", "sign"]].tolist() == ["'=1+1", "'-cmd|x", "-"]
    assert got["voltage"].equals(table["voltage"])


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx"])
def test_signed_text_is_marked_and_signed_numbers_are_not(name, readings, adapt):
    marked, plain = ["+1+1", "-A1", "@home", "-2-3", "+E1"], ["-1.5e-3", "+4", "-1,5", "-", "a-b"]
    table = readings(2)[0].assign(note=(marked + plain) * 6)
    adapt(table, f"{MONTHLY} --ignore note", name=name)
    assert pd.read_csv("out.csv")["note"][:10].tolist() == [f"'{c}" for c in marked] + plain
    adapt(None, f"{MONTHLY} --ignore note", name=name, out="out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["E"][1:11]
    assert [(cell.value, cell.data_type) for cell in cells] == [(c, "s") for c in marked + plain]


def test_any_character_survives_a_workbook(readings, adapt):
    notes = ["a\rb", "a\r\nb", "\ufffe\uffff", "_x000D_", "\x00", " a, b "] * 10
    options = f"{MONTHLY} --ignore note"
    adapt(readings(2)[0].assign(note=notes), options, name="in.parquet", out="out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["E4"].value == "_xFFFE__xFFFF_"
    adapt(None, options, name="out.xlsx", out="out.csv.gz")
    with gzip.open("out.csv.gz", "rt", encoding="utf-8", newline="") as file:
        assert [row["note"] for row in csv.DictReader(file)] == notes


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_pandas_period_stays_one(out, readings, adapt):
    table, _ = readings(2)
    table["date"] = pd.to_datetime(table["date"]).dt.to_period("M")
    got = adapt(table, "--time date --label state", name="in.parquet", out=out).table["date"]
    assert got.astype(str).tolist() == ["2024-01"] * 31 + ["2024-02"] * 29
    assert (got.dtype == "period[M]") == (out == "out.parquet")


def test_a_workbook_keeps_its_values(readings, adapt):
    table, _ = readings()
    table["date"] = pd.to_datetime(table["date"])
    table["mixed"] = ([1, "a", 0.25, True, datetime(2024, 1, 1, 8), None] * 21)[: len(table)]
    adapt(table, f"{MONTHLY} --ignore mixed", name="in.xlsx", out="out.xlsx")
    before, after = (list(openpyxl.load_workbook(f).active.values) for f in ("in.xlsx", "out.xlsx"))
    assert repr([row[:-3] for row in after]) == repr(before)
    got = adapt(None, f"{MONTHLY} --ignore mixed", name="in.xlsx", out="out.parquet").table
    assert got["mixed"][:3].tolist() == ["1", "a", "0.25"]


@pytest.mark.parametrize("out", ["out.parquet", "out.xlsx", "out.csv"])
def test_parquet_of_any_types(out, readings, adapt):
    table, truth = readings()
    n = len(table)
    table["date"] = pd.to_datetime(table["date"]).dt.tz_localize("Asia/Tokyo")
    table["state"] = table["state"].astype("category")
    table["voltage"] = table["voltage"].map(lambda volts: Decimal(f"{volts:.4f}"))
    extras = {"tags": [[1, 2]] * n, "raw": [b"\xff"] * n, "big": [2**63 - 1] * n, "none": None}
    table.assign(**extras).set_axis([f"r{i}" for i in range(n)]).to_parquet("in.parquet")
    run = adapt(None, f"{MONTHLY} --ignore tags raw big", name="in.parquet", out=out)
    assert run.table["predicted"].tolist() == truth.tolist()
    if out == "out.parquet":
        before, after = pq.read_table("in.parquet"), pq.read_table(out)
        assert after.select(range(before.num_columns)).equals(before, check_metadata=True)


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("None", "0"), (0.5, 1.5)])
@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in.xlsx"])
def test_labels_come_back_as_given(classes, name, readings, adapt):
    table, truth = readings(2)
    spelt = dict(zip(["good", "worn"], classes, strict=True))
    table["state"] = pd.Series([spelt.get(label) for label in table["state"]], dtype=object)
    adapt(table, name=name, out="out.parquet")
    got = pq.read_table("out.parquet")
    assert list(map(str, got["predicted"].to_pylist())) == [str(spelt[label]) for label in truth]
    if isinstance(classes[0], int):
        assert got["predicted"].type.equals(got["state"].type) or pa.types.is_large_string(
            got["state"].type
        )


def test_the_users_own_column_named_status_is_kept(readings, adapt):
    table, truth = readings()
    table = table.rename(columns={"state": "Status"}).assign(predicted="by the old model")
    run = adapt(table, "--time date --every 1M --label status")
    pd.testing.assert_frame_equal(run.table.iloc[:, :5], table)
    assert run.table["predicted_2"].equals(truth)
    assert "'predicted_2', 'confidence_2', 'status_2'" in run.out


def test_an_earlier_outputs_confidence_is_no_feature(readings, adapt):
    first = adapt(readings()[0]).table
    again = adapt(first)
    assert "Features: 'pressure', 'voltage'." in again.out
    assert again.results.to_numpy().tolist() == first.iloc[:, -3:].to_numpy().tolist()


@pytest.mark.parametrize("flag", ["--out", "--state", "--report"])
@pytest.mark.parametrize(
    "path", ["in.csv", "./sub/../in.csv", "soft.csv", "hard.csv", "here/in.csv"]
)
def test_the_input_is_never_overwritten(flag, path, readings, adapt):
    readings()[0].to_csv("in.csv", index=False)
    Path("sub").mkdir()
    Path("soft.csv").symlink_to("in.csv")
    Path("here").symlink_to(".")
    os.link("in.csv", "hard.csv")
    assert adapt(None, MONTHLY, flag, path).refused(flag, "would overwrite the input")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--state ./out.csv", "would overwrite --out"),
        ("--out nowhere/out.csv", "no folder"),
        ("--out out.xls", "out.xls is not"),
        ("--out out.arff", "not written"),
        ("--out folder.csv", "not an ordinary file"),
        ("--report other.csv", "must end in .html"),
        ("--state other.csv", "not a saved cdot model"),
    ],
)
def test_a_bad_destination_is_refused_before_any_work(options, cause, readings, adapt):
    Path("folder.csv").mkdir()
    Path("other.csv").write_text("precious")
    assert adapt(readings()[0], f"{MONTHLY} {options}").refused(cause)
    assert Path("other.csv").read_text() == "precious"
    assert not Path("out.csv").exists()


def test_too_much_for_a_workbook_is_refused(readings, adapt, monkeypatch):
    table, _ = readings()
    assert adapt(table.assign(note="a" * 2**15), out="out.xlsx").refused("Row 2, column 'note'")
    monkeypatch.setattr(writing, "SHEET_ROWS", 100)
    assert adapt(table, out="out.xlsx").refused("past the limit for a workbook")
