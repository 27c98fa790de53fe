"""What a run with `--by` tells the user, whether in the terminal or on a page."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from ..fleet.devices import by_message, shortened
from ..fleet.status import FAILED, SHARED
from .findings import Finding, percent, points, span
from .options import Options
from .summary import Summary
from .table import counted, listed

HEADERS = ["Status", "Accuracy", "90% interval", "Not adapted", "Moved most", "Source", "Period"]
ADVICE_SHOWN, NOTES_SHOWN, TRAIL_PERIODS = 3, 6, 24


class DeviceSummary(NamedTuple):
    """The little that is kept of a device's Summary. `trail` has its latest estimates."""

    features: list[str]
    period: str
    trail: list[float]
    is_uncertain: bool
    advice: list[str]
    notes: list[str]

    @classmethod
    def of(cls, summary: Summary) -> "DeviceSummary":
        taken = [line for line in summary.history if line.status != "skipped"]
        estimates = [line.report.estimated_accuracy for line in taken[-TRAIL_PERIODS:]]
        return cls(
            features=summary.features,
            period=taken[-1].name,
            trail=[estimate for estimate in estimates if estimate is not None],
            is_uncertain=summary.is_uncertain,
            advice=summary.concerns[-1:] + summary.worth_labelling[-1:],
            notes=summary.notes,
        )


@dataclass(frozen=True)
class FleetSummary:
    """`devices` are those of this file, ranked as `cdot.Fleet.summary` ranks them."""

    options: Options
    devices: pd.DataFrame
    device_summaries: dict[str, DeviceSummary]
    failures: dict[str, str]
    n_labelled: int
    n_failed: int
    fleet_notes: list[str]

    @cached_property
    def succeeded(self) -> pd.DataFrame:
        return self.devices[self.devices["status"] != FAILED]

    @cached_property
    def uncertain(self) -> list[str]:
        """Those that are so now come before those that were earlier in the file."""
        names = [name for name in self.succeeded.index if self.device_summaries[name].is_uncertain]
        return sorted(names, key=lambda name: self.succeeded.loc[name, "status"] != "uncertain")

    @property
    def is_uncertain(self) -> bool:
        return bool(self.uncertain)

    @property
    def headline(self) -> str:
        rows, devices = (
            counted(self.n_labelled, "row"),
            counted(len(self.device_summaries), "device"),
        )
        return f"Labelled {rows} of {devices}."

    @property
    def inputs(self) -> list[str]:
        features = dict.fromkeys(
            name for each in self.device_summaries.values() for name in each.features
        )
        n_shared = (self.succeeded["source"] == SHARED).sum()
        return [
            f"Features: {listed(features, 8)}.",
            f"Devices: {len(self.succeeded) - n_shared:,} from their own labels, and {n_shared:,} "
            "from the shared source.",
        ]

    @property
    def notes(self) -> list[str]:
        own = ((name, note) for name, each in self.device_summaries.items() for note in each.notes)
        return self.fleet_notes + by_message(own, NOTES_SHOWN, len(self.device_summaries))

    def cells(self, name: str) -> list[str]:
        """A device's line under HEADERS."""
        row = self.succeeded.loc[name].dropna()
        interval = (row["estimate_low"], row["estimate_high"]) if "estimate_low" in row else None
        drift = row.get("column_drift")
        return [
            row["status"],
            percent(row.get("estimated_accuracy")),
            span(interval),
            percent(row.get("unadapted_accuracy")),
            "" if drift is None else f"{shortened(row['furthest_column'], 24)} {drift:.1f}",
            row["source"],
            self.device_summaries[name].period,
        ]

    @property
    def findings(self) -> list[Finding]:
        adapted = self.succeeded.dropna(subset=["estimated_accuracy", "unadapted_accuracy"])
        if adapted.empty:
            return []
        estimates, unadapted = adapted["estimated_accuracy"], adapted["unadapted_accuracy"]
        median, gain = percent(estimates.median()), points((estimates - unadapted).mean())
        n_now = (self.succeeded["status"] == "uncertain").sum()
        uncertain = [f"Uncertain in their latest period: {counted(n_now, 'device')}."]
        if (n_earlier := len(self.uncertain) - n_now) > 0:
            uncertain.append(f"Uncertain only earlier in this file: {n_earlier:,}.")
        accuracy = [
            f"In its latest period, the median device is probably right on {median} of rows.",
            f"The lowest is {shortened(adapted.index[0])!r}, with {percent(estimates.iloc[0])}.",
        ]
        without = [
            f"Not adapted, the median would probably be {percent(unadapted.median())}.",
            f"The mean gain is {gain}.",
        ]
        return [
            Finding("Median estimated accuracy", median, accuracy),
            Finding("Estimated gain from adapting", gain, without),
            Finding("Uncertain devices", f"{n_now:,} of {len(self.succeeded):,}", uncertain),
        ]

    @property
    def concerns(self) -> list[str]:
        if not self.failures:
            return []
        return [
            f"Failed: {counted(len(self.failures), 'device')} with {counted(self.n_failed, 'row')}"
            f". Those rows have the status {FAILED!r}, and those models were not changed.",
            *by_message(self.failures.items()),
        ]

    @property
    def advice(self) -> list[str]:
        sentences = [
            f"Device {shortened(name)!r}: {' '.join(self.device_summaries[name].advice)}"
            for name in self.uncertain[:ADVICE_SHOWN]
        ]
        if n_more := len(self.uncertain[ADVICE_SHOWN:]):
            sentences.append(f"The page from --report gives the advice for {n_more:,} more.")
        return sentences
