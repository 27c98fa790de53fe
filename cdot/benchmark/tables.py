"""A summary as text, for the terminal and for Markdown."""

import math
from typing import Any

import pandas as pd

BUYS_LABELS = "†"


def details(summary: pd.DataFrame) -> pd.DataFrame:
    """Every figure of a summary as text, with accuracies in percent."""
    reference = summary["method"].iloc[0]
    return pd.DataFrame(
        {
            "Data set": row.dataset,
            "Method": row.method,
            "Before": _percent(row.before),
            "Online": _online(row),
            "Gain": "" if row.method == reference else _percent(row.gain, row.gain_ci, "+"),
            "ACC": _percent(row.acc),
            "BWT": _percent(row.bwt, sign="+"),
            "Seconds": f"{row.seconds:.2f}" if row.seeds else "",
            "+MB": f"{row.added_memory_mb:.0f}" if row.seeds else "",
        }
        for row in summary.itertuples()
    )


def notes(summary: pd.DataFrame) -> list[str]:
    """What a reader needs in order to read the tables."""
    n_seeds = (summary["seeds"] + summary["failed"]).max()
    over = f"means over {n_seeds} seeds ± 95% interval" if n_seeds > 1 else "one seed"
    buyers = summary[summary["labels_bought"] > 0]
    return [
        f"Accuracy in %, {over}. Gain is over {summary['method'].iloc[0]}, seed by seed.",
        *(
            f"{BUYS_LABELS} {row.method} bought {row.labels_bought:g} target labels a run on "
            f"{row.dataset}."
            for row in buyers.itertuples()
        ),
    ]


def markdown(summary: pd.DataFrame) -> str:
    cells = details(summary)
    overview = cells.pivot(index="Data set", columns="Method", values="Online")
    overview = overview.loc[cells["Data set"].unique(), cells["Method"].unique()].reset_index()
    parts = [
        "## Online accuracy",
        _pipe_table(overview, n_text_columns=1),
        *notes(summary),
        "## All figures",
        _pipe_table(cells, n_text_columns=2),
    ]
    return "\n\n".join(parts) + "\n"


def _online(row: Any) -> str:
    if not row.seeds:
        return "failed" if row.failed else "n/a"
    mark = f" {BUYS_LABELS}" if row.labels_bought else ""
    failures = f" ({row.failed} failed)" if row.failed else ""
    return _percent(row.online, row.online_ci) + mark + failures


def _percent(mean: float, interval: float = math.nan, sign: str = "") -> str:
    if math.isnan(mean):
        return ""
    spread = "" if math.isnan(interval) else f" ± {100 * interval:.1f}"
    return f"{100 * mean:{sign}z.1f}{spread}"


def _pipe_table(cells: pd.DataFrame, n_text_columns: int) -> str:
    rule = ["---" if i < n_text_columns else "--:" for i in range(cells.shape[1])]
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells.columns, rule, *cells.to_numpy()])
