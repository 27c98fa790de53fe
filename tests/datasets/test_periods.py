from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cdot.datasets import split_periods


def cut(values, **options):
    series = pd.Series(values, name="when")
    series.index = series.index[::-1] * 10  # positions come back, whatever the index
    return [(name, rows.tolist()) for name, rows in split_periods(series, **options)]


@pytest.mark.parametrize(
    "values",
    [
        [10, 2, 9],
        ["10", " 2", "9 "],
        ["2024-10-01", "2024-02-01", "2024-09-01"],
        ["2024-10-01", "2024-02-01 08:00", "2024-09-01T00:00:00.5"],
        ["2024/10/1", "2024/2/1", "2024/9/1"],
        ["13/10/2024", "01/02/2024", "02/09/2024"],
        ["10/13/2024", "2/1/2024", "9/2/2024"],
        ["13.10.2024 08:00", "01.02.2024 09:00", "02.09.2024 10:00"],
        ["10/13/2024 1:05 PM", "10/13/2024 12:05 AM", "10/13/2024 11:05 AM"],
        ["13/10/24", "14/02/23", "02/09/24"],
        ["1 Oct 2024", "1 Feb 2024", "1 Sep 2024"],
        ["1 May 2025", "1 February 2024", "1 September 2024"],
        ["Oct 2024", "Feb 2024", "Sep 2024"],
        ["2024-10", "2024-02", "2024-09"],
        ["2025-Q1", "2024-Q2", "2024Q4"],
        ["Q1 2025", "Q2 2024", "Q4 2024"],
        ["2025-W01", "2024-W09", "2024-W52"],
        ["1.2025", "2.2024", "12.2024"],
        ["2024.10", "2024.1", "2024.9"],
        ["01/2025", "2/2024", "12/2024"],
        ["Oct", "Feb", "Sep"],
        ["October", "February", "May"],
        ["week 10", "week 2", "week 9"],
        ["2024-10-27T02:10+01:00", "2024-10-27T02:20+02:00", "2024-10-27T02:30+02:00"],
        [date(2024, 10, 1), date(2024, 2, 1), date(2024, 9, 1)],
        pd.to_timedelta([10, 2, 9], unit="D"),
        pd.PeriodIndex(["2024-10", "2024-02", "2024-09"], freq="M"),
        pd.Categorical(
            ["autumn", "spring", "summer"], ["spring", "summer", "autumn"], ordered=True
        ),
        pd.Categorical(["10", "2", "9"]),
        pd.array([10, 2, 9], dtype="Int64"),
    ],
    ids=lambda values: str(values[0]),
)
def test_order_is_by_time_and_never_by_text(values):
    assert [rows for _, rows in cut(values)] == [[1], [2], [0]]


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("M", [("2024-01", [0, 1]), ("2024-02", [2]), ("2024-04", [3])]),
        ("3M", [("2024-01", [0, 1, 2]), ("2024-04", [3])]),
        ("1q", [("2024Q1", [0, 1, 2]), ("2024Q2", [3])]),
        ("Q", [("2024Q1", [0, 1, 2]), ("2024Q2", [3])]),
        ("7D", [("2024-01-30", [0, 1, 2]), ("2024-04-02", [3])]),
        (
            "6h",
            [("2024-01-30 06:00", [0, 1]), ("2024-02-05 00:00", [2]), ("2024-04-02 00:00", [3])],
        ),
    ],
)
def test_dates_are_cut_by_frequency(every, expected):
    dates = ["2024-01-30 07:00", "2024-01-30 11:59", "2024-02-05", "2024-04-02"]
    assert cut(dates, every=every) == expected


@pytest.mark.parametrize("month", ["Feb 2024", "February 2024", "Feb-2024", "02.2024"])
def test_one_month_alone_is_a_date(month):
    assert cut([month, month]) == [("2024-02-01", [0, 1])]


def test_a_day_is_the_local_one():
    dates = pd.to_datetime(["2024-01-01 23:30", "2024-01-02 00:30"]).tz_localize("Asia/Tokyo")
    assert cut(dates, every="D") == [("2024-01-01", [0]), ("2024-01-02", [1])]


def test_numbers_are_cut_by_width():
    assert cut([0.3, 0.29, 0.35, -0.01], every="0.1") == [
        ("-0.1", [3]),
        ("0.2", [1]),
        ("0.3", [0, 2]),
    ]


def test_a_time_format_settles_ambiguous_dates():
    dates = ["01/02/2024", "02/01/2024"]
    assert cut(dates, time_format="%d/%m/%Y") == [("2024-01-02", [1]), ("2024-02-01", [0])]
    assert cut([20240201, 20240102], time_format="%Y%m%d", every="Y") == [("2024", [1, 0])]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (["01/01/2024", "02/01/2024"], {}, "row 2 of column 'when', '02/01/2024', can be read as"),
        (["01/02/03", "02/01/03"], {}, "row 1 .* can be read as"),
        (["2024-01-01", None], {}, "row 2 of column 'when' is empty"),
        (["2024-01-01", "soon"], {}, "row 2 .* 'soon'"),
        (["13/01/2024", "01/13/2024"], {}, "give a time format"),
        (["spring", "summer"], {}, "row 1 .* 'spring'"),
        (["1", "two"], {}, "row 2 .* not a number"),
        ([1, np.inf], {}, "not finite"),
        (["2024-01-01"], {"time_format": "%d/%m/%Y"}, "does not match"),
        (["2024-01-01"], {"every": "fortnight"}, "Use a frequency"),
        (["2024-01-01"], {"every": 5}, "Use a frequency"),
        (["2024-01-01"], {"every": "0D"}, "0D"),
        (["2024-01-01"], {"time_format": "%d%d"}, "repeats a field"),
        (pd.to_timedelta([1], unit="D"), {"every": "M"}, "Durations cannot"),
        ([1, 2], {"every": "D"}, "holds no dates"),
        ([1, 2], {"every": 0}, "positive number"),
        ([1, 2], {"batch_size": 0}, "1 or more"),
        ([1, 2], {"every": 1, "batch_size": 1}, "not both"),
    ],
)
def test_what_cannot_be_ordered_is_refused(values, options, cause):
    with pytest.raises(ValueError, match=cause):
        cut(values, **options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-50, 50), max_size=30),
    st.sampled_from([{}, {"every": 7}, {"batch_size": 4}]),
)
def test_every_row_comes_once_in_stable_time_order(times, options):
    rows = [row for _, rows in cut(np.array(times, dtype=int), **options) for row in rows]
    assert rows == sorted(range(len(times)), key=times.__getitem__)
