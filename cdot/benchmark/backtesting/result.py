"""What a back-test found."""

import os
from dataclasses import dataclass
from typing import Self

import pandas as pd

from cdot.files import replacing

from .advice import Comparison, advise
from .methods import UNADAPTED
from .metrics import METRICS

ESTIMATES = ["estimated_accuracy", "estimate_low", "estimate_high", "status"]


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult:
    """The figures of a back-test, and its advice. Accuracies are between 0 and 1.

    Attributes
    ----------
    table : a row for each period and method: the `rows` scored, the new `labels` that the method
        had, each metric, and what cdot said at the time (`estimated_accuracy`, its 90% interval
        from `estimate_low` to `estimate_high`, and `status`).
    summary : a row for each method: the metrics' means over periods, weighted by their rows; the
        `gain` in `metric` over not adapting, with a 95% interval from `gain_low` to `gain_high`;
        the `labels` used; and the mean absolute `estimate_error`.
    advice : one sentence.
    recommended : the method that it advises.
    metric : the column that it rests on.
    notes : what was trained on, and what was left out.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    advice: str
    recommended: str
    metric: str
    notes: list[str]
    _comparison: Comparison
    _n_labels: int

    @classmethod
    def of(
        cls, table: pd.DataFrame, comparison: Comparison, n_labels: int, notes: list[str]
    ) -> Self:
        error = (table["estimated_accuracy"] - table["accuracy"]).abs()
        metrics = [metric for metric in METRICS if metric in table]
        figures = table[metrics].assign(estimate_error=error)
        weighted, weights = (
            part.mul(table["rows"], axis=0).groupby(table["method"], sort=False).sum()
            for part in (figures, figures.notna())
        )
        means = weighted / weights
        gains = pd.DataFrame(map(comparison.gain, means.index), means.index)
        gains.columns = ["gain", "gain_low", "gain_high"]
        labels = table.groupby("method")["labels"].sum()
        summary = means[metrics].join([gains, labels, means["estimate_error"]])
        recommended, advice = advise(comparison, means[comparison.metric], n_labels)
        return cls(
            table, summary, advice, recommended, comparison.metric, notes, comparison, n_labels
        )

    def cells(self) -> pd.DataFrame:
        """The summary as text, with accuracies in per cent and gains in points."""
        summary = self.summary
        cells = pd.DataFrame(index=summary.index.rename(None))
        for metric, title in METRICS.items():
            if metric in summary:
                form = "{:.1%}" if metric.endswith("accuracy") else "{:.3f}"
                title = title[0].upper() + title[1:]
                cells[title] = summary[metric].map(form.format, na_action="ignore")
        gains = (100 * summary[["gain", "gain_low", "gain_high"]]).drop(UNADAPTED).T
        cells["Gain (95% interval)"] = gains.apply(
            lambda gain: "{:+z.1f} ({:+z.1f} to {:+z.1f})".format(*gain)
        )
        cells["New labels"] = summary["labels"].map("{:,}".format)
        errors = 100 * summary["estimate_error"]
        cells["Estimate error"] = errors.map("{:.1f}".format, na_action="ignore")
        return cells.dropna(how="all", axis=1).fillna("")

    def save_report(self, path: str | os.PathLike, title: str = "Back-test") -> None:
        """Write one HTML page, with the advice first."""
        with replacing(path) as file:
            file.write(self._page(title).encode())

    def _page(self, title: str) -> str:
        from .page import page

        return page(self, title)

    def __repr__(self) -> str:
        return "\n".join([*self.notes, "", self.cells().to_string(), "", self.advice])
