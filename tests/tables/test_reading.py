"""A table as people really save it gives the clean table's result, or a message with the cause."""

import csv
import gzip
import io
import re
import unicodedata
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdot.cli import main
from cdot.tables import delimited, reading
from cdot.tables.numbers import decimal_mark, read_numbers
from cdot.tables.options import Options
from cdot.tables.table import TEXT

MONTHLY = "--time date --every 1M --label state"


def text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def dated(form):
    return lambda t: text(t.assign(date=pd.to_datetime(t["date"]).dt.strftime(form)))


def grouped(thousands, decimal, sep):
    marks = str.maketrans({",": thousands, ".": decimal})
    pressure = lambda t: t["pressure"].map("{:,.2f}".format).str.translate(marks)  # noqa: E731
    return lambda t: text(t.assign(pressure=pressure), sep=sep, decimal=decimal)


def with_cell(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row - 2, column] = value
    return table


def with_units(table):
    header, rows = text(table).split("\n", 1)
    return f'"TOA5","Mast","CR1000","1","Std.1"\n{header}\nTS,1/min,%,\n,Avg,Smp,\n{rows}'


def as_arff(table):
    head = """% A pump, its date, state
@RELATION pump
@attribute date date "yyyy-MM-dd"
@attribute 'pressure' numeric
@ATTRIBUTE\tvoltage REAL
@attribute state{good, worn}

@data
% January
"""
    return head + text(table, header=False, na_rep="?").replace(",worn", ", 'worn'")


def read(*paths):
    options = Options([Path(path) for path in paths], Path("out.csv"), label="state")
    return reading.read(options, ["date", "state"], lambda *_: None)


