"""What the page and the terminal say."""

import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cdot
from cdot import StepReport
from cdot.tables.findings import findings

MONTHLY = "--time date --every 1M --label state"
REPORTED = f"{MONTHLY} --report report.html --state model.cdot"


def page():
    return Path("report.html").read_text(encoding="utf-8")


def charts():
    """The texts in each chart, by its description."""
    images = re.findall('<img alt="([^"]+)" src="[^"]+base64,([^"]+)"', page())
    return {
        alt: set(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for alt, svg in images
    }


def test_the_report_stands_alone_and_markup_stays_text(readings, adapt):
    table, _ = readings()
    labels = {"good": "<script>alert(1)</script>", "worn": "_$\\bad{$ 摩耗\x1b[1m"}
    column = "<img src=x>[/b]$\\a$"
    run = adapt(table.replace(labels).rename(columns={"voltage": column}), REPORTED, name="<b>.csv")
    assert "\x1b" not in run.out
    assert "&lt;script&gt;alert(1)" in page()
    assert not re.search("<script|<b>|<img src|https?:", page())
    assert re.findall("<td>(2024-..)</td>", page()) == 2 * [f"2024-0{n}" for n in range(1, 5)]
    _, columns, track, shares = charts().values()
    assert {"2024-04", labels["good"], "_$\\bad{$ 摩耗 [1m"} <= track & shares
    assert {"pressure", column} <= track & columns


def test_the_page_and_the_terminal_give_the_models_estimate(readings, adapt):
    table, _ = readings(per_day=3)
    table[["pressure", "voltage"]] += np.random.default_rng(1).normal(size=(len(table), 2)) * [
        200,
        0.7,
    ]
    run = adapt(table, REPORTED)
    step = cdot.load("model.cdot").history_[-1]
    sentence = f"In 2024-04 the model is probably right on {step.estimated_accuracy:.0%} of rows"
    assert sentence in run.out
    assert page().index(sentence) < page().index("<h2>")
    assert re.search(rf"2024-04\s+\w+\s+90\s+0\s+{step.estimated_accuracy:.0%}", run.out)


def test_the_chart_the_table_and_the_output_have_the_same_shares(readings, adapt, monkeypatch):
    table, truth = readings(per_day=3)
    table = table[(truth == "good") | (table["date"] < "2024-03") | (table.index % 3 == 0)]
    drawn, draw = [], cdot.plot.class_shares
    monkeypatch.setattr(
        cdot.plot,
        "class_shares",
        lambda steps, *a, **k: drawn.append(steps) or draw(steps, *a, **k),
    )
    # The second file starts within a period.
    early = table["date"] < "2024-03-20"
    adapt(table[early], f"{MONTHLY} --state model.cdot")
    adapt(table[~early], REPORTED)
    out = adapt(table, "--state model.cdot").table
    counted = pd.crosstab(out["date"].str[:7], out["predicted"], normalize="index").to_numpy()
    np.testing.assert_allclose([step.class_shares for step in drawn[0]], counted)
    cells = re.findall(r"<td>(\d+%)</td>", page().partition('id="shares"')[2])
    assert cells == [f"{share:.0%}" for share in counted.flat]


@pytest.mark.parametrize("features", ["voltage", "voltage pressure"])
def test_a_source_alone_has_a_page_with_no_estimate(features, readings, adapt):
    assert adapt(readings(1)[0], f"{REPORTED} --features {features}").status == 0
    assert "no estimate of accuracy yet" in page()
    assert list(charts()) == ["Where the classes went", "Class shares over time"]


def test_the_findings_are_of_the_latest_estimate_and_weigh_periods_by_their_rows():
    moves = {"a": 0.1, "b": -3.0, "c": 0.8, "d": np.nan}
    steps = [
        StepReport(n_rows=500),
        StepReport(n_rows=300, estimated_accuracy=0.9, unadapted_accuracy=0.5),
        StepReport(n_rows=100, estimated_accuracy=0.7, unadapted_accuracy=0.78, column_drift=moves),
        StepReport(status="skipped", estimated_accuracy=0.7),
    ]
    accuracy, gain, moved = findings(["April", "May", "June", "July"], steps, None)
    assert (accuracy.figure, gain.figure, moved.figure) == ("70%", "-8 points", "2 of 4")
    assert "June" in accuracy.sentences[0]
    assert "Over 2 periods, the mean gain is +28 points." in gain.sentences
    assert moved.sentences[0].endswith("'b' by 3.0, 'c' by 0.8.")
    assert findings(["April"], steps[:1], 0.9) == []
