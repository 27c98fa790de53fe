from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdot
from cdot.cli import main
from cdot.files import locked

FIRST = "--by device --time month --label state"
RESULTS = ["predicted", "confidence", "status"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, each_source_fitted_once):
    """Gives the exit status, the output's table if there is one, and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(table, options, command="adapt", out="out.csv"):
        table.to_csv("in.csv", index=False)
        Path(out).unlink(missing_ok=True)
        status = main([command, "in.csv", "--out", out, "--jobs", "1", *options.split()])
        read = pd.read_parquet if out.endswith("parquet") else pd.read_csv
        written = read(out).set_axis(table.index) if command == "adapt" and status != 2 else None
        return status, written, "".join(capsys.readouterr())

    return run


@pytest.fixture
def table(pumps):
    """Pump c has no labels."""
    table = pumps()
    return table.assign(
        state=table["state"].where((table["month"] == 1) & (table["device"] != "c"))
    )


def test_each_device_gets_the_results_of_a_run_alone_in_one_file_or_two(run, table):
    _, whole, printed = run(table, f"{FIRST} --state all.cdot")
    fleet = cdot.Fleet.load("all.cdot")
    fleet.source_.save("shared.cdot")
    for name, more in [("b", ""), ("c", "--state shared.cdot")]:
        own = table[table["device"] == name].drop(columns="device")
        alone = run(own, f"--time month --label state {more}")[1]
        pd.testing.assert_frame_equal(whole.loc[own.index, RESULTS], alone[RESULTS])
    ranked = [line[0] for line in printed.splitlines() if line[:2] in ("a ", "b ", "c ")]
    assert ranked == sorted("abc", key=lambda n: fleet[n].history_[-1].estimated_accuracy)
    assert ranked != ["a", "b", "c"]

    is_early = (table["month"] < 3) & (table["device"] != "c")
    run(table[is_early], f"{FIRST} --state two.cdot")
    later = run(table[~is_early].drop(columns="state"), "--state two.cdot")[1]
    pd.testing.assert_frame_equal(later[RESULTS], whole.loc[later.index, RESULTS])


def test_a_bad_device_is_marked_and_can_be_mended(run, table):
    table = table[table["month"] < 3].replace({"device": {"b": "<b>"}}).drop(columns="voltage")
    first = table["month"] == 1
    run(table[first], f"{FIRST} --state s.cdot")
    bad = table[~first].astype({"pressure": object})
    bad.loc[bad.index[45], "pressure"] = "ERR"
    bad.loc[bad.index[0], "device"] = None
    status, written, printed = run(bad, "--state s.cdot --report r.html")
    is_failed = ~bad["device"].isin(["a", "c"])
    assert status == 4
    assert "For device '<b>': Row 47, column 'pressure': 'ERR'" in printed
    assert (written["status"] == "failed").equals(is_failed)
    assert all(written[name].isna().equals(is_failed) for name in RESULTS[:2])
    assert cdot.Fleet.load("s.cdot").summary()["steps"].to_dict() == {"<b>": 0, "a": 1, "c": 2}
    page = Path("r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page

    mended = written.assign(device=table["device"], pressure=table["pressure"])
    status, written, printed = run(mended, "--state s.cdot", out="out.parquet")
    assert status in (0, 3)
    assert "not used" not in printed
    assert cdot.Fleet.load("s.cdot").summary()["steps"].to_dict() == {"<b>": 1, "a": 1, "c": 2}


def test_a_python_fleet_carries_on_in_the_command(run, table):
    first, second = (table[(table["month"] == n) & (table["device"] == "a")] for n in (1, 2))
    columns = ["device", "pressure", "voltage"]
    fleet = cdot.Fleet(jobs=1).fit(first[columns], first["state"])
    fleet.save("s.cdot")
    written = run(second, "--time month --state s.cdot")[1]
    expected = fleet.adapt_predict(second[columns])
    assert written["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(written["confidence"], expected["confidence"], atol=0.02)

    Path("s.cdot").write_bytes(Path("s.cdot").read_bytes()[:-100])
    status, _, printed = run(second, "--state s.cdot")
    assert (status, "truncated or damaged" in printed) == (2, True)
    fleet["a"].save("one.cdot")
    status, _, printed = run(second, f"{FIRST} --state one.cdot")
    assert (status, "holds one model" in printed) == (2, True)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, "--by Devise", "Is it 'device'?"),
        ({}, "--by state", "--by and --label name the same column"),
        ({}, "--jobs 0", "jobs must not be 0"),
        ({"state": None}, "", "No device has labels"),
        ({"device": range(360)}, "", "it does not name devices"),
    ],
)
def test_a_fault_of_the_whole_table_writes_nothing(run, table, change, options, cause):
    status, _, printed = run(table.assign(**change), f"{FIRST} --state s.cdot {options}")
    assert (status, cause in printed) == (2, True), printed
    assert not Path("s.cdot").exists()
    assert not Path("out.csv").exists()


def test_a_state_in_use_is_refused(run, table, monkeypatch):
    monkeypatch.setattr("cdot.files.LOCK_WAIT_SECONDS", 0)
    with locked("s.cdot"):
        status, _, printed = run(table, f"{FIRST} --state s.cdot")
    assert (status, "Another run is using" in printed) == (2, True)


def test_a_back_test_carries_on_past_a_bad_device(run, pumps):
    table = pumps(["=1+1", "b"], n_months=2).astype({"voltage": object})
    table.loc[45, "voltage"] = "ERR"
    status, _, printed = run(table, FIRST, "backtest")
    assert (status, "For device 'b': Row 47" in printed) == (4, True)
    assert set(pd.read_csv("out.csv")["device"]) == {"'=1+1"}