SAME = {
    "TOA5": with_units,
    "dashes for units": lambda t: text(t).replace("\n", "\n,-,-,\n", 1),
    "ARFF": as_arff,
    "ARFF with tabs": lambda t: as_arff(t).replace(",", "\t"),
    "gzip": lambda t: gzip.compress(text(t).encode()),
    "R's write.csv2 with row names": lambda t: t.to_csv(index_label=False, sep=";", decimal=","),
    "R's write.table": lambda t: t.to_csv(index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "aligned with spaces": lambda t: t.fillna("").to_string(index=False),
    "semicolons and decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "tabs": lambda t: text(t, sep="\t"),
    "byte-order mark and CRLF": lambda t: "\ufeff" + text(t).replace("\n", "\r\n"),
    "old Mac line ends": lambda t: text(t).replace("\n", "\r"),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL),
    "space after commas": lambda t: text(t, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "header case and spaces": lambda t: text(t.rename(columns=lambda name: f" {name.upper()} ")),
    "title": lambda t: "Pumps; north, south\nDate,2024-05-02\n\n" + text(t),
    "sep line": lambda t: "sep=;\n" + text(t, sep=";"),
    "empty rows": lambda t: text(t).replace("\n2024-02", "\n\n  \n,,,\n2024-02") + ",,,\n\n",
    "empty last column": lambda t: text(t).replace("\n", ",\n"),
    "no commas for empty labels": lambda t: text(t).replace(",\n", "\n"),
    "newest first": lambda t: text(t[::-1]),
    "shuffled": lambda t: text(t.sample(frac=1, random_state=0)),
    "columns reversed": lambda t: text(t.iloc[:, ::-1]),
    "index saved by pandas": lambda t: t.to_csv(),
    "a column of words": lambda t: text(t.assign(site="Bern, west")),
    "an empty column": lambda t: text(t.assign(remarks="")),
    "1,234.50": grouped(",", ".", ","),
    "1.234,50": grouped(".", ",", ";"),
    "1 234,50": grouped("\u00a0", ",", ";"),
    "typographic minus": lambda t: text(t).replace(",-", ",−"),
    "31/01/2024": dated("%d/%m/%Y"),
    "01/31/2024": dated("%m/%d/%Y"),
    "31 Jan 2024": dated("%d %b %Y"),
    "offsets that change": lambda t: text(
        t.assign(
            date=t["date"] + np.where(t["date"] < "2024-03-31", "T00:30+01:00", "T00:30+02:00")
        )
    ),
    "a label's case": lambda t: text(with_cell(t, 2, "state", "GOOD")),
    "a label's spaces and stop": lambda t: text(with_cell(t, 2, "state", " good. ")),
    "R's NA for no label": lambda t: text(t, na_rep="NA"),
}


@pytest.mark.parametrize("spelling", SAME)
def test_every_spelling_gives_the_clean_result(spelling, readings, adapt):
    table, _ = readings()
    clean = adapt(table, out="clean.parquet").table
    got = adapt(SAME[spelling](table), out="out.parquet").results
    if spelling in ("newest first", "shuffled"):
        order = table[::-1] if spelling == "newest first" else table.sample(frac=1, random_state=0)
        got = got.set_axis(order.index).sort_index()
    # Other times of day give the rows other ids, and so the source other folds.
    tolerance = 0.005 if spelling == "offsets that change" else 0
    pd.testing.assert_frame_equal(got, clean.iloc[:, -3:], atol=tolerance)


REFUSED = {
    "Sparse ARFF": lambda t: as_arff(t[:0]) + "{0 2024-01-01, 3 good}\n",
    "damaged": lambda t: gzip.compress(text(t).encode())[:-50],
    "lies beyond the header": lambda t: text(t[:31].drop(columns="voltage")).replace(".", ","),
    "Row 2, column 'voltage': 'fault'": lambda t: text(with_cell(t, 2, "voltage", "fault")),
    "Row 5, column 'pressure': 'about 12'": lambda t: text(with_cell(t, 5, "pressure", "about 12")),
    "Row 5, column 'voltage': 'inf'": lambda t: text(with_cell(t, 5, "voltage", "inf")),
    "Row 7, column 'voltage'": lambda t: "Title\n\n" + text(with_cell(t, 5, "voltage", "1,5,")),
    "row 9 of column 'date' is empty": lambda t: text(with_cell(t, 9, "date", "")),
    "row 123 of column 'date', 'Total'": lambda t: text(t) + "Total,1,2,\n",
    "--time-format": lambda t: dated("%d/%m/%Y")(t[t["date"].str[-2:] < "13"]),
    "--decimal": lambda t: text(t.drop(columns="voltage").assign(pressure="1,234")),
    "--decimal point": lambda t: text(t.drop(columns="voltage").assign(pressure="1.234"), sep=";"),
    "--encoding cp1252": lambda t: text(t.assign(site="Zürich")).encode("cp1252"),
    "--encoding utf-16": lambda t: text(t).encode("utf-16"),
    "Row 4 cannot be split": lambda t: text(t).replace("2024-01-03,", '2024-01-03,"'),
    "Row 2, column '': 'x' lies beyond": lambda t: text(t).replace("good\n", "good,x\n", 1),
    "'load' has cells such as '12 kPa'": lambda t: text(t.assign(load="12 kPa")),
    "--ignore 'row id'": lambda t: text(t.assign(**{"row id": range(len(t))})),
    "2 columns are named 'date'": lambda t: text(pd.concat([t, t["date"]], axis=1)),
    "Two features are named 'voltage'": lambda t: text(pd.concat([t, t["voltage"]], axis=1)),
    "Is it 'dates'?": lambda t: text(t.rename(columns={"date": "dates"})),
    "no column 'state' (--label)": lambda t: text(t.drop(columns="state")),
    "left to be a feature": lambda t: text(t[["date", "state"]]),
    "no rows below a header": lambda t: text(t[:0]),
    "no rows": lambda t: "\n\n",
    "is empty": lambda t: "",
    "has no labels": lambda t: text(t.assign(state="")),
    "must come first in time": lambda t: text(with_cell(t, 60, "date", "2023-12-01")),
    "one class": lambda t: text(t.replace("worn", "good")),
    "Row 70 has the label 'burst'": lambda t: text(with_cell(t, 70, "state", "burst")),
    "'good' and 'Good' may be one class or two": lambda t: text(t.replace("worn", "Good")),
    "'NA' may mean no label": lambda t: text(t.replace("worn", "NA")),
    "a column of classes": lambda t: text(t.assign(state=t["voltage"])),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause, readings, adapt):
    run = adapt(REFUSED[cause](readings()[0]))
    assert run.refused(cause), run.err
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--time date", "--label"),
        ("--label state", "--time"),
        ("--time date --label state", "--every"),
        ("--time date --label date", "same column"),
        ("--label state --batch-size 0", "--batch-size must be 1 or more"),
        ("--label state --batch-size 30 --state model.cdot", "--state needs --time"),
        ("--time date --label state --every fortnight", "Use a frequency"),
        (f"{MONTHLY} --features volts", "no column 'volts' (--features)"),
        (f"{MONTHLY} --ignore volts", "no column 'volts' (--ignore)"),
        (f"{MONTHLY} --features state voltage", "'state' is a feature"),
        (f"{MONTHLY} --encoding klingon", "unknown encoding"),
        (f"{MONTHLY} --time-format %Q", "%Q"),
        (f"{MONTHLY} --suggest -1", "--suggest must be 0 or more"),
    ],
)
def test_a_wrong_option_is_named(options, cause, readings, adapt):
    run = adapt(readings()[0], options)
    assert run.refused(cause), run.err


def test_an_option_settles_each_ambiguity(readings, adapt):
    table, truth = readings(per_day=3)
    kept = table["date"].str[-2:] < "13"
    table = table[kept].drop(columns="voltage").replace({"good": "NA", "worn": "na"})
    table["pressure"] = table["pressure"].map("{:,.0f}".format)
    options = "--time-format %d/%m/%Y --decimal point --spelling exact --encoding cp1252"
    saved = dated("%d/%m/%Y")(table.assign(site="Zürich")).encode("cp1252")
    got = adapt(saved, f"{MONTHLY} {options}", out="out.parquet").table
    assert got["predicted"].tolist() == truth[kept].map({"good": "NA", "worn": "na"}).tolist()
    assert set(got["site"]) == {"Zürich"}


def test_loose_spelling_joins_labels(readings, adapt):
    table, truth = readings()
    table.loc[:12:2, "state"], table.loc[13, "state"] = "Good", "?"
    assert adapt(table, f"{MONTHLY} --spelling loose").table["predicted"].equals(truth)


def test_an_accent_is_one_letter_however_it_is_stored(readings, adapt):
    table, truth = readings()
    table = table.replace("worn", "usé")
    table.loc[1:13:2, "state"] = unicodedata.normalize("NFD", "usé")
    assert adapt(table).table["predicted"].equals(truth.replace("worn", "usé"))


def test_empty_cells_are_counted_and_no_row_is_lost(readings, adapt):
    table, truth = readings()
    for row, value in [(4, ""), (50, "n/a"), (100, "#DIV/0!")]:
        table = with_cell(table, row, "voltage", value)
    run = adapt(table)
    assert "3 empty cells, in 'voltage'" in run.out
    assert (run.table["predicted"] == truth).drop([2, 48, 98]).all()
    assert run.table["predicted"].notna().all()
    assert ",#DIV/0!," in run.path.read_text()


def test_a_row_with_no_readings_gets_low_confidence(readings, adapt):
    table, _ = readings(per_day=3)
    table.loc[100::20, ["pressure", "voltage"]] = np.nan
    confidence = adapt(table).table["confidence"]
    assert confidence[100::20].max() < 0.7 < confidence.median()


def test_a_sensor_that_is_dead_for_a_period_is_reported(readings, adapt):
    table, _ = readings()
    table.loc[table["date"] >= "2024-04", "voltage"] = np.nan
    run = adapt(table)
    assert "A whole period has no value of 'voltage'" in run.out
    assert run.table["predicted"].notna().all()


def test_a_text_column_is_reported_until_it_is_ignored(readings, adapt):
    table = readings()[0].assign(site="Bern", remark="fine")
    assert re.search("not used.*'site', 'remark'", adapt(table).out)
    assert "not used" not in adapt(table, f"{MONTHLY} --ignore site,remark").out
    assert adapt(table, f"{MONTHLY} --features site voltage").refused("Row 2, column 'site'")


def test_units_are_written_back_under_the_header(readings, adapt):
    table, _ = readings(2)
    lines = adapt(with_units(table), name="in.dat", out="out.dat").path.read_text().splitlines()
    assert lines[1:3] == ["TS,1/min,%,,,,", ",Avg,Smp,,,,"]
    assert lines[3].startswith("2024-01-01")
    assert read("in.dat").notes == ["Read as units: 2 rows under the header."]
    got = adapt(None, name="in.dat", out="out.xlsx").table
    assert got["pressure"].tolist() == ["1/min", "Avg", *table["pressure"]]
    assert read("out.xlsx").row_numbers[0] == 4


def test_blocks_may_end_anywhere(readings, tmp_path, monkeypatch):
    table = readings()[0].assign(note="")
    table.loc[::17, "note"] = 'a\r\n"b",\n' * 20
    (tmp_path / "in.csv").write_bytes(table.to_csv(index=False, lineterminator="\r\n").encode())
    monkeypatch.setattr(delimited, "BLOCK", 60)
    note = read(tmp_path / "in.csv").find("note")
    assert note.to_dict() == dict(enumerate(table["note"], 2))


@pytest.mark.parametrize("last", ["c.csv", "c.parquet"])
def test_several_files_are_one_table(last, readings, adapt):
    table, _ = readings()
    clean = adapt(table).table
    table[31:60].iloc[:, 2::-1].rename(columns=str.upper).to_csv("b.csv", index=False)
    getattr(table[60:], f"to_{last[2:]}")(last, index=False)
    table[:31].to_csv("a.csv", index=False)
    assert main(["adapt", "a.csv", "b.csv", last, "--out", "o.csv", *MONTHLY.split()]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("o.csv"), clean)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: text(with_cell(t, 5, "voltage", "x")), "Row 5 of b.csv, column 'voltage'"),
        (lambda t: text(t.drop(columns="voltage")), "b.csv has no column 'voltage'"),
        (lambda t: text(with_cell(t, 5, "date", "")), "row 5 of b.csv of column 'date'"),
        (lambda t: text(t.assign(load=1)), "a.csv has no column 'load'"),
        (lambda t: with_units(t).replace("%", "mV"), "'voltage' in different units"),
        (lambda t: text(t) + '"', "b.csv: Row 123 cannot be split"),
    ],
)
def test_an_error_names_which_file(spoil, cause, readings, adapt, capsys):
    table, _ = readings()
    Path("a.csv").write_text(with_units(table))
    Path("b.csv").write_text(spoil(table))
    assert main(["adapt", "a.csv", "b.csv", "--out", "o.csv", *MONTHLY.split()]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_carries_only_the_table(pack, readings, adapt, monkeypatch):
    table, truth = readings(2)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(pack(text(table).encode()))))
    run = adapt(None, name="-", out="-")
    assert pd.read_csv(io.StringIO(run.out))["predicted"].equals(truth)
    assert "Labelled 60 rows" in run.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.xlsx"])
def test_parquet_from_polars(out, readings, adapt):
    pl = pytest.importorskip("polars")
    table, truth = readings(2)
    frame = pl.read_csv(text(table.assign(site="a, b")).encode())
    frame = frame.cast({"state": pl.Categorical, "site": pl.Enum(["a, b"])})
    frame.write_parquet("a.parquet")
    names = ["a.parquet"]
    if int(pa.__version__.split(".")[0]) >= 21:  # which can store views
        views = frame.drop("site").with_columns(site=pl.lit("a, b")).cast({"state": pl.String})
        pq.write_table(views.to_arrow(compat_level=pl.CompatLevel.newest()), "b.parquet")
        names.append("b.parquet")
    for name in names:
        got = adapt(None, name=name, out=out).table
        assert got["predicted"].tolist() == truth.tolist()
        assert set(got["site"]) == {"a, b"}


def test_a_formula_with_no_saved_value_is_explained(readings, adapt):
    table, _ = readings(2)
    adapt(with_cell(table, 5, "voltage", "=B5/1000"), name="in.xlsx")
    (note,) = read("in.xlsx").notes
    assert "saved value for 1 formula, from cell C5" in note
    assert adapt(table.assign(state="=B2>0"), name="in.xlsx").refused("saved value", "D2")


def test_a_stray_cell_at_the_far_corner_is_refused(adapt):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "date", 1
    book.save("in.xlsx")
    assert adapt(None, name="in.xlsx").refused("from A1 to a sheet's furthest")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save("in.xlsx")


def test_the_table_is_found_in_a_workbook(readings, adapt):
    table, _ = readings()
    clean = adapt(table).results
    table["date"] = pd.to_datetime(table["date"])
    table = with_cell(table, 5, "pressure", str(table["pressure"][3]).replace(".", ","))
    rows = [["Pumps"], [], *([None, *row] for row in [table.columns, *table.to_numpy()])]
    workbook(notes=[["Read me"], ["date", "today"]], data=rows)
    pd.testing.assert_frame_equal(adapt(None, name="in.xlsx").results, clean)
    workbook(north=rows[:9], south=rows)
    assert adapt(None, name="in.xlsx").refused("--sheet", "'north', 'south'")
    pd.testing.assert_frame_equal(
        adapt(None, f"{MONTHLY} --sheet South", name="in.xlsx").results, clean
    )


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_a_damaged_file_is_named(name, readings, adapt):
    table, _ = readings(2)
    assert adapt(text(table), name=name).refused(f"{name}: It is not")
    adapt(table, name=name)
    whole = Path(name).read_bytes()
    assert adapt(whole[: len(whole) // 2], name=name).refused("damaged")


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("reading.MAX_TEXT_BYTES", "in.csv"),
        ("workbook.MAX_BYTES", "in.xlsx"),
        ("reading.MAX_TEXT_BYTES", "in.csv.gz"),
        ("table.MAX_CELLS", "in.parquet"),
        ("table.MAX_CELLS", "in.csv"),
        ("table.MAX_COLUMNS", "in.csv"),
        ("table.MAX_COLUMNS", "in.xlsx"),
    ],
)
def test_a_table_past_a_limit_is_refused(limit, name, readings, adapt, monkeypatch):
    monkeypatch.setattr(f"cdot.tables.{limit}", 3)
    assert adapt(readings()[0], name=name).refused("past the limit of 3 ")


def test_a_stored_decimal_has_no_thousands_mark():
    column = pd.Series([Decimal("1.250")], dtype=pd.ArrowDtype(pa.decimal128(4, 3)))
    assert read_numbers(column, ",")[0].tolist() == [1.25]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=4),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
    st.integers(0, 4),
)
def test_numbers_are_read_right_or_not_at_all(integers, marks, places):
    values = [integer / 10**places for integer in integers]
    spelt = [
        f"{v:,.{places}f}".translate(str.maketrans(dict(zip(",.", marks, strict=True))))
        for v in values
    ]
    column = pd.Series(spelt, dtype=TEXT, name="x")
    try:
        decimal = decimal_mark([column], ";")
    except ValueError:
        assert all(re.fullmatch(r"-?\d{1,3}([.,]\d{3})?", cell) for cell in spelt)
    else:
        assert read_numbers(column, decimal)[0].tolist() == values
